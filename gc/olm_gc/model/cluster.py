"""What was read of a cluster, with every gap in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from olm_gc.model.kinds import AnyKind, Kind, T_co
from olm_gc.model.objects import Ref


class Problem(NamedTuple):
    """Something that could not be read, and how to mend that."""

    resource: str
    message: str


@dataclass(frozen=True)
class Listing(Generic[T_co]):
    """One kind's objects. No items mean no objects only when it is served and has no problem."""

    items: Sequence[T_co] = ()
    served: bool = True
    problem: Problem | None = None
    # Whole objects as JSON, by UID, for those that the reader asked to keep.
    bodies: Mapping[str, bytes] = field(default_factory=dict)


class Installer(NamedTuple):
    """A CSV whose approved InstallPlan listed an object."""

    namespace: str
    name: str
    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoredState:
    """The ledger's part in judging. Objects go by UID."""

    installers: Mapping[str, Sequence[Installer]] = field(default_factory=dict)
    problem: Problem | None = None
    warnings: Sequence[str] = ()
    # The owners of bindings that unmarked accounts were made with. The binding is deleted first.
    made_with: Mapping[str, Sequence[Ref]] = field(default_factory=dict)
    # When entries were last found to be lost, in seconds since the epoch.
    lost_at: float | None = None
    # Why a sweep may not delete unattended: the breaker is tripped, or an install's was not read.
    halt: str = ""
    # Whether a worker has stored anything in the state namespace.
    found: bool = False


@dataclass
class Cluster:
    listings: dict[AnyKind, Listing[Any]] = field(default_factory=dict)
    # The API groups that are served, or why that is not known.
    groups: frozenset[str] | Problem = frozenset()
    ledger: StoredState = field(default_factory=StoredState)
    from_dump: bool = False

    def listing(self, kind: Kind[T_co]) -> Listing[T_co]:
        """A kind that nobody read is a gap, never an empty list."""
        return self.listings.get(kind) or Listing(
            problem=Problem(kind.plural, f"{kind.resource} were not read")
        )

    def items(self, kind: Kind[T_co]) -> Sequence[T_co]:
        """Whatever was read. To conclude that something is missing, ask the judge's evidence instead."""
        return self.listing(kind).items

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(each.problem for each in self.listings.values() if each.problem))
