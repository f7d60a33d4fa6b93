"""The worker's ledger: who installed each object, and since when each orphan has been one."""

import time
from collections.abc import Iterable, Sequence

import structlog
from msgspec.structs import replace

from olm_gc.judge.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem, StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding, Owner
from olm_gc.model.objects import Obj
from olm_gc.state import ledger
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.ledger import Entries, Entry, LedgerStore

log = structlog.get_logger()


class Memory:
    """Standbys observe too, so that a takeover loses no install."""

    def __init__(self, configmaps: ConfigMaps, grace: float) -> None:
        self._store = LedgerStore(configmaps)
        self._namespace = configmaps.namespace
        self._grace = grace
        self._entries: Entries = {}
        self._saved: Entries | None = None
        # When an owner last came or went: by kind and name, then by namespace.
        self._moved: dict[tuple[str, str], dict[str, float]] = {}
        self._owners: dict[str, list[Owner]] = {}
        self._lost_at: float | None = None
        self._problem: Problem | None = None
        self.loaded = False

    @property
    def stored(self) -> bool:
        return self.loaded and self._saved == self._entries

    @property
    def tracked(self) -> int:
        return len(ledger.installers_in(self._saved or {}))

    @property
    def stored_state(self) -> StoredState:
        return ledger.stored_state(self._entries, self._lost_at, self._problem)

    async def load_state(self) -> StoredState:
        return self.stored_state

    def step_down(self) -> None:
        """The next leader's clocks count from here on."""
        self.stop_clocks(list(self._entries))
        self._saved, self.loaded = None, False

    async def load(self) -> bool:
        """On taking the lead, and at each resync to mend what was lost. Returns whether there was state."""
        try:
            stored = await self._store.load()
        except UserError as error:
            if not self.loaded:
                self._problem = ledger.unreadable(error, self._namespace)
            raise
        if not stored.found:
            stored.warnings.append("no ledger found; only installs seen from now on can be proved")
        for warning in stored.warnings:
            log.warning("ledger incomplete", detail=warning)
        if not self.loaded:
            self._lost_at = stored.lost_at
            for uid, entry in stored.entries.items():
                own = self._entries.get(uid, entry)
                installers = ledger.merge_installers(entry.installers, own.installers)
                self._entries[uid] = replace(entry, installers=installers, since=own.since or entry.since)
        self._problem, self.loaded = None, True
        return stored.found

    async def save(self, *, compare: bool = False) -> None:
        """With `compare`, also mend whatever differs in what was last loaded."""
        if compare or not self.stored:
            entries = dict(self._entries)
            await self._store.save(entries, self._lost_at)
            self._saved = entries

    def learn(self, evidence: Evidence) -> None:
        """Note what InstallPlans list."""
        self._entries |= ledger.learn(self._entries, evidence)

    def prune(self, cluster: Cluster) -> None:
        """Forget objects that are gone, of the kinds that could be read."""
        read = {
            kind.name: each.items for kind in kinds.COLLECTED if not (each := cluster.listing(kind)).problem
        }
        alive = {obj.uid for objects in read.values() for obj in objects}
        self._entries = {uid: e for uid, e in self._entries.items() if uid in alive or e.kind not in read}

    def owner_moved(self, owner: Obj) -> None:
        now = time.time()
        self._moved = {key: at for key, at in self._moved.items() if max(at.values()) > now - self._grace}
        self._moved.setdefault((owner.kind, owner.name), {})[owner.namespace] = now

    def keep_time(self, orphans: Sequence[Finding]) -> None:
        """Run these orphans' clocks, and stop all others."""
        self._owners = {finding.obj.uid: finding.owners for finding in orphans}
        self.stop_clocks(self._entries.keys() - self._owners.keys())
        for finding in orphans:
            obj = finding.obj
            entry = self._entries.get(obj.uid) or Entry(obj.kind)
            self._entries[obj.uid] = replace(
                entry, since=self.orphaned_since(obj), made_with=finding.made_with
            )

    def stop_clocks(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if (entry := self._entries.pop(uid, None)) and (entry.installers or entry.made_with):
                self._entries[uid] = replace(entry, since=None)

    def orphaned_since(self, obj: Obj) -> float:
        entry = self._entries.get(obj.uid)
        # An owner can come and go between two passes, or during one.
        moves = (
            at
            for owner in self._owners.get(obj.uid, ())
            for namespace, at in self._moved.get((owner.kind.name, owner.name), {}).items()
            if owner.namespace in ("", namespace)
        )
        return max(((entry and entry.since) or time.time(), *moves))

    def grace_left(self, obj: Obj) -> float:
        return self.orphaned_since(obj) + self._grace - time.time()

    def young(self, obj: Obj) -> bool:
        return self._grace > 0 and self.grace_left(obj) > 0
