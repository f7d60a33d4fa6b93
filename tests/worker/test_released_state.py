"""The ledger, breaker, status and snapshot that the worker of commit b9a1d4b wrote open whole."""

import json
from pathlib import Path

import msgspec

from olm_gc.model.ledger import Entries
from olm_gc.model.objects import ConfigMap
from olm_gc.sources.dump import snapshot
from olm_gc.state import breaker
from tests.support import build

FOLDER = Path(__file__).parents[1] / "released/b9a1d4b"
STATE = {
    obj["metadata"]["name"]: obj for obj in json.loads((FOLDER / "worker-state.json").read_text())["items"]
}


def test_its_ledger_and_its_snapshot_keep_every_fact():
    stored = STATE["olm-gc-ledger-0"]["data"]["entries"]
    entries = msgspec.json.decode(stored, type=Entries)
    assert json.loads(msgspec.json.encode(entries)) == json.loads(stored)
    facts = {fact for entry in json.loads(stored).values() for fact in entry}
    assert facts == {"kind", "installers", "since", "madeWith", "shipments", "created", "installations"}

    header = json.loads((FOLDER / "worker-snapshot.json").read_text())[snapshot.HEADER_KEY]
    assert snapshot.stored_state([snapshot.parse_header(header, "snapshot")]).entries == {
        uid: msgspec.structs.replace(entry, kind="", since=None)
        for uid, entry in entries.items()
        if entry.remembers
    }


def test_its_breaker_opens_whole_and_a_cause_that_is_no_longer_known_still_stops_deletions():
    stored = msgspec.convert(STATE[breaker.NAME], ConfigMap)
    assert json.loads(msgspec.json.encode(breaker.parse(stored))) == json.loads(stored.data["state"])
    stored.data["state"] = stored.data["state"].replace('"paused"', '"name-keeps-returning"')
    state = breaker.parse(stored)
    assert ([trip.cause for trip in state.resume(1)], state.tripped) == (["name-keeps-returning"], None)


def test_its_status_is_shown_and_its_excludes_and_pause_hold(cluster, cli):
    cluster.load([*build.base(), *STATE.values(), build.role("spared-one", labels=build.owned())])
    shown = cli("status", "-o", "json").json
    assert (shown["breaker"]["cause"], shown["settings"]["grace"], shown["waitingTotal"]) == (
        "paused",
        "1h",
        3,
    )
    report = cli.report()
    assert [finding["reason"] for finding in report["findings"]] == ["protected"]
    assert not [warning for warning in report["warnings"] if "ledger" in warning]
