"""What the judge is told besides the cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from olm_gc.model.findings import Objection, Reason
from olm_gc.model.kinds import COLLECTED, AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.patterns import Pattern

OPERATOR_SDK = "operator-sdk"


class MarkRule(NamedTuple):
    """An ownership mark that is not OLM's. The built-in operator-sdk rule has no kind or keys."""

    name: str
    may_delete: bool = False
    kind: AnyKind | None = None
    name_key: str = ""
    namespace_key: str = ""


class Approval(NamedTuple):
    """The objections that a reviewer saw and overruled, as (reason, by)."""

    reviewed: frozenset[tuple[str, str]] = frozenset()

    def covers(self, objection: Objection) -> bool:
        return objection.reason != Reason.PROTECTED and (objection.reason, objection.by) in self.reviewed


@dataclass(frozen=True)
class Policy:
    kinds: Sequence[AnyKind] = COLLECTED
    # The API groups of the OLM versions that were removed on purpose.
    removed: frozenset[str] = frozenset()
    excludes: Sequence[Pattern] = ()
    owners: Sequence[Pattern] = ()
    marks: Sequence[MarkRule] = ()
    # The caller owns the clock: this says whether an object is still within grace.
    young: Callable[[Obj], bool] = lambda _: False
    # When set, only these UIDs are judged, and everything else survives.
    only: Mapping[str, Approval] | None = None
