"""Fills the reference's generated tables from the code: `python -m docs.generate`, or `make docs`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

import click

from olm_gc.cli.main import COMMANDS
from olm_gc.cli.options import CONNECTION, JUDGING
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


def _flags(name: str, *, shared: bool) -> Iterator[str]:
    """Names and choices only, since --help has the meanings and defaults."""
    command = _command(name)
    for option in command.params:
        if not isinstance(option, click.Option) or option.hidden or (option.name in _SHARED) != shared:
            continue
        choices = _choices(option, click.Context(command))
        flag_only = option.name not in (*Settings.model_fields, "config")
        names = (*option.opts[:-1], option.opts[-1] + choices)
        yield "/".join(f"`{flag}`" for flag in names) + ("†" if flag_only else "")


def _choices(option: click.Option, context: click.Context) -> str:
    """The formats of --output have a table of their own."""
    words = option.make_metavar(context).strip("[]")
    return f"={words}" if "|" in words and option.name != "output" else ""


def commands() -> Iterator[str]:
    def usage(name: str) -> str:
        command = _command(name)
        return f"`{' '.join([name, *command.collect_usage_pieces(click.Context(command))[1:]])}`"

    rows = ((usage(name), ", ".join(_flags(name, shared=False))) for name in COMMANDS)
    return _table(("Command", "Its own options"), rows)


def shared_options() -> Iterator[str]:
    yield ", ".join(_flags("sweep", shared=True)) + "."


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


def metrics() -> Iterator[str]:
    registry, rows = Metrics(Settings()).registry, []
    for collector in registry._collector_to_names:
        for family in collector.describe() if hasattr(collector, "describe") else ():
            name = family.name + ("_total" if family.type == "counter" else "")
            rows.append((f"`{name}`", family.type, _code(collector._labelnames), family.documentation))
    return _table(("Metric", "Type", "Labels", "Meaning"), sorted(rows))


_TABLES = {table.__name__: table for table in (commands, shared_options, waves, protections, metrics)}


def filled(text: str) -> str:
    def region(match: re.Match[str]) -> str:
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(_TABLES[match[2]]()).strip())
        return f"{match[1]}{body}\n{match[3]}"

    return _REGION.sub(region, text)


if __name__ == "__main__":
    for page in REFERENCE.glob("*.md"):
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
