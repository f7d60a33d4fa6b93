"""What the user configured, and what a reviewer approved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from olm_gc.model.findings import Attribution, Objection, Reason
from olm_gc.model.kinds import COLLECTED, AnyKind
from olm_gc.model.manager_marks import MANAGER_MARKS, ManagerMark
from olm_gc.model.patterns import Pattern

OPERATOR_SDK = "operator-sdk"
CATALOG_NAMESPACES = ("olm", "openshift-marketplace")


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
    # The reason for which it was reviewed under `remains` or `broken`. Nothing else makes those deletable.
    listed: Reason | None = None
    # The package that is being purged. The approval ends if that is installed again.
    package: str = ""
    # Why it is that package's, where an earlier step deletes the evidence.
    made: Attribution | None = None

    def covers(self, objection: Objection) -> bool:
        return objection.reason != Reason.PROTECTED and (objection.reason, objection.by) in self.reviewed


@dataclass(frozen=True)
class Policy:
    kinds: Sequence[AnyKind] = COLLECTED
    # The API groups of the OLM versions that were removed on purpose.
    removed: frozenset[str] = frozenset()
    excludes: Sequence[Pattern] = ()
    marks: Sequence[MarkRule] = ()
    manager_marks: Sequence[ManagerMark] = MANAGER_MARKS
    catalog_namespaces: Sequence[str] = CATALOG_NAMESPACES
    # Orphans of the other kinds are reported, and survive.
    reap_kinds: Sequence[AnyKind] = COLLECTED
