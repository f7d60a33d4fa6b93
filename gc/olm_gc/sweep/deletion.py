"""Deleting what a report nominates, with backups on disk."""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import anyio

from olm_gc.delete.deleter import Deleter
from olm_gc.delete.verify import Verifier
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.policy import Approval, Policy
from olm_gc.model.text import counted
from olm_gc.state import backup_files
from olm_gc.state.backup_format import Saved
from olm_gc.state.stored import current_halt, load_state
from olm_gc.sweep.report import Report


@dataclass
class _SweepHooks:
    api: Api
    report: Report
    tell: Callable[[Finding, str], None]

    def __post_init__(self) -> None:
        self._backups: dict[str, str] = {}
        self._state = StoredState()

    async def load_state(self) -> StoredState:
        self._state = await load_state(self.api, self.report.settings.state_namespace)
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
    hooks = _SweepHooks(api, report, tell)
    verifier = Verifier(api, policy, hooks.load_state, approvals or {}, exact=approvals is not None)
    deleter = Deleter(verifier, hooks, report.settings.qps)

    async def stop_on_signal() -> None:
        async for _ in signals:
            report.error = "interrupted; run it again to go on"
            group.cancel_scope.cancel()

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with anyio.create_task_group() as group:
            group.start_soon(stop_on_signal)
            try:
                await deleter.delete(report.deletable)
            except UserError as error:
                report.error = str(error)
            group.cancel_scope.cancel()
    report.findings = [deleter.outcomes.get(finding.obj.uid, finding) for finding in report.findings]
    report.problems = list(dict.fromkeys([*report.problems, *deleter.problems]))
