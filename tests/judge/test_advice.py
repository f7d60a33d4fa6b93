"""A command that olm-gc prints passes the guards of a deletion, and names what it destroys."""

import json
import shlex

import pytest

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
REVISION = build.obj(
    "olm.operatorframework.io/v1",
    "ClusterObjectSet",
    "widget-1",
    labels={"olm.operatorframework.io/owner-name": "widget"},
)
V1 = [*build.olm_v1(), build.crd("ClusterObjectSet", "olm.operatorframework.io", scope="Cluster")]
OWNED = {"ownerReferences": [reference(REVISION)]}


def entry(subject, *others):
    return next(
        entry
        for entry in cases.entries(report(subject, *others, *V1))
        if cases.name_of(entry) == cases.name_of(subject)
    )


def database(name):
    owner = build.obj("apps/v1", "StatefulSet", name, "ops", spec=build.deployment_spec("x"), **OWNED)
    return owner, build.obj(
        "v1", "PersistentVolumeClaim", f"data-{name}", "ops", ownerReferences=[reference(owner)]
    )


def test_a_command_names_the_workloads_and_claims_that_it_takes():
    (command,) = entry(REVISION, *database("a"), *database("b"))["commands"]
    assert (
        "PersistentVolumeClaims ops/data-a and ops/data-b; StatefulSets ops/a and ops/b"
        in command["destroys"]
    )


def mounting(**volume):
    spec = build.deployment_spec("x", volumes=[{"name": "v", **volume}])
    return build.obj("apps/v1", "Deployment", "app", "ops", spec=spec)


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([account("a", **OWNED), build.deployment("app", "a")], "Deployment ops/app"),
        ([role("r", **OWNED), binding("b", "r", "User:auditor")], "ClusterRoleBinding b"),
        ([binding("b", "view", "ops/a", **OWNED), account("a"), build.pod("p", "a")], "ops/"),
        ([role("r", labels={"olm-gc/keep": "true"}, **OWNED)], "olm-gc/keep"),
        ([build.obj("v1", "Namespace", "tenant", **OWNED)], "Namespace tenant"),
        (
            [
                build.obj("v1", "PersistentVolumeClaim", "data", "ops", **OWNED),
                mounting(persistentVolumeClaim={"claimName": "data"}),
            ],
            "Deployment ops/app",
        ),
        (
            [build.obj("v1", "Secret", "s", "ops", **OWNED), mounting(secret={"secretName": "s"})],
            "Deployment ops/app",
        ),
    ],
)
def test_no_command_takes_what_a_purge_would_hold(others, cause):
    advised = entry(REVISION, *others)
    assert (advised["commands"], cause in advised["nextStep"]) == ([], True), advised["nextStep"]


def test_what_a_flag_deletes_gets_that_flag_and_no_command():
    plan = build.install_plan("other.v1", [])
    plan["metadata"]["labels"] = {"operators.coreos.com/widget.ops": ""}
    labels = build.owned("widget.v1.0.0")
    (held,) = purge(role("r", labels=labels), build.deployment("d", "x", labels=labels))["findings"]
    for advised, flag in (
        (entry(STUCK, CRD), "--remove-finalizers"),
        (entry(CRD, build.obj("widget.example.com/v1", "Widget", "w", "ops")), "--operands=delete"),
        (entry(OPERATOR, plan, CRD), "--namespaces=delete"),
        (held, "--operands=delete"),
    ):
        assert (advised["commands"], f"olm-gc purge widget {flag}" in advised["nextStep"]) == ([], True)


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
