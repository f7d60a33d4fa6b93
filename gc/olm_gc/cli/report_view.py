"""A report as a table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from olm_gc.judge.evidence import grouped
from olm_gc.model.findings import Action, Finding, Level, Reason, Verdict
from olm_gc.model.text import counted, sentence
from olm_gc.reports.lines import command, gaps, heading, place, tagged, wrapped
from olm_gc.sweep.report import Report

COLOURS = {
    "orphan": "red",
    "held": "yellow",
    "suspect": "cyan",
    "unknown": "magenta",
    "deleted": "green",
    "failed": "red",
}
_DETAIL = " " * 6


def row(finding: Finding, *, every_objection: bool = False, shared: str = "") -> Iterator[str]:
    state = finding.verdict if finding.action is Action.NONE else finding.action
    yield from tagged(f"{state:8}", COLOURS[state], f"{finding.risk.level:7} {finding.obj.ref}")
    if finding.message != shared:
        reason = "" if finding.reason is Reason.OWNER_GONE else f"{finding.reason}: "
        yield from wrapped(reason + finding.message, _DETAIL)
    for each in finding.objections[1:] if every_objection else ():
        yield from wrapped(f"{each.reason}: {sentence(each.message)}", _DETAIL)
    if finding.risk.level is not Level.LOW and finding.action is not Action.DELETED:
        yield from wrapped(f"Risk: {finding.risk.message}.", _DETAIL)
    if finding.note:
        yield from wrapped(
            f"{'Skipped' if finding.action is Action.NONE else 'Failed'}: {finding.note}.", _DETAIL
        )


def owner_table(findings: Sequence[Finding], *, every_objection: bool = False) -> Iterator[str]:
    """Owners in the order of their first finding. Evidence that an owner's orphans share stands once."""
    for owner, own in grouped((finding.group, finding) for finding in findings).items():
        messages = Counter(each.message for each in own if each.reason is Reason.OWNER_GONE)
        shared = next((message for message, count in messages.most_common(1) if count > 1), "")
        yield from heading(shared) if shared.startswith(owner) else (*heading(owner), *wrapped(shared, "  "))
        for finding in own:
            yield from row(finding, every_objection=every_objection, shared=shared)
        yield ""


def target(report: Report) -> list[str]:
    if report.origin:
        return place(report.origin.context, report.origin.server)
    return [*heading(f"Dump {', '.join(report.settings.from_file)}"), ""]


def table(report: Report) -> Iterator[str]:
    yield from target(report)
    if report.findings:
        yield from (f"  {'VERDICT':8} {'RISK':7} OBJECT", *owner_table(report.findings))
    yield from skipped(report)
    yield from gaps(report.problems, report.warnings)


def brief(report: Report, findings: Sequence[Finding]) -> Iterator[str]:
    """For a review: these findings alone, but every problem and warning."""
    yield from (*target(report), *owner_table(findings), *gaps(report.problems, report.warnings))


def skipped(report: Report) -> Iterator[str]:
    for ref, why in report.skipped:
        yield from (*tagged("skipped ", "yellow", str(ref)), *wrapped(sentence(why), _DETAIL))
    if report.skipped:
        yield ""


def totals(report: Report) -> Iterator[str]:
    actions = Counter(finding.action for finding in report.findings)
    verdicts = Counter(finding.verdict for finding in report.findings if finding.action is Action.NONE)
    parts = [f"{actions[each]} {each}" for each in (Action.DELETED, Action.FAILED) if actions[each]]
    parts += [counted(verdicts[Verdict.ORPHAN], "orphan"), *(f"{verdicts[v]} {v}" for v in list(Verdict)[1:])]
    parts += [f"{len(report.skipped)} skipped"] if report.skipped else []
    text = f"{', '.join(parts)}."
    if not (report.findings or report.skipped):
        text = "No leftovers." if report.complete else "Nothing could be proved."
    if not report.complete:
        text += " The report is incomplete."
    if not actions[Action.DELETED] and report.findings:
        text += " Nothing was deleted."
    yield from heading(text)


def next_step(report: Report) -> Iterator[str]:
    settings = report.settings
    if any(finding.action is not Action.NONE for finding in report.findings):
        yield "To undo it:"
        yield from (command(settings, "restore", path, judging=False) for path in report.backups)
    elif report.dry_run and (count := len(report.deletable)):
        limit = [f"--max-deletes={count}"] if count > settings.max_deletes else []
        yield "To delete the orphans:" if report.origin else "To check them against the live cluster:"
        yield command(settings, "sweep", *(limit if report.origin else ["--dry-run"]))
    elif report.problems and report.origin:
        yield from ("To see what olm-gc lacks:", command(settings, "doctor", judging=False))
    elif staying := [finding.obj.ref for finding in report.findings if finding.verdict is not Verdict.ORPHAN]:
        dumps = [f"--from-file={path}" for path in settings.from_file]
        yield "To see why one stays:"
        yield command(settings, "explain", f"{staying[0].kind}/{staying[0].path}", *dumps)


def whole(report: Report) -> Iterator[str]:
    yield from (*table(report), *totals(report), *next_step(report))


def outcome(report: Report) -> Iterator[str]:
    """After the plan was shown: what became of each object that was to go."""
    yield from owner_table([each for each in report.findings if each.action is not Action.NONE or each.note])
    yield from (*gaps(report.problems), *totals(report), *next_step(report))


def fleet(reports: Sequence[Report]) -> Iterator[str]:
    for report in reports:
        yield from (*whole(report), "")
    yield from heading(counted(len(reports), "cluster"))
    for report in reports:
        orphans = sum(finding.verdict is Verdict.ORPHAN for finding in report.findings)
        counts = f"{counted(orphans, 'orphan')}, {len(report.findings) - orphans} kept"
        state, colour = ("complete  ", "green") if report.complete else ("incomplete", "red")
        reached = report.origin is not None and report.origin.server
        yield from tagged(
            state, colour, f"{report.settings.context[0]}: {counts if reached else 'not reached'}"
        )
