"""A spreadsheet with one row for each object, or for each package under `olm-gc operators`."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import UNSET

from olm_gc.model.text import printable
from olm_gc.reports import sentences, summary
from olm_gc.reports.schema import Document, Entry, Fleet, clusters_of

_OBJECT_COLUMNS = (
    *("context", "package", "attribution", "verdict", "risk", "kind", "namespace", "name", "reason"),
    *("message", "riskMessage", "packageEvidence", "owners", "objections", "instances", "nextStep"),
    *("action", "note", "apiVersion", "uid", "generatedAt", "comment"),
)
_OPERATOR_COLUMNS = (
    "context",
    "package",
    "state",
    "risk",
    *sentences.VERDICTS,
    "namespaces",
    "csvs",
    "message",
    "generatedAt",
)


def render(report: Document | Fleet) -> str:
    documents = clusters_of(report)
    by_operator = documents[0].lists_operators
    rows = (
        {"context": document.context, "generatedAt": document.generated_at, **row}
        for document in documents
        for row in (
            *(_operators(document) if by_operator else _objects(document)),
            *_gaps(document, "state" if by_operator else "verdict"),
        )
    )
    return sheet(_OPERATOR_COLUMNS if by_operator else _OBJECT_COLUMNS, rows)


def _gaps(document: Document, column: str) -> Iterator[dict[str, object]]:
    """Without these rows, a cluster that could not be read would look clean."""
    for problem in document.problems:
        yield {column: "problem", "message": problem.message}
    for kind in document.not_seen:
        if kind.right:
            yield {column: "not seen", "message": kind.cause}


def sheet(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    out = io.StringIO()
    # Quoted throughout, so that a spreadsheet that splits at semicolons cannot start a cell inside a name.
    writer = csv.DictWriter(out, columns, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return out.getvalue()


def _cell(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = "" if value is None or value is UNSET else printable(str(value))
    return (
        f"'{text}" if unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@")) else text
    )


def _operators(document: Document) -> Iterator[dict[str, object]]:
    for group in summary.every_operator(document):
        counts, operator = Counter(str(entry.verdict) for entry in group.entries), group.operator
        yield {
            "package": group.title,
            "state": group.state,
            "risk": group.risk,
            **{verdict: counts[verdict] for verdict in sentences.VERDICTS},
            "namespaces": operator and " ".join(operator.namespaces),
            "csvs": operator and " ".join(operator.csvs),
            "message": group.left(document),
        }


def _objects(document: Document) -> Iterator[dict[str, object]]:
    for group in summary.groups(document):
        for entry in group.entries:
            yield _object(entry) | {"action": sentences.action(document, entry)}
    yield from map(_object, document.removed or ())
    for operand in document.operands or ():
        yield {
            **operand.ref._asdict(),
            "package": document.preview and document.preview.package,
            "verdict": "operand",
            "message": sentences.of_operand(operand, document),
            "action": sentences.fate(operand),
            "apiVersion": operand.api_version,
            "uid": operand.uid,
        }
    for skip in document.skipped:
        yield {
            **skip.ref._asdict(),
            "verdict": "gone" if document.command == "verify" else "skipped",
            "note": skip.note,
        }


def _object(entry: Entry) -> dict[str, object]:
    same = (
        "package",
        "attribution",
        "verdict",
        "risk",
        "reason",
        "message",
        "instances",
        "action",
        "note",
        "comment",
        "uid",
    )
    return {
        **entry.ref._asdict(),
        **{name: getattr(entry, name) for name in same},
        "apiVersion": entry.api_version,
        "riskMessage": entry.risk_message,
        "packageEvidence": entry.package_evidence,
        "owners": "; ".join(str(owner.ref) for owner in entry.owners),
        "objections": "; ".join(f"{cause.reason}: {cause.message}" for cause in entry.objections),
        "nextStep": entry.next_step,
    }
