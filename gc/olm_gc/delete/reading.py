"""What the deleter needs from a live reading of the objects that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from olm_gc.backup.backup_format import Saved
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import Problem
from olm_gc.model.findings import Finding, Reason
from olm_gc.model.objects import Obj


class Dropped(NamedTuple):
    """Why an object that was selected for deletion is not deleted."""

    note: str
    # It no longer exists, or its deletion has begun.
    gone: bool = False
    # Its new finding, if it still has one.
    rejudged: Finding | None = None


GONE = Dropped("it is already gone", gone=True)
CHANGED = Dropped("it has changed since it was reviewed")


class Route(NamedTuple):
    """Where a DELETE is sent, and whether the object's dependents go with it."""

    endpoint: Endpoint
    propagation: Literal["Orphan", "Background"]


def is_evidence(finding: Finding) -> bool:
    """Whether it is the evidence that ties other leftovers to their package."""
    return finding.reason in (Reason.CRD_LEFT, Reason.OPERATOR_LEFT)


class Reading(ABC):
    """One reading's verdicts on the nominees. Only the deleter sends their DELETEs."""

    def __init__(self, good_until: float) -> None:
        self.good_until = good_until
        self.confirmed: list[Finding] = []
        # By UID: what must be in a backup before each is deleted, and why each of the others is not.
        self.saved: dict[str, list[Saved]] = {}
        self.dropped: dict[str, Dropped] = {}
        self.problems: list[Problem] = []
        # Why the last recheck could not be made.
        self.recheck_error = ""

    def wave(self, finding: Finding) -> int:
        """Each wave is deleted before the next begins."""
        return 0

    @abstractmethod
    async def recheck(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        """Whether all of the `pending` UIDs may still be deleted. If not, the cluster is read again."""

    @abstractmethod
    def route(self, obj: Obj) -> Route: ...

    async def before_delete(self, obj: Obj) -> None:  # noqa: B027
        """Runs straight before its DELETE, which an `ApiError` prevents."""

    async def after_delete(self, obj: Obj, finalizers: Sequence[str]) -> Sequence[str]:
        """The server has accepted the DELETE. Returns those of its finalizers that make that a failure."""
        return ()

    def after_error(self, obj: Obj, error: ApiError) -> None:  # noqa: B027
        """Its DELETE was sent, and failed."""


class Reader(Protocol):
    async def verify(self, nominees: Mapping[str, Finding]) -> Reading:
        """Read live, and judge just the nominees, which are given by UID."""
