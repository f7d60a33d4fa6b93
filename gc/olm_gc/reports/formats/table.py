"""A report on one screen, however large the cluster. A small one is shown whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from olm_gc.model import kinds
from olm_gc.model.findings import Action, Reason
from olm_gc.model.text import counted, series
from olm_gc.reports import lines, reasons, sentences, summary, words
from olm_gc.reports.formats import wide
from olm_gc.reports.schema import Document, Entry, Fleet, Problem
from olm_gc.reports.screen import LINES, Section, fit
from olm_gc.reports.summary import Group

# These are asked about one package or one preview, or are a list already.
_NEVER_CUT = ("operators", "preview", "verify")
_WIDE = "This is a summary. -o wide lists every object."
# With less room than this there are no empty lines, and the high-risk findings get all that they need first.
_SMALL = 40


def render(report: Document | Fleet, room: int = LINES) -> str:
    if isinstance(report, Fleet):
        return "\n".join(fleet(report, room)) + "\n"
    ending = list(wide.ending(report))
    return "\n".join([*screen(report, room - len(ending)), *ending]) + "\n"


def screen(document: Document, room: int = LINES, *, asking: bool = False) -> list[str]:
    """All but the last lines, which say what was done. With `asking`, the question to delete follows."""
    if document.command in _NEVER_CUT:
        return list(wide.body(document))
    if len(document.entries) < room and len(whole := list(wide.body(document))) <= room:
        return whole
    if room < _SMALL:
        return _small_screen(document, room, asking=asking)
    top, hint = list(wide.top(document)), lines.wrapped(_WIDE)
    room -= len(top) + len(hint)
    # An uninstall deletes users' data, so each resource is named, however many lines that takes.
    top += wide.operands(document)
    high, gaps = _high_risk([document]), _gaps([document])
    removed, skipped, decided = _removed(document), _skipped(document), _decided([document])
    kept, unused = _kept(document), _unused(document)

    def around(operators: Section) -> list[str]:
        shown = [high, decided, removed, operators, kept, skipped, unused, gaps]
        return fit(shown, [high, decided, removed, gaps, kept, operators, skipped, unused], room)

    groups = summary.groups(document)
    # Where there is room, the objects' names say more than a row for their operator.
    named = _objects(document, groups) if len(document.entries) < room else None
    if named and len(middle := around(named)) <= room and named.shown == len(groups):
        return [*top, *middle, *hint]
    return [*top, *around(_operators(document, groups)), *hint]


def _small_screen(document: Document, room: int, *, asking: bool) -> list[str]:
    top = [*lines.heading(sentences.subject(document)), *lines.heading(sentences.headline([document]))]
    top += (*_to_delete([document] if asking else []), *wide.operands(document))
    operators = replace(_operators(document, summary.groups(document)), brief=[])
    others = [_brief(_decided([document])), _brief(_removed(document)), _brief_gaps([document]), operators]
    return _squeeze(top, [document], [*others, _brief(_skipped(document)), _brief(_kept(document))], room)


def _squeeze(
    top: Sequence[str], documents: Sequence[Document], others: Sequence[Section], room: int
) -> list[str]:
    """The room goes to the names of the high-risk findings, then to what each can do, then to `others`."""
    hint = lines.wrapped(_WIDE)
    for with_harm in (True, False):
        high = replace(_brief(_high_risk(documents, with_harm=with_harm)), share=room, most=room)
        sections = [high, *others]
        middle = fit(sections, sections, room - len(top) - len(hint))
        if high.shown == len(high.blocks):
            break
    return [*top, *middle, *hint]


def _brief(section: Section) -> Section:
    return replace(section, brief=section.title, share=4)


def _brief_gaps(documents: Sequence[Document]) -> Section:
    counts = {
        "problem": sum(len(_problems(d)) for d in documents),
        "warning": sum(len(d.warnings) for d in documents),
    }
    text = series(counted(number, noun) for noun, number in counts.items() if number)
    return replace(_gaps(documents), brief=lines.tagged("Not shown:", "red", f"{text}.", ""), share=4)


def _to_delete(documents: Sequence[Document]) -> list[str]:
    selected = (entry for document in documents if not document.error for entry in summary.selected(document))
    refs = [entry.ref for entry in selected if entry.action is Action.NONE]
    return lines.wrapped(f"To delete: {words.kinds_of(refs, 4)}." if refs else "", "", "  ")


def _decided(documents: Sequence[Document]) -> Section:
    def block(entry: Entry) -> list[str]:
        comment = f": {entry.comment}" if entry.comment else ""
        return lines.tagged("vetoed  " if entry.vetoed else "approved", "cyan", f"{entry.ref}{comment}")

    decided = [entry for entry, _ in summary.decided(documents)]
    title = lines.heading(f"Vetoes and approvals: {len(decided)}")
    return Section(
        title, list(map(block, decided[:LINES])), lambda start: _more(len(decided) - start, "object"), 8
    )


def _high_risk(documents: Sequence[Document], *, with_harm: bool = True) -> Section:
    chosen = {id(document): document.chosen for document in documents}

    def block(entry: Entry, document: Document) -> list[str]:
        where = f"{document.context}: " if documents[1:] else ""
        fate = ("delete " if entry.uid in chosen[id(document)] else "keep   ") if document.chooses else ""
        harm = f"{entry.risk_message}." if entry.risk_message else entry.message
        return [
            *wide.named(entry, f"{fate}{where}{entry.ref}"),
            *lines.wrapped(harm if with_harm else "", " " * 6),
        ]

    high = summary.high_risk(documents)
    return Section(
        lines.heading(f"High risk: {len(high)}"),
        [block(*pair) for pair in high[:LINES]],
        lambda start: f"and {len(high) - start} more: {summary.tally(entry for entry, _ in high[start:])}",
        share=24,
        most=24,
    )


def _operators(document: Document, groups: Sequence[Group]) -> Section:
    chosen = document.chosen

    def cells(entries: Sequence[Entry]) -> tuple[str, ...]:
        if not document.chooses:
            return (summary.tally(entries),)
        kept = [entry for entry in entries if entry.uid not in chosen]
        return str(len(entries) - len(kept)), summary.tally(kept) or "-"

    def rest(start: int) -> str:
        entries = [entry for group in groups[start:] for entry in group.entries]
        text = "{} to delete, to keep: {}" if document.chooses else "{}"
        return f"and {len(groups) - start} more: {text.format(*cells(entries)).removesuffix(', to keep: -')}"

    titles = ("OPERATOR", "RISK", *(("DELETE", "KEEP") if document.chooses else ("LEFTOVERS",)))
    rows = [(group.label, group.risk, *cells(group.entries)) for group in groups[:LINES]]
    title, *blocks = lines.rows(titles, rows)
    return Section(title, blocks, rest, share=16)


def _objects(document: Document, groups: Sequence[Group]) -> Section:
    chosen = document.chosen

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
    """The problems, except those about CRDs that a dump cannot show to be empty: those are summarised."""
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


def fleet(report: Fleet, room: int = LINES, *, asking: bool = False) -> list[str]:
    whole = list(islice(wide.fleet(report), None if report.clusters[0].command in _NEVER_CUT else room + 1))
    if len(whole) <= room or report.clusters[0].command in _NEVER_CUT:
        return whole
    groups = summary.rollup(report)
    title, *blocks = lines.rows(wide.ROLLUP, list(map(wide.rollup_row, groups[:LINES])))
    operators = Section(title, blocks, lambda start: _more(len(groups) - start, "operator"), share=14)
    # A cluster that was not read is always named.
    whole_ones = [document for document in report.clusters if document.complete]
    others = [line for d in report.clusters if not d.complete for line in wide.cluster_row(d)]
    whole_ones.sort(key=lambda document: -len(document.entries))
    clusters = Section(
        others,
        [wide.cluster_row(document) for document in whole_ones] or [[]],
        lambda start: _more(len(whole_ones) - start, "cluster"),
        share=14,
    )
    top = [*lines.heading(sentences.fleet_totals(report)), "", *wide.by_risk(report.distinct)]
    hint = lines.wrapped(f"{_WIDE} --context NAME shows one cluster.")
    undo = (line for document in report.clusters if document.backups for line in wide.ending(document))
    if room < _SMALL:
        unread = [document.context for document in report.clusters if not document.complete]
        head = [
            *lines.heading(sentences.fleet_totals(report)),
            *_to_delete(report.distinct if asking else []),
        ]
        head += lines.wrapped(f"Not read in full: {series(unread)}." if unread else "")
        others_first = [_brief(_decided(report.distinct)), _brief_gaps(report.clusters)]
        details = [*others_first, replace(operators, brief=[]), replace(clusters, title=[], brief=[])]
        return [*_squeeze(head, report.distinct, details, room), *undo]
    sections = [
        _high_risk(report.distinct),
        _decided(report.distinct),
        operators,
        clusters,
        _gaps(report.clusters),
    ]
    return [*top, *fit(sections, sections, room - len(top) - len(hint)), *hint, *undo]


def outcome(document: Document) -> Iterator[str]:
    """After the plan was shown: what was deleted, and each object that was to be deleted but was not."""
    deleted = document.deleted
    if len(deleted) < LINES and len(listed := list(wide.deletions(document))) < LINES:
        yield from listed
    else:
        yield from (*lines.wrapped(f"Deleted {words.kinds_of(obj.ref for obj in deleted)}."), "")
    yield from wide.undone(document)
