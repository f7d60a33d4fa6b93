"""A command that olm-gc prints passes the guards of a deletion, and names what it destroys."""

import json
import shlex

from tests.support import build, cases
from tests.support.build import account, binding, reference, role
from tests.support.judging import purge, report

CRD = build.package_crd("Widget", "widget")
STUCK = build.obj(
    "widget.example.com/v1",
    "Widget",
    "db",
    "ops",
    finalizers=["example.com/x"],
    deletionTimestamp=build.CREATED,
)
OPERATOR = build.obj("operators.coreos.com/v1", "Operator", "widget.ops")


def entry(subject, *others):
    return next(
        entry
        for entry in cases.entries(report(subject, *others))
        if cases.name_of(entry) == cases.name_of(subject)
    )


def database(name, replicas):
    spec = build.deployment_spec("x", replicas)
    owner = build.obj("apps/v1", "StatefulSet", name, "ops", spec=spec, ownerReferences=[reference(STUCK)])
    return owner, build.obj(
        "v1", "PersistentVolumeClaim", f"data-{name}", "ops", ownerReferences=[reference(owner)]
    )


def test_a_command_names_the_workloads_and_claims_that_it_takes():
    stopped = [*database("a", 0), *database("b", 0)]
    for advised in (entry(STUCK, CRD, *stopped), entry(CRD, STUCK, *stopped)):
        named = "PersistentVolumeClaims ops/data-a and ops/data-b; StatefulSets ops/a and ops/b"
        assert named in advised["commands"][-1]["destroys"]


def test_no_command_takes_what_runs_is_used_or_is_protected():
    used = [account("a", ownerReferences=[reference(STUCK)]), build.deployment("app", "a")]
    kept = role("r", namespace="ops", labels={"olm-gc/keep": "true"}, ownerReferences=[reference(STUCK)])
    for others, cause in (
        (database("a", 1), "StatefulSet ops/a"),
        (used, "Deployment ops/app"),
        ([kept], "olm-gc/keep"),
    ):
        for advised in (entry(STUCK, CRD, *others), entry(CRD, STUCK, *others)):
            assert (advised["commands"], cause in advised["nextStep"]) == ([], True)
    platforms = CRD | {
        "metadata": CRD["metadata"] | {"managedFields": build.written_by("cluster-version-operator")}
    }
    assert entry(STUCK, platforms)["commands"] == entry(platforms, STUCK)["commands"] == []


def test_an_operator_object_gets_the_command_that_takes_its_label_off():
    plan = build.install_plan("other.v1", [])
    plan["metadata"]["labels"] = {"operators.coreos.com/widget.ops": ""}
    (command,) = entry(OPERATOR, plan, CRD)["commands"]
    assert command["command"] == (
        "kubectl label installplans.operators.coreos.com/install-other.v1 --namespace=ops "
        "operators.coreos.com/widget.ops-"
    )


def test_a_purge_advises_deleting_the_operators_own_workload_but_no_operand():
    labels = build.owned("widget.v1.0.0")
    held = role("r", labels=labels)

    def commands(**fields):
        found = purge(held, build.deployment("d", "x", labels=labels, **fields))
        return [command["command"] for command in found["findings"][0].get("commands", ())]

    assert commands() == ["kubectl delete deployments.apps/d --namespace=ops"]
    assert commands(ownerReferences=[reference(STUCK)]) == commands(annotations={"olm-gc/keep": "x"}) == []


def test_a_namespace_is_unused_only_if_it_holds_no_data_and_stays_listed_by_a_purges_note():
    def unused(*objects):
        listed = report(*objects, build.account("default", "far"))["operators"]
        return [
            ref["name"]
            for operator in listed
            if operator["package"] == "widget"
            for ref in operator["unused"]
        ]

    vacated, crd = build.namespace("far"), build.package_crd("Widget", "widget", "far")
    noted = build.obj("v1", "Namespace", "far", annotations={"olm-gc/left-by": "gauge,widget"})
    assert unused(vacated, crd) == unused(noted) == ["far"]
    assert unused(vacated, crd, build.obj("v1", "PersistentVolumeClaim", "c", "far")) == []
    assert unused(vacated, crd, build.obj("widget.example.com/v1", "Widget", "w", "far")) == []
    assert unused(build.obj("v1", "Namespace", "far", labels={"olm-gc/keep": "true"}), crd) == []


def patched(obj, commands):
    """Apply the JSON patches' tests and removals."""
    obj = json.loads(json.dumps(obj))
    for command in commands:
        for step in json.loads(shlex.split(command["command"])[-1].removeprefix("--patch=")):
            field, index, *rest = step["path"].strip("/").split("/")
            if step["op"] == "remove":
                del obj[field][int(index)]
            else:
                assert step["value"] == (obj[field][int(index)][rest[0]] if rest else obj[field][int(index)])
    return obj


def test_only_the_stale_entries_are_taken_out_of_the_platforms_scc_and_binding():
    users = [
        "system:admin",
        *(f"system:serviceaccount:{name}" for name in ("ops:a", "ops:bystander", "gone:b")),
    ]
    stock = build.obj(
        "security.openshift.io/v1",
        "SecurityContextConstraints",
        "privileged",
        users=users,
        annotations={"release.openshift.io/create-only": "true"},
    )
    by_oc = binding(
        "system:openshift:scc:anyuid",
        "system:openshift:scc:anyuid",
        "ops/a",
        "ops/bystander",
        f"User:{users[3]}",
        "Group:admins",
        namespace="ops",
    )
    for obj, field, left in (
        (stock, "users", [users[0], users[2]]),
        (by_oc, "subjects", by_oc["subjects"][1::2]),
    ):
        found = entry(obj)
        assert (found["verdict"], found["risk"], found["objections"][0]["reason"]) == (
            "broken",
            "high",
            "protected",
        )
        assert patched(obj, found["commands"])[field] == left


def test_only_a_strong_scc_is_a_strong_right():
    def risk(name, *others):
        rule = {
            "apiGroups": ["security.openshift.io"],
            "resources": ["securitycontextconstraints"],
            "verbs": ["use"],
        }
        return entry(binding("b", "r", "gone/a"), role("r", [rule | {"resourceNames": [name]}]), *others)[
            "risk"
        ]

    own = build.obj("security.openshift.io/v1", "SecurityContextConstraints", "own", allowHostPID=True)
    assert [risk("privileged"), risk("own", own), risk("restricted-v2")] == ["high", "high", "medium"]


def test_no_command_takes_a_namespace_an_indirect_operand_or_what_others_mount():
    owned = {"ownerReferences": [reference(STUCK)]}
    between = build.obj("postgres.example.com/v1", "Cluster", "pg", "ops", **owned)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    mounting = build.obj(
        "apps/v1", "Deployment", "app", "ops", spec=build.deployment_spec("x", volumes=volumes)
    )
    for others, cause in (
        ([build.obj("v1", "Namespace", "tenant", **owned)], "Namespace tenant"),
        ([between, build.pod("pg-1", "x", ownerReferences=[reference(between)])], "Pod ops/pg-1"),
        ([build.obj("v1", "PersistentVolumeClaim", "data", "ops", **owned), mounting], "Deployment ops/app"),
    ):
        for advised in (entry(STUCK, CRD, *others), entry(CRD, STUCK, *others)):
            assert (advised["commands"], cause in advised["nextStep"]) == ([], True)


def test_deleting_a_namespace_is_advised_only_if_nothing_in_it_is_someone_elses():
    def command(*inside):
        found = report(build.package_crd("Widget", "widget", "far"), build.namespace("far"), *inside)
        (unused,) = (unused for operator in found["operators"] for unused in operator["unused"])
        return unused["command"]

    held = [account("a", "far", labels=build.owned()), build.token("for-ci", "a", "far")]
    assert command(account("default", "far")) == "kubectl delete namespaces/far"
    assert command(*held) == command(build.service("s", "far")) == "olm-gc explain namespace/far"

    default = account("default", "far")
    stock = [default, build.obj("v1", "ConfigMap", "kube-root-ca.crt", "far")]
    assert command(*stock, binding("system:image-pullers", "view", namespace="far")).startswith("kubectl")
    for needed in (
        binding("ci", "cluster-admin", "far/default"),
        build.token("for-ci", "default", "far"),
        build.obj("v1", "ConfigMap", "state", "far"),
        role("from-git", namespace="far"),
    ):
        assert command(*stock, needed) == "olm-gc explain namespace/far", needed
