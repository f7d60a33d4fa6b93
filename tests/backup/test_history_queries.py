"""Choosing from the history by time and by name, and how its records read. No cluster is needed."""

import csv
import io
from datetime import UTC, datetime
from pathlib import Path

import click
import msgspec
import pytest

from olm_gc.backup import history, timeline
from olm_gc.backup.catalog import Backup
from olm_gc.backup.history import Outcome, Record
from olm_gc.backup.period import parse_period
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.objects import OwnerReference
from olm_gc.model.patterns import parse_pattern_among
from olm_gc.model.settings import Settings
from olm_gc.reports import receipt_csv, receipt_formats
from olm_gc.reports.receipt import Receipt

NOW = datetime(2026, 4, 10, tzinfo=UTC)


def record(name, at="2026-03-01T12:00:00", kind="ClusterRole", outcome=Outcome.DELETED, owner=None, **fields):
    fields = {"api_version": "v1", "uid": name, "command": "uninstall", "run": "1"} | fields
    deleted_with = owner and OwnerReference(owner.api_version, owner.kind, owner.name, owner.uid)
    moment = datetime.fromisoformat(at).replace(tzinfo=UTC)
    return Record(at=moment, outcome=outcome, kind=kind, name=name, deleted_with=deleted_with, **fields)


def receipt(*records, target=None, since=None, until=None):
    pattern = target and parse_pattern_among(target, (one.obj for one in records))
    files = [Backup.with_history("missing.yaml", history.render([one])) for one in records]
    period = parse_period(since, until, NOW)
    read = timeline.without_cluster(Settings.model_validate({}), pattern, period, files, UserError(""))
    read.problems.clear()
    return Receipt(read)


def texts(shown):
    table = click.unstyle(" ".join(receipt_formats.table(shown, Path())))
    pages = (receipt_formats.page(output, [shown], "", {}) for output in receipt_formats.PAGES)
    return [" ".join(text.split()) for text in (table, *pages)]


def test_a_quarter_includes_its_first_and_last_day():
    times = ("2025-12-31T23:59:59", "2026-01-01T00:00:00", "2026-03-31T23:59:59.5", "2026-04-01T00:00:00")
    records = [record(f"r{number}", at) for number, at in enumerate(times)]

    def names(**period):
        return [one.name for one in receipt(*records, **period).history.deletions]

    assert names(since="2026-01-01", until="2026-03-31") == ["r1", "r2"]
    assert names(since="2026-04-01T01:59:59+02:00", until="2026-03-31T23:59:59Z") == ["r2"]
    assert (names(since="9d"), names(until="99d")) == (["r3"], ["r0", "r1"])


@pytest.mark.parametrize(
    ("since", "until"), [("soon", None), (None, "2026-02-30"), ("999999999d", None), ("1d", "2d"), ("", None)]
)
def test_a_time_that_makes_no_sense_is_refused(since, until):
    with pytest.raises(InputError, match=r"is not a time|is later than"):
        parse_period(since, until, NOW)


def test_what_was_deleted_after_the_period_stayed_in_it():
    records = record("r", outcome=Outcome.STAYED), record("r", "2026-04-02")
    assert str(receipt(*records, until="2026-03-31").totals) == "1 stayed"
    assert str(receipt(*records).totals) == "1 deleted"


POLICY = record("p", kind="BackupPolicy", namespace="shop", api_version="db.example.com/v1")
WORKLOAD = record("db", kind="StatefulSet", namespace="shop", api_version="apps/v1", owner=POLICY)
CLAIM = record("data", kind="PersistentVolumeClaim", namespace="shop", owner=WORKLOAD)
NAMESPACE = record("scratch", kind="Namespace", reason="unplanned")


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("pvc/shop/data", ["data"]),
        ("persistentvolumeclaims/d*", ["data"]),
        ("sts/shop/db", ["db"]),
        ("statefulsets.apps/shop/db", ["db"]),
        ("backuppolicies.db.example.com/shop/p", ["p"]),
        ("ns/scratch", ["scratch"]),
        *((f"{kind}/shop/data", []) for kind in ("cm", "secret", "deploy", "ingresses", "netpol")),
        ("pv/data", []),
    ],
)
def test_an_object_of_any_kind_is_named_as_in_kubectl(target, names):
    shown = receipt(POLICY, WORKLOAD, CLAIM, NAMESPACE, target=target)
    assert [one.name for one in shown.history.deletions] == names


def test_what_went_along_is_shown_with_its_first_owner_or_by_itself():
    table, *pages = texts(receipt(POLICY, WORKLOAD, CLAIM))
    assert "1 StatefulSet and 1 PersistentVolumeClaim went along" in table
    assert all("shop/data" in page and "1 deleted, 2 went along" in page for page in pages)
    for text in texts(receipt(POLICY, WORKLOAD, CLAIM, target="pvc/shop/data")):
        assert "It went with StatefulSet db." in text
    in_a_cycle = msgspec.structs.replace(POLICY, deleted_with=CLAIM.deleted_with)
    assert all("shop/data" in text for text in texts(receipt(in_a_cycle, WORKLOAD, CLAIM)))


def test_what_went_unplanned_is_flagged_and_no_undo_is_promised():
    shown = receipt(NAMESPACE)
    assert (str(shown.totals), shown.undo, shown.lost_backups) == ("1 unplanned", [], "")
    for text in texts(shown):
        assert "Deleted outside the plan, with no backup" in text
        assert "missing.yaml" not in text


def test_a_high_risk_object_is_flagged_from_its_restore_until_it_is_deleted_again():
    deleted = record("admin", risk="high", risk_message="it can do anything")
    restored = record("admin", "2026-03-02", outcome=Outcome.RESTORED, uid="new", restored_from="admin")
    for text in texts(receipt(deleted, restored, since="2026-03-02")):
        assert "High risk, and it was restored" in text
        assert "ClusterRole admin: it can do anything." in text
    assert not receipt(deleted, restored, record("admin", "2026-03-03", uid="new")).flags


def test_the_spreadsheet_runs_no_name_counts_a_cluster_once_and_names_what_failed():
    shown = receipt(record("=cmd()"), POLICY, WORKLOAD, NAMESPACE)
    rows = list(csv.DictReader(io.StringIO(receipt_csv.render([shown, shown], {"down": "no answer"}))))
    assert [(row["outcome"], row["name"] or row["context"]) for row in rows] == [
        ("deleted", "'=cmd()"),
        ("deleted", "p"),
        ("went along", "db"),
        ("unplanned", "scratch"),
        ("problem", "down"),
    ]
