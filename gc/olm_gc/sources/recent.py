"""Pods and ReplicaSets as the worker last listed them, so that an idle worker need not list them again.

What is recalled here can only delay a deletion: the recheck just before one always lists live.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Cluster, Listing, Scope, Scopes
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.sources.base import Source

# A list serves for 2, 3 or 4 resyncs, by its namespace, so that they do not all end in the same one.
_FIRST_LIVES = (2, 3, 4)
# That doubles each time that it is listed again with no event in between, at most this often.
_MOST_DOUBLINGS = 2


class _List(NamedTuple):
    items: Sequence[Obj]
    doublings: int
    ends: float


class RecentLists:
    def __init__(self, resync: float, clock: Callable[[], float]) -> None:
        self._resync = resync
        self._clock = clock
        self._lists: dict[tuple[AnyKind, Scope], _List] = {}

    def over(self, source: Source, *, idle: bool) -> Source:
        """For one pass. Unless it is `idle`, it lists live, and each list's life starts over."""
        # A list that ended a while ago is one that no finding needs any more.
        unused = self._clock() - 2 * self._resync
        self._lists = {key: kept for key, kept in self._lists.items() if kept.ends > unused}
        return _Recalling(self, source, idle)

    async def read(self, source: Source, kind: AnyKind, scopes: Scopes | None, idle: bool) -> Listing[Any]:
        wanted, now = {EVERYWHERE} if scopes is None else set(scopes), self._clock()
        known = {scope: kept for scope in wanted if idle and (kept := self._lists.get((kind, scope)))}
        recalled = {scope: kept.items for scope, kept in known.items() if kept.ends > now}
        stale = wanted - recalled.keys()
        # Even with nothing to list it is asked, so that a withdrawn right shows.
        listing = await source.read(kind, None if EVERYWHERE in stale else stale)
        if listing.problem:
            return listing
        whole = listing.scopes is None
        by_namespace = grouped((obj.namespace, obj) for obj in listing.items)
        for scope in wanted if whole else stale:
            doublings = min(known[scope].doublings + 1, _MOST_DOUBLINGS) if scope in known else 0
            among = by_namespace.get(scope.namespace, []) if scope.namespace else listing.items
            items = [obj for obj in among if _selects(scope, obj)]
            self._lists[kind, scope] = _List(items, doublings, now + self._life(scope, doublings))
        if whole:
            return listing
        objects = {obj.uid: obj for items in (*recalled.values(), listing.items) for obj in items}
        covered = None if EVERYWHERE in wanted else frozenset(wanted)
        return replace(listing, items=list(objects.values()), scopes=covered)

    def _life(self, scope: Scope, doublings: int) -> float:
        resyncs = _FIRST_LIVES[zlib.crc32(scope.namespace.encode()) % len(_FIRST_LIVES)] << doublings
        # It ends between two resyncs, so that their jitter does not decide which one lists it.
        return (resyncs - 0.5) * self._resync


def _selects(scope: Scope, obj: Obj) -> bool:
    return obj.labels.get(scope.label[0]) == scope.label[1] if scope.label else scope.name in ("", obj.name)


@dataclass(frozen=True)
class _Recalling:
    lists: RecentLists
    source: Source
    idle: bool

    async def begin(self) -> Cluster:
        return await self.source.begin()

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        if kind not in kinds.CHILD_WORKLOADS:
            return await self.source.read(kind, scopes)
        return await self.lists.read(self.source, kind, scopes, self.idle)
