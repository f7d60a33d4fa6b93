"""Deleting what a report nominates, with backups on disk."""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import anyio
import structlog

from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import Recollection
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding
from olm_gc.model.policy import Approval, Policy
from olm_gc.model.text import counted
from olm_gc.state import backup_files
from olm_gc.state.backup_format import Saved
from olm_gc.state.recall import current_halt, recall
from olm_gc.sweep.reaper import Reaper
from olm_gc.sweep.report import Report, finding_to_json
from olm_gc.sweep.verify import Verifier

log = structlog.get_logger()

_AUDITED = ("kind", "namespace", "name", "uid", "verdict", "rule", "reason", "owners", "message")


def audit(finding: Finding, backup: str) -> None:
    """The one line that a deletion, or its failure, leaves in the log."""
    fields = {key: value for key, value in finding_to_json(finding).items() if key in _AUDITED}
    if finding.action is Action.DELETED:
        log.info("deleted", **fields, backup=backup)
    else:
        log.error("deletion failed", **fields, error=finding.note)


@dataclass
class _FileSteward:
    api: Api
    report: Report
    tell: Callable[[Finding, str], None]

    def __post_init__(self) -> None:
        self._backups: dict[str, str] = {}
        self._state = Recollection()

    async def recall(self) -> Recollection:
        self._state = await recall(self.api, self.report.settings.state_namespace)
        return self._state

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        folder = (self.report.settings.backup_dir or backup_files.default_folder()).expanduser()
        path = str(backup_files.write(folder, saved, self.report.origin.uid if self.report.origin else ""))
        self.report.backups.append(path)
        self._backups |= dict.fromkeys((each.finding.obj.uid for each in saved), path)
        return {}

    async def admit(self, batch: Sequence[Finding]) -> int:
        _heed(self._state.halt, self.report)
        try:
            _heed(await current_halt(self.api, self.report.settings.state_namespace), self.report)
        except ApiError:
            # A new reading decides what an unreadable breaker means, unless this one already has.
            return len(batch) if self._state.problem else 0
        return len(batch)

    def check(self) -> None:
        """A sweep has no Lease to lose."""

    def record(self, finding: Finding, failure: str) -> None:
        self.tell(finding, self._backups[finding.obj.uid])


def _heed(halt: str, report: Report) -> None:
    """A person may overrule a halt, but only the one that they were shown."""
    if halt and (report.settings.yes or halt != report.halt):
        raise UserError(f"{halt}; to delete all the same, confirm on a terminal, without --yes")


def check_allowed(report: Report) -> None:
    _heed(report.halt, report)
    count, limit = len(report.deletable), report.settings.max_deletes
    if count > limit:
        raise UserError(
            f"{counted(count, 'object')} would be deleted, more than --max-deletes {limit}, so none was; "
            "review them with --dry-run, then raise the limit or narrow the sweep with --owner"
        )


async def delete(
    api: Api,
    report: Report,
    policy: Policy,
    approvals: Mapping[str, Approval] | None,
    tell: Callable[[Finding, str], None],
) -> None:
    """Delete the report's deletable findings and write the outcomes into it, also after Ctrl-C."""
    steward = _FileSteward(api, report, tell)
    verifier = Verifier(api, policy, steward.recall, approvals or {}, exact=approvals is not None)
    reaper = Reaper(verifier, steward, report.settings.qps)

    async def stop_on_signal() -> None:
        async for _ in signals:
            report.error = "interrupted; run it again to go on"
            group.cancel_scope.cancel()

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with anyio.create_task_group() as group:
            group.start_soon(stop_on_signal)
            try:
                await reaper.reap(report.deletable)
            except UserError as error:
                report.error = str(error)
            group.cancel_scope.cancel()
    report.findings = [reaper.outcomes.get(finding.obj.uid, finding) for finding in report.findings]
    report.problems = list(dict.fromkeys([*report.problems, *reaper.problems]))
