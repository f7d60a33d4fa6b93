"""The questions of `sweep --interactive`, one operator at a time."""

from collections.abc import Sequence

from olm_gc.cli import terminal
from olm_gc.model import kinds
from olm_gc.model.findings import DOUBTS, Reason, Verdict
from olm_gc.model.policy import Approval
from olm_gc.model.text import counted
from olm_gc.reports import summary
from olm_gc.reports.formats import table, wide
from olm_gc.reports.schema import Document, Entry


def review(document: Document) -> dict[str, Approval]:
    """What the reviewer wants deleted, by UID, with the objections that they overruled."""
    approvals: dict[str, Approval] = {}
    terminal.show(table.screen(document), err=True)
    shown = summary.groups(document, [*document.findings, *document.broken])
    groups = [group for group in shown if any(map(_is_open, group.entries))]
    for number, group in enumerate(groups, 1):
        terminal.show(wide.group(document, group, full=True), err=True)
        if (chosen := _choose(group, f"[{number}/{len(groups)}]")) is None:
            break
        approvals |= chosen
    return approvals


def _is_open(entry: Entry) -> bool:
    """Whether a reviewer may have it deleted."""
    if entry.verdict == Verdict.BROKEN and kinds.BY_NAME.get(entry.kind) not in kinds.APPROVABLE:
        return False
    return entry.verdict != Verdict.UNKNOWN and not entry.objects_with(Reason.PROTECTED)


def _is_likely(entry: Entry) -> bool:
    running = entry.objects_with(Reason.PACKAGE_INSTALLED)
    return entry.verdict == Verdict.SUSPECT and entry.attribution == "likely" and not running


def _approve(entries: Sequence[Entry], reasons: Sequence[str] | None = None) -> dict[str, Approval]:
    """Overrule their objections: those with these reasons, or else all."""
    return {
        entry.uid: Approval(
            frozenset((e.reason, e.by) for e in entry.objections if reasons is None or e.reason in reasons),
            listed=Reason(entry.reason) if entry.verdict == Verdict.BROKEN else None,
        )
        for entry in entries
    }


def _choose(group: summary.Group, position: str) -> dict[str, Approval] | None:
    """One operator's approvals, or None to end the review."""
    entries = list(filter(_is_open, group.entries))
    orphans = [each for each in entries if each.verdict == Verdict.ORPHAN]
    likely = list(filter(_is_likely, entries)) if group.state == "uninstalled" else []
    offers = [f"y: delete {counted(len(orphans), 'orphan')}"] if orphans else []
    if likely:
        offers.append(f"l: {'those and' if orphans else 'delete'} {counted(len(likely), 'likely suspect')}")
    question = ", ".join([*offers, "e: decide each", "n: keep all", "q: end review"])
    while True:
        answer = terminal.ask(f"{position} {question} [n]")
        if answer in ("", "n", "no"):
            return {}
        if answer in ("q", "quit"):
            return None
        if answer in ("y", "yes") and orphans:
            return _approve(orphans)
        if answer in ("l", "likely") and likely:
            # This settles only whose they are. One that is in use is still kept.
            return _approve(orphans) | _approve(likely, DOUBTS)
        if answer in ("e", "each"):
            return _approve(list(filter(_is_confirmed, entries)))


def _is_confirmed(entry: Entry) -> bool:
    reasons = ", ".join(dict.fromkeys([entry.reason, *(each.reason for each in entry.objections)]))
    return terminal.ask(f"Delete {entry.ref} ({entry.verdict}, {reasons})? [y/N]") in ("y", "yes")
