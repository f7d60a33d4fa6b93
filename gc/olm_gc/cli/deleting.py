"""What `sweep`, `apply` and `purge` share: show the plan, ask, delete, and say what happened."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from olm_gc.cli import terminal
from olm_gc.cli.result import finish
from olm_gc.commands import deletion, left_by, vetoes
from olm_gc.commands.finishing import deleting as finishing
from olm_gc.commands.journal import Tell
from olm_gc.delete.hooks import audit
from olm_gc.judge import marks
from olm_gc.kube.api import Api
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.findings import Finding
from olm_gc.model.policy import Approval
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports import formats, lines, sentences
from olm_gc.reports.formats import table, wide
from olm_gc.reports.report import Report
from olm_gc.reports.schema import Document
from olm_gc.reports.words import kinds_of


def _has_reader(settings: Settings) -> bool:
    """Whether a person will read the plan. For a script, it is in the report and stderr is for logs."""
    return settings.output in formats.TERMINAL or sys.stderr.isatty() or not settings.yes


def show_plan(document: Document, settings: Settings, notices: Sequence[str] = ()) -> Sequence[str]:
    """Returns the full list if only a summary was shown. `notices` are lines to show below it."""
    full_list, for_people = list(wide.body(document)), settings.output in formats.TERMINAL
    room = terminal.room() - len(notices)
    shown = full_list if settings.output == "wide" else table.screen(document, room, asking=True)
    if _has_reader(settings):
        terminal.show([*shown, *notices], err=not for_people)
    return full_list if shown != full_list else ()


def show_warnings(warnings: Sequence[str], settings: Settings) -> None:
    """Print the warnings that arose after the plan was shown. Other formats include them in the report."""
    for warning in warnings if settings.output in formats.TERMINAL else ():
        terminal.note(f"Warning: {warning}")


def veto_notice(reports: Sequence[Report]) -> list[str]:
    if not (names := [str(veto.ref) for report in reports for veto in report.to_label]):
        return []
    return lines.wrapped(
        f"Adds the label {marks.KEEP} to {counted(len(names), 'vetoed object')}, so that no later plan or "
        f"worker deletes {'them' if names[1:] else 'it'}: {series(names, 2)}."
    )


def steps_notice(documents: Sequence[Document]) -> list[str]:
    return [line for text in sentences.of_steps(documents) for line in lines.wrapped(text)]


def question(reports: Sequence[Report], place: str) -> str:
    if count := sum(len(report.deletable) for report in reports):
        return f"Delete {counted(count, 'object')} from {place}?"
    return f"Label {counted(sum(len(report.to_label) for report in reports), 'object')} in {place}?"


async def label_and_delete(
    api: Api, report: Report, approvals: Mapping[str, Approval] | None, tell: Tell, words: Sequence[str]
) -> None:
    """Label vetoed objects first, since a worker may be running. A failed label does not stop deletions."""
    plan = words[1] if words[0] == "apply" else ""
    unlabelled = await vetoes.label(api, report, plan)
    if report.deletable:
        async with deletion.begin(api, report, tell, command=words[0], plan=plan) as run:
            if any(entry.effects for entry in report.deletable):
                await finishing.carry_out(api, run, report, approvals or {})
            elif words[0] in ("purge", "apply"):
                await run.delete_leftovers(report, approvals, deletion.with_notes(report))
            else:
                await run.delete_leftovers(report, approvals)
    report.error = "; ".join(filter(None, (report.error, unlabelled)))


def _refuse(report: Report, error: UserError, words: Sequence[str]) -> Exit:
    report.error = vetoes.refusal(report, error)
    return finish(report, words=words, plan_shown=True)


async def carry_out(
    api: Api, report: Report, approvals: Mapping[str, Approval] | None, *, words: Sequence[str] = ("sweep",)
) -> Exit:
    settings, count = report.settings, len(report.deletable)
    if settings.dry_run or not (count or report.to_label):
        return finish(report, words=words)

    document = report.document(words)
    if settings.interactive:
        document = document.only({finding.obj.uid for finding in report.deletable})
    notices = [*steps_notice([document]), *veto_notice([report])]
    going = {entry.obj.ref for entry in report.deletable}
    if unused := [ref for ref in left_by.to_note(report, approvals or {}) if ref not in going]:
        notices += lines.wrapped(f"Adds the annotation {marks.LEFT_BY} to {kinds_of(unused)}.")
    try:
        if count:
            await deletion.check_allowed(api, report)
        if not settings.yes:
            terminal.require_terminal("delete" if count else "label the vetoed objects")
    except UserError as error:
        # Without the notices, which announce changes that will not be made.
        show_plan(document, settings)
        return _refuse(report, error, words)
    full_list = show_plan(document, settings, notices)
    try:
        if not settings.yes:
            terminal.confirm(question([report], f"{api.context} ({api.server})"), full_list)
    except UserError as error:
        return _refuse(report, error, words)
    warned = len(report.warnings)
    with progress(settings, count) as (tell, _):
        await label_and_delete(api, report, approvals, tell, words)
    show_warnings(report.warnings[warned:], settings)
    return finish(report, words=words, plan_shown=True)


@contextmanager
def progress(settings: Settings, count: int) -> Iterator[tuple[Tell, Callable[[str], None]]]:
    """Count the deletions on a terminal, and log them elsewhere. The second function shows any other text."""
    with terminal.progress("Checking again and backing up") as update:
        done = 0

        def tell(finding: Finding, backup: str) -> None:
            nonlocal done
            done += 1
            update(f"Deleting: {done} of {count}")
            # On a terminal the table says it, unless logs were asked for.
            if settings.log_format != "auto" or not sys.stderr.isatty():
                audit(finding, backup)

        yield tell, update
