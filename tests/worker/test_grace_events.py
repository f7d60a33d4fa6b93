"""An owner's coming and going restarts grace, and is forgotten once the ledger has it."""

from types import SimpleNamespace

from olm_gc.model import kinds
from olm_gc.model.findings import Owner
from olm_gc.model.objects import Meta, Obj
from olm_gc.model.settings import Settings
from olm_gc.worker.grace import GraceTracker

ACCOUNT = SimpleNamespace(
    obj=Obj(Meta("op", "ops", "uid"), "v1", "ServiceAccount"),
    owners=[Owner(kinds.CSV, "ops", "op.v1")],
    tokens_unseen=True,
    made_with=(),
)


def csv(name):
    return Obj(Meta(name, "ops"), "", kinds.CSV.name)


def test_an_event_outlasts_a_long_pause_between_passes_and_is_then_forgotten():
    now = 1.0
    grace = GraceTracker({}, Settings.model_validate({}), lambda: now)
    grace.track([ACCOUNT], now)
    now = 100.0
    grace.created_or_deleted(csv("op.v1"))
    now += 3000
    grace.created_or_deleted(csv("other.v1"))

    grace.track([ACCOUNT], now)

    assert grace.since("uid", now) == 100
    assert list(grace._changed) == [(kinds.CSV.name, "other.v1")]
