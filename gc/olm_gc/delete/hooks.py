"""Where a sweep and the worker differ while deleting, and the log line that both write."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import structlog

from olm_gc.backup.backup_format import Saved
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action, Finding
from olm_gc.model.objects import Ref

log = structlog.get_logger()


def _address(ref: Ref) -> dict[str, str | None]:
    return {"kind": ref.kind, "namespace": ref.namespace or None, "name": ref.name}


def audit(finding: Finding, backup: str) -> None:
    """The one line that a deletion, or its failure, leaves in the log."""
    fields = {
        **_address(finding.obj.ref),
        "uid": finding.obj.uid,
        "verdict": str(finding.verdict),
        "rule": finding.rule and str(finding.rule),
        "reason": str(finding.reason),
        "message": finding.message,
        "owners": [_address(owner.ref) for owner in finding.owners],
    }
    if finding.action is Action.DELETED:
        log.info("deleted", **fields, backup=backup)
    else:
        log.error("deletion failed", **fields, error=finding.note)


class DeleteHooks(Protocol):
    """What a sweep and the worker do differently. Raising `UserError` stops all deletion."""

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        """Returns, by UID, why any single object can have no backup."""

    async def admit(self, batch: Sequence[Finding]) -> int:
        """How many of these, from the first, may be deleted. With none, they are judged again."""

    def check(self) -> None:
        """The final check, with no await between it and the DELETE requests."""

    def record(self, finding: Finding, failure: Failure | None) -> None:
        """Told of each deletion and of each failure."""

    def refused(self, finding: Finding) -> None:
        """Told of each admitted DELETE that surely had no effect. It may be tried again."""
