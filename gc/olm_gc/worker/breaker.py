"""When the breaker trips, and what `resume` accepts."""

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import structlog

from olm_gc.judge.diagnosis import INSTALLS
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.olm import is_copy
from olm_gc.model.settings import Settings, format_duration
from olm_gc.state.breaker import BreakerState, BreakerStore, Cause, Deletion, Trip

log = structlog.get_logger()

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
        self._refused: set[str] = set()

    def see(self, cluster: Cluster) -> None:
        """Take a census of owners. A kind that could not be read keeps its last one."""
        for kind in (kind for kind in INSTALLS if not cluster.listing(kind).problem):
            self.owners[kind.name] = sorted(str(obj.ref) for obj in cluster.items(kind) if not is_copy(obj))
        csvs = [csv for csv in cluster.items(kinds.CSV) if not csv.copied]
        self._replaced = {str(csv.ref._replace(name=csv.spec.replaces or "")) for csv in csvs if csv.spec}
        self._present = {
            *(obj.name for kind in kinds.OWNERS for obj in cluster.items(kind)),
            *(name for csv in csvs for name in (*csv.owned_crds, *(each.name for each in csv.services))),
        }

    def uncount(self, finding: Finding) -> None:
        """The server refused this deletion, so it is certain not to have happened."""
        self._refused.add(_digest(finding.obj.uid))

    def refresh(self, state: BreakerState, now: float) -> None:
        self._count_vanished(state, now)
        window = max(self._settings.breaker_delete_window, self._settings.breaker_return_window)
        ranked = sorted(state.deletions.items(), key=lambda item: (item[1].counted, item[1].at))
        self._refused &= state.deletions.keys()
        state.deletions = {
            uid: each
            for uid, each in ranked[-_MOST_DELETIONS:]
            if now - each.at < window and uid not in self._refused
        }
        present = set(map(_digest, self._present)) if state.deletions else ()
        for each in state.deletions.values():
            # A name that came back with its owner was reinstalled, and is no sign of a fight.
            if each.owner in present:
                each.name = ""

    def _count_vanished(self, state: BreakerState, now: float) -> None:
        settings = self._settings
        before = {owner for owners in state.owners.values() for owner in owners}
        state.owners |= self.owners
        alive = {owner for owners in state.owners.values() for owner in owners}
        # An upgraded CSV has not vanished. One that went while no worker ran counts as gone just now.
        state.vanished = {
            owner: at
            for owner, at in (dict.fromkeys(sorted(before), now) | state.vanished).items()
            if now - at < settings.breaker_vanish_window and not (owner in alive or owner in self._replaced)
        }
        gone, total = len(state.vanished), len(state.vanished) + len(alive)
        if total >= settings.breaker_vanish_min_owners and gone > total * settings.breaker_vanish_fraction:
            within = f"within {format_duration(settings.breaker_vanish_window)}"
            state.trip(Cause.VANISHED, f"{gone} of {total} CSVs and ClusterExtensions vanished {within}", now)

    def admit(self, state: BreakerState, batch: Sequence[Nominee], now: float) -> int:
        """Count deletions before they are sent, so that a crash loses none. Returns how many may go."""
        for admitted, (finding, since) in enumerate(() if state.tripped else batch):
            uid, owner = _digest(finding.obj.uid), finding.claims[0].owner.name if finding.claims else ""
            deletion = Deletion(now, _digest(finding.obj.ref), _digest(owner), since > state.accepted_at)
            others = [each for key, each in state.deletions.items() if key != uid]
            if cause := self._objection(finding, deletion, others):
                # Those before it still go. It then comes first in a batch, and trips the breaker.
                if not admitted:
                    state.trip(*cause, now)
                return admitted
            state.deletions[uid] = deletion
            self._refused.discard(uid)
        return len(batch)

    def _objection(self, finding: Finding, new: Deletion, others: list[Deletion]) -> tuple[Cause, str] | None:
        settings = self._settings
        returns = sum(e.name == new.name and new.at - e.at < settings.breaker_return_window for e in others)
        if returns >= settings.breaker_max_returns:
            return Cause.RETURNS, f"{finding.obj.ref} was reaped {returns} times and is back as an orphan"
        limit, window = settings.breaker_max_deletes, settings.breaker_delete_window
        if new.counted and sum(e.counted and new.at - e.at < window for e in others) >= limit:
            return Cause.DELETIONS, f"more than {limit} deletions were due within {format_duration(window)}"
        return None


class Breaker:
    def __init__(self, store: BreakerStore, settings: Settings, resumed: Callable[[], None]) -> None:
        self._store = store
        self._resumed = resumed
        self.rules = Rules(settings)
        # As last seen. Deleting does not rely on it, but asks the server for each batch.
        self.trip: Trip | None = None

    def note(self, trip: Trip | None) -> None:
        if trip and trip != self.trip:
            log.error("breaker tripped", cause=trip.cause, detail=trip.message, mend="olm-gc resume")
        elif self.trip and not trip:
            log.info("breaker resumed")
            self._resumed()
        self.trip = trip

    async def admit(self, batch: Sequence[Nominee] = ()) -> int:
        """Bring the stored state up to date, and count a batch. Raises while it is tripped."""

        def change(state: BreakerState) -> tuple[int, Trip | None]:
            now = time.time()
            self.rules.refresh(state, now)
            return self.rules.admit(state, batch, now), state.tripped

        # Only `resume` ends a trip; deleting the ConfigMap does not.
        admitted, trip = await self._store.update(change, if_lost=self.trip)
        self.note(trip)
        if trip:
            raise TrippedError(f"the breaker is tripped: {trip.message}")
        return admitted
