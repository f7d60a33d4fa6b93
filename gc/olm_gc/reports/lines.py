"""Lines for a terminal: wrapped, coloured, and safe whatever text the cluster holds."""

import glob
import json
import shlex
import shutil
import textwrap
from collections.abc import Iterator, Sequence

import click

from olm_gc.model.cluster import Problem
from olm_gc.model.objects import Ref
from olm_gc.model.settings import Judging, Mark, Protection, Settings, Target, format_duration, key_of
from olm_gc.model.text import printable
from olm_gc.reports import schema

_NARROWEST, _WIDEST = 40, 140
_NARROWING = {"sweep": ("owner", "operator"), "apply": ("owner", "operator"), "purge": ("include_likely",)}
_WIDEST_COLUMN = 32
_COMMAND_LINES = 4


def wrapped(text: str, indent: str = "", hanging: str | None = None, *, least: int = _NARROWEST) -> list[str]:
    """Any text, made safe for a terminal and fitted to it."""
    width = min(max(shutil.get_terminal_size().columns, least), _WIDEST)
    later = indent if hanging is None else hanging
    return textwrap.wrap(
        printable(text), width, initial_indent=indent, subsequent_indent=later, break_on_hyphens=False
    )


def tagged(tag: str, colour: str | None, text: str, indent: str = "  ") -> list[str]:
    """A coloured word, then text. A long name moves to a line of its own rather than break."""
    lines = wrapped(f"{tag} {text}", indent, indent + "  ")
    lines[0] = lines[0].replace(tag.strip(), click.style(tag.strip(), fg=colour), 1)
    return lines


def heading(text: str) -> list[str]:
    return [click.style(line, bold=True) for line in wrapped(text, "", "  ")]


def place(context: str, server: str) -> list[str]:
    return [*heading(f"Context {context}" + (f", server {server}" if server else "")), ""]


def gaps(problems: Sequence[Problem | schema.Problem], warnings: Sequence[str] = ()) -> Iterator[str]:
    for problem in problems:
        yield from tagged("Problem:", "red", problem.message, "")
    for warning in warnings:
        yield from tagged("Warning:", "yellow", warning, "")
    if problems or warnings:
        yield ""


def to_copy(text: str, destroys: str | None, indent: str) -> list[str]:
    """A kubectl command, which is never wrapped, and what it would destroy."""
    return [indent + printable(text), *wrapped(f"Destroys: {destroys}" if destroys else "", indent + "  ")]


def columns(titles: Sequence[str], table: Sequence[Sequence[str]]) -> Iterator[str]:
    return (line for row in rows(titles, table) for line in row)


def rows(titles: Sequence[str], table: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """The lines of each row, the titles first. The last column wraps, and a long first cell has own lines."""
    cells = [titles, *([printable(cell) for cell in row] for row in table)]
    widths = [
        max(len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN)
        for column in zip(*cells, strict=True)
    ]
    for first, *middle, last in cells:
        above, first = (wrapped(first), "") if len(first) > widths[0] else ([], first)
        start = "".join(f"{cell:{width}}  " for cell, width in zip((first, *middle), widths, strict=False))
        yield [*above, *wrapped(last, start, " " * len(start), least=len(start) + 12)]


def _flags(name: str, value: object) -> list[str]:
    flag = f"--{key_of(name)}"
    if value is True:
        return [flag]
    if isinstance(value, float):
        return [f"{flag}={format_duration(value)}"]
    values = value if isinstance(value, tuple) else (value,)
    if values and isinstance(values[0], Mark | Protection):
        written = [rule.as_written for rule in values]
        return [f"{flag}={json.dumps(written)}"]
    return [f"{flag}={text}" for text in values]


def arguments(settings: Settings, *words: str, judging: bool = True) -> list[str]:
    """These words, and the flags that aim them at the same cluster and make them judge in the same way."""
    names = (
        *Target.model_fields,
        *((*Judging.model_fields, *_NARROWING.get(words[0], ())) if judging else ()),
    )
    changed = [name for name in names if getattr(settings, name) != Settings.model_fields[name].default]
    flags = [flag for name in changed for flag in _flags(name, getattr(settings, name))]
    return [*words, *(flag for flag in flags if flag not in words)]


def pattern_for(ref: Ref) -> str:
    """A pattern that names one object. `?` stands for what a list of patterns or a terminal would alter."""
    text = glob.escape(f"{ref.kind}/{ref.path}")
    return "".join(char if char.isprintable() and char not in ", " else "?" for char in text)


def shell_line(words: Sequence[str]) -> str:
    """An olm-gc command to copy. It breaks only between words, with a backslash."""
    lines = ["  olm-gc"]
    for part in map(shlex.quote, map(printable, words)):
        if len(lines[-1]) + len(part) > 77 and len(lines) < _COMMAND_LINES:
            lines[-1] += " \\"
            lines.append("   ")
        lines[-1] += f" {part}"
    return "\n".join(lines)


def command(settings: Settings, *words: str, judging: bool = True) -> str:
    return shell_line(arguments(settings, *words, judging=judging))
