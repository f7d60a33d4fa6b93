"""What the packages leave, as predicted for the plan and as found once they are gone."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from olm_gc.commands import purge, scan
from olm_gc.commands.plan import Approvals, judge_together
from olm_gc.commands.uninstall.note import Note
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.model.cluster import Cluster, Listing, Scopes
from olm_gc.model.findings import Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.policy import Approval
from olm_gc.model.request import Request, Selection
from olm_gc.model.settings import Settings
from olm_gc.reports.report import Report
from olm_gc.sources.base import Source, read_cluster


class Look(NamedTuple):
    approvals: Approvals
    installs: Sequence[Install]


def request(settings: Settings, packages: Sequence[str]) -> Request:
    return replace(purge.request_for(settings), selection=Selection(operators=packages))


class _Remembering:
    """A source whose ledger also knows what the note does."""

    def __init__(self, source: Source, note: Note) -> None:
        self._source = source
        self._note = note

    async def begin(self) -> Cluster:
        cluster = await self._source.begin()
        return replace(cluster, ledger=self._note.added_to(cluster.ledger))

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        return await self._source.read(kind, scopes)


async def look(
    source: Source, report: Report, packages: Sequence[str], note: Note, among: Collection[str] | None = None
) -> Look:
    """Fill the report. Of its entries, only those with the UIDs in `among` become deletable."""
    asked = request(report.settings, packages)
    cluster = await read_cluster(_Remembering(source, note), asked)
    scan.fill(report, cluster, asked)
    left = [install for install in installs(Evidence(cluster, asked)) if install.package in packages]
    staying = {install.package for install in left}
    # A package that is still installed in another namespace is not purged, but this install's orphans go.
    orphans = {
        entry.obj.uid: Approval()
        for entry in report.entries
        if entry.package in staying and entry.verdict in (Verdict.ORPHAN, Verdict.HELD)
        if among is None or entry.obj.uid in among
    }
    entries = report.entries
    gone = set(packages) - staying
    approvals = purge.choose(report, cluster, asked, gone, report.settings.include_likely, among)
    if staying:
        report.entries, approvals = entries, {**approvals, **orphans}
        judge_together(report, cluster, asked, approvals)
    return Look(approvals, left)
