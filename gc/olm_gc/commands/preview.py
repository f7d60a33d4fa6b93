"""`preview`: an uninstall's plan, and the cluster as it would be before any purge. Nothing here writes."""

from dataclasses import replace

from olm_gc.commands import scan
from olm_gc.commands.uninstall import leftovers
from olm_gc.commands.uninstall.plan import everything_checked, work_out
from olm_gc.judge.explanation import explaining
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.impact.walk import Step
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal.choices import Choices
from olm_gc.judge.removal.installs import former_install, installs
from olm_gc.judge.scene import Scene
from olm_gc.judge.whose import programs
from olm_gc.model import kinds
from olm_gc.model.findings import Finding
from olm_gc.model.request import Request, no_grace
from olm_gc.reports import uninstall_fields
from olm_gc.reports.report import Report
from olm_gc.sources.base import Source, read_cluster, read_evidence, read_into
from olm_gc.sources.live import LiveSource
from olm_gc.sources.mirror import Mirror
from olm_gc.sources.predicted import PredictedSource


async def scene_of(source: Source, request: Request) -> Scene:
    if isinstance(source, LiveSource):
        mirror = Mirror(source)
        await mirror.refresh(request)
        return mirror.scene(request)
    cluster = await read_cluster(source, replace(request, of_installed=True), every_workload=True)
    await read_into(cluster, source, (*kinds.JUDGED, kinds.ALL_OTHER_KINDS))
    evidence = Evidence(cluster, request)
    await read_into(
        cluster,
        source,
        list(filter(None, (instance_kind(crd, evidence) for crd in cluster.items(kinds.CRD)))),
    )
    return Scene(Evidence(cluster, request))


async def preview(source: Source, report: Report, package: str) -> None:
    """Fill the report with what would stay of the package, and what would be deleted by itself."""
    # Ignore the grace period: a leftover of an uninstall counts however new it is.
    settings = report.settings.model_copy(update={"grace": 0})
    request = explaining(settings.policy, settings.timing._replace(grace_ends=no_grace))
    scene = await scene_of(source, leftovers.request(settings, [package]))
    before, now = scene.evidence.cluster, Report(settings, None)
    scan.fill(now, await read_evidence(PredictedSource(source, before, ()), request))
    scan.check_packages([package], now)
    with everything_checked():
        leaving = [install for install in installs(scene.evidence) if install.package == package]
        leaving = leaving or [former_install(package, "", scene.evidence)]
    plan = await work_out(source, scene, leaving, Choices(package), Report(settings, None), None)
    with everything_checked():
        uninstall_fields.add_plan(plan.report, plan.removal, plan.left, {}, plan.note.finalizers)
        # Without its CSV, only this still tells which program is the operator's.
        ledger = replace(before.ledger, programs=programs.to_remember(scene.evidence))
    by_itself = [g for g in plan.removal.walk if g.certain and g.root.step is Step.INSTALL]
    report.removed = sorted(map(uninstall_fields.finding_of, by_itself), key=lambda entry: entry.obj.ref)
    report.uninstall = plan.report.uninstall
    if not report.removed:
        report.warnings.append(f"package {package} is not installed, so these are its current leftovers")
    predicted = PredictedSource(source, replace(before, ledger=ledger), [going.obj for going in by_itself])
    scan.fill(report, await read_evidence(predicted, request))

    def is_its_own(entry: Finding) -> bool:
        """What the uninstall newly leaves or breaks counts too, whoever it seems to belong to."""
        named = entry.attribution is not None and package in entry.attribution.packages
        return named or entry.obj.ref not in listed_already

    listed_already = {finding.obj.ref for finding in now.entries}
    report.entries = list(filter(is_its_own, report.entries))
    report.operators = [operator for operator in report.operators if operator.package == package]
    report.previewed = package
