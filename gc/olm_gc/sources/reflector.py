"""One kind, listed and then watched."""

from collections.abc import Callable
from typing import Any

import anyio
import structlog
from msgspec.structs import replace

from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError, UnreachableError
from olm_gc.model.cluster import Listing, Problem
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.sources.wakeup import Backoff, Wakeup

log = structlog.get_logger()

_LONGEST_BACKOFF = 5
_HEALTHY_STREAM = 0.9

# Told of every change, with the object if one came or went.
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
        self._moved = Wakeup()
        self._scope = anyio.CancelScope()
        self._objects: dict[str, Obj] = {}
        self._version = ""
        self._listed_before = False
        self.problem: Problem | None = Problem(kind.plural, f"{kind.resource} are not synced yet")
        # Set once it has synced or failed, so that no permission can hang start-up.
        self.tried = anyio.Event()

    @property
    def listing(self) -> Listing[Any]:
        """While it has a problem, the items are the last that were seen."""
        return Listing(list(self._objects.values()), bool(self._endpoint or self.problem), self.problem)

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
            self._endpoint, self._version = found, ""
            self._scope.cancel()
            self._moved.set()
            if found:
                self.problem = Problem(found.kind.plural, f"{found.kind.resource} are not synced yet")
        if found is None:
            self._objects.clear()
            self._report(None)

    async def run(self) -> None:
        backoff = Backoff(0.2, _LONGEST_BACKOFF)
        while True:
            if self._endpoint is None:
                await self._moved.wait()
                continue
            with anyio.CancelScope() as self._scope:
                if await self._follow(self._endpoint):
                    backoff.reset()
                else:
                    await anyio.sleep(backoff.next())

    async def _follow(self, endpoint: Endpoint) -> bool:
        """Returns whether the stream lasted and ended well."""
        try:
            if not self._version:
                listed = await self._api.list(endpoint, self._query)
                self._replace({obj.uid: obj for obj in listed.items})
                self._version = listed.version
            began = anyio.current_time()
            await self._api.watch(endpoint, self._query, self._version, self._apply)
        except ApiError as error:
            # A watch that never began has missed nothing. After any other failure, list again.
            if error.code not in (401, 403, 429) and not isinstance(error, UnreachableError):
                self._version = ""
            if error.code == 404:
                self._lost()
            if error.code != 410 or error.verb == "list":
                self._report(error.problem)
            return False
        return anyio.current_time() - began > _HEALTHY_STREAM

    def _replace(self, objects: dict[str, Obj]) -> None:
        old, self._objects = self._objects, objects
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
        old = self._objects.pop(obj.uid, None)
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
        self.tried.set()
