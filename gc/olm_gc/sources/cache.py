"""The worker's informer: a cluster as its watches show it. Deletions are always confirmed by a live read."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import anyio

from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Discovery
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Problem, Scopes, StoredState
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.sources.base import distrust_unserved
from olm_gc.sources.live import LiveSource, LoadState
from olm_gc.sources.reflector import Listener, Reflector
from olm_gc.sources.wakeup import Backoff, Wakeup


class Informer:
    """Answers for the watched kinds, and reads live whatever is unwatched or out of sync."""

    def __init__(
        self, api: Api, watched: Iterable[AnyKind], load_state: LoadState, changed: Listener
    ) -> None:
        self._api = api
        self._load_state = load_state
        self._changed = changed
        self._live = LiveSource(api, load_state)
        self._discovery = Discovery()
        self._served = Cluster()
        self._unwatched: dict[AnyKind, Listing[Any]] = dict.fromkeys(kinds.JUDGED, Listing())
        self._outdated = Wakeup()
        self._rediscover: Callable[[], None] = self._outdated.set
        self._reflectors = {
            kind: Reflector(api, kind, Query(), self._on_change, self._rediscover) for kind in watched
        }
        by_name = {kind.name: reflector for kind, reflector in self._reflectors.items()}
        api.ask_first = True
        api.share = lambda obj: by_name[obj.kind].same_as(obj) if obj.kind in by_name else obj

    def _on_change(self, obj: Obj | None) -> None:
        if obj and obj.kind in (kinds.CRD.name, kinds.API_SERVICE.name):
            self._rediscover()
        self._changed(obj)

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            for reflector in self._reflectors.values():
                group.start_soon(reflector.run)
            backoff = Backoff(0.2, 10)
            while True:
                found = self._discovery = self._live.discovery = await self._api.discover(kinds.JUDGED)
                self._served = Cluster(groups=found.served_groups, resources=found.resources)
                for kind, reflector in self._reflectors.items():
                    reflector.point_at(self._discovery.find(kind))
                self._changed(None)
                await self._reflectors[kinds.CRD].synced.wait()
                # Discovery lags behind a new CRD, and no event says when it has caught up.
                if settled := self._agrees_with_crds():
                    backoff.reset()
                await anyio.sleep(0.1)
                await self._outdated.wait(math.inf if settled else backoff.next())

    def _agrees_with_crds(self) -> bool:
        defined = {crd.name for crd in self._reflectors[kinds.CRD].listing.items}
        found = {kind: self._discovery.find(kind) for kind in kinds.JUDGED}
        return not any(
            isinstance(where, Problem) or (where is None and kind.resource in defined)
            for kind, where in found.items()
        )

    async def synced(self) -> None:
        """Wait until every kind is listed and watched, or has failed to be."""
        for reflector in self._reflectors.values():
            await reflector.synced.wait()

    async def resync(self) -> None:
        """List everything again, which repairs whatever a watch has missed."""
        self._rediscover()
        self.relist(self._reflectors)
        await self.synced()

    def relist(self, among: Iterable[AnyKind]) -> None:
        for kind in self._reflectors.keys() & set(among):
            self._reflectors[kind].relist()

    @property
    def problems(self) -> list[Problem]:
        return list(
            dict.fromkeys(reflector.problem for reflector in self._reflectors.values() if reflector.problem)
        )

    def view(self, ledger: StoredState) -> Cluster:
        """The cache alone, as if no workload ran. It shows what changed, but must not decide a verdict."""
        listings = self._unwatched | {kind: reflector.listing for kind, reflector in self._reflectors.items()}
        cluster = replace(self._served, listings=listings, ledger=ledger)
        distrust_unserved(cluster)
        return cluster

    def cached(self, kind: AnyKind) -> Listing[Any] | None:
        reflector = self._reflectors.get(kind)
        return reflector.listing if reflector and not reflector.problem else None

    async def begin(self) -> Cluster:
        return replace(self._served, listings={}, ledger=await self._load_state())

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        listing = self.cached(kind) or await self._live.read(kind, scopes)
        # Bundles say who owns an object, so without them `view` would not show that its owner was deleted.
        if kind == kinds.BUNDLE and not listing.problem:
            self._unwatched[kind] = Listing([*listing.outside(self._unwatched[kind].items), *listing.items])
        return listing
