"""Why an object stays although its owner is gone."""

from datetime import UTC, datetime

import pytest

from tests.support import build, cases
from tests.support.build import account, binding, csv, grant, owned, role
from tests.support.judging import ORPHAN, report, verdict

ROLE, BINDING, ACCOUNT = grant("gone")
SHIPPED = build.priority_class("shipped", labels=owned())
TEMPLATE = build.deployment_spec("gone", replicas=0)


@pytest.mark.parametrize(
    "left",
    [
        role("admin", labels=owned()),
        role("system:x", labels=owned()),
        account("default", labels=owned()),
        role("x", labels=owned() | {"kubernetes.io/bootstrapping": "rbac-defaults"}),
        role("x", labels=owned() | {"olm-gc/keep": "true"}),
        role("x", labels=owned() | {"kustomize.toolkit.fluxcd.io/name": "apps"}),
        role("x", labels=owned(), annotations={"olm-gc/keep": "True"}),
        role("x", labels=owned(), annotations={"helm.sh/resource-policy": "keep"}),
        role("x", labels=owned(), annotations={"argocd.argoproj.io/tracking-id": "apps:x"}),
        role("x", labels=owned(), annotations={"include.release.openshift.io/self-managed": "true"}),
        role(
            "x",
            labels=owned() | {"app.kubernetes.io/instance": "apps"},
            annotations={"kubectl.kubernetes.io/last-applied-configuration": "{}"},
        ),
    ],
)
def test_what_is_protected_stays(left):
    assert verdict(left) == "held protected"


def test_what_only_resembles_protection_goes():
    assert verdict(role("x-system:auth-delegator", labels=owned())) == ORPHAN
    assert (
        verdict(role("x", labels=owned() | {"olm-gc/keep": "false", "app.kubernetes.io/instance": "x"}))
        == ORPHAN
    )


@pytest.mark.parametrize(
    "pattern",
    ["sa/ops/gone", "ServiceAccount/go*", "ops/gone", "gone", "gone.v1.*", "ns/ops", "csv/ops/gone.*"],
)
def test_an_exclude_protects_by_object_or_by_owner(pattern):
    assert verdict(ACCOUNT, exclude=pattern) == "held protected"
    assert verdict(ACCOUNT, exclude="clusterrole/gone") == ORPHAN


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (build.subscription("gone"), "held install-pending"),
        (build.subscription("renamed", installed="gone.v1.0.0"), "held install-pending"),
        (build.subscription("gone", "elsewhere"), ORPHAN),
        (build.subscription("unrelated"), ORPHAN),
        (build.install_plan("next.v2", [ROLE], phase="Installing"), "held install-pending"),
        (build.install_plan("next.v2", [ROLE], phase="RequiresApproval", approved=False), ORPHAN),
        (
            build.obj("velero.io/v1", "Restore", "r", "velero", status={"phase": "InProgress"}),
            "held install-pending",
        ),
        (build.obj("velero.io/v1", "Restore", "r", "velero"), "held install-pending"),
        (build.obj("velero.io/v1", "Restore", "r", "velero", status={"phase": "Completed"}), ORPHAN),
    ],
)
def test_an_install_that_may_yet_come_holds(other, expected):
    assert verdict(ROLE, other) == expected


def test_a_shipped_object_stays_while_its_package_is_installed_in_its_scope():
    elsewhere = csv("gone.v2.0.0", "other")
    assert verdict(SHIPPED, elsewhere) == "held package-installed"
    assert verdict(SHIPPED, build.extension("gone")) == "held package-installed"
    assert verdict(SHIPPED, build.subscription("gone", "other")) == "held install-pending"
    assert verdict(ACCOUNT, csv("gone.v2.0.0")) == "held package-installed"
    assert verdict(ACCOUNT, elsewhere) == verdict(ROLE, elsewhere) == ORPHAN


def test_a_package_is_known_by_labels_when_its_csvs_are_renamed():
    sibling = binding("b", "x", labels=owned() | {"operators.coreos.com/pkg.ops": ""})
    renamed = csv("fresh.v2", "other", labels={"operators.coreos.com/pkg.other": ""})
    assert verdict(SHIPPED, renamed) == ORPHAN
    assert verdict(SHIPPED, renamed, sibling) == "held package-installed"
    assert verdict(sibling, renamed, SHIPPED) == "held package-installed"
    assert verdict(sibling, renamed) == ORPHAN
    same_name = csv("gone.v2", "other", labels=renamed["metadata"]["labels"])
    assert verdict(sibling, SHIPPED, same_name, build.subscription("pkg", "other", "gone.v2")) == ORPHAN


def test_a_workload_with_the_owners_marks_holds_all_of_its_objects():
    assert verdict(SHIPPED, build.deployment("d", "x", "other", labels=owned())) == "held workload-running"
    assert verdict(SHIPPED, build.deployment("d", "x", labels=owned(namespace="other"))) == ORPHAN


@pytest.mark.parametrize(
    "user",
    [
        build.pod("p", "gone"),
        build.obj("v1", "Pod", "p", "ops", spec={"serviceAccount": "gone"}),
        *(
            build.obj("apps/v1", k, "w", "ops", spec=TEMPLATE)
            for k in ("StatefulSet", "DaemonSet", "ReplicaSet")
        ),
        build.obj("v1", "ReplicationController", "w", "ops", spec=TEMPLATE),
        build.obj("apps.openshift.io/v1", "DeploymentConfig", "w", "ops", spec=TEMPLATE),
        build.obj("batch/v1", "Job", "w", "ops", spec=TEMPLATE),
        build.obj(
            "batch/v1", "CronJob", "w", "ops", spec={"suspend": True, "jobTemplate": {"spec": TEMPLATE}}
        ),
        build.obj(
            "operators.coreos.com/v1", "OperatorGroup", "g", "ops", spec={"serviceAccountName": "gone"}
        ),
        csv("other.v1", account="gone"),
        build.extension("other", account="gone"),
    ],
    ids=lambda user: user["kind"],
)
def test_a_user_of_the_account_holds_it_with_its_binding_and_role(user):
    found = report(ROLE, BINDING, ACCOUNT, user)
    assert set(cases.findings(found, verdict="held", reason="in-use")) == build.names(
        [ROLE, BINDING, ACCOUNT]
    )
    assert all(user["kind"] in cases.findings(found)[cases.name_of(o)]["message"] for o in (BINDING, ACCOUNT))


def test_a_pod_that_names_no_account_uses_the_default_one():
    to_default = binding("b", "x", "ops/default", labels=owned())
    assert verdict(to_default, build.obj("v1", "Pod", "p", "ops", spec={})) == "held in-use"


def test_an_orphan_binding_holds_nothing_and_a_surviving_one_does():
    assert verdict(ROLE, BINDING) == verdict(ACCOUNT, BINDING) == ORPHAN
    assert verdict(ROLE, binding("team", "gone", namespace="team")) == "held in-use"
    assert verdict(ACCOUNT, binding("x", "view", "User:system:serviceaccount:ops:gone")) == "held in-use"
    implicit = binding("x", "view", namespace="ops") | {
        "subjects": [{"kind": "ServiceAccount", "name": "gone"}]
    }
    assert verdict(ACCOUNT, implicit) == "held in-use"


@pytest.mark.parametrize("narrowing", [{"kinds": "clusterroles"}, {"owner": "roles.*"}])
def test_a_binding_that_a_sweep_leaves_out_survives(narrowing):
    shared = role("gone", labels=owned("roles.v1"))
    found = cases.findings(report(shared, BINDING, **narrowing))
    assert {name: entry["verdict"] for name, entry in found.items()} == {"ClusterRole/gone": "held"}


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"matchLabels": {"olm.managed": "true"}}, "held aggregated"),
        ({}, "held aggregated"),
        ({"matchExpressions": [{"key": "olm.owner", "operator": "Exists"}]}, "held aggregated"),
        ({"matchExpressions": [{"key": "x", "operator": "NotIn", "values": ["y"]}]}, "held aggregated"),
        ({"matchLabels": {"olm.managed": "true", "x": "y"}}, ORPHAN),
    ],
)
def test_a_role_that_a_survivor_aggregates_stays(selector, expected):
    rule = {"clusterRoleSelectors": [selector]}
    assert verdict(ROLE, role("all", aggregationRule=rule)) == expected
    assert verdict(ROLE, role("all", aggregationRule=rule, labels=owned())) == ORPHAN


def test_a_webhook_stays_while_its_backend_may_answer():
    hook = build.webhook("w", labels=owned())
    assert verdict(hook) == ORPHAN
    assert verdict(hook, build.service("hook")) == "held in-use"
    hook["webhooks"][0]["clientConfig"] = {"url": "https://hooks.example.com"}
    assert verdict(hook) == "held in-use"


def test_a_priority_class_stays_while_it_is_named_or_the_default():
    user = build.obj("v1", "Pod", "p", "other", spec={"priorityClassName": "shipped"})
    assert verdict(SHIPPED, user) == verdict(SHIPPED | {"globalDefault": True}) == "held in-use"


@pytest.mark.parametrize(
    "dependent",
    [
        account("child"),
        role("child"),
        csv("child.v1"),
        build.crd("Thing", "x.io"),
        build.deployment("d", "x"),
    ],
    ids=lambda obj: obj["kind"],
)
def test_a_cascading_deletion_takes_nothing_along(dependent):
    crd = build.package_crd("Owner", "gone")
    dependent["metadata"]["ownerReferences"] = [build.reference(crd)]
    left = cases.findings(report(crd, dependent), "remains")[cases.name_of(crd)]
    assert any("Kubernetes would delete" in objection["message"] for objection in left["objections"])


def test_an_exclude_that_can_be_read_in_two_ways_protects_both_and_one_that_misses_is_reported():
    assert verdict(account("a", "services", labels=owned()), exclude="services/*") == "held protected"
    assert verdict(role("r", labels={"olm.owner": "gone.v1"}), exclude="csv/ops/gone.v1") == "held protected"
    assert "the exclude typo matches nothing" in report(ROLE, exclude="typo")["warnings"]


def test_a_young_binding_waits_out_grace_and_keeps_its_role():
    young = binding("gone", "gone", labels=owned(), creationTimestamp=datetime.now(UTC).isoformat())
    assert verdict(young, grace="1h") == "held grace"
    assert verdict(ROLE, young, grace="1h") == "held in-use"
    assert verdict(ROLE, BINDING, grace="1h") == ORPHAN
