"""The cluster as it would be after an uninstall."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from olm_gc.judge.scene import without
from olm_gc.judge.ties import identity
from olm_gc.model.cluster import EVERYWHERE, Cluster, Listing, Scopes
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Csv
from olm_gc.sources.base import Source


class PredictedSource:
    """A source without the `removed` objects. It answers from the first reading where it can."""

    def __init__(self, source: Source, before: Cluster, removed: Collection[Obj]) -> None:
        self._source = source
        self._before = before
        self._gone = set(map(identity, removed))
        self._crds = {name for obj in removed if isinstance(obj, Csv) for name in obj.owned_crds}

    async def begin(self) -> Cluster:
        return replace(self._before, listings={})

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        listing = self._before.listing(kind)
        covered = all(map(listing.covers, (EVERYWHERE,) if scopes is None else scopes))
        if kind not in self._before.listings or not covered:
            listing = await self._source.read(kind, scopes)
        return without(listing, self._gone, self._crds)
