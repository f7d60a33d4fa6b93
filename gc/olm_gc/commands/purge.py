"""Choosing all that uninstalled packages left, for `purge`, `plan` and `uninstall`."""

from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace

from olm_gc.commands import fleet, kept_data, noted, scan, step_choices
from olm_gc.commands.plan import Approvals, judge_together
from olm_gc.commands.plan_file import NEVER_PURGED
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.step_flags import Flags
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import STEPS, Finding, Reason, Verdict
from olm_gc.model.policy import Approval
from olm_gc.model.request import PodReads, Request
from olm_gc.model.settings import Settings
from olm_gc.model.text import series
from olm_gc.reports.report import Report
from olm_gc.sources.base import read_evidence, read_into
from olm_gc.sources.dump.source import DumpSource


def request_for(settings: Settings) -> Request:
    """A purge reads everything that could be a reason to keep a CRD."""
    return replace(settings.request, pods=PodReads.CLUSTER_WIDE, search_all_kinds=True)


def choose(
    report: Report,
    cluster: Cluster,
    request: Request,
    packages: Collection[str],
    include_likely: bool,
    among: Collection[str] | None = None,
) -> Approvals:
    """Narrow the report to what these packages left, and make deletable what a purge deletes of that.

    With `among`, only objects with these UIDs are deleted.
    """
    report.entries = [entry for entry in report.entries if _package_of(entry, packages)]
    approvals = _approvals(report, packages, include_likely=include_likely)
    approvals = {uid: approval for uid, approval in approvals.items() if among is None or uid in among}
    _judge(report, cluster, request, approvals)
    return approvals


def choose_for_purge(
    report: Report, cluster: Cluster, request: Request, *, in_fleet: bool = False
) -> Approvals:
    """For the packages that the request selects, or else every uninstalled one."""
    if report.problems and not report.packages:
        raise UserError(f"cannot tell which packages are installed: {report.problems[0].message}")
    refusals = dict(_installed(report, cluster, request.selection.operators))
    if refusals and not in_fleet:
        raise UserError(next(iter(refusals.values())))
    # It is usual for a package to be installed on some of a fleet's clusters.
    report.warnings += refusals.values()
    report.operators = [operator for operator in report.operators if not operator.installed]
    packages = {operator.package for operator in report.operators} - refusals.keys()
    return choose(report, cluster, request, packages, report.settings.include_likely)


def choose_only_kept_data(report: Report, request: Request) -> bool:
    """An operator that was installed again is not purged, but its saved data can be deleted."""
    installed = {operator.package for operator in report.operators if operator.installed}
    kept = list(filter(kept_data.is_kept, report.entries))
    wanted = set(request.selection.operators)
    if not wanted or not wanted <= installed.intersection(entry.package for entry in kept):
        return False
    report.entries = kept
    return True


def choose_for_plan(report: Report, cluster: Cluster, request: Request) -> Approvals:
    """What a sweep deletes, and what a purge of every uninstalled package does."""
    packages = {operator.package for operator in report.operators if not operator.installed}
    swept = (entry for entry in report.entries if entry.verdict in (Verdict.ORPHAN, Verdict.HELD))
    approvals = {entry.obj.uid: Approval() for entry in swept}
    approvals |= _approvals(report, packages, include_likely=report.settings.include_likely)
    _judge(report, cluster, request, approvals)
    return approvals


def list_homes(report: Report, cluster: Cluster, request: Request, flags: Flags) -> None:
    step_choices.list_homes(report, Evidence(cluster, request), occupied_too=flags.namespaces)


async def with_steps(
    api: Api | None, report: Report, cluster: Cluster, request: Request, approvals: Approvals, flags: Flags
) -> Approvals:
    """Add what the flags ask for to a report whose leftovers have been chosen. A dump has no `api`."""
    list_homes(report, cluster, request, flags)
    if not any(flags):
        return approvals
    return await step_choices.add_steps(
        api, report, cluster, request, approvals, step_choices.wishes_of(report, flags)
    )


async def read_live(api: Api, settings: Settings) -> tuple[Report, Cluster]:
    report, cluster = await noted.read_live(api, settings, request_for(settings))
    scan.check_packages(settings.operator, report)
    return report, cluster


async def from_dump(settings: Settings, flags: Flags) -> Report:
    """What a purge would delete of the cluster that was dumped."""
    source, request = DumpSource(settings.from_file), request_for(settings)
    report, evidence = Report(settings, None, warnings=source.warnings), await read_evidence(source, request)
    cluster = evidence.cluster
    scan.fill(report, evidence)
    scan.check_packages(settings.operator, report)
    approvals = choose_for_purge(report, cluster, request)
    if any(flags):
        await read_into(cluster, source, kinds.JUDGED)
    await with_steps(None, report, cluster, request, approvals, flags)
    return report


async def read_fleet(
    settings: Settings, choose_in: Callable[[Api, Report, Cluster], Awaitable[object]]
) -> list[Report]:
    async def read(api: Api, own: Settings) -> Report:
        report, cluster = await noted.read_live(api, own, request_for(settings))
        await choose_in(api, report, cluster)
        return report

    reports = scan.reports_of(await fleet.visit(settings, read))
    scan.check_packages(settings.operator, *reports)
    return reports


def _judge(report: Report, cluster: Cluster, request: Request, approvals: Approvals) -> None:
    judge_together(report, cluster, request, approvals)
    crds = (entry for entry in report.remains if entry.obj.kind == kinds.CRD.name)
    report.problems = list(dict.fromkeys([*report.problems, *(gap for crd in crds for gap in crd.problems)]))


def _package_of(entry: Finding, packages: Collection[str]) -> str | None:
    claimants = entry.attribution.packages if entry.attribution else ()
    return next((package for package in claimants if package in packages), None)


def _approvals(report: Report, packages: Collection[str], *, include_likely: bool) -> dict[str, Approval]:
    approvals: dict[str, Approval] = {}
    for entry in report.entries:
        package = _package_of(entry, packages)
        if package and (approval := _approval(entry, package, include_likely=include_likely)):
            approvals.setdefault(entry.obj.uid, approval)
    return approvals


def _approval(entry: Finding, package: str, *, include_likely: bool) -> Approval | None:
    """Purging overrules no guard. `include_likely` overrides only doubts about ownership."""
    if kept_data.is_kept(entry):
        return None
    if entry.reason in STEPS:
        return None
    if entry.made:
        return Approval(listed=entry.reason, package=package) if entry.made.proven or include_likely else None
    if entry.verdict is Verdict.REMAINS and entry.reason not in NEVER_PURGED:
        return Approval(listed=entry.reason, package=package)
    if entry.verdict in (Verdict.ORPHAN, Verdict.HELD):
        return Approval(package=package)
    if entry.verdict is Verdict.SUSPECT and include_likely:
        doubts = (objection for objection in entry.objections if objection.reason is Reason.NO_OWNER)
        return Approval(frozenset((doubt.reason, doubt.by) for doubt in doubts), package=package)
    return None


def _installed(report: Report, cluster: Cluster, packages: Collection[str]) -> Iterator[tuple[str, str]]:
    """Those of the packages that cannot be purged, each with why. A later reason is the better one."""
    for operator in report.operators:
        if operator.installed and operator.package in packages:
            where = f" in {series(operator.namespaces, 3)}" if operator.namespaces else ""
            why = (
                f"package {operator.package} is installed{where}, so nothing was deleted; to remove it "
                f"and its leftovers, run olm-gc uninstall {operator.package}"
            )
            yield operator.package, why
    for extension in cluster.items(kinds.EXTENSION):
        if extension.failed_to_install and extension.package and extension.package in packages:
            why = (
                f"{extension.ref} has failed to install package {extension.package}, so nothing was deleted; "
                "if leftovers block it, delete it, purge, and create it again"
            )
            yield extension.package, why
