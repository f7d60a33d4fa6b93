"""A receipt on a terminal, and as a page for a change ticket."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from olm_gc.model.text import counted, printable
from olm_gc.reports import lines
from olm_gc.reports.formats import html, markdown
from olm_gc.reports.receipt import Receipt, Row, distinct, fleet_totals
from olm_gc.reports.words import stamp

PAGES = {"html": ("receipt.html.j2", html.page), "markdown": ("receipt.md.j2", markdown.page)}
_MOST_FLAGS = 5
_LEGEND = {
    "deleted": "olm-gc backed it up, and its own DELETE removed it.",
    "went along": (
        "It was deleted along with another object, as a CRD's roles or a custom resource's workloads are."
    ),
    "unplanned": "It was deleted during an uninstall, although it was not in the plan. It has no backup.",
    "vetoed": "A plan's reviewer kept it, and olm-gc labelled it olm-gc/keep.",
    "stayed": "A command listed it and left it, and it still exists or was deleted after this period.",
    "risk": "The harm that the object could do while it stayed, and not the risk of deleting it.",
}


def page(output: str, receipts: Sequence[Receipt], subject: str, failed: Mapping[str, str]) -> str:
    """`failed` has the error of each context that could not be read."""
    template, fill = PAGES[output]
    return fill(
        template,
        receipts=distinct(receipts),
        subject=subject,
        totals=fleet_totals(receipts),
        failed=failed,
        fleet=len(receipts) + len(failed) > 1,
        legend=_LEGEND,
    )


def _row(row: Row) -> Iterator[str]:
    record = row.record
    colour = "green" if record.confirmed else "yellow" if record.is_deletion else "cyan"
    colour = "red" if record.unplanned else colour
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
            if row.record.backup not in (backup, None):
                backup = row.record.backup
                # Not wrapped, so that it can be copied.
                yield f"  Backup: {printable(backup or '')}"
            yield from _row(row)
        yield ""
    # A whole cluster can have thousands.
    shows_stayed = bool(history.stayed and (settings.operator or history.pattern))
    if shows_stayed:
        yield from lines.heading("What stayed")
        yield from (line for group in receipt.stayed for row in group.rows for line in _row(row))
        yield ""
    flags = receipt.flags
    for label, text in flags[:_MOST_FLAGS]:
        yield from lines.tagged(f"{label}:", "red", text, "")
    if len(flags) > _MOST_FLAGS:
        yield f"and {len(flags) - _MOST_FLAGS} more of high risk; -o html lists them"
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
    elif last := receipt.last_restorable:
        only = [f"--only={lines.pattern_for(record.ref)}" for record in (last.record, *last.along)]
        yield "To restore the last one:"
        yield lines.command(settings, "restore", last.record.backup or "", *only, judging=False)
