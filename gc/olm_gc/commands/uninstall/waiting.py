"""Waiting for objects to go, with one watch for each kind."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import anyio

from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.objects import Obj
from olm_gc.model.text import series
from olm_gc.sources.wakeup import Backoff

# Each watch holds a connection, and an operator can have hundreds of CRDs.
_MOST_WATCHES = 16
_TICK = 1.0


class Progress(NamedTuple):
    # Those that a finalizer keeps come first.
    pending: Sequence[Obj]
    seconds: int


# Told once a second.
Watcher = Callable[[Progress], None]


def describe(pending: Sequence[Obj]) -> str:
    first, more = pending[0], f" (and {len(pending) - 1} more)" if len(pending) > 1 else ""
    if first.terminating and first.metadata.finalizers:
        return f"{first.ref} is kept by the finalizer {series(first.metadata.finalizers, 3)}{more}"
    return f"{first.ref} has not gone{more}"


async def list_unless_undefined(api: Api, endpoint: Endpoint, query: Query) -> tuple[list[Obj], str]:
    """The objects and the list's version. A kind whose CRD has gone has none."""
    try:
        listed = await api.list(endpoint, query)
    except ApiError as error:
        custom = error.code == 404 and not endpoint.kind.built_in
        if custom and not (await api.list(Endpoint.of(kinds.CRD), Query(name=endpoint.kind.resource))).items:
            return [], ""
        raise
    return listed.items, listed.version


class _Kind:
    """The awaited objects of one kind, as they were last seen."""

    def __init__(
        self, api: Api, endpoint: Endpoint, objects: Sequence[Obj], settled: Callable[[Obj], bool]
    ) -> None:
        self._api = api
        self._endpoint = endpoint._replace(kind=replace(endpoint.kind, shape=Obj))
        self._settled = settled
        self._query = Query(objects[0].namespace if len({obj.namespace for obj in objects}) == 1 else "")
        self.pending = {obj.uid: obj for obj in objects}

    async def relist(self) -> str:
        listed, version = await list_unless_undefined(self._api, self._endpoint, self._query)
        self.pending = {obj.uid: obj for obj in listed if obj.uid in self.pending and not self._settled(obj)}
        return version

    async def follow(self, limiter: anyio.CapacityLimiter) -> None:
        """Each watch starts from a new list, so one that broke or fell silent loses nothing."""

        def see(event: str, obj: Obj | None, _: str) -> None:
            if obj and obj.uid in self.pending:
                self.pending[obj.uid] = obj
                if event == "DELETED" or self._settled(obj):
                    del self.pending[obj.uid]
            if not self.pending:
                scope.cancel()

        backoff = Backoff(0.2, 5)
        async with limiter:
            with anyio.CancelScope() as scope:
                while True:
                    with suppress(ApiError):
                        version = await self.relist()
                        if not self.pending:
                            return
                        await self._api.watch(self._endpoint, self._query, version, see)
                    await anyio.sleep(backoff.next())


async def wait_until_gone(
    api: Api,
    objects: Sequence[Obj],
    endpoints: Mapping[str, Endpoint],
    seconds: float,
    watcher: Watcher,
    settled: Callable[[Obj], bool] = lambda _: False,
) -> Sequence[Obj]:
    """Returns those that are left after so many seconds. One that has `settled` is no longer waited for."""
    by_endpoint = grouped((endpoints[obj.uid], obj) for obj in objects)
    awaited = [_Kind(api, endpoint, own, settled) for endpoint, own in by_endpoint.items()]
    began, limiter = anyio.current_time(), anyio.CapacityLimiter(_MOST_WATCHES)

    def pending() -> list[Obj]:
        left = (obj for kind in awaited for obj in kind.pending.values())
        return sorted(left, key=lambda obj: (not obj.terminating, obj.ref))

    async def tick() -> None:
        while True:
            await anyio.sleep(_TICK)
            if left := pending():
                watcher(Progress(left, round(anyio.current_time() - began)))

    with anyio.move_on_after(seconds):
        async with anyio.create_task_group() as ticking:
            ticking.start_soon(tick)
            async with anyio.create_task_group() as watches:
                for kind in awaited:
                    watches.start_soon(kind.follow, limiter)
            ticking.cancel_scope.cancel()
    # The last word is a list's, and so is the error if the server has been failing.
    for kind in awaited:
        if kind.pending:
            await kind.relist()
    return pending()
