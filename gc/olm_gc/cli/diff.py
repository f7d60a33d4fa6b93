"""`diff`: what changed between two saved reports."""

from collections.abc import Iterator

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import CONNECTION, JUDGING, examples, load, options
from olm_gc.files import documents
from olm_gc.model.errors import Exit
from olm_gc.model.text import sentence
from olm_gc.reports import lines
from olm_gc.reports.diff import Change, Diff, compare
from olm_gc.reports.formats import wide
from olm_gc.reports.schema import Document, clusters_of, parse

_CLAUSES = {"uid": "it was recreated", "instances": "its number of instances was {}"}


@click.command(
    "diff",
    epilog=examples(
        "olm-gc diff monday.json friday.json",
        "olm-gc --dry-run -o json | olm-gc diff monday.json -",
        "olm-gc diff monday.json friday.json -o json | jq .new",
        then="It exits 3 if NEW is incomplete, and otherwise 0, whatever differs.",
    ),
)
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False))
@options("output", hidden=(*JUDGING, *CONNECTION))
def command(old: str, new: str, **_: object) -> Exit:
    """Compare two saved reports of a cluster or a fleet.

    It lists what is new, changed and resolved. An object that NEW could not read, or did not look at, is
    unverified and not resolved.
    """
    output = load().output
    before, after = _read(old), _read(new)
    diff = compare(before, after)
    terminal.answer(output, diff.to_json(), _table(diff, fleet=len(before) > 1 or len(after) > 1))
    return Exit.INCOMPLETE if diff.problems else Exit.COMPLETE


def _read(path: str) -> list[Document]:
    return clusters_of(parse(documents.read_mapping(path, "a report"), documents.display_name(path)))


def _table(diff: Diff, *, fleet: bool) -> Iterator[str]:
    for name, changes in diff.lists.items():
        title = None
        for change in changes:
            own = name.capitalize() + (f" in {change.context}" if fleet else "")
            if own != title:
                yield from (*([""] if title else []), *lines.heading(title := own))
            yield from wide.row(change.entry, [] if name == "resolved" else [_what(change)])
        if changes:
            yield ""
    yield from lines.gaps(diff.problems, diff.warnings)
    counts = [f"{len(changes)} {name}" for name, changes in diff.lists.items()]
    yield from lines.heading(f"{', '.join(counts)}, {diff.unchanged} unchanged.")


def _what(change: Change) -> str:
    if change.why:
        return sentence(change.why)
    clauses = [
        _CLAUSES.get(field, f"its {field} was {{}}").format("not known" if was is None else was)
        for field, was in change.before.items()
    ]
    package = f" Package: {change.entry.package}." if change.entry.package else ""
    return (f"{sentence('; '.join(clauses))} " if clauses else "") + change.entry.message + package
