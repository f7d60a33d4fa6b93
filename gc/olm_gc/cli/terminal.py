"""Writing to people and to programs: output, progress, questions and logs."""

import logging
import os
import shlex
import signal
import subprocess
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO, TypeVar

import anyio
import click
import structlog

from olm_gc.model.errors import UserError
from olm_gc.model.text import printable
from olm_gc.reports import formats, screen
from olm_gc.reports.formats import table
from olm_gc.reports.lines import wrapped
from olm_gc.reports.schema import Document, Fleet

T = TypeVar("T")

# A question names the context and the server, which can take three lines.
_QUESTION_LINES = 3
_LEAST_ROOM = 12


def _is_plain() -> bool:
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


def show(lines: Iterable[str], *, err: bool = False) -> None:
    click.echo("\n".join(lines), err=err, color=False if _is_plain() else None)


def _height(stream: TextIO) -> int:
    """0 if it is no terminal, or one that does not know its size."""
    try:
        return os.get_terminal_size(stream.fileno()).lines
    except (AttributeError, OSError, ValueError):
        return 0


def _room(height: int) -> int:
    return min(max(height - _QUESTION_LINES, _LEAST_ROOM), screen.LINES) if height else screen.LINES


def room() -> int:
    """How many lines a plan may take, so that all of it is visible at the question that follows."""
    return _room(_height(sys.stderr))


def page(lines: Iterable[str], *, err: bool = False) -> None:
    """In $PAGER or less, if they do not fit on the terminal. Anywhere else they are printed."""
    text, stream = "\n".join(lines), sys.stderr if err else sys.stdout
    too_long = 0 < _height(stream) <= text.count("\n") + _QUESTION_LINES
    if not (too_long and os.environ.get("TERM") != "dumb" and _run_pager(text, stream)):
        show([text], err=err)


def _run_pager(text: str, stream: TextIO) -> bool:
    """Returns whether the pager worked. It gets no colours, since not every pager shows them."""
    # Ctrl-C reaches us as well as the pager, which would be left running on the terminal.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        command = shlex.split(os.environ.get("PAGER", "less"))
        data = f"{click.unstyle(text)}\n".encode(stream.encoding, "backslashreplace")
        return (
            bool(command) and subprocess.run(command, input=data, stdout=stream, check=False).returncode <= 0
        )
    except (OSError, ValueError):
        return False
    finally:
        signal.signal(signal.SIGINT, previous)


def note(text: str) -> None:
    show(wrapped(text), err=True)


def show_data(data: object, output: str) -> None:
    """Write a report in any format, or other data as JSON or YAML."""
    if output == "table" and isinstance(data, Document | Fleet):
        text = table.render(data, _room(_height(sys.stdout)))
    else:
        text = formats.render(output, data)
    if output in formats.TERMINAL:
        show([text.removesuffix("\n")])
    else:
        write(text)


def write(text: str) -> None:
    """As bytes, since a page or a spreadsheet is UTF-8 whatever the locale is."""
    click.echo(text.encode(), nl=False)


def answer(output: str, data: object, for_people: Iterable[str]) -> None:
    """The result of a command that has only a table, JSON and YAML."""
    if output in formats.TERMINAL:
        show(for_people)
    else:
        show_data(data, output)


@contextmanager
def progress(label: str) -> Iterator[Callable[[str], None]]:
    """A spinner, on a terminal only. Yields a function that changes its label."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    # Imported here, because rich is slow to load and a script never needs it.
    from olm_gc.cli.spinner import spinning  # noqa: PLC0415

    with spinning(label) as update:
        yield update


def require_terminal(doing: str, fix: str = "pass --yes to go ahead, or --dry-run to only look") -> None:
    if sys.stdin is None or not sys.stdin.isatty():
        raise UserError(f"will not {doing} with no terminal to ask on; {fix}")


def ask(question: str) -> str:
    """The answer, in lower case. The event loop's own handler would leave Ctrl-C waiting for Enter."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        # A terminal would break the line in the middle of a word.
        shown = wrapped(question) if _height(sys.stderr) else [printable(question)]
        click.echo("\n".join(shown) + " ", err=True, nl=False)
        if line := sys.stdin.readline():
            return line.strip().lower()
    except KeyboardInterrupt:
        pass
    finally:
        signal.signal(signal.SIGINT, previous)
    click.echo(err=True)
    raise UserError("cancelled at the prompt; nothing was changed")


def confirm(question: str, full_list: Sequence[str] = ()) -> None:
    """`full_list` is shown on request, where only a summary came before the question."""
    question += " (l lists every object) [y/N]" if full_list else " [y/N]"
    while (reply := ask(question)) in ("l", "list") and full_list:
        page(full_list, err=True)
    if reply not in ("y", "yes"):
        raise UserError("not confirmed; nothing was changed")


def _escape(_: Any, __: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    return {key: printable(value) if isinstance(value, str) else value for key, value in event.items()}


class _AsyncioErrors(logging.Handler):
    """Logs what failed and where. The exception's text and asyncio's further lines may quote a request."""

    def emit(self, record: logging.LogRecord) -> None:

        kind, _, trace = record.exc_info or (None, None, None)
        structlog.get_logger().error(
            "asyncio error",
            cause=record.getMessage().partition("\n")[0].partition("(")[0],
            error=kind and kind.__name__,
            stack=[f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(trace)],
        )


def configure_logs(log_format: str) -> None:

    readable = log_format == "console" or (log_format == "auto" and sys.stderr.isatty())
    colours = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    renderer: list[Any] = (
        [_escape, structlog.dev.ConsoleRenderer(colors=colours, sort_keys=False)]
        if readable
        else [structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            *renderer,
        ],
        # Looked up for each line, as the spinner swaps the stream while it turns.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    # The client library's logs can hold whole bodies and tokens, so only asyncio's errors are written.
    logging.getLogger().handlers = [logging.NullHandler()]
    logging.getLogger("asyncio").handlers = [_AsyncioErrors(logging.ERROR)]


def run(work: Callable[[], Awaitable[T]]) -> T:
    """Run async work, and unwrap the first error for the user from any task group."""

    try:
        return anyio.run(work)
    except BaseExceptionGroup as group:
        error: BaseException | None = group.subgroup((UserError, KeyboardInterrupt))
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error or group from None
