"""What the flags of `purge` add, and why an entry is skipped although its flag was given."""

import json
import tempfile
from pathlib import Path

import anyio
import msgspec
import pytest

from olm_gc.commands import purge
from olm_gc.judge.step_flags import Flags
from olm_gc.model.settings import Settings
from tests.support import build, cases, judging
from tests.support.build import account, binding, names, reference, role

ALL = Flags(operands=True, finalizers=True, namespaces=True)
CRD = build.package_crd("Widget", "widget", "home")
HOME = [build.namespace("home"), account("default", "home")]
GROUP = build.obj("operators.coreos.com/v1", "OperatorGroup", "og", "home")
WIDGET = build.obj("widget.example.com/v1", "Widget", "db", "ops")
FINALIZED = build.obj("widget.example.com/v1", "Widget", "slow", "ops", finalizers=["widget.example.com/x"])
OWNED = {"ownerReferences": [reference(WIDGET)]}
DELETING = {"deletionTimestamp": build.CREATED}
ON_WIDGETS = [{"apiGroups": ["widget.example.com"], "resources": ["widgets"], "verbs": ["watch", "update"]}]
ON_ALL = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def plan(*objects, flags=ALL):
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump.json")
        dump.write_text(json.dumps([*judging.BASE, CRD, *objects]))
        settings = Settings.model_validate({"from_file": str(dump), "grace": "0s", "operator": ["widget"]})
        return msgspec.to_builtins(anyio.run(purge.from_dump, settings, flags).document(("purge", "widget")))


def why_skipped(subject, report):
    assert cases.name_of(subject) not in cases.to_delete(report)
    return next(skip["note"] for skip in report["skipped"] if cases.name_of(skip) == cases.name_of(subject))


def running_with(rules):
    return [
        role("rights", rules),
        binding("rights", "rights", "ops/a"),
        account("a"),
        build.deployment("app", "a"),
    ]


def test_each_flag_adds_only_its_own():
    operand = build.deployment("db", "db", **OWNED)
    stuck = build.obj("v1", "Secret", "s", "ops", finalizers=["widget.example.com/guard"], **DELETING)

    def chosen(**flags):
        return cases.to_delete(plan(WIDGET, operand, stuck, GROUP, *HOME, flags=Flags(**flags)))

    assert chosen() == set()
    assert chosen(operands=True) == names([CRD, WIDGET, operand])
    assert chosen(finalizers=True) == names([stuck])
    assert chosen(namespaces=True) == names([GROUP, HOME[0]])


def test_a_resource_with_a_dead_finalizer_needs_both_flags_and_stops_no_other():
    report = plan(WIDGET, FINALIZED, flags=Flags(operands=True))
    assert "--remove-finalizers" in why_skipped(FINALIZED, report)
    assert cases.to_delete(report) == names([WIDGET])
    entry = cases.findings(plan(FINALIZED), "remains")[cases.name_of(FINALIZED)]
    assert entry["removesFinalizers"] == ["widget.example.com/x"]


@pytest.mark.parametrize("state", [{}, DELETING], ids=["live", "terminating"])
@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([account("a", **OWNED), build.deployment("app", "a")], "Deployment ops/app"),
        ([role("r", namespace="ops", labels={"olm-gc/keep": "true"}, **OWNED)], "olm-gc/keep"),
        (running_with(ON_WIDGETS), "Deployment ops/app"),
        (
            [build.obj("operators.coreos.com/v1alpha1", "Subscription", "other", "ops", **OWNED)],
            "another operator",
        ),
    ],
)
def test_a_resource_stays_with_what_is_used_protected_or_someone_elses(others, cause, state):
    resource = WIDGET | {"metadata": WIDGET["metadata"] | {"finalizers": ["widget.example.com/x"]} | state}
    report = plan(resource, *others)
    assert cause in why_skipped(resource, report)
    assert cases.to_delete(report) == set()


def test_a_resource_takes_its_namespace_only_if_nothing_in_that_is_someone_elses():
    crd = build.package_crd("Site", "widget", "home")
    crd["spec"]["scope"] = "Cluster"
    site = build.obj("widget.example.com/v1", "Site", "eu")
    owned = {"ownerReferences": [reference(site)]}
    its_own = [crd, site, build.obj("v1", "Namespace", "eu", **owned), account("a", "eu", **owned)]
    assert cases.to_delete(plan(*its_own)) >= names(its_own)
    assert "ConfigMap eu/mine" in why_skipped(
        site, plan(*its_own, build.obj("v1", "ConfigMap", "mine", "eu"))
    )


def test_what_names_the_deleted_csv_in_a_way_that_kubernetes_cannot_follow_is_an_operand():
    owner = reference(build.csv("widget.v1.0.0")) | {"apiVersion": "operators.coreos.com/v1"}
    labels = build.MANAGED | {"operators.coreos.com/widget.ops": ""}
    left = account("manager", labels=labels, ownerReferences=[owner])
    chosen = (cases.to_delete(plan(left, flags=Flags(operands=given))) for given in (False, True))
    assert [cases.name_of(left) in names_ for names_ in chosen] == [False, True]


def test_rights_on_everything_hold_only_a_finalizer_that_is_in_nobodys_domain():
    written = {"managedFields": build.written_by("kubectl-create")}
    claimed = FINALIZED | {"metadata": FINALIZED["metadata"] | written}
    unclaimed = build.obj("widget.example.com/v1", "Widget", "odd", "ops", finalizers=["other.io/x"])
    report = plan(claimed, unclaimed, *running_with(ON_ALL))
    assert "may still act on its finalizer other.io/x" in why_skipped(unclaimed, report)
    assert cases.to_delete(report) == names([FINALIZED])


@pytest.mark.parametrize(
    ("writer", "rules", "another_operator", "stays"),
    [
        ("manager", ON_ALL, False, True),
        ("manager", ON_ALL, True, False),
        ("manager", build.READ_SECRETS, False, False),
        ("other", ON_ALL, False, False),
        (None, ON_ALL, False, True),
        (None, ON_ALL, True, False),
    ],
)
def test_a_workload_with_a_common_name_may_be_a_copy(writer, rules, another_operator, stays):
    written = {"managedFields": build.written_by("kubectl-create", writer)} if writer else {}
    resource = FINALIZED | {"metadata": FINALIZED["metadata"] | written}
    *rights, _ = running_with(rules)
    csv = build.csv("other.v1.0.0")
    containers = [{"name": "c", "image": "example.com/acme/controller:v2", "command": ["/manager"]}]
    spec = build.deployment_spec("a", containers=containers)
    owned = {"ownerReferences": [reference(csv)]} if another_operator else {}
    report = plan(
        resource, *rights, csv, build.obj("apps/v1", "Deployment", "app", "ops", spec=spec, **owned)
    )
    if stays:
        assert "Deployment ops/app" in why_skipped(resource, report)
    assert cases.to_delete(report) == (set() if stays else names([CRD, resource]))


def test_the_plan_names_a_terminating_namespace_that_it_frees():
    closing = build.obj("v1", "Namespace", "shop", **DELETING)
    stuck = build.obj("v1", "Secret", "s", "shop", finalizers=["widget.example.com/guard"], **DELETING)
    assert any("Namespace shop is being deleted" in text for text in plan(closing, stuck)["warnings"])


def test_only_the_packages_finalizer_is_removed_from_someone_elses_object():
    stuck = build.obj(
        "v1", "ConfigMap", "c", "ops", finalizers=["widget.example.com/x", "other.io/x"], **DELETING
    )
    assert cases.findings(plan(stuck), "broken")["ConfigMap/ops/c"]["removesFinalizers"] == [
        "widget.example.com/x"
    ]


def test_the_operators_own_workload_goes_with_the_rights_that_it_held():
    labels = build.owned("widget.v1.0.0") | {"operators.coreos.com/widget.ops": ""}
    left = [role("r", labels=labels), build.deployment("d", "x", labels=labels)]
    assert cases.to_delete(plan(*left)) >= names(left)


@pytest.mark.parametrize(
    "needed",
    [
        [binding("ci", "cluster-admin", "home/default")],
        [build.token("for-ci", "default", "home")],
        [build.obj("v1", "ConfigMap", "state", "home")],
        [role("from-git", namespace="home")],
        [account("a", "home", labels=build.owned()), build.token("for-ci", "a", "home")],
        [build.obj("v1", "PersistentVolumeClaim", "data", "home")],
    ],
)
def test_a_namespace_goes_only_if_nothing_is_left_in_it(needed):
    stock = [
        build.obj("v1", "ConfigMap", "kube-root-ca.crt", "home"),
        account("left", "home", labels=build.owned("widget.v1.0.0", "home")),
    ]
    assert "Namespace/home" in cases.to_delete(plan(*HOME, *stock))
    assert why_skipped(HOME[0], plan(*HOME, *stock, *needed))


def test_a_group_stays_while_someone_is_bound_to_its_roles():
    its_role = role("olm.og.og.admin-x", labels=build.owned("og", "home", kind="OperatorGroup"))
    assert cases.name_of(GROUP) in cases.to_delete(plan(GROUP, its_role, *HOME))
    bound = binding("team", "olm.og.og.admin-x", "Group:team")
    assert "ClusterRoleBinding team" in why_skipped(GROUP, plan(GROUP, its_role, bound, *HOME))


def test_the_label_is_taken_only_off_what_is_not_protected():
    operator = build.obj("operators.coreos.com/v1", "Operator", "widget.ops")

    def entry(flags, **labels):
        carrier = build.obj(
            "v1", "ConfigMap", "c", "ops", labels={"operators.coreos.com/widget.ops": "", **labels}
        )
        report = plan(operator, carrier, flags=flags)
        listed = cases.findings(report, "remains")[cases.name_of(operator)]
        return listed["uid"] in report["toDelete"], [other["name"] for other in listed.get("unlabels", ())]

    assert entry(ALL) == (True, ["c"])
    assert entry(Flags()) == entry(ALL, **{"olm-gc/keep": "true"}) == (False, [])
