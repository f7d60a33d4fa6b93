"""When the breaker trips, and what `resume` accepts."""

import hashlib
import time
from collections.abc import Sequence
from typing import NamedTuple

from olm_gc.judge.diagnosis import INSTALLS
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Ref
from olm_gc.model.olm import Csv
from olm_gc.model.settings import Settings, format_duration
from olm_gc.state.breaker import BreakerState, BreakerStore, Cause, Deletion, Trip

# Keeps the ConfigMap under 1 MiB. Deletions that count toward the limit are dropped last.
_MOST_DELETIONS = 8000


class TrippedError(UserError):
    pass


class Nominee(NamedTuple):
    finding: Finding
    orphaned_since: float


def _digest(text: object) -> str:
    return hashlib.sha256(str(text).encode()).hexdigest()[:12]


class Rules:
    """Pure changes to the stored state."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.owners: dict[str, list[str]] = {}
        self._replaced: set[str] = set()
        self._present: set[str] = set()

    def see(self, cluster: Cluster) -> None:
        """Take a census of owners. A kind that could not be read keeps its last one."""
        self._present = set()
        for kind in (kind for kind in INSTALLS if not cluster.listing(kind).problem):
            owners = [obj for obj in cluster.items(kind) if not (isinstance(obj, Csv) and obj.copied)]
            self.owners[kind.name] = sorted(str(obj.ref) for obj in owners)
            self._present |= {_digest(obj.name) for obj in owners}
            if csvs := [obj for obj in owners if isinstance(obj, Csv)]:
                self._replaced = {
                    str(Ref(csv.kind, csv.namespace, csv.spec.replaces))
                    for csv in csvs
                    if csv.spec and csv.spec.replaces
                }

    def refresh(self, state: BreakerState, now: float) -> None:
        settings = self._settings
        before = {owner for owners in state.owners.values() for owner in owners}
        state.owners |= self.owners
        alive = {owner for owners in state.owners.values() for owner in owners}
        # An upgraded CSV has not vanished. One that went while no worker ran counts as gone just now.
        state.vanished = {
            owner: at
            for owner, at in (dict.fromkeys(sorted(before - alive), now) | state.vanished).items()
            if now - at < settings.breaker_vanish_window
            and owner not in alive
            and owner not in self._replaced
        }
        window = max(settings.breaker_delete_window, settings.breaker_return_window)
        recent = sorted(state.deletions.items(), key=lambda item: (item[1].counted, item[1].at))[
            -_MOST_DELETIONS:
        ]
        state.deletions = {uid: each for uid, each in recent if now - each.at < window}
        for each in state.deletions.values():
            # A name that came back with its owner was reinstalled, and is no sign of a fight.
            if each.owner in self._present or state.resumed is Cause.RETURNS:
                each.name = ""
        self._accept(state, now)
        gone, total = len(state.vanished), len(state.vanished) + len(alive)
        if total >= settings.breaker_vanish_min_owners and gone > total * settings.breaker_vanish_fraction:
            within = format_duration(settings.breaker_vanish_window)
            _trip(
                state,
                Cause.VANISHED,
                f"{gone} of {total} CSVs and ClusterExtensions vanished within {within}",
                now,
            )

    def _accept(self, state: BreakerState, now: float) -> None:
        if state.resumed in (Cause.DELETIONS, Cause.VANISHED):
            # Whoever resumed has seen the waiting orphans, which would otherwise trip it again at once.
            state.accepted_at = now
        if state.resumed is Cause.VANISHED:
            state.vanished = {}
        if state.resumed is Cause.DELETIONS:
            for each in state.deletions.values():
                each.counted = False
        state.resumed = None

    def admit(self, state: BreakerState, batch: Sequence[Nominee], now: float) -> int:
        """Count deletions before they are sent, so that a crash loses none. Returns how many may go."""
        settings = self._settings
        for admitted, (finding, since) in enumerate(batch):
            uid, name, counted = _digest(finding.obj.uid), _digest(finding.obj.ref), since > state.accepted_at
            others = [each for key, each in state.deletions.items() if key != uid]
            returns = sum(e.name == name and now - e.at < settings.breaker_return_window for e in others)
            recent = sum(e.counted and now - e.at < settings.breaker_delete_window for e in others)
            trip = None
            if returns >= settings.breaker_max_returns:
                trip = (
                    Cause.RETURNS,
                    f"{finding.obj.ref} was reaped {returns} times and is back as an orphan again",
                )
            elif counted and recent >= settings.breaker_max_deletes:
                within = format_duration(settings.breaker_delete_window)
                trip = (
                    Cause.DELETIONS,
                    f"more than {settings.breaker_max_deletes} deletions were due within {within}",
                )
            if trip and not admitted:
                _trip(state, *trip, now)
            if trip or state.tripped:
                return admitted
            owner = _digest(finding.claims[0].owner.name if finding.claims else "")
            state.deletions[uid] = Deletion(now, name, owner, counted)
        return len(batch)


def _trip(state: BreakerState, cause: Cause, message: str, now: float) -> None:
    state.tripped = state.tripped or Trip(cause, message, now)


class Breaker:
    def __init__(self, store: BreakerStore, settings: Settings) -> None:
        self._store = store
        self.rules = Rules(settings)

    async def admit(self, batch: Sequence[Nominee] = ()) -> int:
        """Bring the stored state up to date, and count a batch. Raises while it is tripped."""

        def change(state: BreakerState) -> tuple[int, Trip | None]:
            now = time.time()
            self.rules.refresh(state, now)
            return self.rules.admit(state, batch, now), state.tripped

        admitted, trip = await self._store.update(change)
        if trip:
            raise TrippedError(
                f"the breaker is tripped: {trip.message}; look into it, then run olm-gc resume"
            )
        return admitted
