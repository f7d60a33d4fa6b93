"""Writing what became of a plan into its report."""

from collections.abc import Mapping

from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding
from olm_gc.model.text import series
from olm_gc.reports.report import Report


def add_deletions(report: Report, outcomes: Mapping[str, Finding]) -> None:
    """Of the resources and the installs, by UID."""
    listed = {entry.obj.uid for entry in report.entries}
    report.removed = [
        outcomes.get(entry.obj.uid, entry) for entry in report.removed if entry.obj.uid not in listed
    ]
    for operand in report.operands or ():
        if outcome := outcomes.get(operand.uid):
            operand.action, operand.note = outcome.action, outcome.note or None


def add_final_look(report: Report, final: Report) -> None:
    """Keep what the purge did, and take what stays from the final look. Raises if more is left to delete."""
    done = [entry for entry in report.entries if entry.action is not Action.NONE]
    handled = {entry.obj.uid for entry in done}
    left = [entry for entry in final.entries if entry.obj.uid not in handled]
    report.entries = [*done, *left]
    report.operators, report.unrequired = final.operators, final.unrequired
    report.problems, report.not_seen = final.problems, final.not_seen
    if more := [str(entry.obj.ref) for entry in left if entry.deletable]:
        raise UserError(
            f"the operator is gone, but this run could not delete {series(more, 3)}; run it again"
        )
