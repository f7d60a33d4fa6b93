"""One kind, listed and then watched."""

from collections.abc import Callable
from typing import Any

import anyio
import structlog
from msgspec.structs import replace

from olm_gc.kube.api import Api, Listed, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import Listing, Problem
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.sources.wakeup import Backoff

log = structlog.get_logger()

_LONGEST_BACKOFF = 5
_HEALTHY_STREAM = 0.9

# Told of every change, with the object if it was added or deleted.
Listener = Callable[[Obj | None], None]


class Reflector:
    def __init__(
        self, api: Api, kind: AnyKind, query: Query, changed: Listener, lost: Callable[[], None]
    ) -> None:
        self._api = api
        self._query = query
        self._changed = changed
        self._lost = lost
        self._endpoint: Endpoint | None = None
        self._scope = anyio.CancelScope()
        self._objects: dict[str, Obj] = {}
        # Every event reads the listing of every kind, so this is rebuilt only when `_objects` changes.
        self._listing: Listing[Any] | None = None
        self._version = ""
        self._listed_before = False
        self.problem: Problem | None = Problem(kind.plural, f"{kind.resource} are not synced yet")
        # Set once it has listed and begun to watch, or has failed to, so that no fault can hang a waiter.
        self.synced = anyio.Event()

    @property
    def listing(self) -> Listing[Any]:
        """While it has a problem, the items are the last that were seen."""
        known, served = self._listing, bool(self._endpoint or self.problem)
        if known is None or known.served != served or known.problem != self.problem:
            known = self._listing = Listing(list(self._objects.values()), served, self.problem)
        return known

    def same_as(self, obj: Obj) -> Obj:
        known = self._objects.get(obj.uid)
        return known if known is not None and known == obj else obj

    def point_at(self, found: Endpoint | Problem | None) -> None:
        if isinstance(found, Problem):
            # A watch that still works outlives a failed discovery.
            if self._endpoint is None:
                self._report(found)
            return
        if found != self._endpoint:
            self._endpoint = found
            self.relist()
            if found:
                self.problem = Problem(found.kind.plural, f"{found.kind.resource} are not synced yet")
        if found is None:
            self._objects, self._listing = {}, None
            self._report(None)

    def relist(self) -> None:
        """Drop the watch and start over from a new list. `synced` says when that is done."""
        if self._endpoint and self.synced.is_set():
            self.synced = anyio.Event()
        self._scope.cancel()

    async def run(self) -> None:
        while True:
            with anyio.CancelScope() as self._scope:
                await (self._follow(self._endpoint) if self._endpoint else anyio.sleep_forever())

    async def _follow(self, endpoint: Endpoint) -> None:
        backoff, self._version = Backoff(0.2, _LONGEST_BACKOFF), ""
        while True:
            if await self._list_and_watch(endpoint):
                backoff.reset()
            else:
                await anyio.sleep(backoff.next())

    async def _list_and_watch(self, endpoint: Endpoint) -> bool:
        """Returns whether the stream lasted and ended well."""
        try:
            if not self._version:
                self._replace(await self._api.list(endpoint, self._query))
            began = anyio.current_time()
            await self._api.watch(endpoint, self._query, self._version, self._apply)
        except ApiError as error:
            # A watch that was refused has missed nothing. After any other failure, list again: a server
            # that was down may come back with older data, and would never reach our resourceVersion.
            if error.code not in (401, 403, 429):
                self._version = ""
            if error.code == 404:
                self._lost()
            if error.code != 410 or error.verb == "list":
                self._report(error.problem)
            return False
        return anyio.current_time() - began > _HEALTHY_STREAM

    def _replace(self, listed: Listed) -> None:
        old, objects = self._objects, {obj.uid: obj for obj in listed.items}
        self._objects, self._listing, self._version = objects, None, listed.version
        for uid in old.keys() ^ objects.keys() if self._listed_before else ():
            self._changed(old.get(uid) or objects[uid])
        self._listed_before = True
        self._changed(None)

    def _apply(self, event: str, obj: Obj | None, version: str) -> None:
        self._version = version
        if event == "OPENED":
            self._report(None)
        if obj is None:
            return
        old, self._listing = self._objects.pop(obj.uid, None), None
        if event != "DELETED":
            self._objects[obj.uid] = obj
        if old is None or event == "DELETED":
            self._changed(obj)
            return
        # Most updates touch only fields that olm-gc does not read.
        if replace(old, metadata=replace(old.metadata, resource_version=obj.version)) != obj:
            self._changed(None)

    def _report(self, problem: Problem | None) -> None:
        if problem != self.problem:
            if problem:
                log.warning("cannot watch", resource=problem.resource, error=problem.message)
            self.problem = problem
            self._changed(None)
        self.synced.set()
