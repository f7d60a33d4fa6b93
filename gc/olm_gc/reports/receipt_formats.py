"""A receipt on a terminal, and as a page for a change ticket."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from olm_gc.model.text import counted, printable
from olm_gc.reports import lines
from olm_gc.reports.formats import html, markdown
from olm_gc.reports.receipt import Receipt, Row, Totals
from olm_gc.reports.words import stamp

PAGES = {"html": ("receipt.html.j2", html.page), "markdown": ("receipt.md.j2", markdown.page)}
_LEGEND = {
    "deleted": "olm-gc backed it up, and its own DELETE removed it.",
    "went along": "Kubernetes removed it with a deleted object, as it does a CRD's roles. It has a backup.",
    "stayed": "A command listed it and left it, and it still exists.",
    "risk": "The harm that the object could do while it stayed, and not the risk of deleting it.",
}


def page(output: str, receipts: Sequence[Receipt], subject: str, failed: Mapping[str, str]) -> str:
    """`failed` has the error of each context that could not be read."""
    template, fill = PAGES[output]
    return fill(
        template,
        receipts=receipts,
        subject=subject,
        totals=Totals.of([record for receipt in receipts for record in receipt.records]),
        failed=failed,
        fleet=len(receipts) + len(failed) > 1,
        legend=_LEGEND,
    )


def _row(row: Row) -> Iterator[str]:
    record = row.record
    colour = "green" if record.confirmed else "yellow" if record.is_deletion else "cyan"
    yield from lines.tagged(row.state, colour, f"{stamp(record.at)} {record.ref}")
    for label, text in row.details():
        yield from lines.wrapped(f"{label}: {text}" if label else text, " " * 6)
    if row.along:
        yield from lines.wrapped(f"{row.went_along} went along.", " " * 6)


def table(receipt: Receipt, folder: Path) -> Iterator[str]:
    history, settings = receipt.history, receipt.history.settings
    for run in receipt.runs:
        where = f" in context {run.first.context}" if run.first.context else ""
        yield from lines.heading(f"From {run.first.command} by {run.user}{where}: {run.totals}")
        yield from lines.wrapped(f"Approval: {run.approval}", "  ")
        backup = None
        for row in receipt.rows(run.records):
            if row.record.backup != backup:
                backup = row.record.backup
                # Not wrapped, so that it can be copied.
                yield f"  Backup: {printable(backup or '')}"
            yield from _row(row)
        yield ""
    # A whole cluster's can be thousands.
    shows_stayed = bool(history.stayed and (settings.operator or history.pattern))
    if shows_stayed:
        yield from lines.heading("What stayed")
        yield from (line for group in receipt.stayed for row in group.rows for line in _row(row))
        yield ""
    yield from lines.gaps(history.problems, history.warnings)
    yield from lines.heading(f"On record: {receipt.totals}.")
    yield from lines.wrapped(
        f"Looked in namespace {settings.state_namespace} for the worker's, and in {folder} for the rest."
    )
    if history.stayed and not shows_stayed:
        stayed = counted(len(history.stayed), "object")
        yield from lines.wrapped(f"For the {stayed} that stayed, add --operator PACKAGE or -o html.")
    yield from lines.wrapped(receipt.lost_backups)
    if receipt.undo and (settings.operator or history.pattern):
        yield from ("To undo it:", lines.shell_line(receipt.undo))
    elif receipt.undo:
        last = receipt.rows(history.deletions)[-1]
        only = [f"--only={lines.pattern_for(record.ref)}" for record in (last.record, *last.along)]
        yield "To restore the last one:"
        yield lines.command(settings, "restore", last.record.backup or "", *only, judging=False)
