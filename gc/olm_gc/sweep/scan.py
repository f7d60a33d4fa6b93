"""Reading and judging a cluster, a fleet or a dump. Nothing here writes."""

from collections.abc import Sequence

import anyio

from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api, connect
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model.cluster import Cluster, Problem, StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.findings import problems_of
from olm_gc.model.policy import Policy
from olm_gc.model.settings import Settings
from olm_gc.sources.base import Source, read_cluster
from olm_gc.sources.dump import DumpSource
from olm_gc.sources.live import LiveSource
from olm_gc.state.stored import load_state
from olm_gc.sweep.report import Origin, Report, idle_excludes

_CONCURRENT_CLUSTERS = 16


class ReachableSource(LiveSource):
    """For commands, which should say in one line that there is no cluster to talk to."""

    def __init__(self, api: Api, settings: Settings) -> None:
        self._state_namespace = settings.state_namespace
        super().__init__(api, self._load_if_reachable)

    async def _load_if_reachable(self) -> StoredState:
        error = self.discovery.error
        if error and (error.code == 401 or isinstance(error, SilenceError | UnreachableError)):
            raise UserError(f"cannot use {self.api.server} (context {self.api.context}): {error.cause}")
        return await load_state(self.api, self._state_namespace)


async def _report(source: Source, report: Report, policy: Policy) -> tuple[Report, Cluster]:
    cluster = await read_cluster(source, policy)
    report.findings = judge(cluster, policy)
    report.problems = problems_of(cluster, report.findings)
    report.warnings += cluster.ledger.warnings
    report.halt = cluster.ledger.halt
    if cluster.ledger.problem and cluster.ledger.problem not in report.problems:
        report.warnings.append(cluster.ledger.problem.message)
    idle = idle_excludes(cluster, report.findings, policy)
    report.warnings += (f"the exclude {text} matches nothing" for text in idle)
    if policy.owners and not report.findings:
        report.warnings.append("no leftover has an owner that matches --owner")
    return report, cluster


async def scan(api: Api, settings: Settings, policy: Policy) -> tuple[Report, Cluster]:
    report, cluster = await _report(ReachableSource(api, settings), Report(settings, None), policy)
    uid = ""
    try:
        uid = await api.cluster_uid()
    except ApiError as error:
        report.warnings.append(f"this report cannot serve as a plan: {error}")
    report.origin = Origin(api.context, api.server, uid)
    return report, cluster


async def scan_dump(settings: Settings) -> Report:
    source = DumpSource(settings.from_file)
    return (await _report(source, Report(settings, None, warnings=source.warnings), settings.policy))[0]


async def scan_fleet(settings: Settings, contexts: Sequence[str]) -> list[Report]:
    reports: dict[str, Report] = {}
    limiter = anyio.CapacityLimiter(_CONCURRENT_CLUSTERS)

    async def one(context: str) -> None:
        own = settings.model_copy(update={"context": (context,), "all_contexts": False})
        try:
            async with limiter, connect(own) as api:
                reports[context], _ = await scan(api, own, own.policy)
        except UserError as error:
            reports[context] = Report(own, Origin(context), problems=[Problem("cluster", str(error))])

    async with anyio.create_task_group() as group:
        for context in contexts:
            group.start_soon(one, context)
    return [reports[context] for context in contexts]
