"""`diff`: what changed between two saved reports."""

from collections.abc import Iterator

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import CONNECTION, DATA_FORMATS, JUDGING, examples, load, options
from olm_gc.files import documents
from olm_gc.model.errors import Exit
from olm_gc.reports import lines, sentences
from olm_gc.reports.diff import Diff, compare
from olm_gc.reports.formats import html, markdown, wide
from olm_gc.reports.schema import Document, clusters_of, parse

_PAGES = {"html": (html.page, "diff.html.j2"), "markdown": (markdown.page, "diff.md.j2")}


@click.command(
    "diff",
    epilog=examples(
        "olm-gc diff monday.json friday.json",
        "olm-gc --dry-run -o json | olm-gc diff monday.json -",
        "olm-gc diff monday.json friday.json -o json | jq .new",
        "olm-gc diff monday.json friday.json -o html > changes.html",
        then="It exits 3 if NEW is incomplete, and otherwise 0, whatever differs.",
    ),
)
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False))
@options("output", hidden=(*JUDGING, *CONNECTION), formats=(*DATA_FORMATS, *_PAGES))
def command(old: str, new: str, **_: object) -> Exit:
    """Compare two saved reports of a cluster or a fleet.

    It lists what is new, changed and resolved. An object that NEW could not read, or did not look at, is
    shown as unverified rather than resolved.
    """
    output = load().output
    before, after = _read(old), _read(new)
    diff = compare(before, after)
    fleet = len(before) > 1 or len(after) > 1
    if output in _PAGES:
        fill, template = _PAGES[output]
        reports = {"Before": _described(before), "After": _described(after)}
        terminal.write(fill(template, diff=diff, fleet=fleet, reports=reports))
    else:
        terminal.answer(output, diff.to_json(), _table(diff, fleet=fleet))
    return Exit.INCOMPLETE if diff.problems else Exit.COMPLETE


def _read(path: str) -> list[Document]:
    return clusters_of(parse(documents.read_mapping(path, "a report"), documents.display_name(path)))


def _described(documents: list[Document]) -> str:
    subject = f"{len(documents)} clusters" if documents[1:] else sentences.subject(documents[0])
    return ", at ".join(filter(None, (subject, documents[0].generated_at)))


def _table(diff: Diff, *, fleet: bool) -> Iterator[str]:
    for name, changes in diff.lists.items():
        title = None
        for change in changes:
            own = name.capitalize() + (f" in {change.context}" if fleet else "")
            if own != title:
                yield from (*([""] if title else []), *lines.heading(title := own))
            yield from wide.row(change.entry, [] if name == "resolved" else [str(change)])
        if changes:
            yield ""
    yield from lines.gaps(diff.problems, diff.warnings)
    yield from lines.heading(diff.totals)
