"""What holds for the judge's verdicts on any cluster."""

import os
from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Rule
from olm_gc.model.patterns import parse_pattern
from olm_gc.model.policy import Approval
from olm_gc.model.request import PodReads, Request, Selection
from tests.properties import clusters, oracle, seeded
from tests.properties.clusters import PACKAGE_OF, world_of, worlds
from tests.properties.driver import READS, findings, orphans
from tests.support import build
from tests.support.cases import name_of

EXAMPLES = 120

# Too rare for so few examples to find.
PACKAGE_KNOWN_BY_AN_ORPHAN = world_of(
    build.binding(
        "r", "r", "ops/a", labels=build.owned("renamed.v1.0.0") | {"operators.coreos.com/alpha.ops": ""}
    ),
    build.role("shipped", labels=build.MANAGED | {"olm.owner": "renamed.v1.0.0"}),
    build.csv("alpha.v2.0.0", "dev"),
)
PACKAGE_KNOWN_FROM_ELSEWHERE = world_of(
    build.binding(
        "r",
        "r",
        "dev/a",
        labels=build.owned("renamed.v1.0.0", "dev") | {"operators.coreos.com/alpha.dev": ""},
    ),
    build.role("s", labels=build.owned("renamed.v1.0.0")),
    build.subscription("alpha", installed="alpha.v2.0.0"),
)
WORKLOAD_TIED_BY_A_REFERENCE = world_of(
    build.role("shipped", labels=build.MANAGED | {"olm.owner": "alpha.v1.0.0"}),
    build.deployment("w", "a", "dev", ownerReferences=[build.reference(build.csv("alpha.v1.0.0", "dev"))]),
)
SHARED_BY_THE_LEDGER = world_of(build.role("r", labels=build.owned()), build.csv("beta.v1.0.0"))._replace(
    ledger={"ClusterRole/r": [("ops", "beta.v1.0.0")]}
)


@pytest.mark.slow
@pytest.mark.skipif("SOAK_SEED" in os.environ, reason="its shares are those of the fixed seed")
def test_the_generator_reaches_every_rule_and_guard():
    seen = Counter()

    @seeded(3 * EXAMPLES, whole=True)
    @given(worlds)
    def tally(world):
        found = findings(world)
        seen.update({entry["reason"] for entry in found})
        seen.update({entry["rule"] for entry in found if entry["verdict"] == "orphan"})

    tally()

    guards = ("protected", "install-pending", "package-installed", "workload-running", "in-use", "aggregated")
    assert {*Rule, *guards, "no-owner", "damaged-marks"} <= set(seen)
    assert seen["owner-gone"] > EXAMPLES
    assert seen["superseded"] > EXAMPLES / 10


@seeded(2 * EXAMPLES)
@given(worlds)
def test_deleting_the_orphans_takes_nothing_from_a_workload_user_group_or_owner(world):
    going = orphans(world)

    assert not oracle.rights(world.objects) - oracle.rights(world.minus(going).objects)
    assert not oracle.needed_by_workloads(world.objects) & going.keys()
    shipped = oracle.shipped_by_running_operators(world.objects)
    for obj in (obj for obj in world.objects if name_of(obj) in going):
        named, homes = (obj["kind"], obj["metadata"]["name"]), [obj["metadata"].get("namespace")]
        assert shipped.isdisjoint((*named, home) for home in (homes if homes[0] else clusters.NAMESPACES))
        assert not oracle.has_live_owner(obj, world.objects)
        if obj in oracle.bindings(world.objects) and (losers := oracle.beneficiaries(obj, world.objects)):
            assert going[name_of(obj)] == "superseded"
            assert oracle.has_successor(obj, world.objects, PACKAGE_OF)
            assert {kind for kind, *_ in losers} == {"ServiceAccount"}


@seeded(EXAMPLES)
@given(worlds, clusters.owners)
def test_adding_an_owner_adds_no_orphan_but_the_pairs_that_it_supersedes(world, owner):
    before, grown = orphans(world), world.plus(owner)
    added = {name: reason for name, reason in orphans(grown).items() if name not in before}

    assert set(added.values()) <= {"superseded"}
    assert all(
        oracle.has_successor(obj, [owner], PACKAGE_OF) for obj in grown.objects if name_of(obj) in added
    )


@seeded(EXAMPLES)
@given(worlds, clusters.users)
def test_adding_a_user_never_adds_an_orphan(world, user):
    assert orphans(world.plus(user)).keys() <= orphans(world).keys()


@seeded(EXAMPLES // 6)
@given(worlds, st.sets(st.sampled_from(READS), min_size=2, max_size=4))
def test_a_failed_read_never_adds_an_orphan(world, several):
    whole = orphans(world).keys()
    for failing in (*([read] for read in READS if read != "ledger"), several - {"ledger"}):
        assert orphans(world, failing=failing).keys() <= whole, failing


@seeded(EXAMPLES)
@given(worlds)
@example(SHARED_BY_THE_LEDGER)
def test_an_unreadable_ledger_never_adds_an_orphan(world):
    assert orphans(world, failing=["ledger"]).keys() <= orphans(world).keys()


@seeded(EXAMPLES)
@given(worlds)
@example(WORKLOAD_TIED_BY_A_REFERENCE)
def test_reading_only_what_is_declared_changes_no_orphan(world):
    whole = orphans(world)
    assert (
        orphans(world, narrow=True)
        == orphans(world, narrow=True, request=Request(pods=PodReads.NEVER))
        == whole
    )


@seeded(EXAMPLES)
@given(worlds, st.randoms(use_true_random=True))
def test_narrowing_by_kind_owner_or_plan_never_adds_an_orphan(world, dice):
    whole, names = orphans(world).keys(), list(map(name_of, world.objects))
    for selection in (
        Selection(kinds=dice.sample(kinds.COLLECTED, 5)),
        Selection(owners=[parse_pattern(dice.choice(clusters.CSVS))]),
        Selection(operators=[dice.choice(("alpha", "beta"))]),
        Selection(only=dict.fromkeys(dice.sample(names, len(names) // 2), Approval())),
    ):
        assert orphans(world, request=Request(selection=selection), narrow=True).keys() <= whole, selection


@seeded(EXAMPLES)
@given(worlds, st.randoms(use_true_random=True))
def test_the_reading_before_a_deletion_confirms_just_the_orphans(world, dice):
    """Every leftover is nominated, and only what is declared for it is read."""
    listed = [entry for entry in findings(world) if entry["verdict"] == "orphan" or dice.random() < 0.7]
    places = grouped(
        (kinds.BY_NAME[obj["kind"]], Scope(obj["namespace"] or "", obj["name"])) for obj in listed
    )
    request = Request(
        selection=Selection(kinds=list(places), only={entry["uid"]: Approval() for entry in listed})
    )
    assert orphans(world, request=request, nominees=places, narrow=True) == orphans(world)


@seeded(EXAMPLES)
@given(worlds, st.randoms(use_true_random=True))
def test_neither_the_order_of_objects_nor_the_indexes_of_reading_change_anything(world, dice):
    shuffled = world._replace(objects=dice.sample(world.objects, len(world.objects)))

    assert findings(shuffled, afresh=True) == findings(world)


@seeded(EXAMPLES)
@given(worlds)
@example(PACKAGE_KNOWN_BY_AN_ORPHAN)
@example(PACKAGE_KNOWN_FROM_ELSEWHERE)
def test_a_second_sweep_deletes_nothing(world):
    assert not orphans(world.minus(orphans(world)))
