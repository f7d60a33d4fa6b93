"""What the worker's account can delete on a real API server, with the chart's policy."""

import pytest

from olm_gc.demo import loader
from olm_gc.demo.client import Client, RequestError
from tests.deploy.tools import as_pod, manifests, start_worker
from tests.support import build, cases
from tests.support.cluster import STATE, wait_for

ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
MARKS = [
    {"name": "cache", "delete": True, "owner-kind": "Cache.example.com", "name-key": "example.com/cache"},
    {"name": "shown", "owner-kind": "Cache.example.com", "name-key": "example.com/shown"},
    {"name": "operator-sdk", "delete": True},
]


def install(cluster, tools, values):
    """Returns a function that says whether the worker's account may delete an object."""
    canary = build.role("canary")
    cluster.add(canary)
    assert not tools.chart("install", {"mode": "reap"} | values).stderr
    client = Client(cluster.plane.port, cluster.plane.authority, cluster.token("olm-gc"))

    def refusal(obj):
        try:
            client.request("DELETE", cluster.client.path(obj), {"dryRun": ["All"]})
        except RequestError as error:
            return f"{error.code} {error}"
        return ""

    wait_for(lambda: "olm-gc may delete only" in refusal(canary))
    return refusal


def test_only_marked_objects_can_be_deleted_and_never_kept_or_system_ones(cluster, tools):
    service = {"service": {"namespace": "ops", "name": "api"}, "insecureSkipTLSVerify": True}
    spec = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    allowed = [
        *build.grant("owned"),
        build.role("managed", labels=build.MANAGED),
        build.role("extension", labels=build.extension_owned("gone")),
        build.role("api", labels={"olm.opgroup.permissions/aggregate-to-1234-admin": "true"}),
        build.role("referring", ownerReferences=[build.reference(build.csv("gone.v1"))]),
        build.role("configured", annotations={"example.com/cache": "gone"}),
        build.role("sdk", annotations={"operator-sdk/primary-resource": "ops/gone"}),
        build.role("not-kept", labels=build.owned() | {"olm-gc/keep": "false"}),
        build.role("catalogs"),
        build.webhook("owned", labels=build.owned()),
    ]
    refused = {
        "only objects with OLM's marks": [
            build.role("plain"),
            build.role("plain", namespace="ops"),
            build.binding("plain", "plain"),
            build.binding("plain", "plain", namespace="ops"),
            build.account("plain"),
            build.priority_class("plain"),
            build.webhook("plain"),
            build.obj("apiregistration.k8s.io/v1", "APIService", "v1.example.com", spec=spec | service),
            build.role("report-only", labels={"example.com/shown": "gone"}),
        ],
        "Kubernetes' own": [build.role("system:marked", labels=build.owned())],
        "marked to be kept": [
            build.role("kept", labels=build.owned() | {"olm-gc/keep": "true"}),
            build.role("yes", labels=build.owned() | {"olm-gc/keep": "yes"}),
            build.role("empty", labels=build.owned() | {"olm-gc/keep": ""}),
            build.role("noted", labels=build.owned(), annotations={"olm-gc/keep": " True"}),
            build.role("helm", labels=build.owned(), annotations={"helm.sh/resource-policy": "keep"}),
        ],
    }
    cluster.load(build.base())
    cluster.client.request("POST", f"{ROLES}?fieldManager=catalog", loader.creatable(allowed[-2], {}))
    cluster.load(
        [*build.base(), *allowed[:-2], allowed[-1], *(obj for own in refused.values() for obj in own)]
    )
    refusal = install(cluster, tools, {"config": {"marks": MARKS}})

    assert not any(map(refusal, allowed))
    for cause, objects in refused.items():
        for stored in objects:
            assert refusal(stored).startswith("403"), cases.name_of(stored)
            assert cause in refusal(stored)
    assert "Kubernetes' own" in refusal(build.binding("cluster-admin", "cluster-admin"))
    cluster.client.delete(build.role("plain"))


def test_status_and_doctor_say_whether_it_is_in_force(cluster, cli, tools):
    def said(**options):
        findings = cli("doctor", "-o", "json", **options).json["findings"]
        (check,) = (finding for finding in findings if finding["check"] == "admission-policy")
        return cli("status", "-o", "json", **options).json["admissionPolicy"], check["severity"]

    cluster.load(build.base())
    tools.apply("reap")
    deployment, binding = (
        manifests("reap")[kind] for kind in ("Deployment", "ValidatingAdmissionPolicyBinding")
    )
    start_worker(cluster, cli, deployment).leading()
    assert said(**as_pod(cluster, deployment)[1]) == ("in-force", "ok")
    assert said(kubeconfig=cluster.restricted()) == ("unknown", "warning")
    tools.kubectl(
        "patch", binding["kind"], "olm-gc", "--type=merge", '-p={"spec": {"validationActions": ["Warn"]}}'
    )
    assert said() == ("not-in-force", "warning")
    assert "not in force" in cli("status").text


@pytest.mark.parametrize("unmarked", [False, True])
def test_the_worker_reaps_under_it_and_unmarked_accounts_only_on_request(cluster, cli, tools, unmarked):
    role, binding, account = build.grant("gone")
    del account["metadata"]["labels"]
    default = build.account("default")
    cluster.load([*build.base(), role, binding, account, default])
    values = {"admissionPolicy": {"allowUnmarkedAccounts": unmarked}}
    assert install(cluster, tools, values)(default)

    worker = start_worker(cluster, cli, cluster.client.get(build.deployment("olm-gc", "", STATE)))
    worker.until(lambda: worker.metric("reaped_total") + worker.metric("reap_failures_total") >= 3)
    assert build.names([role, binding, account]) & cluster.names() == build.names(
        [] if unmarked else [account]
    )
