"""Every object of every kind, listed once and then kept current by watches.

An uninstall judges again before each batch. Listing again each time would cost the square of its size.
"""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup
from msgspec import structs

from olm_gc.judge.guards.dependents import SEARCHED
from olm_gc.judge.packages import bundles
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.scene import Scene
from olm_gc.kube.api import Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import EVERYWHERE, Cluster, Listing, Problem, StoredState
from olm_gc.model.details import Details, details_of, has_unknown_schema
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Obj, OwnerReference
from olm_gc.model.request import Request
from olm_gc.sources.base import distrust_unserved, read_all
from olm_gc.sources.live import LiveSource
from olm_gc.sources.optional import concurrently

# Each watch holds a connection. Further kinds are only listed again, between the steps.
_MOST_WATCHES = 150
# For more objects of a kind than this, one list is cheaper than a request for each.
_FEW = 16
_EVENTS = (("", "Event"), ("events.k8s.io", "Event"))
_VIEWS = (kinds.TOKEN, kinds.PULL_SECRET)
_ALWAYS_WATCHED = (*kinds.JUDGED, kinds.SECRET, kinds.CONFIG_MAP)


@dataclass
class _Mirrored:
    # The version to try first comes first.
    endpoints: list[Endpoint]
    objects: dict[str, Obj] = field(default_factory=dict)
    version: str = ""
    problem: Problem | None = None
    refused: bool = False
    # True if it should be watched, but its watch has failed.
    stale: bool = False
    watch: anyio.CancelScope | None = None

    @property
    def kind(self) -> AnyKind:
        return self.endpoints[0].kind

    @property
    def listing(self) -> Listing[Any]:
        denied = frozenset({""} if self.refused and self.kind.optional else ())
        return Listing(list(self.objects.values()), problem=None if denied else self.problem, denied=denied)


def _essence(obj: Obj) -> Obj:
    """The object without the fields that change when a controller writes a status or removes a finalizer."""
    if kinds.of(obj) == kinds.SECRET:
        # Only its version shows that its data has changed.
        return obj
    bare = structs.replace(obj.metadata, resource_version=None, finalizers=None, managed_fields=None)
    return structs.replace(obj, metadata=bare)


class Mirror:
    def __init__(self, source: LiveSource) -> None:
        self.source = source
        self._api = source.api
        self._base = Cluster()
        self._kinds: dict[AnyKind, _Mirrored] = {}
        self._tasks: TaskGroup | None = None
        self._watched: Collection[AnyKind] = ()
        self._details: dict[str, Details] = {}
        # The CRDs with their specs, by name.
        self._specs: dict[str, Crd] = {}
        self._news = anyio.Event()
        # The UIDs of what has appeared or changed, and of what has gone, since the last `scene`.
        self.changed: set[str] = set()
        self.deleted: set[str] = set()

    def endpoint(self, obj: Obj) -> Endpoint:
        return self._kinds[kinds.of(obj)].endpoints[0]

    def current(self, obj: Obj) -> Obj | None:
        mirrored = self._kinds.get(kinds.of(obj))
        return mirrored.objects.get(obj.uid) if mirrored else None

    def owner(self, reference: OwnerReference) -> Obj | None:
        mirrored = self._kinds.get(kinds.kind_of(reference.kind or "", reference.group))
        return mirrored.objects.get(reference.uid or "") if mirrored else None

    @property
    def refused(self) -> list[str]:
        return sorted({mirrored.kind.resource for mirrored in self._kinds.values() if mirrored.refused})

    @property
    def failures(self) -> list[Problem]:
        failed = (mirrored.problem for mirrored in self._kinds.values() if not mirrored.refused)
        return [
            *filter(None, failed),
            *filter(None, (listing.problem for listing in self._base.listings.values())),
        ]

    def scene(self, request: Request, ledger: StoredState | None = None) -> Scene:
        self.changed, self.deleted = set(), set()
        listings: dict[AnyKind, Listing[Any]] = {kind: Listing(served=False) for kind in kinds.JUDGED}
        listings |= self._base.listings
        others: list[Obj] = []
        for kind, mirrored in self._kinds.items():
            if kind in kinds.JUDGED or kind.resource in self._specs:
                listings[kind] = mirrored.listing
            if not (kind in SEARCHED or kind.view_of):
                others += mirrored.objects.values()
        refused = tuple(self.refused)
        problem = next((m.problem for m in self._kinds.values() if m.problem and not m.refused), None)
        listings[kinds.ALL_OTHER_KINDS] = Listing(
            others, problem=problem, denied=frozenset({""} if refused else ()), refused=refused
        )
        cluster = replace(self._base, listings=listings, ledger=ledger or self._base.ledger)
        distrust_unserved(cluster)
        return Scene(Evidence(cluster, request), dict(self._details))

    @property
    def ledger(self) -> StoredState:
        return self._base.ledger

    async def refresh(self, request: Request) -> None:
        """List everything again, whatever the watches say. A kind that fails has a problem."""
        earlier, self._base = self._base, await self.source.begin()
        discovery = self.source.discovery
        unknown = [Kind("", group, "", Obj) for group in discovery.groups if not discovery.knows(group)]
        discovery = await self._api.discover([Kind("", "", "", Obj), *unknown])
        if error := self.source.discovery.error or discovery.error:
            raise error
        crds = self._mirrored(kinds.CRD, [Endpoint.of(kinds.CRD)])
        await self._list(crds)
        await self._read_specs(crds, earlier)
        served = {kinds.CRD: crds} | {view: self._mirrored(view, [Endpoint.of(view)]) for view in _VIEWS}
        for listed, endpoints in discovery.listable().items():
            if listed not in served and (listed.group, listed.name) not in _EVENTS:
                ordered = self._in_order(endpoints)
                served[ordered[0].kind] = self._mirrored(listed, ordered)
        for kind in self._kinds.keys() - served.keys():
            self._stop(gone := self._kinds[kind])
            self.deleted.update(gone.objects)
        self._kinds = served
        await concurrently(
            [partial(self._list, mirrored) for mirrored in served.values() if mirrored is not crds]
        )
        scopes = bundles.catalog_scopes(self.scene(request).evidence)
        self._base.listings |= await read_all(self.source, {kinds.BUNDLE: scopes})

    async def _read_specs(self, crds: _Mirrored, earlier: Cluster) -> None:
        """CRDs come with their large schemas, so list them again only if one has changed."""
        specs = earlier.listing(kinds.CRD_SPEC)
        known = {(crd.uid, crd.version) for crd in specs.items}
        if (
            specs.scopes is not None
            or specs.problem
            or not known.issuperset((crd.uid, crd.version) for crd in crds.objects.values())
        ):
            specs = (await read_all(self.source, {kinds.CRD_SPEC: [EVERYWHERE]}))[kinds.CRD_SPEC]
        specs = replace(specs, items=[crd for crd in specs.items if crd.uid in crds.objects])
        self._base.listings[kinds.CRD_SPEC] = specs
        self._specs = {crd.name: crd for crd in specs.items}

    def _in_order(self, endpoints: Sequence[Endpoint]) -> list[Endpoint]:
        """The stored version first: it needs no conversion webhook, and another may lack fields."""
        listed = endpoints[0].kind
        known, crd = kinds.kind_of(listed.name, listed.group), self._specs.get(listed.resource)
        kind = replace(known, plural=listed.plural) if known in kinds.JUDGED else kinds.informational(listed)
        ordered = sorted(
            endpoints,
            key=lambda at: not (crd and kind not in kinds.JUDGED and crd.stored_version == at.version),
        )
        return [Endpoint(kind, endpoint.version) for endpoint in ordered]

    def _mirrored(self, kind: AnyKind, endpoints: list[Endpoint]) -> _Mirrored:
        mirrored = self._kinds.get(kind) or _Mirrored(endpoints)
        mirrored.endpoints = endpoints
        return mirrored

    def _inspect(self, kind: AnyKind, obj: Obj, body: bytes) -> None:
        known = self._kinds[kind].objects.get(obj.uid) if kind in self._kinds else None
        if kind.view_of or (known and known.version == obj.version):
            return
        details, earlier = details_of(obj, kind, body), self._details.get(obj.uid)
        if (
            earlier
            and (earlier.names, earlier.ready) != (details.names, details.ready)
            and not obj.terminating
        ):
            self.changed.add(obj.uid)
        self._details[obj.uid] = details

    def _query(self, kind: AnyKind) -> Query:
        known = self._kinds[kind].objects if kind in self._kinds else {}

        def shared(obj: Obj) -> Obj:
            """Earlier plans still hold the earlier copy, so an unchanged object is not kept twice."""
            if (earlier := known.get(obj.uid)) and earlier.version == obj.version:
                return earlier
            self._api.trim(obj, self._api.protect)
            return obj

        return Query(whole=has_unknown_schema(kind), inspect=partial(self._inspect, kind), convert=shared)

    def _put(self, mirrored: _Mirrored, obj: Obj) -> None:
        earlier = mirrored.objects.get(obj.uid)
        mirrored.objects[obj.uid] = obj
        if earlier is None or not (obj is earlier or obj.terminating or _essence(earlier) == _essence(obj)):
            self.changed.add(obj.uid)

    def _remove(self, mirrored: _Mirrored, uid: str) -> None:
        if mirrored.objects.pop(uid, None):
            self.deleted.add(uid)

    async def _list(self, mirrored: _Mirrored) -> None:
        # Even a watch that seems current is replaced: its connection may have gone silent, and a late event
        # would overwrite what the list shows.
        self._stop(mirrored)
        mirrored.problem, mirrored.refused = None, False
        for endpoint in list(mirrored.endpoints):
            try:
                listed = await self._api.list(endpoint, self._query(endpoint.kind))
            except ApiError as error:
                mirrored.problem, mirrored.refused = error.problem, error.code == 403
                if error.code in (404, 405) and await self._is_undefined(mirrored, error):
                    mirrored.problem, mirrored.objects = None, {}
                # With a dead conversion webhook, another version may still be listed.
                if error.code == 429 or error.code >= 500:
                    continue
                return
            mirrored.problem, mirrored.version = None, listed.version
            mirrored.endpoints.sort(key=lambda other: other != endpoint)
            for uid in mirrored.objects.keys() - {obj.uid for obj in listed.items}:
                self._remove(mirrored, uid)
            for obj in listed.items:
                self._put(mirrored, obj)
            self._start(mirrored)
            return

    async def _is_undefined(self, mirrored: _Mirrored, error: ApiError) -> bool:
        """A 404 shows that there are none only if the kind's CRD has been deleted since we found it."""
        if error.code == 405 or mirrored.kind.resource not in self._specs:
            return not (mirrored.objects or mirrored.kind in kinds.JUDGED)
        return not (await self._api.list(Endpoint.of(kinds.CRD), Query(name=mirrored.kind.resource))).items

    async def bodies(self, objects: Sequence[Obj]) -> dict[str, tuple[Obj, bytes]]:
        """By UID, those that still exist, read live and whole."""
        found: dict[str, tuple[Obj, bytes]] = {}

        async def read(mirrored: _Mirrored, own: Sequence[Obj]) -> None:
            query = Query(
                own[0].namespace if len({obj.namespace for obj in own}) == 1 else "",
                name=own[0].name if len(own) == 1 else "",
                keep={obj.uid for obj in own},
                convert=lambda obj: obj if obj.uid in query.keep else None,
            )
            listed = await self._api.list(mirrored.endpoints[0], query)
            for obj in listed.items:
                self._api.trim(obj, self._api.protect)
                known, body = mirrored.objects.get(obj.uid), listed.bodies[obj.uid]
                found[obj.uid] = known if known and known.version == obj.version else obj, body
                # The watch may not have delivered this version yet, and it is the one that will be deleted.
                if known and known.version != obj.version:
                    self._inspect(mirrored.kind, obj, body)
                    self._put(mirrored, obj)

        calls = []
        for kind, own in grouped(
            (kinds.of(obj), obj) for obj in objects if kinds.of(obj) in self._kinds
        ).items():
            # Other people's Secrets are never fetched.
            apart = kind == kinds.SECRET or len(own) <= _FEW
            calls += [
                partial(read, self._kinds[kind], part)
                for part in ([[obj] for obj in own] if apart else [own])
            ]
        await concurrently(calls)
        return found

    def _stop(self, mirrored: _Mirrored) -> None:
        if mirrored.watch:
            mirrored.watch.cancel()
        mirrored.watch, mirrored.stale = None, mirrored.kind in self._watched

    def _start(self, mirrored: _Mirrored) -> None:
        if self._tasks and mirrored.kind in self._watched and not mirrored.problem:
            mirrored.watch, mirrored.stale = anyio.CancelScope(), False
            self._tasks.start_soon(self._follow, mirrored, mirrored.watch)

    async def _follow(self, mirrored: _Mirrored, scope: anyio.CancelScope) -> None:
        def see(event: str, obj: Obj | None, version: str) -> None:
            if scope.cancel_called:
                return
            mirrored.version = version
            if obj and event == "DELETED":
                self._remove(mirrored, obj.uid)
            elif obj:
                self._put(mirrored, obj)
            self._news.set()

        endpoint, query = mirrored.endpoints[0], self._query(mirrored.kind)
        with scope:
            try:
                while True:
                    began = anyio.current_time()
                    await self._api.watch(endpoint, query, mirrored.version, see, inspect=query.inspect)
                    # A stream that ends at once may have been cut off.
                    if anyio.current_time() - began < 1:
                        break
            except ApiError:
                pass
            mirrored.stale = True

    async def catch_up(self, needed: Collection[AnyKind] = ()) -> None:
        """List again each kind whose watch has failed, and those that are `needed` and have none."""
        if stale := [m for kind, m in self._kinds.items() if m.stale or (kind in needed and not m.watch)]:
            await concurrently([partial(self._list, mirrored) for mirrored in stale])

    async def news(self, seconds: float) -> None:
        """Wait for any watch event, or until the timeout."""
        with anyio.move_on_after(seconds):
            await self._news.wait()
        self._news = anyio.Event()

    @asynccontextmanager
    async def watching(self, first: Collection[AnyKind]) -> AsyncIterator[None]:
        """Where there are too many kinds, the `first` are watched before others, and empty ones last."""
        ranked = sorted(
            self._kinds.values(),
            key=lambda m: (m.kind not in first, m.kind not in _ALWAYS_WATCHED, not m.objects),
        )
        self._watched = {mirrored.kind for mirrored in ranked[: max(_MOST_WATCHES, len(first))]}
        failure: Exception | None = None
        async with anyio.create_task_group() as self._tasks:
            for mirrored in ranked:
                self._start(mirrored)
            try:
                yield
            except Exception as error:
                # Raised below, since a task group would wrap it.
                failure = error
            finally:
                self._tasks.cancel_scope.cancel()
        self._tasks, self._watched = None, ()
        if failure:
            raise failure
