"""All that an operator left, beyond what a plain purge deletes."""

import pytest

from tests.support import build, cases, unpack
from tests.support.build import account, binding, deployment, obj, reference, role, written_by
from tests.support.judging import BASE, purge, report

SOON, LATER = "2026-01-05T10:00:04Z", "2026-02-01T00:00:00Z"
WIDGET = obj("widget.example.com/v1", "Widget", "main", "ops")
BY_MANAGER = {"managedFields": written_by("manager")}
OWNED = {"ownerReferences": [reference(WIDGET)], **BY_MANAGER}
AGENT = account("agent", **OWNED)
DELETED = {"deletionTimestamp": LATER}


def package(program="manager"):
    container = {"name": "c", "image": "example.com/acme/image", "command": [f"/{program}"]}
    return [build.package_crd("Widget", "widget"), build.bundle("widget", container=container)]


def at(time, *managers):
    return {"creationTimestamp": time, "managedFields": written_by(*managers, at=time)}


def entry(subject, *others, program="manager", base=None):
    listed = cases.entries(report(subject, *others, *package(program), base=base))
    return next((found for found in listed if cases.name_of(found) == cases.name_of(subject)), None)


def listed(subject, *others, **more):
    found = entry(subject, *others, **more)
    return found and found["package"] and f"{found['reason']} {found['attribution']} {found['package']}"


def purged(*objects, program="manager", **settings):
    return cases.to_delete(purge(*objects, *package(program), **settings)) & build.names(objects)


def runs(program, namespace="far"):
    made = deployment("other", "other", namespace)
    made["spec"]["template"]["spec"]["containers"] = [{"name": "c", "command": [f"/{program}"]}]
    return made


def test_operands_of_any_kind_are_listed_and_never_purged():
    ours = {"managedFields": written_by("widgetd")}
    likely = [
        deployment("web", "web", **ours),
        build.service("web", **ours),
        obj("v1", "Namespace", "made", **ours),
        obj("v1", "ConfigMap", "settings", "ops", **ours),
    ]
    proven = [obj("v1", "Secret", "certs", "ops", **OWNED), build.service("owned", **OWNED)]
    assert {listed(made, program="widgetd") for made in likely} == {"operand-left likely widget"}
    assert {listed(made) for made in proven} == {"operand-left proven widget"}
    assert listed(WIDGET) == "resource-left proven widget"
    assert not purged(*likely, *proven, WIDGET, program="widgetd", include_likely=True)


def test_what_others_made_or_kubernetes_derives_is_no_operand():
    web = deployment("web", "web", **OWNED)
    assert not listed(obj("apps/v1", "ReplicaSet", "web-1", "ops", ownerReferences=[reference(web)]), web)
    assert not listed(obj("v1", "Namespace", "theirs", **at(SOON, "kubectl-create", "manager")), AGENT)
    adopted = OWNED | {"managedFields": written_by("kubectl-create", "manager")}
    assert not listed(obj("v1", "Secret", "theirs", "ops", **adopted))
    assert not listed(web, build.csv("widget.v1.0.0"))


def test_a_common_program_counts_only_within_seconds_of_a_proven_object():
    assert listed(role("r", **at(SOON, "manager")), AGENT) == "operator-made likely widget"
    assert listed(obj("v1", "Namespace", "n", **at(SOON, "manager")), AGENT) == "operand-left likely widget"
    assert not listed(role("r", **at(SOON, "manager")))
    assert not listed(role("r", **at(LATER, "manager")), AGENT)
    assert not listed(role("r", **at(SOON, "controller")), AGENT)


def test_a_common_program_that_something_else_runs_needs_a_second_sign():
    assert not listed(role("r", **at(SOON, "manager")), AGENT, runs("manager"))
    assert listed(role("widget-view", **at(SOON, "manager")), AGENT, runs("manager"))
    gadget = obj("gadget.example.com/v1", "Gadget", "g", "ops")
    theirs = account("theirs", ownerReferences=[reference(gadget)], **BY_MANAGER)
    assert not listed(role("r", **at(SOON, "manager")), AGENT, theirs, build.package_crd("Gadget", "gadget"))


def test_what_serves_only_the_operators_objects_is_likely_its_own():
    grant = binding("b", "r", "ops/agent", **at(LATER, "manager"))
    granted, backend = role("r", **at(LATER, "manager")), build.service("hook", **OWNED)
    hook = build.webhook("w", **at(LATER, "manager", "cainjector"))
    assert listed(grant, AGENT) == listed(granted, grant, AGENT) == "operator-made likely widget"
    assert listed(hook, backend) == listed(binding("b", "r", "ops/agent"), AGENT) == listed(grant, AGENT)
    assert purged(grant, granted, AGENT) <= build.names([AGENT])
    assert purged(grant, granted, AGENT, include_likely=True) == build.names([grant, granted, AGENT])


@pytest.mark.parametrize(
    "theirs",
    [
        binding("b", "r", "ops/agent", **at(LATER, "kubectl-create")),
        binding("b", "r", "ops/agent", **at(LATER, "rbac-manager")),
        binding("b", "r", "ops/agent", "ops/bystander", **at(LATER, "manager")),
        binding("b", "r", "ops/agent", "Group:admins", **at(LATER, "manager")),
    ],
)
def test_a_binding_that_someone_else_made_or_needs_is_theirs(theirs):
    assert not listed(theirs, AGENT)


def test_a_later_writer_changes_nothing():
    managers = [*written_by("widgetd"), *written_by("injector", at=LATER)]
    assert listed(role("r", managedFields=managers), program="widgetd") == "operator-made likely widget"
    managers = [*written_by("injector"), *written_by("widgetd", at=LATER)]
    assert not listed(role("r", managedFields=managers), program="widgetd")


def test_the_leaders_lease_is_told_by_its_namespace_and_its_name():
    def lease(name, namespace="ops"):
        return obj("coordination.k8s.io/v1", "Lease", name, namespace, **BY_MANAGER)

    neighbour = [runs("manager", "ops"), build.crd("Gadget", "gadget.example.com")]
    assert listed(lease("lock")) == "operand-left likely widget"
    assert listed(lease("1a.widget.example.com"), *neighbour)
    assert not listed(lease("lock"), *neighbour)
    assert not listed(lease("1a.gadget.example.com"), neighbour[1])
    assert not listed(lease("lock", "far"))


@pytest.mark.parametrize(
    ("finalizer", "writer", "is_stuck"),
    [
        ("widget.example.com/guard", "manager", True),
        ("finalizer.widget.example.com", "manager", True),
        ("cleanup", "widgetd", True),
        ("cleanup", "manager", False),
        ("example.com/guard", "manager", False),
        ("gadget.example.com/guard", "widgetd", False),
        ("kubernetes.io/pvc-protection", "widgetd", False),
    ],
)
def test_anything_can_be_stuck_on_a_gone_packages_finalizer(finalizer, writer, is_stuck):
    fields = {"finalizers": [finalizer], "managedFields": written_by("kubectl-create", writer)}
    claim = obj("v1", "PersistentVolumeClaim", "data", "ops", **fields, **DELETED)
    found = listed(claim, build.crd("Gadget", "gadget.example.com"), program="widgetd")
    assert found == ("stuck-on-finalizer likely widget" if is_stuck else None)


def test_a_finalizer_is_not_dead_while_its_package_is_installed_or_nothing_waits():
    fields = {"finalizers": ["widget.example.com/guard"]}
    assert not listed(obj("v1", "Secret", "s", "ops", **fields))
    assert not listed(obj("v1", "Secret", "s", "ops", **fields, **DELETED), build.csv("widget.v1.0.0"))


def test_a_node_is_listed_for_the_packages_labels_and_taints():
    wrote = written_by("widgetd")[0] | {"fieldsV1": {"f:metadata": {"f:labels": {".": {}, "f:fast": {}}}}}
    labels = {"widget.example.com/ready": "", "fast": "", "kubernetes.io/os": "linux", "example.com/rack": ""}
    taints = [{"key": "widget.example.com/busy"}, {"key": "node.kubernetes.io/unschedulable"}]
    node = obj("v1", "Node", "n", labels=labels, managedFields=[wrote], spec={"taints": taints})
    found = entry(node, program="widgetd")
    assert (found["reason"], found["package"], found["risk"]) == ("node-marked", "widget", "medium")
    assert (
        "taint widget.example.com/busy, and the labels fast and widget.example.com/ready." in found["message"]
    )
    assert not listed(node, build.csv("widget.v1.0.0"), program="widgetd")
    assert not purged(node, program="widgetd", include_likely=True)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_purge_takes_a_failed_unpack_job_with_its_empty_config_map(labelled):
    empty = unpack.empty_config_map()
    job = unpack.job(empty, labelled=labelled)
    assert listed(job, empty) == listed(empty, job) == "unpack-failed likely widget"
    assert purged(job, empty, *unpack.rbac(empty)) == build.names([job, empty])


def test_an_unpack_stays_if_it_worked_is_tried_again_or_would_take_more():
    empty, filled = unpack.empty_config_map(), build.bundle("widget", version="v2.0.0")
    job, late = unpack.job(empty), unpack.job(filled)
    assert not purged(unpack.job(empty, state="Complete"), empty)
    assert not purged(job, unpack.job(empty, state="Suspended", name="retry"), empty)
    assert not purged(unpack.job(empty, image="example.com/gadget-bundle"), empty)
    assert not purged(job, empty, exclude=[f"job/olm/{unpack.NAME}"])
    assert purged(late, filled) == build.names([late])
    tied = obj("v1", "Secret", "s", "olm", ownerReferences=[reference(empty)])
    assert purged(job, empty, tied) == build.names([job])


V1 = [*BASE, *build.olm_v1(), build.crd("ClusterObjectSet", "olm.operatorframework.io", scope="Cluster")]
FIRST = obj(
    "olm.operatorframework.io/v1",
    "ClusterObjectSet",
    "widget-1",
    labels=build.extension_owned("widget"),
    spec={"lifecycleState": "Archived"},
)


def test_what_a_migration_to_olm_v1_leaves():
    noted = {"olm.operatorframework.io/migrated-from-subscription": "ops/widget"}
    migrated = build.extension("widget", annotations=noted)
    group = obj("operators.coreos.com/v1", "OperatorGroup", "g", "ops")
    operator = obj("operators.coreos.com/v1", "Operator", "widget.ops")
    assert listed(group, migrated, base=V1) == "migration-left likely widget"
    for left in (operator, FIRST):
        assert listed(left, migrated, base=V1) == "migration-left proven widget"
    assert not listed(group, migrated, build.csv("gadget.v1.0.0"), base=V1)
    assert not listed(group, build.extension("widget"), base=V1)
    assert not listed(operator, migrated, build.csv("widget.v1.0.0"), base=V1)


def test_a_purge_does_not_strand_a_revisions_secrets():
    manifests = obj("v1", "Secret", "widget-1-a", "ops", ownerReferences=[reference(FIRST)])
    assert purged(FIRST, base=V1) == build.names([FIRST])
    assert not purged(FIRST, manifests, base=V1)
    assert "Secret ops/widget-1-a" in entry(FIRST, manifests, base=V1)["commands"][0]["destroys"]


def test_a_dumps_crd_shows_that_an_owners_version_is_not_served():
    csv = build.csv("widget.v1.0.0")
    fields = {"labels": build.owned("widget.v1.0.0")}
    assert not entry(account("a", ownerReferences=[reference(csv)], **fields))
    unserved = reference(csv, apiVersion="operators.coreos.com/v1")
    assert entry(account("a", ownerReferences=[unserved], **fields))["reason"] == "unfollowed-reference"
