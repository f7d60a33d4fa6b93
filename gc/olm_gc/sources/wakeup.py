"""Waiting, for tasks that loop."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

_CPU_SHARE = 0.25
_LONGEST_PAUSE = 5


class Throttle:
    """Keeps a loop to a quarter of a core under constant events, after a burst of some CPU seconds."""

    def __init__(self, burst: float = 0) -> None:
        self._allowance = burst / _CPU_SHARE
        self._paid_at = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        began, cpu = anyio.current_time(), time.thread_time()
        yield
        paid_at = max(self._paid_at, began) + (time.thread_time() - cpu) / _CPU_SHARE
        self._paid_at = min(paid_at, anyio.current_time() + self._allowance + _LONGEST_PAUSE)
        await anyio.sleep_until(self._paid_at - self._allowance)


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
