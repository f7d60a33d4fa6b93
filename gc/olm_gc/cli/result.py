"""How a command that makes a report ends."""

from collections.abc import Sequence

from olm_gc.cli import terminal
from olm_gc.model.errors import Exit, UserError
from olm_gc.reports import formats
from olm_gc.reports.formats import table, wide
from olm_gc.reports.report import Report


def finish(report: Report, *, words: Sequence[str] = ("sweep",), plan_shown: bool = False) -> Exit:
    """Write the report, and give its exit status. `words` are the command and its arguments."""
    document, output = report.document(words), report.settings.output
    if plan_shown and output in formats.TERMINAL:
        terminal.show(wide.outcome(document) if output == "wide" else table.outcome(document))
    else:
        terminal.show_data(document, output)
    if output == "csv":
        # CSV has no place for warnings, so they go to stderr.
        for warning in report.warnings:
            terminal.note(f"Warning: {warning}")
    if report.error:
        raise UserError(report.error)
    return report.status
