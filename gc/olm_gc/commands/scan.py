"""Reading and judging a cluster, a fleet or a dump. Nothing here writes."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

from olm_gc.commands import fleet
from olm_gc.judge import inventory
from olm_gc.judge.inventory.operators import operators
from olm_gc.judge.packages import bundles
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.removal.dependencies import unrequired_dependencies
from olm_gc.judge.verdicts import judge_evidence
from olm_gc.kube.api import Api, connect
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.errors import InputError, nearest
from olm_gc.model.findings import Reason, problems_of
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports.report import Origin, Report, idle_excludes
from olm_gc.reports.schema import NotSeen
from olm_gc.sources.base import Source, read_evidence
from olm_gc.sources.head_start import with_head_start
from olm_gc.sources.reachable import ReachableSource

# Decides which of a report's entries are to be deleted.
Choose = Callable[[Report, Cluster, Request], object]

_STALLED_AFTER = timedelta(minutes=1)


def unmatched_exclude(pattern: str) -> str:
    return f"the exclude {pattern} matches nothing"


def _warnings(evidence: Evidence, report: Report) -> Iterator[str]:
    cluster, policy = evidence.cluster, evidence.policy
    yield from cluster.ledger.warnings
    if cluster.ledger.problem and cluster.ledger.problem not in report.problems:
        yield cluster.ledger.problem.message
    yield from bundles.warnings(evidence)
    found = cluster.listing(kinds.BUNDLE)
    if not (found.items or found.problem or set(policy.catalog_namespaces) <= found.denied) and any(
        finding.reason is Reason.NO_OWNER for finding in report.findings
    ):
        fix = (
            "add that namespace's ConfigMaps to the dump"
            if cluster.from_dump
            else "check --catalog-namespaces"
        )
        yield (
            f"no bundle was found in {series(policy.catalog_namespaces)} to show who owns the suspects; {fix}"
        )
    yield from inventory.warnings(evidence)
    yield from map(unmatched_exclude, idle_excludes(cluster, report.entries, policy))
    if evidence.request.selection.owners and not report.findings:
        passes = (
            ", so --fail-on-orphans passes; check its spelling" if report.settings.fail_on_orphans else ""
        )
        yield f"no leftover has an owner that matches --owner{passes}"
    if report.settings.fail_on_orphans and (waiting := sum(found.waiting for found in report.findings)):
        yield f"--fail-on-orphans ignores {counted(waiting, 'leftover')} within grace; pass --grace 0s"
    if not cluster.from_dump:
        yield from _stalled_deletions(cluster, report.generated_at)


def _not_seen(cluster: Cluster) -> Iterator[NotSeen]:
    # Every cluster has this role, so a dump without it was taken without RBAC.
    if cluster.from_dump and all(role.name != "cluster-admin" for role in cluster.items(kinds.CLUSTER_ROLE)):
        yield NotSeen(kinds.CLUSTER_ROLE.resource)
    for kind, listing in cluster.listings.items():
        if kind.informational and (listing.denied or listing.problem):
            yield NotSeen(kind.resource, f"list {kind.resource}" if listing.denied else None)


def _stalled_deletions(cluster: Cluster, now: datetime) -> Iterator[str]:
    stalled = [
        str(obj.ref)
        for kind in kinds.COLLECTED
        for obj in cluster.items(kind)
        if obj.deleted and now - (obj.metadata.deletion_timestamp or now) > _STALLED_AFTER
    ]
    if stalled:
        yield (
            f"Kubernetes' garbage collector has not finished deleting {series(stalled, 3)}. Until it "
            "does, they remain in effect; check kube-controller-manager, and any broken APIService or "
            "webhook"
        )


def _name_operators(report: Report, evidence: Evidence) -> None:
    wanted = evidence.request.selection.operators
    try:
        report.operators, doubts = operators(evidence, report.entries)
    except UncheckedError as gap:
        report.warnings.append(f"operators cannot be listed, because {gap.problem.message}")
        if wanted and gap.problem not in report.problems:
            report.problems.append(gap.problem)
        return
    report.problems += (problem for problem in doubts if problem not in report.problems)
    report.packages = [operator.package for operator in report.operators]
    report.operators = [operator for operator in report.operators if not wanted or operator.package in wanted]


def check_packages(wanted: Sequence[str], *reports: Report) -> None:
    """Refuse a package of which no cluster has a trace, unless a read failed."""
    known = [package for report in reports for package in report.packages]
    for package in (name for name in wanted if name not in known and all(r.complete for r in reports)):
        raise InputError(unknown_package(package, known))


def unknown_package(package: str, known: Sequence[str]) -> str:
    near = nearest(package, known) or next((name for name in known if package in name), None)
    fix = f"did you mean {near!r}?" if near else "olm-gc operators lists those that it has"
    return f"the cluster has no trace of a package {package!r}; {fix}"


def fill(report: Report, evidence: Evidence) -> None:
    """Judge a cluster that has been read, into the report."""
    cluster, request = evidence.cluster, evidence.request
    report.entries = judge_evidence(evidence)
    report.problems = problems_of(cluster, report.findings)
    report.halt = cluster.ledger.halt
    # A dump that lacks a kind says nothing about it. A live cluster that does not serve one has none.
    whole = (
        kind
        for kind, listing in cluster.listings.items()
        if (listing.served or not cluster.from_dump) and listing.scopes is None
    )
    failed = {kind for kind, listing in cluster.listings.items() if listing.problem or listing.denied}
    report.read = sorted(kind.name for kind in whole if kind not in failed and not kind.view_of)
    report.not_seen = list(_not_seen(cluster))
    report.warnings += _warnings(evidence, report)
    if request.only is None:
        _name_operators(report, evidence)
        with suppress(UncheckedError):
            report.unrequired = unrequired_dependencies(evidence)


async def origin_of(api: Api, report: Report) -> Origin:
    uid = ""
    try:
        uid = await api.cluster_uid()
    except ApiError as error:
        report.warnings.append(f"this report cannot serve as a plan: {error}")
    return Origin(api.context, api.server, uid, await api.user())


async def read_live(api: Api, settings: Settings, request: Request) -> tuple[Report, Cluster]:
    async def read_and_judge(source: Source) -> tuple[Report, Cluster]:
        report, evidence = Report(settings, None), await read_evidence(source, request)
        fill(report, evidence)
        report.origin = await origin_of(api, report)
        return report, evidence.cluster

    return await with_head_start(ReachableSource(api, settings), read_and_judge)


async def scan(api: Api, settings: Settings, request: Request) -> tuple[Report, Cluster]:
    report, cluster = await read_live(api, settings, request)
    check_packages(request.selection.operators if request.only is None else (), report)
    return report, cluster


def _open_dump(settings: Settings) -> tuple[Source, Report]:
    # Imported only now, so that a live sweep starts sooner.
    from olm_gc.sources.dump.source import DumpSource  # noqa: PLC0415

    dump = DumpSource(settings.from_file)
    return dump, Report(settings, None, warnings=dump.warnings)


@asynccontextmanager
async def reading(settings: Settings) -> AsyncIterator[tuple[Source, Report]]:
    """The dump or the live cluster that the settings name, and an empty report on it."""
    if settings.from_file:
        yield _open_dump(settings)
        return
    async with connect(settings) as api:
        report = Report(settings, None)
        yield ReachableSource(api, settings), report
        report.origin = await origin_of(api, report)


async def read_dump(settings: Settings, request: Request) -> tuple[Report, Cluster]:
    source, report = _open_dump(settings)
    evidence = await read_evidence(source, request)
    fill(report, evidence)
    check_packages(request.selection.operators, report)
    return report, evidence.cluster


async def scan_fleet(settings: Settings, request: Request, choose: Choose = lambda *_: None) -> list[Report]:
    async def scan_one(api: Api, own: Settings) -> Report:
        report, cluster = await read_live(api, own, request)
        choose(report, cluster, request)
        return report

    reports = reports_of(await fleet.visit(settings, scan_one))
    check_packages(settings.operator, *reports)
    return reports


def reports_of(visits: Sequence[fleet.Visit[Report]]) -> list[Report]:
    """A cluster that failed gets an incomplete report, which says why."""
    return [
        visit.result
        or Report(visit.settings, Origin(visit.context), problems=[Problem("cluster", visit.error)])
        for visit in visits
    ]
