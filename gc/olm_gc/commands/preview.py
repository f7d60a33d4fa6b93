"""`preview`: the cluster as it would be after an uninstall. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from olm_gc.commands import scan
from olm_gc.judge import uninstall
from olm_gc.judge.explanation import explaining
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import Cluster, Listing, Scopes
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Csv
from olm_gc.model.request import no_grace
from olm_gc.reports.report import Report
from olm_gc.sources.base import Source, read_cluster, read_into


class _Uninstalled:
    """A source without what the uninstall deletes. It answers from the first reading where it can."""

    def __init__(self, source: Source, before: Cluster, removed: Sequence[Finding]) -> None:
        self._source = source
        self._before = before
        self._gone = {uninstall.identity(each.obj) for each in removed}
        self._crds = {name for each in removed if isinstance(each.obj, Csv) for name in each.obj.owned_crds}

    async def begin(self) -> Cluster:
        return replace(self._before, listings={})

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        listing = self._before.listing(kind)
        if listing.scopes is not None:
            listing = await self._source.read(kind, scopes)
        return replace(
            listing,
            items=[self._after(obj) for obj in listing.items if uninstall.identity(obj) not in self._gone],
        )

    def _after(self, obj: Obj) -> Obj:
        """OLM turns off the conversion webhook of a CRD whose CSV it sees deleted."""
        if isinstance(obj, Crd) and obj.spec and obj.name in self._crds:
            return structs.replace(obj, spec=structs.replace(obj.spec, conversion=None))
        return obj


async def preview(source: Source, report: Report, package: str) -> None:
    """Fill the report with what would stay of the package, and what would be deleted by itself."""
    # What an uninstall leaves is left however new it is.
    request = explaining(report.settings.policy, report.settings.timing._replace(grace_ends=no_grace))
    before = await read_cluster(
        source,
        replace(request, selection=request.selection._replace(operators=(package,))),
        every_workload=True,
    )
    await read_into(before, source, uninstall.FOLLOWED)
    now = Report(report.settings, None)
    scan.fill(now, before, request)
    scan.check_packages([package], now)
    try:
        report.removed = uninstall.removed_with(package, Evidence(before, request))
    except UncheckedError as gap:
        raise UserError(f"the uninstall cannot be previewed: {gap.problem.message}") from None
    if not report.removed:
        report.warnings.append(f"package {package} is not installed, so this is what it has left already")
    scan.fill(report, await read_cluster(_Uninstalled(source, before, report.removed), request), request)

    def is_its_own(entry: Finding) -> bool:
        """What the uninstall newly leaves or breaks counts too, whoever it seems to belong to."""
        named = entry.attribution is not None and package in entry.attribution.packages
        return named or entry.obj.ref not in listed_already

    listed_already = {each.obj.ref for each in now.entries}
    report.entries = list(filter(is_its_own, report.entries))
    report.operators = [each for each in report.operators if each.package == package]
    report.previewed = package
