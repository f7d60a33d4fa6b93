"""The order of a plan, and how it reads."""

import click
import pytest

from olm_gc.reports import uninstall_screen
from tests.support import build
from tests.uninstall.marking import ARGO
from tests.uninstall.world import FINALIZER, GROUP, World, claim, core, created, marked, owned, running


@pytest.fixture
def world():
    return World()


def rounds(planned, *resources):
    return [planned.going[obj["metadata"]["uid"]]["round"] for obj in resources]


def screen(planned, room=68):
    return [click.unstyle(line) for line in uninstall_screen.plan(planned.document, room)]


def test_a_resource_goes_after_those_that_its_operand_serves(world):
    server, site = world.thing("server"), world.site()
    world.add(owned(running("server", "server"), server))
    assert rounds(world.plan(), server, site) == [1, 2]
    rules = [{"apiGroups": [GROUP], "resources": ["sites"], "verbs": ["update"]}]
    serving = world.plan(
        owned(build.account("server", "shop"), server),
        build.role("s", rules),
        build.binding("s", "s", "shop/server"),
    )
    assert rounds(serving, server, site) == [2, 1]


def test_the_operators_own_resource_goes_last_and_an_owned_one_with_its_owner(world):
    default, users = created(world.thing("default", spec={"size": 1})), world.thing("users")
    child = owned(world.thing("child"), users)
    planned = world.plan()
    assert rounds(planned, users, child, default) == [1, 1, 2]
    assert planned.going[child["metadata"]["uid"]]["deletedBy"] == "Kubernetes"


def test_what_has_a_finalizer_goes_while_the_operator_runs(world):
    state = world.add(owned(core("ConfigMap", "state", "ops", finalizers=[FINALIZER]), world.csv))
    assert world.plan().fate(state) == "finalized"
    world.operator["spec"]["replicas"] = 0
    world.csv["spec"]["install"]["spec"]["deployments"][0]["spec"] = {"replicas": 1}
    assert world.plan().causes(state) == {"operator-down"}


def test_a_deployment_that_the_csv_declares_with_no_replicas_need_not_run(world):
    world.thing(finalizers=[FINALIZER])
    standby = world.add(owned(running("standby", "controller", "ops", replicas=0), world.csv))
    assert "Deployment ops/standby has no ready Pod" in world.plan().refusal
    world.csv["spec"]["install"]["spec"]["deployments"].append({"name": "standby", "spec": standby["spec"]})
    assert not world.plan().refusal


def test_a_plan_that_awaits_approval_goes_if_it_would_install_the_operator(world):
    listed = [build.role("r")]
    ours, theirs = (
        build.install_plan(csv, listed, approved=False, phase="RequiresApproval")
        for csv in ("widget.v1.0.0", "gauge.v2.0.0")
    )
    planned = world.plan(ours, theirs)
    assert [planned.fate(ours), planned.fate(theirs)] == ["install", "stays"]


def test_a_required_label_counts(world):
    marked(world.csv, "annotations", {"olm.properties": '[{"type": "olm.label", "value": {"label": "lts"}}]'})
    needs = {"olm.properties": '[{"type": "olm.label.required", "value": {"label": "lts"}}]'}
    assert (
        "gauge in ops requires label lts" in world.plan(build.csv("gauge.v1.0.0", annotations=needs)).refusal
    )


def test_an_install_from_git_gets_the_order_in_which_to_remove_it_there(world):
    for obj in (world.subscription, world.site(), world.thing()):
        marked(obj, "annotations", ARGO)
    planned = world.plan()
    assert planned.names("removeFromGit") == ["Thing/shop/one", "Site/eu", "Subscription/ops/widget"]
    assert "  2. Site eu. Argo CD manages it." in screen(planned)


def test_it_names_finalizers_on_others_objects_and_console_plugins_that_stay_enabled(world):
    plugin = build.obj("console.openshift.io/v1", "ConsolePlugin", "widget-ui", spec={"backend": {}})
    planned = world.plan(
        core("Node", "worker-1", None, finalizers=[f"{GROUP}/drain"]),
        owned(plugin, world.site()),
        build.obj("operator.openshift.io/v1", "Console", "cluster", spec={"plugins": ["widget-ui"]}),
    )
    assert not planned.refusal
    assert f"finalizer {GROUP}/drain is on Node worker-1" in planned.warnings
    assert "the console plugin widget-ui stays enabled in Console cluster" in planned.warnings


@pytest.mark.parametrize(("room", "resources"), [(68, 1), (68, 500), (20, 500)])
def test_the_data_at_stake_is_on_the_screen_however_large_the_plan(world, room, resources):
    things = [world.thing(f"t{number}") for number in range(resources)]
    data, volume = claim("ledger", size="500Gi")
    world.add(
        owned(data, things[-1]),
        volume,
        *(owned(core("Secret", f"s{n}"), thing) for n, thing in enumerate(things)),
    )
    shown = screen(world.plan(), room)
    text = " ".join(" ".join(shown).split())
    assert len(shown) <= room
    assert "PersistentVolumeClaim shop/ledger: 500Gi, its volume is kept" in text
    assert "Kept for undo: 1 volume (500Gi)" in text
    assert "Cannot be brought back: the data in 1 volume (500Gi)" in " ".join(
        screen(world.plan(data="delete"), room)
    )
