"""Lines for a terminal: wrapped, coloured, and safe whatever text the cluster holds."""

import json
import shlex
import shutil
import textwrap
from collections.abc import Iterator, Sequence

import click

from olm_gc.model.cluster import Problem
from olm_gc.model.settings import Settings, format_duration, key_of
from olm_gc.model.text import printable

_NARROWEST, _WIDEST = 40, 140
_TARGET = ("kubeconfig", "context", "as_", "as_group", "state_namespace")
_SCOPE = ("grace", "kinds", "exclude", "owner", "olm_removed", "marks")


def wrapped(text: str, indent: str = "", hanging: str | None = None) -> list[str]:
    """Any text, made safe for a terminal and fitted to it."""
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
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


def gaps(problems: Sequence[Problem], warnings: Sequence[str] = ()) -> Iterator[str]:
    for problem in problems:
        yield from tagged("Problem:", "red", problem.message, "")
    for warning in warnings:
        yield from tagged("Warning:", "yellow", warning, "")
    if problems or warnings:
        yield ""


def command(settings: Settings, *words: str, judging: bool = True) -> str:
    """A command to copy, aimed at the same cluster and judging in the same way. It is never wrapped."""
    parts = ["olm-gc", *words]
    for name in (*_TARGET, *(_SCOPE if judging else ())):
        value = getattr(settings, name)
        if value == Settings.model_fields[name].default or (name == "owner" and words[0] != "sweep"):
            continue
        if name == "marks":
            value = json.dumps(settings.marks_as_written)
        values = value if isinstance(value, tuple) else [format_duration(value) if name == "grace" else value]
        parts += (f"--{key_of(name)}={each}" for each in values)
    lines = ["  " + shlex.quote(parts[0])]
    for part in map(shlex.quote, map(printable, parts[1:])):
        if len(lines[-1]) + len(part) > 77:
            lines[-1] += " \\"
            lines.append("   ")
        lines[-1] += f" {part}"
    return "\n".join(lines)
