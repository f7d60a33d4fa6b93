"""Deleting objects that are no leftovers, because an admin has asked for just these: see `uninstall`."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import anyio

from olm_gc.backup.backup_format import Saved
from olm_gc.delete.reading import GONE, Dropped, Reading, Route
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api, Listed, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Obj

# Why a live object must stay after all, or nothing.
Objection = Callable[[Obj], str | None]
# Raises `UserError` to stop.
BeforeBatch = Callable[[], Awaitable[None]]

_TERMINATING = Dropped("it is already being deleted", gone=True)
_READING_LIFE = 60.0


class Target(NamedTuple):
    finding: Finding
    endpoint: Endpoint


async def read_targets(api: Api, targets: Iterable[Target]) -> dict[str, Saved]:
    """By UID, each target that still exists, as it is now."""
    found = {}
    for endpoint, findings in grouped((target.endpoint, target.finding) for target in targets).items():
        by_uid = {finding.obj.uid: finding for finding in findings}
        listed = await _list_around(api, endpoint, [finding.obj for finding in findings])
        for obj in listed.items:
            if obj.uid in by_uid:
                found[obj.uid] = Saved(replace(by_uid[obj.uid], obj=obj), listed.bodies[obj.uid])
    return found


async def _list_around(api: Api, endpoint: Endpoint, objects: Sequence[Obj]) -> Listed:
    """The narrowest single list that holds all of them."""
    one_namespace = len({obj.namespace for obj in objects}) == 1
    query = Query(
        objects[0].namespace if one_namespace else "",
        name=objects[0].name if len(objects) == 1 else "",
        keep={obj.uid for obj in objects},
    )
    return await api.list(endpoint, query)


class Requested:
    """A `Reader` for which only the caller's `objection` can keep an object."""

    def __init__(
        self, api: Api, targets: Iterable[Target], objection: Objection, before_batch: BeforeBatch | None
    ) -> None:
        self.api = api
        self.endpoints = {target.finding.obj.uid: target.endpoint for target in targets}
        self.before_batch = before_batch
        self._objection = objection

    async def verify(self, nominees: Mapping[str, Finding]) -> Reading:
        targets = (Target(finding, self.endpoints[uid]) for uid, finding in nominees.items())
        live = await read_targets(self.api, targets)
        reading = _RequestedReading(self)
        for uid in nominees:
            if uid not in live:
                reading.dropped[uid] = GONE
            elif live[uid].finding.obj.terminating:
                reading.dropped[uid] = _TERMINATING
            elif why := self._objection(live[uid].finding.obj):
                reading.dropped[uid] = Dropped(why)
            else:
                reading.confirmed.append(live[uid].finding)
                reading.saved[uid] = [live[uid]]
        return reading


class _RequestedReading(Reading):
    def __init__(self, requested: Requested) -> None:
        super().__init__(anyio.current_time() + _READING_LIFE)
        self._requested = requested

    async def recheck(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        if self._requested.before_batch:
            await self._requested.before_batch()
        return True

    def route(self, obj: Obj) -> Route:
        """What it owns is meant to go with it, and its finalizers are meant to run."""
        return Route(self._requested.endpoints[obj.uid], "Background")
