"""What remains and what is broken. The recorded cases show each kind; these show their limits."""

import shlex

import pytest

from tests.support import build, cases
from tests.support.build import account, binding, csv, owned, package_crd, role
from tests.support.judging import BASE, ORPHAN, report, verdict

CRD = package_crd("Thing", "gone")
THING = build.obj("gone.example.com/v1", "Thing", "one", "ops")
HOOK = build.webhook("w")
SELECTING = build.service("hook") | {"spec": {"selector": {"app": "main"}}}
IDLE = build.deployment("idle", "x", "far")
USES_THINGS = [{"apiGroups": ["gone.example.com"], "resources": ["things/status"], "verbs": ["get"]}]


def listed(array, *objects, **settings):
    return cases.findings(report(*objects, **settings), array)


def objections_to_crd(*objects):
    (entry,) = (
        listed for listed in report(CRD, *objects)["remains"] if listed["name"] == CRD["metadata"]["name"]
    )
    return {finding["by"] for finding in entry["objections"] if finding["reason"] != "guard-unknown"}


def test_a_crd_remains_only_once_its_package_is_provably_uninstalled():
    assert listed("remains", CRD, THING)[cases.name_of(CRD)]["instances"] == 1
    assert listed("remains", CRD)[cases.name_of(CRD)]["instances"] is None, "a dump may leave them out"
    assert not listed("remains", CRD, build.subscription("gone", "far"))
    assert not listed("remains", CRD, base=[account("bystander")]), "with no OLM API, nothing is known"


def test_a_crds_own_roles_are_counted_under_it():
    name, lower_case = CRD["metadata"]["name"], build.reference(CRD, kind="customresourcedefinition")
    found = report(CRD, role(f"{name}-v1-view", labels=build.MANAGED, ownerReferences=[lower_case]))
    assert [entry["roles"] for entry in found["remains"]] == [1]
    assert found["findings"] == found["broken"] == []


def test_each_thing_that_needs_a_crd_objects():
    requiring = csv(
        "other.v1", spec={"customresourcedefinitions": {"required": [{"name": CRD["metadata"]["name"]}]}}
    )
    using = [binding("b", "r", "ops/app"), account("app"), build.deployment("app", "app")]
    aggregating = role(
        "r", USES_THINGS, aggregationRule={"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}
    )
    assert objections_to_crd(THING) == {"instances"}
    assert objections_to_crd(requiring) == {"ClusterServiceVersion ops/other.v1"}
    assert objections_to_crd(build.bundle("other", [CRD]), build.subscription("other")) == {
        "Subscription ops/other"
    }
    assert objections_to_crd(role("r", USES_THINGS), *using) == {"Deployment ops/app"}
    assert objections_to_crd(aggregating, *using) == {"Deployment ops/app"}
    assert objections_to_crd(role("r", USES_THINGS), *using[:2]) == set()
    assert objections_to_crd(account("child", ownerReferences=[build.reference(CRD)])) == {
        "ServiceAccount ops/child"
    }


def test_a_backend_is_broken_only_where_the_dump_can_show_that():
    scaled_down = build.deployment("d", "x")
    scaled_down["spec"]["replicas"] = 0
    endpoints = build.obj(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "e",
        "ops",
        labels={"kubernetes.io/service-name": "hook"},
        endpoints=[{}],
    )
    assert listed("broken", HOOK, build.service("another"))[cases.name_of(HOOK)]["risk"] == "high"
    assert (
        listed("broken", HOOK, SELECTING, IDLE).keys()
        == listed("broken", HOOK, SELECTING, scaled_down).keys()
        != set()
    )
    for others in ([], [SELECTING], [SELECTING, build.deployment("d", "x")], [SELECTING, IDLE, endpoints]):
        assert not listed("broken", HOOK, *others)


@pytest.mark.parametrize(
    "fine",
    [
        binding("b", "x", "ops/missing", "ops/bystander"),
        binding("b", "x", "ops/missing", "User:u"),
        binding("b", "x"),
        binding("system:b", "x", "ops/missing"),
        binding("b", "x", "ops/missing", annotations={"release.openshift.io/create-only": "true"}),
        binding("b", "x", "ops/missing", labels=owned("alive.v1")),
        binding("b", "x", "ops/missing", labels=owned()),
        binding("b", "x", "ops/missing", ownerReferences=[build.reference(role("owner"))]),
    ],
)
def test_a_binding_with_a_subject_an_owner_or_a_finding_is_not_broken(fine):
    assert not listed("broken", fine, csv("alive.v1"))


def test_a_reference_that_kubernetes_cannot_follow_is_broken_only_without_its_owner():
    owner = build.deployment("owner", "x")
    dependent = role("r", ownerReferences=[build.reference(owner)])
    assert set(listed("broken", dependent)) == {"ClusterRole/r"}
    assert not listed("broken", dependent, owner)
    assert (
        verdict(role("r", labels=owned(), ownerReferences=[build.reference(owner)]))
        == "suspect unfollowed-reference"
    )


def test_a_webhooks_leftover_service_holds_it_only_with_a_workload_behind():
    base, marks = [*BASE, *build.olm_v1()], build.extension_owned("beacon")
    hook, service = (
        build.webhook("w", labels=marks),
        SELECTING | {"metadata": SELECTING["metadata"] | {"labels": marks}},
    )
    assert verdict(hook, service, IDLE, base=base) == ORPHAN
    assert report(hook, service, base=base)["findings"][0]["risk"] == "high"
    assert verdict(hook, service, build.deployment("d", "x"), base=base) == "held in-use"
    assert verdict(hook, SELECTING, IDLE, base=base) == "held in-use"


def test_a_printed_command_keeps_a_name_as_one_word():
    name = "-a; rm $(x) 'y'"
    awkward = build.priority_class(name, ownerReferences=[build.reference(IDLE)])
    (command,) = listed("broken", awkward)[f"PriorityClass/{name}"]["commands"]
    assert shlex.split(command["command"]) == [
        "kubectl",
        "delete",
        f"priorityclasses.scheduling.k8s.io/{name}",
    ]


def test_a_crds_roles_are_checked_for_protection_and_dependents_too():
    def own_role(**fields):
        name = f"{CRD['metadata']['name']}-v1-view"
        return role(name, labels=build.MANAGED, ownerReferences=[build.reference(CRD)], **fields)

    plain, adopted = own_role(), own_role(annotations={"meta.helm.sh/release-name": "mine"})
    assert not objections_to_crd(plain)
    assert objections_to_crd(adopted) == {f"ClusterRole {adopted['metadata']['name']}"}
    assert objections_to_crd(plain, account("a", ownerReferences=[build.reference(plain)])) == {
        "ServiceAccount ops/a"
    }


def test_a_native_api_a_grant_to_all_accounts_or_a_finalizer_keeps_a_crd():
    native = csv("other.v1", spec={"nativeAPIs": [{"group": "gone.example.com", "kind": "Thing"}]})
    to_all = binding("b", "r", "Group:system:serviceaccounts")
    assert objections_to_crd(native) == {"ClusterServiceVersion ops/other.v1"}
    assert objections_to_crd(role("r", USES_THINGS), to_all) == {"ClusterRoleBinding b"}
    held = CRD | {"metadata": CRD["metadata"] | {"finalizers": ["example.com/hold"]}}
    assert report(held)["remains"][0]["objections"][0]["by"] == "example.com/hold"


def test_a_reference_in_a_version_that_is_not_served_hides_no_leftover():
    old = build.reference(IDLE) | {"apiVersion": "apps/v1beta2"}
    assert verdict(account("a", labels=owned(), ownerReferences=[old])) == "suspect unfollowed-reference"


def test_a_leftover_that_a_finalizer_keeps_is_still_listed():
    stuck = role("r", labels=owned(), finalizers=["example.com/hold"], deletionTimestamp=build.CREATED)
    assert listed("broken", stuck)["ClusterRole/r"]["reason"] == "stuck-on-finalizer"
    assert not listed("broken", stuck, csv("gone.v1.0.0"))
