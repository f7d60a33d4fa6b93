"""Judging a large cluster while its CSVs are still being listed.

To leave out copied CSVs, a consistent list can have the API server read and decode every copy from etcd.
That takes longer than all other lists together. The server's cache answers quickly but may be stale, so
what is worked out from it is used only if the consistent list then holds the same CSVs.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from olm_gc.kube.api import Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Scopes
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.sources.base import Source
from olm_gc.sources.live import LiveSource

T = TypeVar("T")

# Fewer objects are judged too quickly to be worth another request.
_MANY_OBJECTS = 2000


class _HeadStart:
    def __init__(self, source: LiveSource, group: TaskGroup) -> None:
        self._source = source
        self._group = group
        self._objects = 0
        self._is_large = anyio.Event()
        self._listing_cache = anyio.CancelScope()
        self._listed: anyio.Event | None = None
        self.cached: Listing[Any] | None = None
        self.live: Listing[Any] = Listing()

    async def begin(self) -> Cluster:
        return await self._source.begin()

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        if kind == kinds.CSV and scopes is None:
            return await self._csvs()
        listing = await self._source.read(kind, scopes)
        self._objects += len(listing.items)
        if self._objects >= _MANY_OBJECTS:
            self._is_large.set()
        return listing

    async def _csvs(self) -> Listing[Any]:
        if self._listed is None:
            self._listed = anyio.Event()
            self._group.start_soon(self._list_live, self._listed)
            with self._listing_cache:
                await self._is_large.wait()
                self.cached = await self._list_cache()
            if self.cached:
                return self.cached
        await self._listed.wait()
        return self.live

    async def _list_live(self, listed: anyio.Event) -> None:
        self.live = await self._source.read(kinds.CSV, None)
        self._listing_cache.cancel()
        listed.set()

    async def _list_cache(self) -> Listing[Any] | None:
        endpoint = self._source.discovery.find(kinds.CSV)
        if not isinstance(endpoint, Endpoint):
            return None
        try:
            listed = await self._source.api.list(endpoint, Query(cached=True))
        except ApiError:
            return None
        return None if listed.partial else Listing(listed.items)


def _as_judged(listing: Listing[Obj]) -> dict[str, Obj]:
    """OLM often updates a CSV in fields that olm-gc does not read, which changes only its version."""
    return {
        csv.uid: replace(csv, metadata=replace(csv.metadata, resource_version="")) for csv in listing.items
    }


async def with_head_start(source: LiveSource, work: Callable[[Source], Awaitable[T]]) -> T:
    """What `work(source)` returns. It may be called twice, so it must only read."""
    try:
        async with anyio.create_task_group() as group:
            head_start = _HeadStart(source, group)
            result = await work(head_start)
    except* UserError as errors:
        raise errors.exceptions[0] from None
    cached, live = head_start.cached, head_start.live
    if cached is None or (not live.problem and _as_judged(cached) == _as_judged(live)):
        return result
    del result
    return await work(head_start)
