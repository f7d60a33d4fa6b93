"""A report on one screen, however large the cluster. A small one is shown whole."""

from collections.abc import Iterator, Sequence
from itertools import islice

from olm_gc.model import kinds
from olm_gc.model.findings import Action, Reason
from olm_gc.model.text import counted
from olm_gc.reports import lines, reasons, sentences, summary, words
from olm_gc.reports.formats import wide
from olm_gc.reports.schema import Document, Entry, Fleet, Problem
from olm_gc.reports.screen import LINES, Section, fit
from olm_gc.reports.summary import Group

# These are asked about one package or one preview, or are a list already.
_NEVER_CUT = ("operators", "preview", "verify")
_WIDE = "This is a summary. -o wide lists every object."


def render(report: Document | Fleet) -> str:
    if isinstance(report, Fleet):
        return "\n".join(_fleet(report)) + "\n"
    ending = list(wide.ending(report))
    return "\n".join([*screen(report, LINES - len(ending)), *ending]) + "\n"


def screen(document: Document, room: int = LINES) -> list[str]:
    """All but the last lines, which say what was done."""
    if document.command in _NEVER_CUT:
        return list(wide.body(document))
    if len(document.entries) < room and len(whole := list(wide.body(document))) <= room:
        return whole
    top, hint = list(wide.top(document)), lines.wrapped(_WIDE)
    room -= len(top) + len(hint)
    # An uninstall deletes users' data, so each resource is named, however many lines that takes.
    top += wide.operands(document)
    high, gaps = _high_risk([document]), _gaps([document])
    removed, skipped = _removed(document), _skipped(document)
    kept, unused = _kept(document), _unused(document)

    def around(operators: Section) -> list[str]:
        shown = [high, removed, operators, kept, skipped, unused, gaps]
        return fit(shown, [high, removed, gaps, kept, operators, skipped, unused], room)

    groups = summary.groups(document)
    # Where there is room, the objects' names say more than a row for their operator.
    named = _objects(document, groups) if len(document.entries) < room else None
    if named and len(middle := around(named)) <= room and named.shown == len(groups):
        return [*top, *middle, *hint]
    return [*top, *around(_operators(document, groups)), *hint]


def _high_risk(documents: Sequence[Document]) -> Section:
    def block(entry: Entry, document: Document) -> list[str]:
        where = f"{document.context}: " if documents[1:] else ""
        harm = f"{entry.risk_message}." if entry.risk_message else entry.message
        return [*wide.named(entry, f"{where}{entry.ref}"), *lines.wrapped(harm, " " * 6)]

    high = summary.high_risk(documents)
    return Section(
        lines.heading(f"High risk: {len(high)}"),
        [block(*pair) for pair in high[:LINES]],
        lambda start: f"and {len(high) - start} more: {summary.tally(entry for entry, _ in high[start:])}",
        share=24,
        most=24,
    )


def _operators(document: Document, groups: Sequence[Group]) -> Section:
    chosen = set(document.to_delete or ())

    def cells(entries: Sequence[Entry]) -> tuple[str, ...]:
        if not document.chooses:
            return (summary.tally(entries),)
        kept = [entry for entry in entries if entry.uid not in chosen]
        return str(len(entries) - len(kept)), summary.tally(kept) or "-"

    def rest(start: int) -> str:
        entries = [entry for group in groups[start:] for entry in group.entries]
        found = "{} to delete, to keep: {}" if document.chooses else "{}"
        return f"and {len(groups) - start} more: {found.format(*cells(entries)).removesuffix(', to keep: -')}"

    titles = ("OPERATOR", "RISK", *(("DELETE", "KEEP") if document.chooses else ("LEFTOVERS",)))
    rows = [(group.label, group.risk, *cells(group.entries)) for group in groups[:LINES]]
    title, *blocks = lines.rows(titles, rows)
    return Section(title, blocks, rest, share=16)


def _objects(document: Document, groups: Sequence[Group]) -> Section:
    chosen = set(document.to_delete or ())

    def block(group: Group) -> Iterator[str]:
        yield from lines.heading(f"{group.title} ({group.state})" if group.state else group.title)
        for entry in group.entries:
            fate = ("delete " if entry.uid in chosen else "keep   ") if document.chooses else ""
            yield from wide.named(entry, f"{fate}{entry.ref}")

    return Section([], [list(block(group)) for group in groups], lambda _: "and more", share=LINES)


def _sentences(title: str, texts: Sequence[str], noun: str, share: int) -> Section:
    blocks = [lines.wrapped(text, "  ", "    ") for text in texts[:LINES]]
    return Section(lines.heading(title), blocks, lambda start: _more(len(texts) - start, noun), share)


def _more(number: int, noun: str) -> str:
    return f"and {counted(number, f'more {noun}')}"


def _kept(document: Document) -> Section:
    chosen = set(map(id, summary.selected(document)))
    kept = [entry for entry in document.entries if id(entry) not in chosen and entry.action is Action.NONE]
    return _sentences(f"Kept: {len(kept)}", list(reasons.shared(document, kept)), "reason", share=10)


def _skipped(document: Document) -> Section:
    skipped = summary.skipped(document)
    texts = [f"{words.kinds_of(refs)}. {why}" for why, refs in skipped.items()]
    return _sentences(f"Skipped: {sum(map(len, skipped.values()))}", texts, "reason", share=8)


def _removed(document: Document) -> Section:
    removed = document.removed or ()
    texts = [str(entry.ref) for entry in removed if entry.reason == Reason.UNINSTALLED]
    others = [entry.ref for entry in removed if entry.reason != Reason.UNINSTALLED]
    texts += [f"By OLM and Kubernetes: {words.kinds_of(others)}"] if others else []
    return _sentences(f"{sentences.REMOVED}:", texts, "line", share=10)


def _unused(document: Document) -> Section:
    unused = [words.kinds_of(refs)] if (refs := [left.ref for left in summary.unused(document)]) else []
    return _sentences(f"{sentences.UNUSED}:", unused if document.chooses else [], "line", share=4)


def _problems(document: Document) -> list[Problem]:
    """Without one for each CRD that a dump does not show to be empty. The reasons say that once."""
    if document.source != "dump":
        return document.problems
    uncounted = {entry.name.partition(".")[0] for entry in document.remains if entry.instances is None}
    uncounted -= {kind.plural for kind in kinds.JUDGED}
    return [problem for problem in document.problems if problem.resource not in uncounted]


def _gaps(documents: Sequence[Document]) -> Section:
    def where(document: Document) -> str:
        return f"{document.context}: " if documents[1:] else ""

    problems = [where(d) + problem.message for d in documents for problem in _problems(d)]
    warnings = [where(d) + warning for d in documents for warning in d.warnings]
    blocks = [
        *(lines.tagged("Problem:", "red", problem, "") for problem in problems),
        *(lines.tagged("Warning:", "yellow", warning, "") for warning in warnings),
    ]

    def rest(start: int) -> str:
        hidden = {"problem": len(problems[start:]), "warning": len(blocks) - max(start, len(problems))}
        return ", ".join(_more(number, noun) for noun, number in hidden.items() if number)

    return Section([], blocks, rest, share=10)


def _fleet(fleet: Fleet) -> list[str]:
    whole = list(islice(wide.fleet(fleet), None if fleet.clusters[0].command in _NEVER_CUT else LINES + 1))
    if len(whole) <= LINES or fleet.clusters[0].command in _NEVER_CUT:
        return whole
    groups = summary.rollup(fleet)
    title, *blocks = lines.rows(wide.ROLLUP, list(map(wide.rollup_row, groups[:LINES])))
    operators = Section(title, blocks, lambda start: _more(len(groups) - start, "operator"), share=14)
    # A cluster that was not read is always named.
    whole_ones = [document for document in fleet.clusters if document.complete]
    others = [line for d in fleet.clusters if not d.complete for line in wide.cluster_row(d)]
    whole_ones.sort(key=lambda document: -len(document.entries))
    clusters = Section(
        others,
        [wide.cluster_row(document) for document in whole_ones] or [[]],
        lambda start: _more(len(whole_ones) - start, "cluster"),
        share=14,
    )
    top = [*lines.heading(sentences.fleet_totals(fleet)), "", *wide.by_risk(fleet.distinct)]
    hint = lines.wrapped(f"{_WIDE} --context NAME shows one cluster.")
    undo = (line for document in fleet.clusters if document.backups for line in wide.ending(document))
    sections = [_high_risk(fleet.distinct), operators, clusters, _gaps(fleet.clusters)]
    return [*top, *fit(sections, sections, LINES - len(top) - len(hint)), *hint, *undo]


def outcome(document: Document) -> Iterator[str]:
    """After the plan was shown: what was deleted, and each object that was to be deleted but was not."""
    deleted = document.deleted
    if len(deleted) < LINES and len(listed := list(wide.deletions(document))) < LINES:
        yield from listed
    else:
        yield from (*lines.wrapped(f"Deleted {words.kinds_of(obj.ref for obj in deleted)}."), "")
    yield from wide.undone(document)
