"""Waiting, for tasks that loop."""

import math

import anyio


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
