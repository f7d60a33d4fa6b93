"""Grace, retries and the breaker, in virtual time: the real controller and judge, on objects in memory."""

import asyncio
import gc
import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import anyio
import msgspec
import pytest

from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing
from olm_gc.model.findings import Action
from olm_gc.model.settings import Settings
from olm_gc.state.breaker import BreakerState, Cause
from olm_gc.state.breaker_rules import Nominee, Rules
from olm_gc.state.ledger_cache import Ledger
from olm_gc.worker.controller import Controller
from olm_gc.worker.grace import GraceTracker
from olm_gc.worker.metrics import MOST_PACKAGES, Metrics
from olm_gc.worker.parts import Parts
from olm_gc.worker.probes import Watchdog
from tests.support import build
from tests.support.virtual_time import clock, elapsed, virtual

HOUR = 3600


@pytest.fixture(autouse=True)
def _no_throttle(monkeypatch):
    """It follows real CPU time, which would blur virtual time."""
    monkeypatch.setattr("olm_gc.sources.wakeup._CPU_SHARE", float("inf"))


class World:
    """Stands in for the controller's informer and reaper."""

    problems = ()

    def __init__(self, *objects, **given):
        settings = Settings.model_validate({"grace": "0s"} | given)
        self.objects, self.deleted, self.passes, self.refusing = {}, {}, [], False
        self.pod_lists = []
        self.state, self.rules, self.ledger = BreakerState(), Rules(settings), Ledger(None)
        self.parts = Parts(
            settings=settings,
            clock=clock,
            informer=self,
            ledger=self.ledger,
            breaker=SimpleNamespace(state=self.state, rules=self.rules),
            metrics=Metrics(settings),
            watchdog=Watchdog(settings),
            **dict.fromkeys(("configmaps", "grace", "breaker_watch", "elector")),
        )
        self.task = None
        self.restart()
        self.add(*objects)

    def restart(self):
        if self.task:
            self.task.cancel()
        self.parts = replace(self.parts, grace=GraceTracker(self.ledger.entries, self.parts.settings, clock))
        self.controller = Controller(self.parts, self, lambda: None)
        self.task = asyncio.create_task(self.controller.run())

    def add(self, *objects):
        created = {"creationTimestamp": datetime.fromtimestamp(clock(), UTC).isoformat()}
        for other in objects:
            text = json.dumps(other | {"metadata": other["metadata"] | created})
            obj = msgspec.json.decode(text, type=kinds.BY_NAME[other["kind"]].shape)
            self.objects[obj.uid] = obj
        self._tell([self.objects[obj["metadata"]["uid"]] for obj in objects])

    def remove(self, *objects):
        self._tell([self.objects.pop(obj["metadata"]["uid"]) for obj in objects])

    def _tell(self, changed):
        for obj in (obj for obj in changed if kinds.BY_NAME[obj.kind] not in kinds.WORKLOADS):
            self.parts.grace.created_or_deleted(obj)
            self.controller.mark_dirty()
        self.rules.see(self.view(self.ledger.state))
        self.rules.refresh(self.state, clock())

    def _listing(self, kind):
        return Listing([obj for obj in self.objects.values() if obj.kind == kind.name])

    def view(self, state):
        listings = {k: Listing() if k in kinds.WORKLOADS else self._listing(k) for k in kinds.JUDGED}
        return Cluster(listings, ledger=state)

    async def begin(self):
        self.passes.append(round(elapsed()))
        return Cluster(ledger=self.ledger.state)

    async def read(self, kind, scopes):
        if kind.name != "Pod" or scopes is None:
            return self._listing(kind)
        self.pod_lists += (round(elapsed()) for scope in scopes if scope.namespace)
        namespaces = {scope.namespace for scope in scopes}
        pods = [pod for pod in self._listing(kind).items if pod.namespace in namespaces]
        return Listing(pods, scopes=frozenset(scopes))

    def next_turn(self, backlog):
        return []

    async def reap(self, orphans):
        if self.refusing:
            return {orphan.obj.uid: replace(orphan, action=Action.FAILED) for orphan in orphans}
        outcomes = {}
        for finding in orphans:
            nominee = Nominee(finding, self.parts.grace.since(finding.obj.uid, clock()))
            if self.rules.admit(self.state, [nominee], clock()):
                self.deleted[self.objects.pop(finding.obj.uid).uid] = round(elapsed())
                outcomes[finding.obj.uid] = replace(finding, action=Action.DELETED)
        return outcomes

    def deleted_at(self, objects):
        return {self.deleted.get(obj["metadata"]["uid"]) for obj in objects}

    def metric(self, name, **labels):
        return self.parts.metrics.registry.get_sample_value(f"olm_gc_{name}", labels)

    async def resume(self):
        await anyio.sleep(1)
        self.state.resume(clock())
        self.controller.mark_dirty(everything=True)
        await anyio.sleep(1)


def accounts(count, namespace="tenant", owner="fake.v1", home=None):
    labels = build.owned(owner, home or namespace)
    return [build.account(f"a{number}", namespace, labels=labels) for number in range(count)]


# Grace


@virtual
async def test_an_orphan_is_deleted_the_moment_that_its_grace_ends_also_after_a_restart():
    csv, left = build.csv("op.v1.0.0"), build.grant("op")
    world = World(csv, *left, grace="5m")
    await anyio.sleep(100)
    world.remove(csv)
    await anyio.sleep(100)
    world.restart()
    await anyio.sleep(HOUR)
    assert (world.deleted_at(left), world.passes, world.ledger.entries) == ({400}, [0, 100, 200, 400], {})


@pytest.mark.parametrize("stays", [0, 50])
@virtual
async def test_grace_starts_over_when_the_owner_comes_back_however_briefly(stays):
    csv, left = build.csv("op.v1.0.0"), build.grant("op")
    world = World(*left, grace="5m")
    await anyio.sleep(200)
    world.add(csv)
    if stays:
        await anyio.sleep(stays)
    world.remove(csv)
    await anyio.sleep(HOUR)
    assert world.deleted_at(left) == {500 + stays}


@virtual
async def test_grace_starts_over_after_a_workload_has_held_the_object():
    user, left = build.deployment("user", "op"), build.grant("op")
    world = World(*left, grace="5m")
    await anyio.sleep(200)
    world.add(user)
    await anyio.sleep(110)
    world.remove(user)
    await anyio.sleep(HOUR)
    assert world.deleted_at(left) == {316 + 300}


@virtual
async def test_a_role_waits_for_the_grace_of_another_owners_binding_and_no_longer():
    csv = build.csv("late.v1")
    left = [build.role("r", labels=build.owned()), build.binding("b", "r", labels=build.owned("late.v1"))]
    world = World(csv, *left, grace="5m")
    await anyio.sleep(100)
    world.remove(csv)
    await anyio.sleep(HOUR)
    assert world.deleted_at(left) == {400}


# Passes


@virtual
async def test_held_owners_share_one_back_off_that_ends():
    world = World()
    for number in range(33):
        world.add(build.deployment(f"op{number}", f"op{number}"), *build.grant(f"op{number}"))
        await anyio.sleep(0.25)
    await anyio.sleep(1)
    world.passes.clear()
    await anyio.sleep(24 * HOUR)
    assert len(world.passes) <= 7
    assert world.passes[-1] < 130
    assert world.metric("leftovers", kind="ClusterRole", verdict="held", reason="in-use") == 33


@virtual
async def test_events_that_change_no_finding_cause_no_pass():
    world = World(build.role("suspect", labels=build.MANAGED))
    for number in range(20):
        await anyio.sleep(1)
        world.add(build.account(f"unrelated{number}"))
    assert world.passes == [0]


@virtual
async def test_a_failed_deletion_is_retried_with_a_doubling_back_off():
    left = build.grant("op")
    world = World(*left)
    world.refusing = True
    await anyio.sleep(100)
    world.refusing = False
    await anyio.sleep(HOUR)
    assert (world.passes, world.deleted_at(left)) == ([0, 1, 2, 4, 8, 16, 32, 64, 128], {128})


@virtual
async def test_an_idle_worker_lists_ever_fewer_pods_and_still_sees_one_go():
    pods = [build.pod("user", f"op{number}", f"ns{number}") for number in range(30)]
    left = [build.grant(f"op{number}", namespace=f"ns{number}") for number in range(30)]
    world = World(*pods, *(obj for objects in left for obj in objects))

    async def resyncs(count):
        world.pod_lists.clear()
        for _ in range(count):
            await anyio.sleep(600)
            world.controller.mark_dirty(everything=True)
        await anyio.sleep(1)
        return Counter(world.pod_lists).values()

    await anyio.sleep(200)
    early, late = await resyncs(8), await resyncs(24)
    assert max(early) < 15
    assert sum(late) / 24 < sum(early) / 8 < 10
    assert not world.deleted
    world.remove(pods[0])
    await resyncs(16)
    assert world.deleted.keys() == {obj["metadata"]["uid"] for obj in left[0]}


@virtual
async def test_a_pass_leaves_no_reference_cycle():
    """One that held a pass's objects would stay until Python's rare full collection."""
    world = World(*build.grant("op"), build.role("suspect", labels=build.MANAGED), grace="1h")
    await anyio.sleep(1)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        world.controller.mark_dirty(everything=True)
        await anyio.sleep(1)
        gc.collect()
        ours = {type(obj).__name__ for obj in gc.garbage if type(obj).__module__.startswith("olm_gc")}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert (world.passes, ours) == ([0, 1], set())


@virtual
async def test_open_findings_name_only_the_worst_packages_and_drop_those_that_are_gone():
    def left_by(package):
        return build.role(package, labels=build.owned(f"{package}.v1.0.0"))

    def packages():
        samples = (sample for family in world.parts.metrics.registry.collect() for sample in family.samples)
        return Counter({s.labels["package"]: s.value for s in samples if "package" in s.labels and s.value})

    world = World(*(left_by(f"op{number}") for number in range(MOST_PACKAGES + 5)), grace="1h")
    world.add(*build.grant("zz"))
    await anyio.sleep(1)
    assert (len(packages()), packages()["(other)"], "zz" in packages()) == (MOST_PACKAGES + 1, 6, True)
    await anyio.sleep(2 * HOUR)
    assert world.metric("open_findings", risk="low", package="op0") is None
    assert world.metric("open_findings", risk="high", package="(none)") == 0


# The breaker


@virtual
async def test_a_paused_start_pauses_once():
    world = World(*build.grant("op"), start_paused=True)
    await anyio.sleep(HOUR)
    assert (world.state.tripped.cause, world.deleted) == (Cause.PAUSED, {})
    await world.resume()
    Rules(world.parts.settings).refresh(world.state, clock())
    assert (world.state.tripped, len(world.deleted)) == (None, 3)


@virtual
async def test_a_killed_uninstall_holds_the_worker_only_until_its_time_and_its_owners_never_count():
    csvs = [build.csv(f"op{number}.v1.0.0") for number in range(10)]
    world = World(*csvs, *(left := build.grant("op0")))
    names = (f"ClusterServiceVersion ops/op{number}.v1.0.0" for number in range(10))
    world.state.uninstalls = dict.fromkeys(names, clock() + 900)
    world.remove(*csvs)
    await anyio.sleep(HOUR)
    world.rules.refresh(world.state, clock())
    assert (world.deleted_at(left), world.state.tripped, world.state.uninstalls) == ({900}, None, {})


@virtual
async def test_old_cluster_scoped_leftovers_trip_it_and_resume_accepts_them_all():
    left = [obj for number in range(10) for obj in build.grant(f"op{number}")]
    world = World(*left, breaker_max_deletes=3)
    await anyio.sleep(2 * HOUR)
    assert world.state.tripped.cause is Cause.DELETIONS
    await world.resume()
    assert (len(world.deleted), world.state.tripped) == (30, None)


@virtual
async def test_deletions_leave_the_count_when_its_window_has_passed():
    world = World(breaker_max_deletes=2)
    for number, pause in enumerate([1, HOUR, 1, 1, 1]):
        world.add(build.role(f"r{number}", labels=build.owned()))
        await anyio.sleep(pause)
    assert (len(world.deleted), world.state.tripped.cause) == (4, Cause.DELETIONS)


@virtual
async def test_a_real_owners_accounts_trip_it_however_long_the_grace():
    csv = build.csv("real.v1")
    world = World(csv, *accounts(220, "ops", "real.v1"), grace="48h")
    await anyio.sleep(10)
    world.remove(csv)
    await anyio.sleep(49 * HOUR)
    assert (len(world.deleted), world.state.tripped.cause) == (200, Cause.DELETIONS)


@pytest.mark.parametrize("owner", ["invented", "running elsewhere", "deleted before"])
@virtual
async def test_a_tenants_accounts_are_set_aside_past_their_namespaces_limit(owner):
    csv, real = build.csv("op.v1.0.0", "tenant" if owner == "deleted before" else "ops"), build.grant("other")
    forged = accounts(
        450, owner="fake.v1" if owner == "invented" else "op.v1.0.0", home=csv["metadata"]["namespace"]
    )
    world = World(csv, grace="1m")
    if owner == "running elsewhere":
        world.add(*forged)
    await anyio.sleep(1)
    world.remove(csv)
    await anyio.sleep(1)
    world.add(*forged, *real)
    await anyio.sleep(30)
    assert (len(world.ledger.entries), world.metric("set_aside", kind="ServiceAccount")) == (203, 250)
    await anyio.sleep(60)
    assert (len(world.deleted), world.deleted_at(real)) == (203, {62})
    await anyio.sleep(3 * HOUR)
    assert (len(world.deleted), world.state.tripped) == (453, None)


@virtual
async def test_unproved_leftovers_in_very_many_namespaces_trip_it():
    world = World(*(account for n in range(5) for account in accounts(2, f"ns{n}")), breaker_max_deletes=4)
    await anyio.sleep(1)
    assert world.state.tripped.cause is Cause.DELETIONS


@virtual
async def test_a_name_that_keeps_returning_is_set_aside_for_the_window_with_what_it_holds():
    world = World()
    for _ in range(4):
        binding = build.binding("stubborn", "r", labels=build.owned())
        world.add(binding)
        await anyio.sleep(10)
    role, other = build.role("r", labels=build.owned()), build.role("other", labels=build.owned())
    world.add(role, other)
    await anyio.sleep(HOUR)
    assert (world.metric("set_aside", kind="ClusterRoleBinding"), world.deleted_at([other])) == (1, {40})
    assert world.passes[-1] == 40
    await anyio.sleep(24 * HOUR)
    assert (world.deleted_at([binding, role]), world.state.tripped) == ({24 * HOUR}, None)


@virtual
async def test_a_name_that_returns_with_its_owner_was_reinstalled():
    world = World()
    for _ in range(5):
        world.add(csv := build.csv("op.v1.0.0"), *build.grant("op"))
        await anyio.sleep(10)
        world.remove(csv)
        await anyio.sleep(10)
    assert len(world.deleted) == 15


@pytest.mark.parametrize(
    ("owners", "removed", "pause", "upgraded", "trips"),
    [
        (10, 6, 1, False, True),
        (10, 5, 1, False, False),
        (9, 9, 1, False, False),
        (10, 6, 130, False, False),
        (10, 10, 1, True, False),
    ],
)
@virtual
async def test_it_trips_when_most_of_enough_owners_vanish_in_the_window(
    owners, removed, pause, upgraded, trips
):
    csvs = [build.csv(f"op{number}.v1") for number in range(owners)]
    world = World(*csvs)
    for number, csv in enumerate(csvs[:removed]):
        await anyio.sleep(pause)
        if upgraded:
            world.add(build.csv(f"op{number}.v2", spec={"replaces": f"op{number}.v1"}))
        world.remove(csv)
    assert (world.state.tripped and world.state.tripped.cause) == (Cause.VANISHED if trips else None)
