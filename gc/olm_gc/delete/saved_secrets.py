"""Deleting the saved copies of Secrets. They are backups themselves, so nothing backs them up."""

import math
from collections.abc import Collection, Mapping, Sequence

from olm_gc.backup.backup_format import Saved
from olm_gc.backup.saved_secrets import SECRETS
from olm_gc.delete.deleter import Deleter
from olm_gc.delete.reading import Dropped, Reading, Route
from olm_gc.judge.marks import KEEP, is_marked_to_keep
from olm_gc.kube.api import Api
from olm_gc.model import kept_data
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Finding, Level, Reason, Risk, Verdict
from olm_gc.model.objects import Obj


class _Copies(Reading):
    """The deleter's reader and hooks. The preconditions make sure that a copy is still as it was read."""

    async def verify(self, nominees: Mapping[str, Finding]) -> Reading:
        reading = _Copies(math.inf)
        for uid, finding in nominees.items():
            if kept_data.SAVED_LABEL not in finding.obj.labels:
                reading.dropped[uid] = Dropped("it is not a saved copy of a Secret")
            elif is_marked_to_keep(finding.obj):
                reading.dropped[uid] = Dropped(f"it is marked {KEEP}")
            else:
                reading.confirmed.append(finding)
        return reading

    async def recheck(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        return True

    def route(self, obj: Obj) -> Route:
        return Route(SECRETS, "Background")

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        return {}

    async def admit(self, batch: Sequence[Finding]) -> int:
        return len(batch)

    def check(self) -> None:
        pass

    def record(self, finding: Finding, failure: Failure | None) -> None:
        pass

    def refused(self, finding: Finding) -> None:
        pass


async def delete_copies(api: Api, copies: Sequence[Obj], qps: float) -> dict[str, Finding]:
    """The outcomes, by UID."""
    hooks, risk = _Copies(math.inf), Risk(Level.LOW, "")
    deleter = Deleter(api, hooks, hooks, qps)
    await deleter.delete(
        [
            Finding(copy, Verdict.REMAINS, Reason.KEPT_FOR_UNDO, "", (), (), (), risk, True, False)
            for copy in copies
        ]
    )
    return deleter.outcomes
