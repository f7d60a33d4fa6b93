"""The ledger in memory: who installed each object. Standbys keep one too, so a takeover loses no install."""

import dataclasses
from contextlib import suppress
from typing import Protocol

import structlog
from msgspec.structs import replace

from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.whose.programs import to_remember
from olm_gc.model.cluster import Cluster, Problem, StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.ledger import Entries, Programs
from olm_gc.model.request import Request
from olm_gc.state import keep_marks, ledger
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.learning import learn, merged_programs
from olm_gc.state.ledger import LedgerStore

log = structlog.get_logger()


class Cache(Protocol):
    def view(self, ledger: StoredState) -> Cluster: ...

    async def resync(self) -> None: ...


class Ledger:
    def __init__(self, configmaps: ConfigMaps) -> None:
        self._configmaps = configmaps
        self._store = LedgerStore(configmaps)
        self._lost_at: float | None = None
        self._problem: Problem | None = None
        self._programs: Programs = {}
        self._saved_programs: Programs = {}
        self.entries: Entries = {}
        # What is stored, as far as this leader knows. None until it has loaded that.
        self.saved: Entries | None = None

    @property
    def state(self) -> StoredState:
        return StoredState(dict(self.entries), self._programs, self._problem, lost_at=self._lost_at)

    @property
    def unsaved(self) -> bool:
        return self.entries != self.saved or self._programs != self._saved_programs

    async def cached_state(self) -> StoredState:
        return self.state

    async def live_state(self) -> StoredState:
        """For a deletion. After etcd is restored, the stored ledger knows objects that we have forgotten."""
        try:
            stored = await LedgerStore(self._configmaps).load()
        except UserError as error:
            return dataclasses.replace(self.state, problem=self._unreadable(error))
        return dataclasses.replace(self.state, entries=self.entries | self._merged(stored.entries))

    def _unreadable(self, error: UserError) -> Problem:
        return ledger.unreadable(error, self._configmaps.namespace)

    def _merged(self, stored: Entries) -> Entries:
        """The entries that someone else stored, each joined with our own."""
        merged = {}
        for uid, entry in stored.items():
            if self.saved is None or entry != self.saved.get(uid):
                # Only a new leader takes over the stored grace. Later, our own is the newer one.
                theirs = entry if self.saved is None else replace(entry, since=None)
                merged[uid] = theirs.merged(self.entries.get(uid, theirs))
        return merged

    async def load(self, cache: Cache) -> bool:
        """Merge the stored ledger into this one. Returns whether any worker has stored anything."""
        try:
            stored = await self._store.load()
        except UserError as error:
            if self.saved is None:
                self._problem = self._unreadable(error)
            raise
        if not stored.found:
            stored.warnings.append("no ledger found; only installs seen from now on can be proved")
        for warning in stored.warnings:
            log.warning("ledger incomplete", detail=warning)
        if merged := self._merged(stored.entries):
            # These objects may only look deleted, because the cache is from before etcd's restore.
            if _deleted(merged, cache.view(self.state)):
                await cache.resync()
            self.entries.update(self._merged(stored.entries))
            self.follow(cache.view(self.state))
        if self.saved is None:
            self._lost_at = stored.lost_at
        self._programs = merged_programs(stored.programs, self._programs)
        self.saved, self._saved_programs, self._problem = stored.entries, stored.programs, None
        return stored.found

    async def save(self) -> None:
        """Write the shards that differ from what was last loaded."""
        entries, programs = dict(self.entries), self._programs
        await self._store.save(entries, programs, self._lost_at)
        self.saved, self._saved_programs = entries, programs

    def learn(self, evidence: Evidence) -> None:
        self.entries.update(learn(self.entries, evidence))
        with suppress(UncheckedError):
            self._programs = merged_programs(self._programs, to_remember(evidence))

    def follow(self, cluster: Cluster) -> None:
        """Forget deleted objects, and note changes to olm-gc/keep. Pass only the cache's newest view."""
        self.entries.update(keep_marks.learn(self.entries, Evidence(cluster, Request())))
        for uid in _deleted(self.entries, cluster):
            del self.entries[uid]


def _deleted(entries: Entries, cluster: Cluster) -> list[str]:
    """The entries whose objects no longer exist, among the kinds that could be read."""
    listings = {kind.name: cluster.listing(kind) for kind in keep_marks.KINDS}
    read = {name: listing.items for name, listing in listings.items() if not listing.problem}
    alive = {obj.uid for objects in read.values() for obj in objects if not obj.deleted}
    return [uid for uid, entry in entries.items() if entry.kind in read and uid not in alive]
