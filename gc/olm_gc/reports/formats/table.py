"""A report for a terminal: a summary, then each operator with its objects."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from msgspec import UNSET

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.findings import Action
from olm_gc.model.text import counted, printable
from olm_gc.reports import summary
from olm_gc.reports.lines import columns, gaps, heading, shell_line, tagged, to_copy, wrapped
from olm_gc.reports.schema import Document, Entry, Fleet
from olm_gc.reports.summary import Detail, Group

_COLOURS = {
    **dict.fromkeys(("orphan", "failed", "broken", "high", "incomplete"), "red"),
    **dict.fromkeys(("held", "medium"), "yellow"),
    **dict.fromkeys(("deleted", "complete"), "green"),
    "suspect": "cyan",
    "unknown": "magenta",
    "remains": "blue",
}
_DETAIL = " " * 6


def render(report: Document | Fleet) -> str:
    return "\n".join(_fleet(report) if isinstance(report, Fleet) else _whole(report)) + "\n"


def _whole(document: Document) -> Iterator[str]:
    yield from (*body(document), *_ending(document))


def body(document: Document) -> Iterator[str]:
    """All but the last lines, which say what was done."""
    yield from (*heading(summary.subject(document)), "", *_by_risk([document]))
    if document.lists_operators:
        yield from _operators(document)
    elif document.to_delete is not UNSET:
        chosen = set(document.to_delete)
        for title, going in (("To keep", False), ("To delete" if document.dry_run else "The plan", True)):
            if entries := [each for each in document.entries if (each.uid in chosen) is going]:
                yield from (*heading(f"{title}: {counted(len(entries), 'object')}"), "")
                yield from listing(document, entries, full=not going)
    else:
        for each in summary.overview(document):
            yield from group(each, full=document.command == "operators")
    yield from _appendices(document)
    yield from gaps(document.problems, document.warnings)


def _appendices(document: Document) -> Iterator[str]:
    for title, things in summary.appendices(document).items():
        yield from heading(f"{title}: {counted(len(things), 'object')}")
        for ref, note in things:
            yield from wrapped(str(ref), "  ", "    ")
            yield from wrapped(note if title == "Skipped" else "", _DETAIL)
        yield ""
    finishing = document.command in ("purge", "operators") and not document.lists_operators
    if finishing and (unused := summary.unused(document)):
        yield from heading(f"{summary.UNUSED}:")
        for each in unused:
            yield from (*wrapped(str(each.ref), "  "), *to_copy(each.command, each.destroys, _DETAIL))
        yield ""


def _by_risk(documents: Sequence[Document]) -> Iterator[str]:
    if entries := [entry for document in documents for entry in document.entries]:
        yield from heading(summary.headline(documents))
        for level, own in summary.by_risk(entries).items():
            text = f"{'risk':{11 - len(level)}}{len(own):5}   {summary.tally(own)}"
            yield from tagged(level, _COLOURS.get(level), text)
        yield ""


def _operators(document: Document) -> Iterator[str]:
    rows = [
        (g.title, g.state or "-", g.risk or "-", summary.tally(g.entries) or "-")
        for g in summary.overview(document)
    ]
    yield from columns(("PACKAGE", "STATE", "RISK", "LEFT"), rows) if rows else ["No trace of any operator."]
    yield ""


def listing(document: Document, entries: Sequence[Entry], *, full: bool = False) -> Iterator[str]:
    for each in summary.groups(document, entries):
        yield from group(each, full=full)


def group(own: Group, *, full: bool = False) -> Iterator[str]:
    """One operator. What objects with the same verdict, reason and owner share is said once, below them."""
    title = f"{own.title} ({own.state})" if own.state else own.title
    yield from heading(f"{title}: {summary.tally(own.entries) or 'nothing left'}")
    for note in own.notes if full else ():
        yield from wrapped(note, "  ", "    ")
    alike = grouped(((e.state, e.reason, *(owner.ref for owner in e.owners[:1])), e) for e in own.entries)
    for entries in alike.values():
        details = [list(summary.details(entry, full=full)) for entry in entries]
        shared = [d for d in details[0] if len(entries) > 1 and all(d in other for other in details)]
        for entry, said in zip(entries, details, strict=True):
            yield from row(entry, [detail for detail in said if detail not in shared])
            if full:
                for each in entry.commands or ():
                    yield from to_copy(each.command, each.destroys, _DETAIL + "  ")
        if shared:
            which = "Both" if len(entries) == 2 else f"All {len(entries)}"
            yield from wrapped(f"{which} above: {shared[0]}", "    ", _DETAIL)
            yield from (line for detail in shared[1:] for line in wrapped(str(detail), _DETAIL))
    yield ""


def row(entry: Entry, details: Sequence[Detail | str] = ()) -> Iterator[str]:
    yield from tagged(f"{printable(entry.state):8}", _COLOURS.get(entry.state), f"{entry.risk:7} {entry.ref}")
    for detail in details:
        yield from wrapped(str(detail), _DETAIL)


def _ending(document: Document) -> Iterator[str]:
    yield from heading(summary.totals(document))
    for purpose, steps in groupby(document.suggestions, lambda each: each.purpose):
        yield from (*wrapped(f"{purpose}:"), *(shell_line(each.arguments) for each in steps))


def brief(document: Document, uids: Collection[str]) -> Iterator[str]:
    """For a review: these objects alone, but every problem and warning."""
    yield from (*heading(summary.subject(document)), "")
    yield from (
        listing(document, [each for each in document.entries if each.uid in uids])
        if uids
        else _by_risk([document])
    )
    yield from gaps(document.problems, document.warnings)


def outcome(document: Document) -> Iterator[str]:
    """After the plan was shown: what became of each object that was to be deleted."""
    yield from listing(document, [e for e in document.entries if e.action is not Action.NONE or e.note])
    yield from (*gaps(document.problems), *_ending(document))


def _fleet(fleet: Fleet) -> Iterator[str]:
    yield from (*heading(summary.fleet_totals(fleet)), "", *_by_risk(fleet.clusters))
    if rows := [
        (g.title, str(len(g.contexts)), g.risk, summary.tally(g.entries)) for g in summary.rollup(fleet)
    ]:
        yield from (*columns(("OPERATOR", "CLUSTERS", "RISK", "LEFT"), rows), "")
    for document in fleet.clusters:
        state, found = summary.cluster_state(document)
        yield from tagged(f"{state:10}", _COLOURS[state], f"{document.context}: {found}")
    for document in fleet.clusters:
        yield from ("", *_whole(document))
