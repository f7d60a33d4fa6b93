"""Where a sweep and the worker differ while deleting, and the log line that both write."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import structlog

from olm_gc.backup.backup_format import Saved
from olm_gc.model.findings import Action, Finding
from olm_gc.model.findings_json import finding_to_json

log = structlog.get_logger()

_AUDITED = ("kind", "namespace", "name", "uid", "verdict", "rule", "reason", "owners", "message")


def audit(finding: Finding, backup: str) -> None:
    """The one line that a deletion, or its failure, leaves in the log."""
    fields = {key: value for key, value in finding_to_json(finding).items() if key in _AUDITED}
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
        """The last word, with no wait between it and the requests."""

    def record(self, finding: Finding, failure: str) -> None:
        """Told of each deletion, and of each failure with a short cause fit for a metric's label."""
