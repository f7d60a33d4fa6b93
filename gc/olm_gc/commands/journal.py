"""A command's side of a deletion: backups and history on disk, and the breaker."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from olm_gc.backup import backup_format, file_store, history
from olm_gc.backup.backup_format import Saved
from olm_gc.backup.history import Outcome, Record
from olm_gc.commands import stayed
from olm_gc.delete.crd_watch import LateResource
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Finding, Level
from olm_gc.model.objects import Obj, OwnerReference
from olm_gc.model.text import series
from olm_gc.reports.report import Report
from olm_gc.state.stored import current_halt, load_state

# Told of each deletion and each failure, with the path of the object's backup.
Tell = Callable[[Finding, str], None]


def heed_breaker(halt: str, report: Report) -> None:
    """A person may override a tripped breaker, but only for the cause that they were shown."""
    if halt and (report.settings.yes or halt != report.halt):
        raise UserError(f"{halt}; to delete anyway, confirm on a terminal, without --yes")


def _digest(saved: Saved) -> bytes:
    return hashlib.sha256(msgspec.json.encode(backup_format.document_of(saved))).digest()


class Journal:
    """The `DeleteHooks` of every command. `who` holds the fields that all its history records share."""

    def __init__(self, api: Api, report: Report, tell: Tell, who: Mapping[str, str | None]) -> None:
        self._api = api
        self._report = report
        self._tell = tell
        self._who = who
        # By UID: where its latest copy is, and what that holds.
        self._backups: dict[str, Path] = {}
        self._digests: dict[str, bytes] = {}
        # What the history shows as unconfirmed, by UID, until its outcome is known.
        self._unanswered: dict[str, Finding] = {}
        self._changed: list[Record] = []
        self._write_error = ""
        self._state = StoredState()
        # An uninstall adds what it knows to each copy, and notes each file before anything in it is deleted.
        self.annotate: Callable[[Saved], Saved] = lambda saved: saved
        self.after_backup: Callable[[], None] = lambda: None

    async def load_state(self) -> StoredState:
        settings = self._report.settings
        search = not settings.ignore_other_installs
        self._state = await load_state(self._api, settings.state_namespace, search=search)
        return self._state

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        """An object needs no new backup if its copy would be the same."""
        saved = list(map(self.annotate, saved))
        digests = {copy.finding.obj.uid: _digest(copy) for copy in saved}
        # These have changed since they were last read, so no DELETE of that version can land any more.
        self._withdraw(list(digests))
        changed = {uid for uid, digest in digests.items() if self._digests.get(uid) != digest}
        if changed:
            self._write_backup([copy for copy in saved if copy.finding.obj.uid in changed])
        self._digests |= digests
        return {}

    async def admit(self, batch: Sequence[Finding]) -> int:
        heed_breaker(self._state.halt, self._report)
        try:
            heed_breaker(await current_halt(self._api, self._report.settings.state_namespace), self._report)
        except ApiError:
            # A new reading decides what an unreadable breaker means, unless this one already has.
            if not self._state.problem:
                return 0
        # Written first, so that a command that is killed leaves a trace of what it may have deleted.
        for finding in batch:
            self._write_history(finding, Outcome.UNCONFIRMED)
            self._unanswered[finding.obj.uid] = finding
        return len(batch)

    def check(self) -> None:
        if self._write_error:
            raise UserError(self._write_error)

    def record(self, finding: Finding, failure: Failure | None) -> None:
        self._unanswered.pop(finding.obj.uid, None)
        refused = failure in (Failure.FORBIDDEN, Failure.CONFLICT)
        self._write_history(finding, Outcome.NOT_DELETED if refused else history.outcome_of(finding, failure))
        self._tell(finding, str(self._backups[finding.obj.uid]))

    def refused(self, finding: Finding) -> None:
        self._withdraw([finding.obj.uid])

    def save_late(self, crd: Finding, resources: Sequence[LateResource]) -> None:
        names = series((str(resource.obj.ref) for resource in resources), 3)
        saved = [Saved(replace(crd, obj=late.obj, companions=()), late.body) for late in resources]
        try:
            path = self._write_backup(saved)
        except UserError as error:
            self._write_error = f"{names} appeared while {crd.obj.ref} was being deleted: {error}"
            return
        owner = OwnerReference(crd.obj.api_version, crd.obj.kind, crd.obj.name, crd.obj.uid)
        for late, copy in zip(resources, saved, strict=True):
            record = msgspec.structs.replace(
                history.of_finding(copy.finding, **self._who), deleted_with=owner
            )
            self._append(record.ended(Outcome.DELETED if late.deleted else Outcome.UNCONFIRMED))
        self.warn(
            f"{names} appeared while {crd.obj.ref} was being deleted, and Kubernetes deletes a CRD's "
            f"resources with it. To undo that, restore the CRD, and then run olm-gc restore {path}"
        )

    def record_along(self, finding: Finding, root: Obj, outcome: Outcome) -> None:
        """Record a backed-up dependent of `root`, which we do not delete directly."""
        if finding.obj.uid in self._backups:
            owner = OwnerReference(root.api_version, root.kind, root.name, root.uid)
            record = history.of_finding(finding, **self._who)
            self._append(msgspec.structs.replace(record, deleted_with=owner).ended(outcome))

    def record_unsaved(self, findings: Sequence[Finding]) -> None:
        """For objects that have gone, and are in no backup."""
        records = (history.of_finding(finding, **self._who).ended(Outcome.DELETED) for finding in findings)
        self._write_alone(records, "the history will not show the unplanned deletions")

    def record_changed(self, obj: Obj, package: str | None, message: str) -> None:
        """For an object that stays."""
        record = history.of_object(
            obj,
            Outcome.STAYED,
            reason="unlabelled",
            message=message,
            package=package,
            risk=Level.LOW,
            **self._who,
        )
        self._changed.append(record)

    def warn(self, warning: str) -> None:
        self._report.warnings.append(warning)

    def finish(self) -> None:
        """The deleter records every object that it may have deleted, so the others were not."""
        self._withdraw(list(self._unanswered))
        if self._backups or self._changed:
            records = [*stayed.records_of(self._report.document(), **self._who), *self._changed]
            self._write_alone(records, "the receipt will not show what stayed")
        self._report.error = self._report.error or self._write_error

    def _write_alone(self, records: Iterable[Record], otherwise: str) -> None:
        """To a history file with no backup beside it."""
        if text := history.render(records):
            folder = file_store.folder_of(self._report.settings)
            try:
                file_store.write_whole(file_store.new_path(folder, file_store.HISTORY_SUFFIX), text)
            except UserError as error:
                self.warn(f"{otherwise}: {error}")

    def _write_backup(self, saved: Sequence[Saved]) -> Path:
        path = file_store.write(
            file_store.folder_of(self._report.settings), saved, self._who["cluster"] or ""
        )
        self._report.backups.append(str(path))
        self._backups |= dict.fromkeys((copy.finding.obj.uid for copy in saved), path)
        self.after_backup()
        return path

    def _withdraw(self, uids: Sequence[str]) -> None:
        for uid in uids:
            if finding := self._unanswered.pop(uid, None):
                self._write_history(finding, Outcome.NOT_DELETED)

    def _write_history(self, finding: Finding, outcome: Outcome) -> None:
        for one in (finding, *(replace(finding, obj=companion) for companion in finding.companions)):
            self._append(history.of_finding(one, **self._who).ended(outcome))

    def _append(self, record: Record) -> None:
        """A failure stops the next batch. Raising here would cut off the DELETEs that are under way."""
        try:
            file_store.append_history(self._backups[record.uid], record)
        except UserError as error:
            self._write_error = str(error)
