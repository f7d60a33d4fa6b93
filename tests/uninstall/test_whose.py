"""What is proven to be the operator's goes by default, and nothing else does."""

import pytest

from tests.support import build
from tests.uninstall.world import (
    EVERYTHING,
    FINALIZER,
    PROGRAM,
    World,
    claim,
    core,
    created,
    marked,
    owned,
    patched,
    running,
)


@pytest.fixture
def world():
    return World()


def settings(name="settings", namespace="shop"):
    return core("ConfigMap", name, namespace, data={"level": "debug"})


def lease(holder):
    return build.obj("coordination.k8s.io/v1", "Lease", "lock", "ops", spec={"holderIdentity": holder})


def test_what_its_program_created_goes_whatever_its_kind(world):
    made = [
        settings(),
        build.role("made"),
        running("agent", "agent"),
        build.service("agent", "shop"),
        build.account("agent", "shop"),
    ]
    planned = world.plan(*map(created, made))
    assert {planned.fate(obj) for obj in made} == {"made"}
    assert (planned.refusal, planned.names("left")) == ("", [])


def test_the_program_alone_proves_nothing():
    obj = created(settings())
    assert World().plan(older := created(settings("older"), at=-60)).fate(older) == "stays"
    assert World(rules=build.READ_PODS).plan(obj).fate(obj) == "stays"
    assert World().plan(obj, running("copy", "default", "team", PROGRAM, replicas=0)).fate(obj) == "stays"


def test_a_later_writer_changes_nothing_and_a_patch_proves_nothing(world):
    hook = build.webhook("made", "elsewhere")
    injected = patched(created(hook), "cert-manager-cainjector", 600, {"webhooks": {"caBundle": ""}})
    labelled = patched(created(settings("labelled")), "kubectl-label", 900, {"metadata": {"labels": {}}})
    sidecar = {"spec": {"template": {"spec": {"volumes": []}}}}
    theirs = [
        patched(created(running("a", "default"), "OpenAPI-Generator"), PROGRAM, 601, sidecar),
        patched(created(running("b", "default"), "other-operator"), PROGRAM, 900, sidecar),
        patched(created(running("c", "default"), "kubectl-create"), PROGRAM, 600, sidecar),
        marked(created(settings("copied"), "rancher"), marks={"app.kubernetes.io/managed-by": PROGRAM}),
    ]
    planned = world.plan(injected, labelled, *theirs, include_likely=True)
    assert [planned.fate(obj) for obj in (injected, labelled, *theirs)] == ["made"] * 2 + ["stays"] * 4


def test_a_program_called_manager_needs_the_time_too():
    world = World("manager")
    world.add(owned(created(settings("owned"), "manager", 600), world.thing()))
    near, far = created(settings("near"), "manager", 603), created(settings("far"), "manager", 900)
    assert [world.plan(near, far).fate(obj) for obj in (near, far)] == ["made", "stays"]

    rival = world.add(running("other", "other", "team", "manager"))
    assert world.plan(near).fate(near) == "made"
    world.add(build.role("other", EVERYTHING), build.binding("other", "other", "team/other"))
    assert (world.plan(near).fate(near), world.plan(near).names("left")) == (
        "may go",
        ["ConfigMap/shop/near"],
    )
    assert [world.plan(near, include_likely=True).fate(obj) for obj in (near, rival)] == ["made", "stays"]


def test_what_names_the_csv_goes_whatever_the_api_version(world):
    role = owned(build.role("leader", namespace="ops"), world.csv)
    role["metadata"]["ownerReferences"][0]["apiVersion"] = "operators.coreos.com/v1"
    world.add(role)
    assert world.plan().fate(role) == "made"


def test_what_the_install_plan_created_is_purged_without_a_bundle(world):
    shipped = build.role("widget-editor", labels=build.MANAGED)
    plan = owned(build.install_plan("widget.v1.0.0", [shipped]), world.subscription)
    assert world.plan(shipped, plan).fate(shipped) == "purge"
    assert world.plan(shipped).names("left") == ["ClusterRole/widget-editor"]


@pytest.mark.parametrize(
    ("maker", "fate"),
    [("some-controller", "made"), ("kubectl-create", "stays"), ("OpenAPI-Generator", "stays")],
)
def test_what_can_serve_only_things_that_go(world, maker, fate):
    pod = owned(build.pod("controller-abc12", "controller"), world.operator)
    serving = [
        build.binding("extra", "extra", "ops/controller"),
        build.role("extra"),
        lease("controller-abc12_4f2a"),
    ]
    planned = world.plan(pod, *(created(obj, maker) for obj in serving))
    assert {planned.fate(obj) for obj in serving} == {fate}
    shared = created(build.binding("shared", "view", "ops/controller", "team/default"), maker)
    assert [world.plan(pod, obj).fate(obj) for obj in (shared, created(lease("other-abc12"), maker))] == [
        "stays"
    ] * 2


def test_a_webhook_goes_with_its_backend(world):
    hook = created(build.webhook("admission"), "some-controller")
    assert world.plan(hook, owned(build.service("hook"), world.csv)).fate(hook) == "made"
    assert world.plan(hook, build.service("hook")).fate(hook) == "stays"


def test_a_namespace_goes_only_if_nothing_of_anyone_elses_is_in_it(world):
    made = world.add(
        created(build.namespace("made")),
        build.account("default", "made"),
        created(settings(namespace="made")),
    )
    assert world.plan().fate(made) == "made"
    planned = world.plan(notes := core("Secret", "notes", "made"))
    assert [planned.fate(obj) for obj in (made, notes)] == ["stays"] * 2
    assert planned.names("left") == ["Namespace/made"]


def test_what_it_made_stays_while_it_is_needed_unless_a_finalizer_may_take_it(world):
    login, pinned = created(core("Secret", "login", data={"a": ""})), marked(created(settings()))
    world.add(login, pinned, running("app", "default", imagePullSecrets=[{"name": "login"}]))
    planned = world.plan()
    assert (planned.refusal, planned.names("left")) == ("", ["ConfigMap/shop/settings", "Secret/shop/login"])
    world.thing(finalizers=[FINALIZER])
    assert (world.plan().causes(login), world.plan().fate(pinned)) == ({"in-use"}, "may go")


def test_what_a_finalizer_may_delete_is_saved(world):
    thing, (data, volume) = world.thing(finalizers=[FINALIZER]), claim("data-db-0", size="500Gi")
    queues, orders = (
        created(build.crd("Queue", "made.example.com")),
        build.obj("made.example.com/v1", "Queue", "orders", "team"),
    )
    world.add(owned(running("db", "default", kind="StatefulSet"), thing), data, volume, queues, orders)
    planned = world.plan()
    assert [
        (planned.fate(obj), planned.going[obj["metadata"]["uid"]]["saved"]) for obj in (data, orders)
    ] == [
        ("may go", "volume"),
        ("may go", "backup"),
    ]
    assert "but a finalizer may" in planned.warnings


def test_keeping_the_operands_keeps_their_rights_and_every_crd(world):
    agent = owned(running("agent", "agent", "ops"), world.thing(namespace="ops"))
    labels = build.owned("widget.v1.0.0")
    rights = [
        owned(build.account("agent"), world.csv),
        build.role("agent", labels=labels),
        build.binding("agent", "agent", "ops/agent", labels=labels),
    ]
    planned = world.plan(agent, *rights, made := created(settings()), operands="keep")
    assert {planned.fate(obj) for obj in (agent, *rights, made, world.things, world.sites)} == {"stays"}
    assert len(planned.plan.removal.released) == 3
    assert (planned.refusal, planned.names("left")) == ("", [])


def test_keep_spares_a_kind_or_one_resource_with_its_crd(world):
    one, two, site = world.thing("one"), world.thing("two"), world.site()
    objects = (one, two, site, world.things, world.sites)
    by_kind, by_name = world.plan(keep=["things"]), world.plan(keep=["Thing/shop/one"])
    assert [by_kind.fate(obj) for obj in objects] == ["stays", "stays", "resources", "stays", "purge"]
    assert [by_name.fate(obj) for obj in objects] == ["stays", "resources", "resources", "stays", "purge"]
    assert not by_kind.names("left")
    owned(one, site)
    assert world.plan(keep=["things"]).causes(one) == {"kept"}


def test_a_dependency_stays_while_a_crd_that_it_made_holds_resources(world):
    library = build.subscription("lib", installed="lib.v1.0.0")
    world.add(marked(library, "annotations", {"olm.generated-by": "install-abcde"}), build.csv("lib.v1.0.0"))
    required = '[{"type": "olm.package.required", "value": {"packageName": "lib"}}]'
    marked(world.csv, "annotations", {"olm.properties": required})
    assert world.plan(with_dependencies=True).fate(library) == "install"
    queues = marked(build.crd("Queue", "queues.example.com"), marks={"app.kubernetes.io/managed-by": "lib"})
    planned = world.plan(
        queues, build.obj("queues.example.com/v1", "Queue", "orders", "shop"), with_dependencies=True
    )
    assert "it stays because its CRDs hold 1 resource" in planned.warnings
