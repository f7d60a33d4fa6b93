"""The recheck before each batch: list again what the rules and guards declared for it.

This catches, for example, a Deployment that was created while an earlier wave was being deleted.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import anyio

from olm_gc.judge.verdicts import judge
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Cluster, Listing, Scope
from olm_gc.model.findings import Finding
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request
from olm_gc.sources.base import Source, read_all

# A watch cache's view of a kind, or None if it has none.
Cached = Callable[[AnyKind], Listing[Any] | None]

# A cluster-wide list of more objects than this is not repeated for every batch, but for every wave, and
# whenever it is older than `_FRESH` seconds or `_FRESH_READS` times what it took to read. Narrower
# lookups, such as that of an owner, are always repeated.
_LONG_LIST = 100
_FRESH = 2.0
_FRESH_READS = 1.5


class Recheck:
    def __init__(
        self, source: Source, cluster: Cluster, request: Request, took: float, cached: Cached
    ) -> None:
        """`cluster` has just been read from `source`, which took `took` seconds."""
        self._source = source
        self._cluster = cluster
        self._request = request
        self._cached = cached
        self._life = max(_FRESH, _FRESH_READS * took)
        # When each kind was last read live, and in which wave it was last read whole.
        self._read_at: dict[AnyKind, float] = dict.fromkeys(cluster.listings, anyio.current_time())
        self._read_in: dict[AnyKind, int] = {}
        # Why the last recheck could not be made.
        self.error = ""

    async def passes(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        """Whether all of the `pending` UIDs may still be deleted. If not, the cluster must be read again."""
        wave, wanted = kinds.WAVE[batch[0].obj.kind], defaultdict[AnyKind, set[Scope]](set)
        for among, scope in {lookup for finding in batch for lookup in finding.rechecked}:
            for kind in among:
                wanted[kind].add(scope)
        cached = {kind: listing for kind in wanted if (listing := self._from_cache(kind))}
        recent = {kind for kind in wanted if self._is_recent(kind, wave)}
        for kind in recent:
            wanted[kind].discard(EVERYWHERE)
        live = {kind: scopes for kind, scopes in wanted.items() if scopes and kind not in cached}
        listings = await read_all(self._source, live)
        renewed = {kind for kind, listing in listings.items() if listing.scopes is None or self._cached(kind)}
        self._read_at |= dict.fromkeys(renewed - recent, anyio.current_time())
        self._read_in |= dict.fromkeys((kind for kind, scopes in live.items() if EVERYWHERE in scopes), wave)
        changed = False
        for kind, listing in (cached | listings).items():
            earlier = self._cluster.listing(kind)
            if listing.problem and listing.problem != earlier.problem:
                self.error = listing.problem.message
                return False
            if listing.served != earlier.served or listing.denied - earlier.denied:
                self.error = f"{kind.resource} can no longer be listed"
                return False
            changed |= self._update(kind, listing, deleted)
        return not changed or {
            finding.obj.uid for finding in judge(self._cluster, self._request) if finding.deletable
        } >= set(pending)

    def _is_fresh(self, kind: AnyKind) -> bool:
        return anyio.current_time() - self._read_at.get(kind, 0) < self._life

    def _from_cache(self, kind: AnyKind) -> Listing[Any] | None:
        """A watch may be stale, so it only bridges the moments since a live read, and never for owners."""
        listing = self._cached(kind) if kind not in kinds.OWNERS and self._is_fresh(kind) else None
        return listing if listing and not listing.problem else None

    def _is_recent(self, kind: AnyKind, wave: int) -> bool:
        long = kind == kinds.ALL_OTHER_KINDS or len(self._cluster.items(kind)) > _LONG_LIST
        return long and self._read_in.get(kind) == wave and self._is_fresh(kind)

    def _update(self, kind: AnyKind, listing: Listing[Any], deleted: Collection[str]) -> bool:
        """Returns whether anything changed. What we deleted stays as judged, since it is evidence too."""
        earlier = self._cluster.listing(kind)
        before: dict[str, Obj] = {obj.uid: obj for obj in earlier.items}
        items = [obj for obj in listing.items if obj.uid not in deleted]
        unasked = {obj.uid for obj in listing.outside(earlier.items)}
        gone = before.keys() - unasked - {obj.uid for obj in items} - set(deleted)
        if not gone and all(obj.uid in before and before[obj.uid].version == obj.version for obj in items):
            return False
        items += (before[uid] for uid in deleted if uid in before)
        self._cluster.listings[kind] = earlier.updated(replace(listing, items=items))
        return True
