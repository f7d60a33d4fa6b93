"""Shutting down gracefully on Ctrl-C or SIGTERM."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# A process has one handler for a signal, but a fleet has a deletion running for each cluster.
_listeners: list[Callable[[], object]] = []
_previous: dict[int, Any] = {}


def _tell_listeners() -> None:
    for stop in list(_listeners):
        stop()


@contextmanager
def on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` in the event loop. The loop's own signal handlers do not exist on Windows."""
    loop = asyncio.get_running_loop()
    for number in () if _listeners else (signal.SIGINT, signal.SIGTERM):
        _previous[number] = signal.signal(number, lambda *_: loop.call_soon_threadsafe(_tell_listeners))
    _listeners.append(stop)
    try:
        yield
    finally:
        _listeners.remove(stop)
        while _previous and not _listeners:
            signal.signal(*_previous.popitem())
