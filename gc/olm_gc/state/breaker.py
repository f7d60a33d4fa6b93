"""The breaker as it is stored. The worker and the `pause` and `resume` commands all write it."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple, TypeVar

import anyio
import msgspec

from olm_gc.kube.errors import ApiError
from olm_gc.kube.versions import is_older
from olm_gc.model.errors import UserError
from olm_gc.model.objects import ConfigMap, Struct
from olm_gc.state.configmaps import FORMAT, ConfigMaps, refuse_later_format

T = TypeVar("T")

ROLE = "breaker"
NAME = "olm-gc-breaker"
FORMAT_VERSION = 1
_CONFLICTS = 8


class Cause(StrEnum):
    DELETIONS = "too-many-deletions"
    VANISHED = "owners-vanished"
    PAUSED = "paused"
    DAMAGED = "damaged"


class Trip(Struct):
    # A stored trip may have a cause that `Cause` does not know. It stops deletions like any other.
    cause: str
    message: str
    at: float


class Seen(NamedTuple):
    """A trip, and the resourceVersion of the ConfigMap that held it."""

    trip: Trip
    version: str


class Deletion(Struct, array_like=True):
    at: float
    # Digests, to stay small: of the object's address, and of its owner's name.
    name: str
    owner: str
    # Whether it counts toward the limit for the whole cluster.
    counted: bool
    # If set, the digest of the namespace toward whose own limit it counts instead.
    namespace: str = ""


class BreakerState(Struct):
    tripped: Trip | None = None
    # Other causes that arose while it was tripped.
    later: list[Trip] = []
    # What was orphaned before this does not count toward the limit on deletions.
    accepted_at: float = 0
    deletions: dict[str, Deletion] = {}
    # The CSVs and ClusterExtensions that exist, by kind.
    owners: dict[str, list[str]] = {}
    # When owners were deleted: those that count toward a trip, and all recent ones.
    vanished: dict[str, float] = {}
    departed: dict[str, float] = {}
    # The owners that `olm-gc uninstall` removes, each with the time until which that may be at work.
    uninstalls: dict[str, float] = {}
    # Whether --start-paused has had its effect, so that a restart does not undo `resume`.
    started_paused: bool = False

    @property
    def uninstalling_until(self) -> float:
        """The worker deletes nothing before this time."""
        return max(self.uninstalls.values(), default=0)

    def trip(self, cause: Cause, message: str, now: float) -> None:
        if self.tripped is None:
            self.tripped = Trip(cause, message, now)
        elif all(trip.cause != cause for trip in (self.tripped, *self.later)):
            self.later.append(Trip(cause, message, now))

    def resume(self, now: float) -> list[Trip]:
        """Accept and return the causes. Whoever ends a pause has not seen what tripped it meanwhile."""
        trips = [self.tripped, *self.later] if self.tripped else []
        count = 1 if trips and trips[0].cause == Cause.PAUSED else len(trips)
        self.tripped, self.later = next(iter(trips[count:]), None), trips[count + 1 :]
        causes = {trip.cause for trip in trips[:count]}
        if causes & {Cause.DELETIONS, Cause.VANISHED}:
            # The orphans now waiting would otherwise trip it again at once.
            self.accepted_at = now
        if Cause.VANISHED in causes:
            self.vanished = {}
        if Cause.DELETIONS in causes:
            for deletion in self.deletions.values():
                deletion.counted, deletion.namespace = False, ""
        return trips[:count]


def parse(stored: ConfigMap | None) -> BreakerState:
    """A breaker that cannot be understood may have been tripped, so it is."""
    if stored is None:
        return BreakerState()
    data = stored.data or {}
    try:
        if data[FORMAT] == str(FORMAT_VERSION):
            return msgspec.json.decode(data["state"], type=BreakerState)
    except (KeyError, msgspec.DecodeError):
        pass
    return BreakerState(Trip(Cause.DAMAGED, f"ConfigMap {NAME} is damaged, or from a later olm-gc", 0))


def among(stored: Iterable[ConfigMap]) -> BreakerState:
    return parse(next((configmap for configmap in stored if configmap.name == NAME), None))


class BreakerStore:
    def __init__(self, configmaps: ConfigMaps) -> None:
        self._configmaps = configmaps
        self._lock = anyio.Lock()
        self._last: ConfigMap | None = None

    @property
    def version(self) -> str:
        """The resourceVersion that the last update left."""
        return self._last.version if self._last else ""

    async def read(self) -> BreakerState:
        return parse(await self._configmaps.get(NAME))

    async def update(self, change: Callable[[BreakerState], T], seen: Seen | None = None) -> T:
        """Apply `change` to the current state and store the result. It may be called again on a conflict.

        Only `resume` ends a trip. So one that was `seen` is put back if the ConfigMap has been deleted
        since, or restored to an older version.
        """
        async with self._lock:
            # The version last seen saves a read, but only a write against it proves that it is current.
            stored, fresh, self._last = self._last, False, None
            for _ in range(_CONFLICTS):
                if stored is None:
                    stored, fresh = await self._configmaps.get(NAME), True
                if stored:
                    refuse_later_format(stored, FORMAT_VERSION)
                state = parse(stored)
                if seen and (stored is None or is_older(stored.version, seen.version)):
                    state.tripped = state.tripped or seen.trip
                result = change(state)
                data = {FORMAT: str(FORMAT_VERSION), "state": msgspec.json.encode(state).decode()}
                if stored and stored.data == data:
                    self._last = stored if fresh else None
                else:
                    self._last = await self._put(stored, data)
                if self._last:
                    return result
                stored = None
        raise UserError(f"ConfigMap {NAME} keeps changing; try again")

    async def _put(self, old: ConfigMap | None, data: dict[str, str]) -> ConfigMap | None:
        try:
            return await self._configmaps.put(NAME, ROLE, old.version if old else "", data=data)
        except ApiError as error:
            if error.code == 409 or error.is_absent(NAME):
                return None
            raise

    async def pause(self, now: float) -> Trip | None:
        """Returns the earlier trip, if there was one."""

        def change(state: BreakerState) -> Trip | None:
            earlier = state.tripped
            state.tripped = earlier or Trip(Cause.PAUSED, "it was paused by hand", now)
            return earlier

        return await self.update(change)
