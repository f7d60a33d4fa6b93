"""Watching a CRD's resources from their last count until the CRD is gone.

No precondition says "only while it is empty". A resource can be created after we counted none, and until
the API server has noticed that the CRD is terminating. It then goes with the CRD, so it must be saved.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import anyio
import msgspec
from anyio.abc import TaskGroup

from olm_gc.backup.backup_format import Saved
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.findings import Finding
from olm_gc.model.objects import CRD_FINALIZER, Obj

# How many seconds the server gets to remove an empty CRD. A busy one works off a queue of them.
_REMOVAL = 120
# How many it gets where another finalizer, or that of a late resource, may keep the CRD for good.
_FINALIZING = 20
# The server ends a watch a second after its CRD is gone. This is how long we wait for that.
_DRAIN = 3
_RECONNECTS = 3
_PAUSE = 0.1


class LateResource(NamedTuple):
    """A resource that was created while its CRD was being deleted."""

    obj: Obj
    body: bytes
    # Whether the watch saw it go.
    deleted: bool = False


class LateResources(Protocol):
    def save_late(self, crd: Finding, resources: Sequence[LateResource]) -> None: ...

    def warn(self, warning: str) -> None: ...


@dataclass
class _Watch:
    crd: Finding
    endpoint: Endpoint
    version: str
    scope: anyio.CancelScope = field(default_factory=lambda: anyio.CancelScope(shield=True))
    opened: anyio.Event = field(default_factory=anyio.Event)
    error: ApiError | None = None
    resources: dict[str, LateResource] = field(default_factory=dict)
    # Whether a DELETE may have reached the server, and whether the server is known to have accepted it.
    sent: bool = False
    accepted: bool = False

    def keep(self, resource: Obj, body: bytes) -> None:
        if not (resource.terminating and resource.uid in self.resources):
            self.resources[resource.uid] = LateResource(resource, body)

    def see(self, event: str, resource: Obj | None, version: str) -> None:
        self.version, self.error = version, None
        self.opened.set()
        if resource and (event == "DELETED" or resource.terminating):
            self.resources[resource.uid] = self.resources[resource.uid]._replace(deleted=True)


def _endpoint_of(crd: Saved) -> Endpoint:
    """The stored version if it is served, since that one needs no conversion webhook."""
    spec: dict[str, Any] = msgspec.json.decode(crd.body)["spec"]
    version = max(spec["versions"], key=lambda version: (version["served"], version["storage"]))
    names, namespaced = spec["names"], spec["scope"] == "Namespaced"
    return Endpoint(
        kinds.Kind(names["kind"], spec["group"], names["plural"], Obj, namespaced), version["name"]
    )


class CrdWatches:
    def __init__(self, api: Api, tasks: TaskGroup, late: LateResources) -> None:
        self._api = api
        self._tasks = tasks
        self._late = late
        self._watches: dict[str, _Watch] = {}

    async def count_and_watch(self, crd: Saved) -> None:
        """Raises unless the CRD is empty, and a watch is open from that very moment."""
        endpoint = _endpoint_of(crd)
        listed = await self._api.list(endpoint, Query(first=1))
        watch = _Watch(crd.finding, endpoint, listed.version)
        if not listed.items:
            if earlier := self._watches.get(crd.finding.obj.uid):
                earlier.scope.cancel()
            self._watches[crd.finding.obj.uid] = watch
            self._tasks.start_soon(self._follow, watch)
            await watch.opened.wait()
        if listed.items or watch.resources or watch.error:
            watch.scope.cancel()
            gained = f"{crd.finding.obj.name} has gained a resource"
            raise watch.error or ApiError("delete", kinds.CRD.resource, gained, 409)

    def expect_deletion(self, crd: Obj) -> None:
        """Call it before the DELETE of a watched CRD, or of an object that takes it along."""
        self._watches[crd.uid].sent = True

    def cancel(self, crd: Obj) -> None:
        """Its DELETE surely had no effect."""
        self._watches[crd.uid].sent = False
        self._watches[crd.uid].scope.cancel()

    async def wait_until_gone(self, crd: Obj, finalizers: Sequence[str]) -> Sequence[str]:
        """The server has accepted its DELETE. Returns the finalizers that keep it."""
        watch, began = self._watches[crd.uid], anyio.current_time()
        watch.accepted = True
        if CRD_FINALIZER not in finalizers:
            return finalizers
        with suppress(ApiError):
            while (await self._api.list(Endpoint.of(kinds.CRD), Query(name=crd.name))).items:
                waited = anyio.current_time() - began
                may_be_stuck = watch.resources or len(finalizers) > 1
                if waited > (_FINALIZING if may_be_stuck else _REMOVAL):
                    return finalizers
                await anyio.sleep(min(1, max(0.05, waited / 10)))
            return ()
        return finalizers

    def wind_down(self) -> None:
        for watch in self._watches.values():
            watch.scope.deadline = anyio.current_time() + (_DRAIN if watch.sent else 0)

    async def _follow(self, watch: _Watch) -> None:
        try:
            with watch.scope:
                await self._stream(watch)
        finally:
            watch.opened.set()
            if watch.sent and watch.resources:
                self._late.save_late(watch.crd, list(watch.resources.values()))
            if watch.sent and watch.error:
                self._late.warn(
                    f"{watch.crd.obj.ref} was empty, but the watch on it broke while it was being deleted. "
                    f"A resource that was created in that moment is in no backup ({watch.error})"
                )

    async def _stream(self, watch: _Watch) -> None:
        failures = 0
        while failures < _RECONNECTS:
            try:
                await self._api.watch(watch.endpoint, Query(), watch.version, watch.see, keep=watch.keep)
            except ApiError as error:
                # After a watch that ended in good order, a 404 only says that the CRD is gone.
                if error.code != 404 or not watch.sent:
                    watch.error = error
                if error.code == 404 or not watch.opened.is_set():
                    return
                failures += 1
            else:
                if watch.accepted:
                    return
            await anyio.sleep(_PAUSE)


@asynccontextmanager
async def crd_watches(api: Api, late: LateResources) -> AsyncIterator[CrdWatches]:
    """Each watch ends by itself while the next CRDs are deleted, so only the last ones are waited for."""
    async with anyio.create_task_group() as tasks:
        watches = CrdWatches(api, tasks, late)
        try:
            yield watches
        finally:
            watches.wind_down()
