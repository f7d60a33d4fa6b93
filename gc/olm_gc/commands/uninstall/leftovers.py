"""What the packages leave, as predicted for the plan and as found once they are gone."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from olm_gc.backup import uninstall_notes
from olm_gc.backup.uninstall_notes import Note
from olm_gc.commands import purge, scan
from olm_gc.commands.plan import Approvals, judge_together
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Scopes
from olm_gc.model.findings import Finding, Reason, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.policy import Approval
from olm_gc.model.request import Request, Selection
from olm_gc.model.settings import Settings
from olm_gc.reports.report import Report
from olm_gc.sources.base import Source, read_evidence


class Look(NamedTuple):
    approvals: Approvals
    installs: Sequence[Install]
    # What the purge lists but keeps, except what another install needs and what is kept for undo.
    staying: Sequence[Finding]


def request(settings: Settings, packages: Sequence[str]) -> Request:
    """--kinds limits what is deleted. Other kinds are still searched, since they count as left behind."""
    everything = settings.model_copy(update={"kinds": ()})
    return replace(purge.request_for(everything), selection=Selection(operators=packages))


class _Remembering:
    """A source whose ledger includes the entries in the uninstall's note."""

    def __init__(self, source: Source, note: Note) -> None:
        self._source = source
        self._note = note

    async def begin(self) -> Cluster:
        cluster = await self._source.begin()
        return replace(cluster, ledger=uninstall_notes.added_to(cluster.ledger, [self._note]))

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        return await self._source.read(kind, scopes)


async def look(
    source: Source, report: Report, packages: Sequence[str], note: Note, kept: Collection[str]
) -> Look:
    """Fill the report. No entry with a UID in `kept` becomes deletable."""
    asked = request(report.settings, packages)
    evidence = await read_evidence(_Remembering(source, note), asked)
    cluster = evidence.cluster
    scan.fill(report, evidence)
    left = [install for install in installs(evidence) if install.package in packages]
    installed = {install.package for install in left}
    entries, spared = report.entries, set(kinds.COLLECTED).difference(report.settings.request.kinds)
    among = {entry.obj.uid for entry in entries if kinds.of(entry.obj) not in spared}.difference(kept)
    # A package that is still installed in another namespace is not purged, but this install's orphans go.
    orphans = {
        entry.obj.uid: Approval()
        for entry in entries
        if entry.package in installed and entry.verdict in (Verdict.ORPHAN, Verdict.HELD)
        if entry.obj.uid in among
    }
    gone = set(packages) - installed
    approvals = purge.choose(report, cluster, asked, gone, report.settings.include_likely, among)
    if installed:
        report.entries, approvals = entries, {**approvals, **orphans}
        judge_together(report, cluster, asked, approvals)
    deletable = {entry.obj.uid for entry in report.deletable}
    staying = [
        entry
        for entry in report.entries
        if entry.obj.uid not in deletable and entry.package not in installed
        if entry.reason is not Reason.KEPT_FOR_UNDO
    ]
    return Look(approvals, left, staying)
