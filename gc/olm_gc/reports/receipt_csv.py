"""The history as a spreadsheet, with one row for each record."""

from collections.abc import Mapping, Sequence

from olm_gc.backup.history import Record
from olm_gc.reports.formats import csv
from olm_gc.reports.receipt import Receipt, Row, as_data, distinct_records

_COLUMNS = (
    *("at", "context", "outcome", "kind", "namespace", "name", "package", "risk", "user", "command"),
    *("approval", "plan", "planDigest", "vetoed", "comment", "verdict", "reason", "message", "note"),
    *("riskMessage", "overruled", "deletedWith", "backup", "apiVersion", "uid", "cluster", "run"),
)


def render(receipts: Sequence[Receipt], failed: Mapping[str, str]) -> str:
    """`failed` has the error of each context that could not be read. Such a cluster must not look idle."""
    records = sorted(distinct_records(receipts), key=lambda pair: pair[0].at)
    problems = [
        *((receipt.history.context, gap.message) for receipt in receipts for gap in receipt.history.problems),
        *failed.items(),
    ]
    rows: list[Mapping[str, object]] = [
        *(_row(record, receipt) for record, receipt in records),
        *({"context": context, "outcome": "problem", "message": text} for context, text in problems),
    ]
    return csv.sheet(_COLUMNS, rows)


def _row(record: Record, receipt: Receipt) -> dict[str, object]:
    data, owner = as_data(record), record.deleted_with
    return {column: data[column] for column in _COLUMNS} | {
        "context": receipt.history.context or record.context,
        "cluster": record.cluster or receipt.history.cluster,
        # So that the rows marked `deleted` add up to that total.
        "outcome": Row(record).state if record.is_deletion else record.outcome,
        "vetoed": "true" if record.vetoed else "",
        "overruled": "; ".join(record.overruled),
        "deletedWith": owner and f"{owner.kind} {owner.name}",
    }
