"""How every command deletes: the limits, one `Deletion`, and graceful shutdown."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio

from olm_gc.backup import history, uninstall_notes
from olm_gc.backup.backup_format import Saved
from olm_gc.commands import left_by
from olm_gc.commands.journal import Journal, Tell, heed_breaker
from olm_gc.delete.crd_watch import CrdWatches, crd_watches
from olm_gc.delete.deleter import Deleter
from olm_gc.delete.pull_secrets import PullSecrets
from olm_gc.delete.reading import Reader
from olm_gc.delete.signals import on_interrupt
from olm_gc.delete.verify import Verifier
from olm_gc.judge.needs.permissions import Need, Where
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Approval
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports.report import Report
from olm_gc.sources.optional import concurrently

INTERRUPTED = "interrupted; run it again to continue"
_SWEPT = {kind.name for kind in kinds.COLLECTED}


async def check_allowed(api: Api, report: Report) -> None:
    heed_breaker(report.halt, report)
    count, limit = len(report.deletable), report.settings.max_deletes
    if count > limit:
        raise UserError(
            f"{counted(count, 'object')} would be deleted, more than --max-deletes {limit}, so none was; "
            f"review them with --dry-run, then pass --max-deletes={count}"
        )
    # A purge deletes kinds that the rights for a sweep do not cover, and it should not stop halfway.
    leftovers = [entry for entry in report.deletable if not (entry.is_step or entry.goes_along)]
    purging = len(leftovers) < count or any(entry.obj.kind not in _SWEPT for entry in leftovers)
    if purging and (missing := await missing_for_leftovers(api, leftovers)):
        raise UserError(
            f"there is no permission to {series(missing, 5)}, so nothing was deleted; "
            "grant that, or leave those objects out with --exclude"
        )


async def missing_for_leftovers(api: Api, leftovers: Sequence[Finding]) -> list[str]:
    """The missing permissions for deleting these. A CRD's resources are watched while it is deleted."""
    objects = [(kinds.BY_NAME[leftover.obj.kind], leftover.obj) for leftover in leftovers]
    defined = [
        (Kind(crd.name, crd.group, crd.plural, Obj), crd) for _, crd in objects if isinstance(crd, Crd)
    ]
    return [*await missing_rights(api, objects), *await missing_rights(api, defined, "watch")]


async def missing_rights(api: Api, objects: Iterable[tuple[AnyKind, Obj]], verb: str = "delete") -> list[str]:
    """The rights that these credentials lack on these objects, as in `delete roles in namespace ops`."""

    async def may(kind: AnyKind, namespace: str = "", name: str = "") -> bool:
        return await api.may(
            Need(kind, verb, "", Where.CATALOGS if namespace else Where.CLUSTER, name), namespace
        )

    async def lacking(kind: AnyKind, own: list[Obj]) -> list[str]:
        # Most rights are cluster-wide. Others hold in one namespace, or for one name.
        missing = []
        for namespace, names in () if await may(kind) else grouped(obj.ref[1:] for obj in own).items():
            for name in () if namespace and await may(kind, namespace) else names:
                if not await may(kind, namespace, name):
                    missing.append(f"{verb} {kind.resource}{namespace and f' in namespace {namespace}'}")
                    break
        return missing

    found = await concurrently([partial(lacking, kind, own) for kind, own in grouped(objects).items()])
    return [right for rights in found for right in rights]


def with_notes(report: Report) -> Callable[[StoredState], StoredState]:
    """For `Deletion.delete_leftovers`: adds what earlier uninstalls on this cluster have noted."""
    notes = uninstall_notes.read_all(report.settings, report.origin.uid if report.origin else "")
    return lambda state: uninstall_notes.added_to(state, notes)


class Deletion:
    """The deletions of one command, which share its backups and its history."""

    def __init__(self, api: Api, settings: Settings, journal: Journal, crds: CrdWatches) -> None:
        self._api = api
        self._settings = settings
        self.journal = journal
        self._crds = crds

    async def delete_leftovers(
        self,
        report: Report,
        approvals: Mapping[str, Approval] | None,
        remembered: Callable[[StoredState], StoredState] = lambda state: state,
    ) -> None:
        """Delete the report's deletable entries and write the outcomes into it, also after Ctrl-C.

        `remembered` adds to the ledger what an uninstall saw before the operator went.
        """

        async def load_state() -> StoredState:
            return remembered(await self.journal.load_state())

        pull_secrets = PullSecrets(self._api, self.journal, self.journal.warn)
        verifier = Verifier(
            self._api,
            report.settings.policy,
            report.settings.timing,
            load_state,
            approvals or {},
            exact=approvals is not None,
            crds=self._crds,
            pull_secrets=pull_secrets,
        )
        deleter = Deleter(self._api, verifier, self.journal, self._settings.qps)
        for warning in await left_by.note(self._api, report, approvals or {}):
            self.journal.warn(warning)
        try:
            await deleter.delete(report.deletable)
        finally:
            await pull_secrets.follow_the_rest()
            report.record(deleter.outcomes)
            spared = (outcome for outcome in deleter.outcomes.values() if outcome.action is Action.NONE)
            report.skipped += ((outcome.obj.ref, outcome.note) for outcome in spared)
            gone = {uid for uid, dropped in deleter.dropped.items() if dropped.gone}
            report.entries = [
                finding
                for finding in report.entries
                if finding.action is not Action.NONE or finding.obj.uid not in gone
            ]
            report.problems = list(dict.fromkeys([*report.problems, *deleter.problems]))

    async def watch_crds(self, crds: Iterable[Saved]) -> None:
        """Call before a deletion that cascades to these CRDs. Raises unless they are empty.

        From now until this deletion ends, any new resource of theirs is saved in a backup.
        """
        for crd in crds:
            await self._crds.count_and_watch(crd)
            self._crds.expect_deletion(crd.finding.obj)

    async def delete_requested(
        self, reader: Reader, findings: Sequence[Finding], outcomes: dict[str, Finding]
    ) -> None:
        """Their outcomes are added to `outcomes` by UID, also after an error."""
        await self.journal.load_state()
        deleter = Deleter(self._api, reader, self.journal, self._settings.qps)
        try:
            await deleter.delete(findings)
        finally:
            outcomes |= deleter.outcomes


def _approval(settings: Settings, plan: str) -> str:
    if plan:
        return "plan"
    return "review" if settings.interactive else "yes" if settings.yes else "prompt"


@asynccontextmanager
async def begin(
    api: Api, report: Report, tell: Tell, *, command: str = "sweep", plan: str = ""
) -> AsyncIterator[Deletion]:
    """Ctrl-C, SIGTERM or a `UserError` ends the block, and becomes the report's error.

    `command`, and the path of the `plan` that is being applied, are for the history.
    """
    who = {
        "user": report.origin.user if report.origin else None,
        "cluster": report.origin.uid or None if report.origin else None,
        "context": api.context,
        "server": api.server,
        "command": command,
        "run": history.new_run(),
        "approval": _approval(report.settings, plan),
        "plan": plan or None,
        "plan_digest": report.plan_digest or None,
    }
    journal, scope = Journal(api, report, tell, who), anyio.CancelScope()
    with on_interrupt(scope.cancel):
        async with crd_watches(api, journal) as crds:
            try:
                with scope:
                    yield Deletion(api, report.settings, journal, crds)
            except UserError as error:
                report.error = str(error)
    if scope.cancelled_caught:
        report.error = INTERRUPTED
    journal.finish()
