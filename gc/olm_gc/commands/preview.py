"""`preview`: the cluster as it would be after an uninstall. Nothing here writes."""

from dataclasses import replace

from olm_gc.commands import scan
from olm_gc.judge.explanation import explaining
from olm_gc.judge.packages import programs
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.removal import cascade
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.request import no_grace
from olm_gc.reports.report import Report
from olm_gc.sources.base import Source, read_cluster, read_into
from olm_gc.sources.predicted import PredictedSource


async def preview(source: Source, report: Report, package: str) -> None:
    """Fill the report with what would stay of the package, and what would be deleted by itself."""
    # What an uninstall leaves is left however new it is.
    request = explaining(report.settings.policy, report.settings.timing._replace(grace_ends=no_grace))
    before = await read_cluster(
        source,
        replace(request, selection=request.selection._replace(operators=(package,)), of_installed=True),
        every_workload=True,
    )
    await read_into(before, source, cascade.FOLLOWED)
    now = Report(report.settings, None)
    scan.fill(now, before, request)
    scan.check_packages([package], now)
    try:
        evidence = Evidence(before, request)
        report.removed = cascade.removed_with(package, evidence)
        # Without its CSV, only this still tells which program is the operator's.
        before.ledger = replace(before.ledger, programs=programs.to_remember(evidence))
    except UncheckedError as gap:
        raise UserError(f"the uninstall cannot be previewed: {gap.problem.message}") from None
    if not report.removed:
        report.warnings.append(f"package {package} is not installed, so this is what it has left already")
    predicted = PredictedSource(source, before, [entry.obj for entry in report.removed])
    scan.fill(report, await read_cluster(predicted, request), request)

    def is_its_own(entry: Finding) -> bool:
        """What the uninstall newly leaves or breaks counts too, whoever it seems to belong to."""
        named = entry.attribution is not None and package in entry.attribution.packages
        return named or entry.obj.ref not in listed_already

    listed_already = {finding.obj.ref for finding in now.entries}
    report.entries = list(filter(is_its_own, report.entries))
    report.operators = [operator for operator in report.operators if operator.package == package]
    report.previewed = package
