"""Deleting what a report nominates, with backups on disk."""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from olm_gc.backup import file_store, history
from olm_gc.backup.backup_format import Saved
from olm_gc.backup.history import Outcome
from olm_gc.delete.deleter import FORBIDDEN, Deleter
from olm_gc.delete.verify import Verifier
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.policy import Approval
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports.report import Report
from olm_gc.state.stored import current_halt, load_state


@dataclass
class _SweepHooks:
    api: Api
    report: Report
    tell: Callable[[Finding, str], None]
    # The fields that every history record of this command shares.
    who: Mapping[str, str | None]

    def __post_init__(self) -> None:
        self._backups: dict[str, Path] = {}
        # What the history shows as unconfirmed, by UID, until its outcome is known.
        self._unanswered: dict[str, Finding] = {}
        self._history_error = ""
        self._state = StoredState()

    async def load_state(self) -> StoredState:
        settings = self.report.settings
        search = not settings.ignore_other_installs
        self._state = await load_state(self.api, settings.state_namespace, search=search)
        return self._state

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        path = file_store.write(file_store.folder_of(self.report.settings), saved, self.who["cluster"] or "")
        self.report.backups.append(str(path))
        # These have changed since their last backup, so no DELETE of that version can land any more.
        self._withdraw([each.finding.obj.uid for each in saved])
        self._backups |= dict.fromkeys((each.finding.obj.uid for each in saved), path)
        return {}

    async def admit(self, batch: Sequence[Finding]) -> int:
        _heed(self._state.halt, self.report)
        try:
            _heed(await current_halt(self.api, self.report.settings.state_namespace), self.report)
        except ApiError:
            # A new reading decides what an unreadable breaker means, unless this one already has.
            if not self._state.problem:
                return 0
        # Written first, so that a sweep that is killed leaves a trace of what it may have deleted.
        for finding in batch:
            self._write_history(finding, Outcome.UNCONFIRMED)
            self._unanswered[finding.obj.uid] = finding
        return len(batch)

    def check(self) -> None:
        if self._history_error:
            raise UserError(self._history_error)

    def record(self, finding: Finding, failure: str) -> None:
        self._unanswered.pop(finding.obj.uid, None)
        refused = failure in (FORBIDDEN, "conflict")
        self._write_history(finding, Outcome.NOT_DELETED if refused else history.outcome_of(finding, failure))
        self.tell(finding, str(self._backups[finding.obj.uid]))

    def finish(self) -> None:
        """The deleter records every object that it may have deleted, so the others were not."""
        self._withdraw(list(self._unanswered))
        self.report.error = self.report.error or self._history_error

    def _withdraw(self, uids: Sequence[str]) -> None:
        for uid in uids:
            if finding := self._unanswered.pop(uid, None):
                self._write_history(finding, Outcome.NOT_DELETED)

    def _write_history(self, finding: Finding, outcome: Outcome) -> None:
        """A failure stops the next batch. Raising here would cut off the DELETEs that are under way."""
        try:
            for obj in (finding.obj, *finding.companions):
                record = history.of_finding(replace(finding, obj=obj), **self.who).ended(outcome)
                file_store.append_history(self._backups[obj.uid], record)
        except UserError as error:
            self._history_error = str(error)


def _approval(settings: Settings, plan: str) -> str:
    if plan:
        return "plan"
    return "review" if settings.interactive else "yes" if settings.yes else "prompt"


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
    approvals: Mapping[str, Approval] | None,
    tell: Callable[[Finding, str], None],
    *,
    command: str = "sweep",
    plan: str = "",
) -> None:
    """Delete the report's deletable findings and write the outcomes into it, also after Ctrl-C.

    `command`, and the path of the `plan` that is being applied, are for the history.
    """
    who = {
        "user": report.origin.user if report.origin else None,
        "cluster": report.origin.uid or None if report.origin else None,
        "context": api.context,
        "command": command,
        "approval": _approval(report.settings, plan),
        "plan": plan or None,
    }
    hooks = _SweepHooks(api, report, tell, who)
    verifier = Verifier(
        api,
        report.settings.policy,
        report.settings.timing,
        hooks.load_state,
        approvals or {},
        exact=approvals is not None,
    )
    deleter = Deleter(verifier, hooks, report.settings.qps)

    async def stop_on_signal() -> None:
        async for _ in signals:
            report.error = "interrupted; run it again to continue"
            group.cancel_scope.cancel()

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with anyio.create_task_group() as group:
            group.start_soon(stop_on_signal)
            try:
                await deleter.delete(report.deletable)
            except UserError as error:
                report.error = str(error)
            group.cancel_scope.cancel()
    hooks.finish()
    report.record(deleter.outcomes)
    report.problems = list(dict.fromkeys([*report.problems, *deleter.problems]))
