"""What one run asks of the judge. `Policy` holds what stays the same from run to run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.patterns import Pattern
from olm_gc.model.policy import Approval, Policy

# When an object's grace ends, or None if it is over.
GraceEnds = Callable[[Obj], datetime | None]


def no_grace(_: Obj) -> None:
    return None


class Timing(NamedTuple):
    """The judge has no clock, so its caller answers what depends on the time."""

    grace_ends: GraceEnds = no_grace
    # For an account whose token Secrets may not be listed. With None, such an account is held.
    unseen_token_grace_ends: GraceEnds | None = None
    # A token that was last used on or after this day, as YYYY-MM-DD, is in use. Empty means any day.
    tokens_idle_since: str = ""


class Selection(NamedTuple):
    """Which objects are judged. All others count as surviving."""

    owners: Sequence[Pattern] = ()
    operators: Sequence[str] = ()
    # In place of the policy's kinds.
    kinds: Sequence[AnyKind] | None = None
    # Just these UIDs, each with what a reviewer approved.
    only: Mapping[str, Approval] | None = None


class PodReads(Enum):
    """Whether to read Pods for objects that are kept anyway. For any other object they are always read."""

    NEVER = auto()
    IN_NAMESPACES = auto()
    # Which a PriorityClass needs, for example.
    CLUSTER_WIDE = auto()


@dataclass(frozen=True)
class Request:
    policy: Policy = field(default_factory=Policy)
    selection: Selection = field(default_factory=Selection)
    timing: Timing = field(default_factory=Timing)
    # Whether to look for what remains and what is broken, too.
    inventory: bool = False
    pods: PodReads = PodReads.IN_NAMESPACES
    # Whether to search all served kinds for dependents. That is one list a kind, so reports do not.
    search_all_kinds: bool = False
    # Whether to list what installed packages made themselves, too. None of it can be deleted.
    of_installed: bool = False

    @property
    def by_worker(self) -> bool:
        return self.pods is PodReads.NEVER

    @property
    def kinds(self) -> Sequence[AnyKind]:
        return self.policy.kinds if self.selection.kinds is None else self.selection.kinds

    @property
    def only(self) -> Mapping[str, Approval] | None:
        return self.selection.only

    def narrowed(self, only: Mapping[str, Approval]) -> "Request":
        return replace(self, selection=self.selection._replace(only=only))
