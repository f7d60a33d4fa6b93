"""Over generated clusters: no survivor loses what it used, and all that held data comes back."""

import os
import random

import pytest

from tests.support import cases
from tests.support.cluster import wait_for
from tests.support.operators.packages import Package
from tests.uninstall import generated
from tests.uninstall.world import World

FIRST = int(os.environ.get("SOAK_SEED", "0"))
DATA = ("Secret", "ConfigMap", "PersistentVolumeClaim")


def uid(obj):
    return obj["metadata"]["uid"]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + (10 if os.environ.get("FEWER_EXAMPLES") else 60)))
def test_it_objects_to_exactly_what_a_survivor_would_lose(seed):
    world = World()
    roots = [world.thing("one"), world.thing("two"), world.site()]
    objects, uses = generated.around(roots, random.Random(seed))
    gone, planned = generated.collected(roots, objects), world.plan(*objects)

    assert {uid(obj) for obj in objects if planned.fate(obj) == "resources"} == gone - set(map(uid, roots))
    lost = {uid(used) for user, used in uses if uid(used) in gone and uid(user) not in gone}
    assert {objection["uid"] for objection in planned.json["uninstall"]["objections"]} == lost
    assert all(
        planned.going[uid(obj)]["saved"] for obj in objects if uid(obj) in gone and obj["kind"] in DATA
    )


@pytest.mark.controllers
@pytest.mark.parametrize("seed", [FIRST, FIRST + 1])
def test_after_an_uninstall_and_a_restore_all_data_is_as_it_was(cluster, cli, operators, seed):
    widget = Package("widget")
    operators.install(widget, controller=False)
    roots = [widget.thing("one"), widget.thing("two"), widget.site("eu")]
    objects, uses = generated.around(roots, random.Random(seed), size=14)
    for obj in (*roots, *objects):
        cluster.add(obj)

    def content(obj):
        live = cluster.client.get(obj)
        return live and (live.get("data"), live.get("spec"))

    holding = [obj for obj in (*roots, *objects) if obj["kind"] in (*DATA, "Thing", "Site")]
    before, gone = list(map(content, holding)), generated.collected(roots, objects)
    args = ("uninstall", "widget", "--operands", "delete", "--yes", "--timeout=10s")
    losing = [user for user, used in uses if uid(used) in gone and uid(user) not in gone]
    if losing:
        assert cli(*args).returncode == 1
        assert list(map(content, holding)) == before
        accepted = [f"--accept={cases.name_of(used)}" for user, used in uses if user in losing]
        args += tuple(accepted)

    result = cli(*args)
    assert result.returncode == 0, result.text
    assert {uid(obj) for obj in objects if not cluster.client.get(obj)} == gone - set(map(uid, roots))
    restored = cli("restore", cli.backups, "--yes")
    assert restored.returncode == 0, restored.text
    wait_for(lambda: list(map(content, holding)) == before, 5)
