"""Waiting, for tasks that loop."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

_REST = 3
_LONGEST_REST = 5


@asynccontextmanager
async def resting() -> AsyncIterator[None]:
    """Then sleep in proportion to the CPU time used, so that constant events cannot take a whole core."""
    began = time.thread_time()
    yield
    await anyio.sleep(min((time.thread_time() - began) * _REST, _LONGEST_REST))


class Wakeup:
    """Wakes one waiter. Calls that come while it works merge into one."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, at_most: float = math.inf) -> None:
        with anyio.move_on_after(at_most):
            await self._event.wait()
        if self._event.is_set():
            self._event = anyio.Event()


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def reset(self) -> None:
        self._next = self._first

    def next(self) -> float:
        delay, self._next = min(self._next, self._longest), min(self._next * 2, self._longest)
        return delay
