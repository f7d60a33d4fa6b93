"""Reading a cluster together with what earlier uninstalls noted of it, which the cluster no longer shows."""

from contextlib import suppress
from dataclasses import replace

from olm_gc.backup import uninstall_notes
from olm_gc.commands import scan
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import Cluster
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.reports.report import Report
from olm_gc.sources.base import read_evidence
from olm_gc.sources.reachable import ReachableSource


class NotedSource(ReachableSource):
    async def begin(self) -> Cluster:
        cluster, uid = await super().begin(), ""
        # The report says so if the cluster cannot be identified.
        with suppress(ApiError):
            uid = await self.api.cluster_uid()
        notes = uninstall_notes.read_all(self._settings, uid)
        return replace(cluster, ledger=uninstall_notes.added_to(cluster.ledger, notes))


async def read_live(api: Api, settings: Settings, request: Request) -> tuple[Report, Cluster]:
    report = Report(settings, None)
    evidence = await read_evidence(NotedSource(api, settings), request)
    scan.fill(report, evidence)
    report.origin = await scan.origin_of(api, report)
    return report, evidence.cluster
