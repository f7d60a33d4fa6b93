"""Fills the reference's generated tables from the code: `python -m docs.generate`, or `make docs`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

import click

from olm_gc.cli.main import COMMANDS
from olm_gc.cli.options import CONNECTION, JUDGING
from olm_gc.judge.needs import permissions
from olm_gc.judge.reads.evidence import grouped
from olm_gc.model import kinds
from olm_gc.model.manager_marks import MANAGER_MARKS
from olm_gc.model.settings import Settings
from olm_gc.worker.metrics import Metrics

REFERENCE = Path(__file__).parent / "reference"
_REGION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SHARED = ("config", *CONNECTION, *JUDGING)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(titles)} |"
    yield "|---" * len(titles) + "|"
    for row in rows:
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in dict.fromkeys(words))


def _command(name: str) -> click.Command:
    return import_module(f"olm_gc.cli.{name}").command


def _options(name: str, *, shared: bool) -> Iterator[tuple[str, str]]:
    command = _command(name)
    for option in command.params:
        if not isinstance(option, click.Option) or (option.name in _SHARED) != shared:
            continue
        if record := option.get_help_record(click.Context(command)):
            yield f"`{record[0]}`", " ".join(record[1].replace("*", "`*`").split())


def commands() -> Iterator[str]:
    def usage(name: str) -> str:
        command = _command(name)
        return f"`{' '.join([name, *command.collect_usage_pieces(click.Context(command))[1:]])}`"

    return _table(("Command", "What it does"), ((usage(name), summary) for name, summary in COMMANDS.items()))


def own_options() -> Iterator[str]:
    """Each option once, with the commands that take it."""
    takers = grouped((option, name) for name in COMMANDS for option in _options(name, shared=False))
    rows = [(flags, ", ".join(names), meaning) for (flags, meaning), names in takers.items()]
    rows.sort(key=lambda row: row[0].partition("--")[2])
    return _table(("Option", "Commands", "Meaning"), rows)


def shared_options() -> Iterator[str]:
    return _table(("Option", "Meaning"), _options("sweep", shared=True))


def waves() -> Iterator[str]:
    def names(wave: Iterable[kinds.AnyKind], *, swept: bool) -> str:
        return ", ".join(kind.name for kind in wave if (kind in kinds.COLLECTED) == swept)

    rows = (
        (str(number), names(wave, swept=True), names(wave, swept=False))
        for number, wave in enumerate(kinds.WAVES, 1)
    )
    return _table(("Order", "A sweep, the worker or a purge", "Only a purge"), rows)


def protections() -> Iterator[str]:
    rows = (
        (
            tool,
            _code(f"{mark.key}={mark.value}".rstrip("=") for mark in marks if mark.key),
            _code(mark.field_manager for mark in marks if mark.field_manager),
        )
        for tool, marks in grouped((mark.tool, mark) for mark in MANAGER_MARKS).items()
    )
    return _table(("Managed by", "Label or annotation", "Field manager"), rows)


def rights() -> Iterator[str]:
    needs = (*permissions.TO_REAP, permissions.FOR_BUNDLES)
    rows = (
        (where, _code(need.verb for need in own), _code(need.kind.plural for need in own), purpose)
        for (where, purpose), own in grouped(((need.where, need.purpose), need) for need in needs).items()
    )
    return _table(("Scope", "Verbs", "Resources", "In order to"), rows)


def metrics() -> Iterator[str]:
    registry, rows = Metrics(Settings()).registry, []
    for collector in registry._collector_to_names:
        for family in collector.describe() if hasattr(collector, "describe") else ():
            name = family.name + ("_total" if family.type == "counter" else "")
            rows.append((f"`{name}`", family.type, _code(collector._labelnames), family.documentation))
    return _table(("Metric", "Type", "Labels", "Meaning"), sorted(rows))


_TABLES = {
    table.__name__: table
    for table in (commands, own_options, shared_options, waves, protections, rights, metrics)
}


def filled(text: str) -> str:
    def region(match: re.Match[str]) -> str:
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(_TABLES[match[2]]()).strip())
        return f"{match[1]}{body}\n{match[3]}"

    return _REGION.sub(region, text)


if __name__ == "__main__":
    for page in REFERENCE.glob("*.md"):
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
