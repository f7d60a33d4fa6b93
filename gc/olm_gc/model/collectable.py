"""How a file in `model/collectables/` describes a kind that olm-gc deletes, and when one is in use."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from olm_gc.model.kind import AnyKind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.workloads import AccountConsumer

# In place of a name: every object of the kind.
EVERY = "*"
# The cause for a kind whose use the cluster cannot show. A plain approval of the object overrules it.
UNKNOWABLE = "unknowable"


class Wave(Enum):
    """When it is deleted. Whatever names an object must go in an earlier wave than that object."""

    # Sweeps and the worker delete it too, after the roles.
    SWEPT = auto()
    # Only a purge deletes these: before the accounts, or after them.
    PURGED_EARLY = auto()
    PURGED_LATE = auto()


class Use(NamedTuple):
    """An object is in use while a surviving object of another kind names it."""

    # A kind, or a shape that stands for every kind which has it.
    by: AnyKind | type[Obj]
    names: Callable[[Any], Iterable[str | None]]
    verb: str = "names"


def used_by_pods(kind: AnyKind) -> Use:
    """For a kind that `PodSpec.uses` finds in a Pod or its template."""
    return Use(
        AccountConsumer, lambda user: (ref.name for ref in user.uses() if ref.kind == kind.name), "uses"
    )


def _nothing(_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Collectable:
    kind: AnyKind
    wave: Wave
    # It has no default, so that nobody adds a kind without asking what uses it.
    used_by: Sequence[Use]
    # What in its own fields keeps it, as (a short name for the cause, a clause that explains it).
    keeps: Callable[[Any], Iterable[tuple[str, str]]] = _nothing
    # The accounts that it gives something to. It is in use while one of them survives.
    serves: Callable[[Any], Iterable[Ref]] = _nothing
    # The annotations that the functions above read. Snapshots drop all others.
    annotations: Sequence[str] = ()
