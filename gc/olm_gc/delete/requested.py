"""Deleting objects that are not leftovers, together with what they own, because an admin has asked for it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import anyio

from olm_gc.backup.backup_format import Saved
from olm_gc.delete.reading import GONE, Dropped, Reading, Route
from olm_gc.kube.discovery import Endpoint
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Obj

_TERMINATING = Dropped("it is already being deleted", gone=True)
_UNWANTED = Dropped("it is no longer part of the plan")
_READING_LIFE = 60.0


class Plan(Protocol):
    """What has been asked for. Each method raises `UserError` to stop all deletion."""

    async def copies(self, nominees: Sequence[Finding], *, live: bool) -> Mapping[str, Saved | Finding]:
        """By UID, those that still exist, as they are now. Each is `Saved` if it needs a new backup."""

    async def judge_again(self) -> None:
        """If anything has changed."""

    def is_planned(self, obj: Obj) -> bool: ...

    def endpoint(self, obj: Obj) -> Endpoint: ...


class Requested:
    """A `Reader` for which the plan decides."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._tried: set[str] = set()

    async def verify(self, nominees: Mapping[str, Finding]) -> Reading:
        # A failed DELETE may have landed or met a newer version, so only the server knows what is there.
        again = [finding for uid, finding in nominees.items() if uid in self._tried]
        fresh = [finding for uid, finding in nominees.items() if uid not in self._tried]
        copies = {**await self._plan.copies(again, live=True), **await self._plan.copies(fresh, live=False)}
        await self._plan.judge_again()
        reading = _RequestedReading(self._plan, self._tried)
        for uid in nominees:
            copy = copies.get(uid)
            finding = copy.finding if isinstance(copy, Saved) else copy
            if finding is None:
                reading.dropped[uid] = GONE
            elif finding.obj.terminating:
                reading.dropped[uid] = _TERMINATING
            elif not self._plan.is_planned(finding.obj):
                reading.dropped[uid] = _UNWANTED
            else:
                reading.confirmed.append(finding)
                reading.saved[uid] = [copy] if isinstance(copy, Saved) else []
        return reading


class _RequestedReading(Reading):
    def __init__(self, plan: Plan, tried: set[str]) -> None:
        super().__init__(anyio.current_time() + _READING_LIFE)
        self._plan = plan
        self._tried = tried

    async def recheck(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        await self._plan.judge_again()
        return all(self._plan.is_planned(finding.obj) for finding in batch)

    def route(self, obj: Obj) -> Route:
        """Cascade to its dependents, and let its finalizers run."""
        self._tried.add(obj.uid)
        return Route(self._plan.endpoint(obj), "Background")
