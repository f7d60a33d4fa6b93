"""What was read of a cluster, with every gap in it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple

from msgspec import structs

from olm_gc.model.kinds import AnyKind, Kind, T_co
from olm_gc.model.ledger import NO_ENTRY, Entries, Entry, Programs
from olm_gc.model.manager_marks import ManagerMark
from olm_gc.model.objects import Obj, Ref


class Problem(NamedTuple):
    """Something that could not be read, and how to fix that."""

    resource: str
    message: str


def not_read(kind: AnyKind) -> Problem:
    return Problem(kind.plural, f"{kind.resource} were not read")


class Scope(NamedTuple):
    """Some of a kind's objects, as one list request can select them."""

    namespace: str = ""
    name: str = ""
    # A label's key and value. It selects in every namespace.
    label: tuple[str, str] | None = None


EVERYWHERE = Scope()
Scopes = Collection[Scope]


@dataclass(frozen=True)
class Listing(Generic[T_co]):
    """One kind's objects.

    An empty list proves absence only if the kind is served, allowed and has no problem.
    """

    items: Sequence[T_co] = ()
    served: bool = True
    problem: Problem | None = None
    # Whole objects as JSON, by UID, for those that the reader asked to keep.
    bodies: Mapping[str, bytes] = field(default_factory=dict)
    # What was asked for, or None for everything.
    scopes: frozenset[Scope] | None = None
    # For an optional kind: the namespaces where it may not be listed, with "" for cluster-wide.
    denied: frozenset[str] = frozenset()
    # Why an object missing from a dump may still exist, although no read failed.
    uncovered: Problem | None = None
    # For the search of all other kinds: the resources that it had no right to list.
    refused: tuple[str, ...] = ()

    def covers(self, scope: Scope) -> bool:
        return self.scopes is None or scope in self.scopes or Scope(scope.namespace) in self.scopes

    def refuses(self, scope: Scope) -> bool:
        return bool(self.denied) and (
            not scope.namespace or not self.denied.isdisjoint(("", scope.namespace))
        )

    def outside(self, objects: Sequence[Obj]) -> list[Any]:
        """Those of the objects that this listing says nothing about."""
        if self.scopes is None:
            return []
        labels = [scope.label for scope in self.scopes if scope.label]
        places = {scope[:2] for scope in self.scopes if not scope.label}
        return [
            obj
            for obj in objects
            if places.isdisjoint(((obj.namespace, ""), (obj.namespace, obj.name), ("", obj.name)))
            and not any(obj.labels.get(key) == value for key, value in labels)
        ]

    def updated(self, newer: "Listing[Any]") -> "Listing[Any]":
        """This listing, with the scopes that a later one covers replaced by that one's objects."""
        listed = {obj.uid for obj in newer.items}
        return Listing(
            [*(obj for obj in newer.outside(self.items) if obj.uid not in listed), *newer.items],
            newer.served,
            self.problem or newer.problem,
            {**self.bodies, **newer.bodies},
            None if self.scopes is None or newer.scopes is None else self.scopes | newer.scopes,
            self.denied | newer.denied,
            newer.uncovered,
            newer.refused,
        )


_UNREAD: Listing[Any] = Listing(scopes=frozenset())


@lru_cache(maxsize=256)
def _unread(kind: AnyKind) -> Listing[Any]:
    return replace(_UNREAD, problem=not_read(kind))


@dataclass(frozen=True)
class StoredState:
    """The part that the worker's stored state plays in judging."""

    entries: Entries = field(default_factory=dict)
    programs: Programs = field(default_factory=dict)
    problem: Problem | None = None
    warnings: Sequence[str] = ()
    # When entries were last found to be lost, in seconds since the epoch.
    lost_at: float | None = None
    # Why a sweep may not delete unattended: the breaker is tripped, or cannot be read.
    halt: str = ""
    # Whether a worker has stored anything in the state namespace.
    found: bool = False
    # What the worker is set to protect, which sweeps honour too.
    excludes: Sequence[str] = ()
    protect: Sequence[ManagerMark] = ()

    def entry(self, obj: Obj) -> Entry:
        return self.entries.get(obj.uid, NO_ENTRY)

    def with_made_with(self, owners: Mapping[str, tuple[Ref, ...]]) -> "StoredState":
        """A deletion carries this fact itself, since it deletes the binding that shows it first."""
        known = self.entries
        told = {
            uid: structs.replace(known.get(uid, NO_ENTRY), made_with=refs) for uid, refs in owners.items()
        }
        return replace(self, entries=known | told)


# By API group, whether each served `version/kind`, in lower case, is namespaced. A group's value is None if
# its kinds are not known.
Resources = Mapping[str, Mapping[str, bool] | None]


@dataclass
class Cluster:
    listings: dict[AnyKind, Listing[Any]] = field(default_factory=dict)
    # The API groups that are served, or why that is not known.
    groups: frozenset[str] | Problem = frozenset()
    ledger: StoredState = field(default_factory=StoredState)
    from_dump: bool = False
    resources: Resources | None = None

    def listing(self, kind: Kind[T_co]) -> Listing[T_co]:
        """A kind that nobody read is a gap, never an empty list. An optional one just covers no scope."""
        return self.listings.get(kind) or (_UNREAD if kind.optional else _unread(kind))

    def items(self, kind: Kind[T_co]) -> Sequence[T_co]:
        """Whatever was read. To conclude that something is missing, ask the judge's evidence instead."""
        return self.listing(kind).items

    @property
    def problems(self) -> list[Problem]:
        """The failed reads that make a report incomplete."""
        failed = (listing.problem for kind, listing in self.listings.items() if not kind.informational)
        return list(dict.fromkeys(filter(None, failed)))
