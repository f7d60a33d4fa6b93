"""A whole report for a terminal: each operator with all its objects."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from msgspec import UNSET, structs

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.findings import Action
from olm_gc.model.objects import Ref
from olm_gc.model.text import counted, printable, sentence
from olm_gc.reports import sentences, summary
from olm_gc.reports.lines import columns, gaps, heading, shell_line, tagged, to_copy, wrapped
from olm_gc.reports.schema import Document, Entry, Fleet
from olm_gc.reports.sentences import Detail
from olm_gc.reports.summary import Group

_COLOURS = {
    **dict.fromkeys(("orphan", "failed", "broken", "high", "incomplete"), "red"),
    **dict.fromkeys(("held", "medium"), "yellow"),
    **dict.fromkeys(("deleted", "complete"), "green"),
    "suspect": "cyan",
    "unknown": "magenta",
    "remains": "blue",
}
_DETAIL = " " * 6
ROLLUP = ("OPERATOR", "CLUSTERS", "RISK", "LEFT")
# Further lines about an entry.
More = Callable[[Entry], Iterable[str]]


def render(report: Document | Fleet) -> str:
    return "\n".join(fleet(report) if isinstance(report, Fleet) else _whole(report)) + "\n"


def _whole(document: Document) -> Iterator[str]:
    yield from (*body(document), *ending(document))


def top(document: Document) -> Iterator[str]:
    yield from (*heading(sentences.subject(document)), *heading(sentences.headline([document])), "")


def body(document: Document) -> Iterator[str]:
    """All but the last lines, which say what was done."""
    yield from (*heading(sentences.subject(document)), "", *by_risk([document]))
    yield from operands(document)
    if document.lists_operators:
        yield from _operators(document)
    elif document.to_delete is not UNSET:
        chosen = document.chosen
        for title, deleting in (("To keep", False), ("To delete" if document.dry_run else "The plan", True)):
            if entries := [entry for entry in document.entries if (entry.uid in chosen) is deleting]:
                yield from (*heading(f"{title}: {counted(len(entries), 'object')}"), "")
                yield from listing(document, entries, full=not deleting)
    else:
        for own in summary.overview(document):
            yield from group(document, own, full=document.command in ("operators", "preview"))
    yield from _appendices(document)
    yield from gaps(document.problems, document.warnings)


def operands(document: Document) -> Iterator[str]:
    if document.operands:
        yield from heading(sentences.operands_title(document))
        for operand in document.operands:
            yield from wrapped(f"{operand.ref}: {sentences.of_operand(operand, document)}", "  ", _DETAIL)
        yield from (*heading(sentences.at_stake(document)), "")


def _appendices(document: Document) -> Iterator[str]:
    yield from _refs(sentences.REMOVED, {"": [entry.ref for entry in document.removed or ()]})
    if document.command == "verify":
        yield from _refs("Gone", {"": [skip.ref for skip in document.skipped]})
    else:
        yield from _refs("Skipped", grouped((sentence(skip.note), skip.ref) for skip in document.skipped))
    # These commands list an operator's leftovers, so they also name the kinds that could not be read.
    if document.not_seen and document.command in ("operators", "preview"):
        yield from heading("Not seen, so there may be more leftovers:")
        yield from (*(line for kind in document.not_seen for line in wrapped(kind.cause, "  ", "    ")), "")
    if document.chooses or (document.command == "operators" and not document.lists_operators):
        yield from _unused(document)


def _unused(document: Document) -> Iterator[str]:
    if unused := summary.unused(document):
        yield from heading(f"{sentences.UNUSED}:")
        for left in unused:
            yield from (*wrapped(str(left.ref), "  "), *to_copy(left.command, left.destroys, _DETAIL))
        yield ""


def _refs(title: str, by_reason: Mapping[str, Sequence[Ref]]) -> Iterator[str]:
    if count := sum(map(len, by_reason.values())):
        yield from heading(f"{title}: {counted(count, 'object')}")
        for why, refs in by_reason.items():
            indent = "    " if why else "  "
            yield from wrapped(why, "  ")
            yield from (line for ref in refs for line in wrapped(str(ref), indent, indent + "  "))
        yield ""


def by_risk(documents: Sequence[Document]) -> Iterator[str]:
    if entries := [entry for document in documents for entry in document.entries]:
        yield from heading(sentences.headline(documents))
        for level, own in summary.by_risk(entries).items():
            text = f"{'risk':{11 - len(level)}}{len(own):5}   {summary.tally(own)}"
            yield from tagged(level, _COLOURS.get(level), text)
        yield ""


def _operators(document: Document) -> Iterator[str]:
    rows = [
        (own.title, own.state or "-", own.risk or "-", own.left(document))
        for own in summary.overview(document)
    ]
    yield from columns(("PACKAGE", "STATE", "RISK", "LEFT"), rows) if rows else ["No trace of any operator."]
    yield ""


def listing(document: Document, entries: Sequence[Entry], *, full: bool = False) -> Iterator[str]:
    for own in summary.groups(document, entries):
        yield from group(document, own, full=full)


def group_title(document: Document, own: Group) -> list[str]:
    name = f"{own.title} ({own.state})" if own.state else own.title
    return heading(f"{name}: {summary.tally(own.entries) or own.left(document)}")


def group(document: Document, own: Group, *, full: bool = False, more: More = lambda _: ()) -> Iterator[str]:
    """One operator. Details shared by objects with the same verdict, reason and owner are printed once."""
    yield from group_title(document, own)
    for note in own.notes if full else ():
        yield from wrapped(note, "  ", "    ")
    alike = grouped(
        ((entry.state, entry.reason, *(owner.ref for owner in entry.owners[:1])), entry)
        for entry in own.entries
    )
    for entries in alike.values():
        details = [list(sentences.details(entry, full=full)) for entry in entries]
        shared = [d for d in details[0] if len(entries) > 1 and all(d in other for other in details)]
        for entry, said in zip(entries, details, strict=True):
            yield from row(entry, [detail for detail in said if detail not in shared])
            yield from more(entry)
            for step in (entry.commands or ()) if full else ():
                yield from to_copy(step.command, step.destroys, _DETAIL + "  ")
        if shared:
            which = "Both" if len(entries) == 2 else f"All {len(entries)}"
            yield from wrapped(f"{which} above: {shared[0]}", "    ", _DETAIL)
            yield from (line for detail in shared[1:] for line in wrapped(str(detail), _DETAIL))
    yield ""


def named(entry: Entry, text: str) -> list[str]:
    return tagged(f"{printable(entry.state):8}", _COLOURS.get(entry.state), text)


def row(entry: Entry, details: Sequence[Detail | str] = ()) -> Iterator[str]:
    yield from named(entry, f"{entry.risk:7} {entry.ref}")
    for detail in details:
        yield from wrapped(str(detail), _DETAIL)


def ending(document: Document) -> Iterator[str]:
    for text in sentences.of_steps([document]) if document.dry_run else ():
        yield from wrapped(text)
    yield from heading(sentences.totals(document))
    for purpose, steps in groupby(document.suggestions, lambda step: step.purpose):
        yield from (
            *wrapped(f"{purpose}:"),
            *(line for step in steps for line in shell_line(step.arguments).split("\n")),
        )


def outcome(document: Document) -> Iterator[str]:
    """After the plan was shown: what became of each object that was to be deleted."""
    yield from (*deletions(document), *undone(document))


def deletions(document: Document) -> Iterator[str]:
    asked_for = [obj.ref for obj in document.uninstalled if obj.action is Action.DELETED]
    yield from _refs("Deleted to uninstall it", {"": asked_for})
    yield from listing(document, [entry for entry in document.entries if entry.action is Action.DELETED])


def undone(document: Document) -> Iterator[str]:
    """What failed or was skipped, which is never cut short, and then the totals."""
    yield from listing(document, [entry for entry in document.entries if entry.action is Action.FAILED])
    failed = (obj for obj in document.uninstalled if obj.action is Action.FAILED)
    yield from _refs("Failed", grouped((sentence(obj.note or "it still exists"), obj.ref) for obj in failed))
    yield from _refs("Skipped", summary.skipped(document))
    if document.command == "uninstall" and not document.error:
        yield from _what_stays(document)
    yield from (*gaps(document.problems), *ending(document))


def _what_stays(document: Document) -> Iterator[str]:
    if staying := [entry for entry in document.entries if entry.action is Action.NONE]:
        yield from (*heading(f"What stays: {counted(len(staying), 'object')}"), "")
        # Clear `to_delete`, so that each entry keeps its next step.
        yield from listing(structs.replace(document, to_delete=UNSET), staying, full=True)
    yield from _unused(document)


def rollup_row(own: Group) -> tuple[str, ...]:
    return own.title, str(len(own.contexts)), own.risk, summary.tally(own.entries)


def cluster_row(document: Document) -> list[str]:
    state, left = sentences.cluster_state(document)
    return tagged(f"{state:10}", _COLOURS[state], f"{document.context}: {left}")


def fleet(report: Fleet) -> Iterator[str]:
    yield from (*heading(sentences.fleet_totals(report)), "", *by_risk(report.distinct))
    if rows := list(map(rollup_row, summary.rollup(report))):
        yield from (*columns(ROLLUP, rows), "")
    for document in report.clusters:
        yield from cluster_row(document)
    for document in report.clusters:
        yield from ("", *_whole(document))
