"""The questions of `sweep --interactive`: one operator at a time, the worst first."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from enum import Enum
from functools import partial

from olm_gc.cli import terminal
from olm_gc.commands import plan, purge, scan, step_choices
from olm_gc.commands.explain import read_details
from olm_gc.judge.details import Details
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.collectable import UNKNOWABLE
from olm_gc.model.findings import DOUBTS, Level, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Approval
from olm_gc.model.request import Request
from olm_gc.model.text import counted, series
from olm_gc.reports import lines, particulars, sentences, summary
from olm_gc.reports.formats import wide
from olm_gc.reports.report import Report
from olm_gc.reports.schema import Document, Entry
from olm_gc.reports.screen import LINES, Section, fit
from olm_gc.reports.summary import Group
from olm_gc.sources.reachable import ReachableSource

# By UID, each with the objections that the reviewer overruled.
Approvals = dict[str, Approval]

_MOST_LINES = 12
# The least that is shown of a question's subject, above the help.
_LEAST_LINES = 5
_HELP = {
    "y": "Delete this operator's orphans, or the object shown.",
    "l": "Delete its orphans, and the suspects that are likely its own, unless they are in use.",
    "e": "Decide about each object. A yes overrides the objections shown.",
    "d": (
        "Show every detail, in the pager. For an operator, that includes objects that cannot be deleted here."
    ),
    "n": "Keep. Enter does the same.",
    "a": "Delete all the remaining orphans, keep everything else, and end the review.",
    "q": "Keep all the rest, and end the review. Your answers so far still count.",
    "b": "Go back to the previous question.",
    "?": "Show this help. Nothing is deleted before the last question, and Ctrl-C changes nothing.",
}
_SPELT_OUT = {
    **{word: word[0] for word in ("yes", "likely", "each", "no", "all", "all the rest", "quit", "back")},
    **dict.fromkeys(("h", "help"), "?"),
    "": "n",
}


class Move(Enum):
    NEXT = "n"
    ALL_THE_REST = "a"
    QUIT = "q"
    BACK = "b"


async def choose(api: Api, report: Report, cluster: Cluster, request: Request) -> Approvals:
    """Ask the questions, and leave only what was approved as deletable in the report."""
    approvals = await _approvals(api, report, cluster)
    plan.narrowed(report, cluster, request, approvals)
    return approvals


async def _approvals(api: Api, report: Report, cluster: Cluster) -> Approvals:
    request, searched = purge.request_for(report.settings), cluster
    source = ReachableSource(api, report.settings)
    with terminal.progress("Reading the details"):
        if any(not operator.installed for operator in report.operators):
            whole, searched = await scan.read_live(api, report.settings, request)
            step_choices.offer_steps(report, whole, Evidence(searched, request))
        objects = [finding.obj for finding in report.entries]
        namespaces = [obj.name for obj in objects if kinds.of(obj) == kinds.NAMESPACE]
        await source.begin()
        details = await read_details(source, cluster, objects, namespaces)
    approvals = Review(report.document(), details).run()
    if not (wishes := step_choices.wishes_of_review(report, approvals)).asked:
        return approvals
    with terminal.progress("Finding their dependents"):
        await step_choices.add_steps(api, report, searched, request, approvals, wishes)
    return approvals


class Review:
    def __init__(self, document: Document, details: Mapping[Ref, Details]) -> None:
        self._document = document
        self._details = details

    def run(self) -> Approvals:
        document = self._document
        top = [*lines.heading(sentences.subject(document)), "", *wide.by_risk([document])]
        terminal.show([*top, *lines.gaps(document.problems, document.warnings)], err=True)
        everyone = summary.every_operator(document)
        groups = [group for group in everyone if _open(group)]
        answers: list[Approvals] = []
        while (position := len(answers)) < len(groups):
            move, approved = self._ask_about_operator(groups[position], f"[{position + 1}/{len(groups)}]")
            if move is Move.BACK:
                del answers[-1:]
                continue
            answers.append(approved)
            if move is Move.ALL_THE_REST:
                answers += (_approve(_orphans(_open(group))) for group in groups[position + 1 :])
            if move is Move.QUIT:
                break
        terminal.show(self._not_asked([group for group in everyone if not _open(group)]), err=True)
        return _merged(answers)

    def _particulars(self, ref: Ref, *, rules: bool = True) -> Iterator[str]:
        details = self._details.get(ref, Details())
        shown = details if rules else replace(details, rules=None)
        for title, texts in particulars.sections(ref, shown, datetime.now(UTC)):
            if len(texts) > _MOST_LINES:
                texts = [
                    *texts[: _MOST_LINES - 1],
                    f"and {len(texts) - _MOST_LINES + 1} more; olm-gc explain shows all",
                ]
            yield from lines.wrapped(f"{title}: {texts[0] if len(texts) == 1 else ''}", " " * 6, " " * 10)
            for text in texts if len(texts) > 1 else ():
                yield from lines.wrapped(text, " " * 8, " " * 10)

    def _not_asked(self, groups: Sequence[Group]) -> list[str]:
        names = [group.title for group in groups if group.operator and group.entries]
        text = (
            f"The review offers nothing of {series(names, 5)}; olm-gc operators PACKAGE shows what is left."
        )
        return lines.wrapped(text) if names else []

    def _operator_in_full(self, group: Group, entries: Sequence[Entry]) -> list[str]:
        listed = {entry.ref for entry in entries}

        def more(entry: Entry) -> Iterator[str]:
            """A binding does not repeat the rules of a role that is listed beside it."""
            grants = self._details.get(entry.ref, Details()).grants or ()
            repeats = any(grant.binding == entry.ref and grant.role in listed for grant in grants)
            return self._particulars(entry.ref, rules=not repeats)

        return list(wide.group(self._document, replace(group, entries=list(entries)), full=True, more=more))

    def _operator_details(self, group: Group) -> list[str]:
        return self._operator_in_full(group, group.entries)

    def _operator_screen(self, group: Group, room: int) -> list[str]:
        """The objects that are offered, worst first, in as much detail as fits."""
        entries = sorted(_open(group), key=summary.severity)
        offered = {entry.uid for entry in entries}
        others = [entry for entry in group.entries if entry.uid not in offered]
        foot = lines.wrapped(f"Not offered, and kept: {summary.tally(others)}." if others else "")
        room -= len(foot)
        if len(entries) < room and len(whole := self._operator_in_full(group, entries)[:-1]) <= room:
            return [*whole, *foot]

        def block(entry: Entry, *, with_reason: bool) -> list[str]:
            reason = [entry.message] if with_reason and entry.verdict is not Verdict.ORPHAN else []
            harm = [f"{entry.risk_message}."] if entry.risk is Level.HIGH and entry.risk_message else []
            return list(wide.row(entry, [*harm, *reason]))

        def rest(start: int) -> str:
            return f"and {len(entries) - start} more: {summary.tally(entries[start:])}; d lists them"

        title = wide.group_title(self._document, replace(group, entries=entries))
        for with_reason in (True, False):
            blocks = [block(entry, with_reason=with_reason) for entry in entries[:LINES]]
            section = Section(title, blocks, rest, share=room, brief=title)
            shown = fit([section], [section], room)
            if section.shown == len(entries):
                break
        return [*shown, *foot]

    def _ask_about_operator(self, group: Group, position: str) -> tuple[Move, Approvals]:
        entries = _open(group)
        orphans = _orphans(entries)
        likely = list(filter(_is_likely, entries)) if group.state == "uninstalled" else []
        offers = {"y": f"delete {counted(len(orphans), 'orphan')}"} if orphans else {}
        if likely:
            offers["l"] = f"{'those and' if orphans else 'delete'} {counted(len(likely), 'likely suspect')}"
        offers |= {
            "e": "decide each",
            "d": "details",
            "n": "keep all",
            "a": "all the rest (orphans only)",
            "b": "back",
            "q": "end review",
            "?": "help",
        }
        question = ", ".join(f"{key}: {text}" for key, text in offers.items())
        while True:
            answer = _ask(
                f"{position} {question} [n]",
                offers,
                partial(self._operator_screen, group),
                partial(self._operator_details, group),
            )
            if answer == "y":
                return Move.NEXT, _approve(orphans)
            if answer == "l":
                # This approves only their ownership. One that is in use is still kept.
                return Move.NEXT, _approve(orphans) | _approve(likely, DOUBTS)
            if answer != "e":
                return Move(answer), _approve(orphans) if answer == "a" else {}
            move, approved = self._ask_about_objects(entries)
            if move is not Move.BACK:
                return move, approved

    def _ask_about_objects(self, entries: Sequence[Entry]) -> tuple[Move, Approvals]:
        entries, answers = sorted(entries, key=summary.severity), list[Approvals]()
        while (position := len(answers)) < len(entries):
            entry = entries[position]
            shown = [*wide.row(entry, list(sentences.details(entry))), *self._particulars(entry.ref)]
            reasons = ", ".join(dict.fromkeys([entry.reason, *(cause.reason for cause in entry.objections)]))
            question = f"Delete {entry.ref} ({entry.verdict}, {reasons})? (?: help) [y/N]"
            answer = _ask(question, "yndabq?", partial(_cut, shown), shown.copy)
            if answer in "yn":
                answers.append(_approve([entry] if answer == "y" else []))
            elif answer == "b" and answers:
                answers.pop()
            else:
                rest = _orphans(entries[position:]) if answer == "a" else []
                return Move(answer), _merged([*answers, _approve(rest)])
        return Move.NEXT, _merged(answers)


def _cut(shown: list[str], room: int) -> list[str]:
    if len(shown) <= room:
        return shown
    return [*shown[: room - 1], f"  and {len(shown) - room + 1} more lines; d shows them"]


def _ask(
    question: str,
    offered: Iterable[str],
    subject: Callable[[int], list[str]],
    details: Callable[[], list[str]],
) -> str:
    """One of the offered keys. Any other answer shows the help. `subject` takes a number of lines."""
    keys, help_lines = list(offered), list[str]()
    while True:
        room = max(terminal.room() - len(help_lines), _LEAST_LINES)
        terminal.show(["", *subject(room), *help_lines], err=True)
        while (reply := terminal.ask(question)) in ("d", "details"):
            terminal.page(details(), err=True)
        if (key := _SPELT_OUT.get(reply, reply)) in keys and key != "?":
            return key
        help_lines = [line for key in keys for line in lines.wrapped(_HELP[key], f"  {key}  ", " " * 5)]


def _merged(answers: Iterable[Approvals]) -> Approvals:
    return {uid: approval for approved in answers for uid, approval in approved.items()}


def _open(group: Group) -> list[Entry]:
    """The entries that a reviewer is allowed to approve for deletion."""
    return [
        entry for entry in group.entries if _is_offered(entry) and not entry.objects_with(Reason.PROTECTED)
    ]


def _is_offered(entry: Entry) -> bool:
    if entry.is_step:
        return True
    if entry.verdict is Verdict.REMAINS:
        return [cause.by for cause in entry.objections] == [UNKNOWABLE]
    if entry.verdict is Verdict.BROKEN:
        return kinds.BY_NAME.get(entry.kind) in kinds.APPROVABLE
    return entry.verdict is not Verdict.UNKNOWN


def _orphans(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.verdict is Verdict.ORPHAN]


def _is_likely(entry: Entry) -> bool:
    running = entry.objects_with(Reason.PACKAGE_INSTALLED)
    return entry.verdict is Verdict.SUSPECT and entry.attribution == "likely" and not running


def _approve(entries: Sequence[Entry], reasons: Sequence[str] | None = None) -> Approvals:
    """Overrule their objections: those with these reasons, or else all."""
    return {
        entry.uid: Approval(
            frozenset(
                (cause.reason, cause.by)
                for cause in entry.objections
                if reasons is None or cause.reason in reasons
            ),
            listed=Reason(entry.reason) if entry.is_inventory else None,
        )
        for entry in entries
    }
