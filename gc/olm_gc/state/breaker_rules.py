"""When the breaker trips, and what is set aside instead so that one tenant cannot trip it for everyone.

A deletion counts toward one of two limits. What a tenant could have forged counts toward its namespace's
own limit, past which the rest of that namespace is set aside. Everything else counts toward the cluster's
limit, past which the breaker trips.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import structlog

from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.versions import is_older
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.objects import ConfigMap, Obj
from olm_gc.model.olm import is_copy
from olm_gc.model.settings import Settings, format_duration
from olm_gc.state.breaker import BreakerState, BreakerStore, Cause, Deletion, Seen, Trip, parse

log = structlog.get_logger()

# These keep the ConfigMap under 1 MiB. Deletions that count toward the cluster's limit are dropped last.
_MOST_DELETIONS = 8000
_MOST_DEPARTED = 500


class TrippedError(UserError):
    pass


class Nominee(NamedTuple):
    finding: Finding
    orphaned_since: float


def _digest(text: object) -> str:
    return hashlib.sha256(str(text).encode()).hexdigest()[:12]


def _created(obj: Obj) -> float:
    created = obj.metadata.creation_timestamp
    return created.timestamp() if created else 0


def is_tenants(finding: Finding) -> bool:
    """Whether someone with the `edit` role in one namespace could create such an object."""
    return finding.obj.kind == kinds.SERVICE_ACCOUNT.name and not finding.made_with


def could_be_forged(state: BreakerState, finding: Finding) -> bool:
    """Whether someone with rights in one namespace could have made it and labelled it as a leftover."""
    obj = finding.obj
    if not obj.namespace or finding.made_with:
        return False
    for owner in finding.owners:
        # OLM makes accounts only beside their CSV, while any tenant can label one for any operator.
        if is_tenants(finding) and owner.namespace != obj.namespace:
            continue
        name = str(owner)
        if name in state.owners.get(owner.kind.name, ()) or _created(obj) < state.departed.get(name, 0):
            return False
    return True


class Rules:
    """Pure changes to the stored state."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.known_owners: dict[str, list[str]] = {}
        self._replaced: set[str] = set()
        self._present: set[str] = set()
        self._refused: set[str] = set()

    def see(self, cluster: Cluster) -> None:
        """Note which owners exist. A kind that could not be read keeps those that it had."""
        for kind in (kind for kind in kinds.RUNNING_INSTALLS if not cluster.listing(kind).problem):
            originals = (obj for obj in cluster.items(kind) if not is_copy(obj))
            self.known_owners[kind.name] = sorted(str(obj.ref) for obj in originals)
        csvs = [csv for csv in cluster.items(kinds.CSV) if not csv.copied]
        self._replaced = {str(csv.ref._replace(name=csv.spec.replaces or "")) for csv in csvs if csv.spec}
        self._present = {
            *(obj.name for kind in kinds.OWNERS for obj in cluster.items(kind)),
            *(
                name
                for csv in csvs
                for name in (*csv.owned_crds, *(service.name for service in csv.services))
            ),
        }

    def uncount(self, finding: Finding) -> None:
        """The server refused this deletion, so it is certain not to have happened."""
        self._refused.add(_digest(finding.obj.uid))

    def refresh(self, state: BreakerState, now: float) -> None:
        if self._settings.start_paused and not state.started_paused:
            state.trip(Cause.PAUSED, "the worker was started paused", now)
        state.started_paused = self._settings.start_paused
        self._count_vanished(state, now)
        window = max(self._settings.breaker_delete_window, self._settings.breaker_return_window)
        ranked = sorted(state.deletions.items(), key=lambda item: (item[1].counted, item[1].at))
        self._refused &= state.deletions.keys()
        state.deletions = {
            uid: deletion
            for uid, deletion in ranked[-_MOST_DELETIONS:]
            if now - deletion.at < window and uid not in self._refused
        }
        present = set(map(_digest, self._present)) if state.deletions else ()
        for tool in state.deletions.values():
            # An object that came back with its owner was reinstalled, so it does not count as recreated.
            if tool.owner in present:
                tool.name = ""

    def _count_vanished(self, state: BreakerState, now: float) -> None:
        settings = self._settings
        before = {owner for owners in state.owners.values() for owner in owners}
        state.owners |= self.known_owners
        alive = {owner for owners in state.owners.values() for owner in owners}
        # One that was deleted while no worker ran counts as deleted just now.
        deleted = dict.fromkeys(sorted(before - alive), now)
        departed = sorted((state.departed | deleted).items(), key=lambda item: item[1])
        state.departed = {owner: at for owner, at in departed[-_MOST_DEPARTED:] if owner not in alive}
        accounted_for = alive | self._replaced | state.uninstalls.keys()
        window = settings.breaker_vanish_window
        state.vanished = {
            owner: at
            for owner, at in (deleted | state.vanished).items()
            if now - at < window and owner not in accounted_for
        }
        # An uninstall is remembered past its end, as our watch may show the deletion later.
        state.uninstalls = {owner: until for owner, until in state.uninstalls.items() if now - until < window}
        gone, total = len(state.vanished), len(state.vanished) + len(alive)
        if total >= settings.breaker_vanish_min_owners and gone > total * settings.breaker_vanish_fraction:
            within = f"within {format_duration(settings.breaker_vanish_window)}"
            state.trip(Cause.VANISHED, f"{gone} of {total} CSVs and ClusterExtensions vanished {within}", now)

    def _own_limit(self, state: BreakerState, finding: Finding) -> str:
        """The digest of the namespace toward whose limit it counts, if any. `resume` exempts what exists."""
        limited = could_be_forged(state, finding) and _created(finding.obj) >= state.accepted_at
        return _digest(finding.obj.namespace) if limited else ""

    def set_aside(self, state: BreakerState, orphans: Iterable[Finding], now: float) -> dict[str, float]:
        """The orphans that must not be deleted yet, by UID, each with the time at which that may change."""
        settings, aside = self._settings, {}
        by_digest = {_digest(finding.obj.uid): finding for finding in orphans}
        # An object that still exists was not deleted, however often that was tried.
        done = sorted(
            (deletion for uid, deletion in state.deletions.items() if uid not in by_digest),
            key=lambda deletion: deletion.at,
        )
        returns = grouped((deletion.name, deletion.at + settings.breaker_return_window) for deletion in done)
        used = grouped(
            (deletion.namespace, deletion.at + settings.breaker_delete_window) for deletion in done
        )
        used = {namespace: [end for end in ends if end > now] for namespace, ends in used.items()}
        for finding in sorted(
            by_digest.values(), key=lambda finding: (_created(finding.obj), finding.obj.uid)
        ):
            ends = [end for end in returns.get(_digest(finding.obj.ref), ()) if end > now]
            if len(ends) >= settings.breaker_max_returns:
                aside[finding.obj.uid] = ends[-settings.breaker_max_returns]
            elif namespace := self._own_limit(state, finding):
                ends, end = used.setdefault(namespace, []), now + settings.breaker_delete_window
                if len(ends) < settings.breaker_max_deletes:
                    ends.append(end)
                else:
                    aside[finding.obj.uid] = next(iter(ends), end)
        return aside

    def admit(self, state: BreakerState, batch: Sequence[Nominee], now: float) -> int:
        """Count deletions before they are sent, so that a crash loses none. Returns how many may be sent."""
        limit, window = self._settings.breaker_max_deletes, self._settings.breaker_delete_window
        if state.tripped or now < state.uninstalling_until:
            return 0
        for admitted, (finding, since) in enumerate(batch):
            uid, owner = _digest(finding.obj.uid), finding.claims[0].owner.name if finding.claims else ""
            counted = since > state.accepted_at and not could_be_forged(state, finding)
            namespace = self._own_limit(state, finding)
            recent = [
                deletion
                for key, deletion in state.deletions.items()
                if key != uid and now - deletion.at < window
            ]
            # No single tenant has leftovers in that many namespaces.
            widespread = (
                namespace and len({deletion.namespace for deletion in recent} - {"", namespace}) >= limit
            )
            if widespread or (counted and sum(deletion.counted for deletion in recent) >= limit):
                # Those before it are still deleted. It then comes first in a batch, and trips the breaker.
                if not admitted:
                    message = f"more than {limit} deletions were due within {format_duration(window)}"
                    state.trip(Cause.DELETIONS, message, now)
                return admitted
            state.deletions[uid] = Deletion(now, _digest(finding.obj.ref), _digest(owner), counted, namespace)
            self._refused.discard(uid)
        return len(batch)


class Breaker:
    """The rules, applied to the stored state."""

    def __init__(
        self, store: BreakerStore, settings: Settings, clock: Callable[[], float], resumed: Callable[[], None]
    ) -> None:
        self._store = store
        self._clock = clock
        self._resumed = resumed
        self._seen: Seen | None = None
        self.rules = Rules(settings)
        # As last seen. A deletion does not rely on `trip`, but asks the server for each batch.
        self.state = BreakerState()

    @property
    def trip(self) -> Trip | None:
        return self._seen.trip if self._seen else None

    @property
    def uninstalling(self) -> bool:
        return self._clock() < self.state.uninstalling_until

    def observe(self, stored: ConfigMap) -> None:
        """Take a version that a watch delivered.

        One older than the trip is a late event or an etcd restore, not a resume.
        """
        state = parse(stored)
        if state.tripped or not (self._seen and is_older(stored.version, self._seen.version)):
            self._note(state, stored.version)

    def _note(self, state: BreakerState, version: str) -> None:
        trip = state.tripped
        if trip and trip != self.trip:
            log.error("breaker tripped", cause=trip.cause, detail=trip.message, fix="olm-gc resume")
        elif self.trip and not trip:
            log.info("breaker resumed")
            self._resumed()
        if state.uninstalling_until < self.state.uninstalling_until:
            self._resumed()
        self.state, self._seen = state, Seen(trip, version) if trip else None

    async def admit(self, batch: Sequence[Nominee] = ()) -> int:
        """Bring the stored state up to date, and count a batch. Raises for one while it is tripped."""

        def change(state: BreakerState) -> tuple[int, BreakerState]:
            now = self._clock()
            self.rules.refresh(state, now)
            return self.rules.admit(state, batch, now), state

        admitted, state = await self._store.update(change, self._seen)
        self._note(state, self._store.version)
        if batch and state.tripped:
            raise TrippedError(f"the breaker is tripped: {state.tripped.message}")
        if batch and not admitted and self.uninstalling:
            raise TrippedError("olm-gc uninstall is at work")
        return admitted
