"""The worker's ledger: who installed each object, and since when each orphan has been one."""

import time
from collections.abc import Sequence
from contextlib import suppress

import structlog
from msgspec.structs import replace

from olm_gc.judge import marks
from olm_gc.judge.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, Recollection
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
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
        self._problem: Problem | None = None
        self.loaded = False

    @property
    def stored(self) -> bool:
        return self.loaded and self._saved == self._entries

    @property
    def tracked(self) -> int:
        return len(ledger.installers_in(self._saved or {}))

    @property
    def recollection(self) -> Recollection:
        return Recollection(ledger.installers_in(self._entries), self._problem)

    async def recall(self) -> Recollection:
        return self.recollection

    def step_down(self) -> None:
        """The next leader's clocks count from here on."""
        self._entries = {uid: replace(e, since=None) for uid, e in self._entries.items() if e.installers}
        self._saved, self.loaded = None, False

    async def load(self) -> None:
        """On taking the lead, and again at each resync to notice loss or damage."""
        try:
            found = await self._store.load()
        except UserError as error:
            if not self.loaded:
                self._problem = ledger.unreadable(error, self._namespace)
            raise
        if not (found.entries or found.warnings) and (self._saved or not self.loaded):
            found.warnings.append("no ledger entries found; only installs seen from now on can be proved")
        for warning in found.warnings:
            log.warning("ledger incomplete", detail=warning)
        for uid, entry in found.entries.items() if not self.loaded else ():
            own = self._entries.get(uid, entry)
            installers = ledger.merge_installers(entry.installers, own.installers)
            self._entries[uid] = Entry(entry.kind, installers, own.since or entry.since)
        self._saved, self._problem, self.loaded = None, None, True

    async def save(self) -> None:
        if not self.stored:
            entries = dict(self._entries)
            await self._store.save(entries)
            self._saved = entries

    def observe(self, evidence: Evidence) -> None:
        """Note what InstallPlans list, and forget objects that are gone."""
        cluster = evidence.cluster
        listings = {kind.name: cluster.listing(kind) for kind in kinds.COLLECTED}
        objects = [obj for listing in listings.values() for obj in listing.items]
        alive = {obj.uid for obj in objects}
        self._entries = {
            uid: entry
            for uid, entry in self._entries.items()
            if uid in alive or entry.kind not in listings or listings[entry.kind].problem
        }
        with suppress(UncheckedError):
            for obj in filter(marks.is_managed, objects):
                if listed := evidence.planned.get(obj.ref):
                    entry = self._entries.get(obj.uid) or Entry(obj.kind)
                    seen = tuple(each._replace(packages=_packages(each.name, evidence)) for each in listed)
                    self._entries[obj.uid] = replace(
                        entry, installers=ledger.merge_installers(entry.installers, seen)
                    )

    def owner_moved(self, owner: Obj) -> None:
        now = time.time()
        self._moved = {key: at for key, at in self._moved.items() if max(at.values()) > now - self._grace}
        self._moved.setdefault((owner.kind, owner.name), {})[owner.namespace] = now

    def keep_time(self, orphans: Sequence[Finding]) -> None:
        """Run these orphans' clocks, and stop all others."""
        now, running = time.time(), {}
        for finding in orphans:
            entry = self._entries.get(finding.obj.uid) or Entry(finding.obj.kind)
            # An owner can come and go between two passes.
            moves = (
                at
                for owner in finding.owners
                for namespace, at in self._moved.get((owner.kind.name, owner.name), {}).items()
                if owner.namespace in ("", namespace)
            )
            running[finding.obj.uid] = replace(entry, since=max((entry.since or now, *moves)))
        stopped = {uid: replace(e, since=None) for uid, e in self._entries.items() if e.installers}
        self._entries = stopped | running

    def orphaned_since(self, obj: Obj) -> float:
        entry = self._entries.get(obj.uid)
        return (entry and entry.since) or time.time()

    def grace_left(self, obj: Obj) -> float:
        return self.orphaned_since(obj) + self._grace - time.time()

    def young(self, obj: Obj) -> bool:
        return self._grace > 0 and self.grace_left(obj) > 0


def _packages(csv: str, evidence: Evidence) -> tuple[str, ...]:
    """Only what the name itself does not tell. Not knowing them is no reason to forget the install."""
    with suppress(UncheckedError):
        return tuple(evidence.packages(csv) - {marks.package_in_name(csv)})
    return ()
