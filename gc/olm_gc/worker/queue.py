"""When each owner's leftovers are next judged."""

import math
from collections.abc import Iterable

import anyio

from olm_gc.sources.wakeup import Backoff, Wakeup

_FIRST_RETRY = 1.0


class OwnerQueue:
    """An owner is queued once, however often it is added. One taker means that none runs twice at once."""

    def __init__(self, longest_backoff: float) -> None:
        self._longest = longest_backoff
        self._due: dict[str, float] = {}
        self._backoffs: dict[str, Backoff] = {}
        self._wakeup = Wakeup()

    def add(self, owner: str, delay: float = 0) -> None:
        self._due[owner] = min(self._due.get(owner, math.inf), anyio.current_time() + delay)
        self._wakeup.set()

    def start_over(self, owner: str) -> None:
        self._backoffs.pop(owner, None)

    def changed(self, owner: str) -> None:
        self.start_over(owner)
        self.add(owner)

    def retry(self, owners: Iterable[str]) -> None:
        """Back off for each of these that is not queued yet, and forget the back-off of all others."""
        self._backoffs = {
            each: self._backoffs.get(each) or Backoff(_FIRST_RETRY, self._longest) for each in owners
        }
        for owner, backoff in self._backoffs.items():
            if owner not in self._due:
                self.add(owner, backoff.next())

    async def take(self) -> set[str]:
        """Wait for the owners that are due."""
        while (delay := min(self._due.values(), default=math.inf) - anyio.current_time()) > 0:
            await self._wakeup.wait(delay)
        now = anyio.current_time()
        taken = {owner for owner, due in self._due.items() if due <= now}
        self._due = {owner: due for owner, due in self._due.items() if owner not in taken}
        return taken
