"""The ledger remembers olm-gc/keep until someone other than OLM removes it."""

import anyio
import pytest

from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.cluster import StoredState
from olm_gc.model.request import Request
from olm_gc.sources.base import read_cluster
from olm_gc.state import keep_marks
from tests.properties.clusters import World
from tests.properties.driver import Source
from tests.support import build
from tests.support.judging import BASE

KEEP = {"olm-gc/keep": "true"}
ROLE = build.role("r", labels=build.MANAGED)
CRD = build.package_crd("Widget", "widget")


def labelled(obj, labels):
    return obj | {"metadata": obj["metadata"] | {"labels": obj["metadata"].get("labels", {}) | labels}}


def is_kept(*states):
    """After a worker has seen each state. A state's first object is the one in question."""
    entries = {}
    for objects in states:
        cluster = anyio.run(read_cluster, Source(World([*BASE, *objects], {})), Request())
        entries |= keep_marks.learn(entries, Evidence(cluster, Request()))
    cluster.ledger = StoredState(entries)
    kind, uid = kinds.BY_NAME[objects[0]["kind"]], objects[0]["metadata"]["uid"]
    (obj,) = (obj for obj in cluster.items(kind) if obj.uid == uid)
    return manager_of(obj, Evidence(cluster, Request()), Who.ADMIN) is not None


@pytest.mark.parametrize("obj", [ROLE, CRD])
def test_the_mark_outlives_an_upgrade_but_not_its_removal(obj):
    marked, upgraded = labelled(obj, KEEP), labelled(obj, {"version": "2"})
    assert not is_kept([marked], [obj])
    assert is_kept([marked], [upgraded])
    assert is_kept([marked], [upgraded], [obj])
    assert not is_kept([marked], [upgraded], [labelled(upgraded, {"olm-gc/keep": "false"})], [upgraded])
    assert not is_kept([marked], [upgraded], [labelled(upgraded, KEEP)], [upgraded])


def test_an_installplan_shows_an_upgrade_that_changes_nothing_else():
    marked = labelled(ROLE, KEEP)
    running, done = (build.install_plan("w.v2", [ROLE], phase=phase) for phase in ("Installing", "Complete"))
    assert is_kept([marked], [ROLE, done])
    assert is_kept([marked], [marked, running], [ROLE, running], [ROLE, done], [ROLE])
    assert not is_kept([marked, done], [ROLE, done])


def test_only_an_operators_own_namespace_adds_to_the_ledger():
    account = build.account("a", labels=build.MANAGED)
    before, after = labelled(account, KEEP), labelled(account, {"version": "2"})
    assert not is_kept([before], [after])
    assert is_kept([before, build.csv("w.v1")], [after])
