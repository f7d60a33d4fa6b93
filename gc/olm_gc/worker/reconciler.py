"""The leader's loop: judge what is due, run the clocks, and reap."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import anyio
import structlog

from olm_gc.delete.deleter import BACKUP_FAILURE, Deleter
from olm_gc.delete.verify import Verifier
from olm_gc.judge.evidence import Evidence
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding, Reason, Verdict, problems_of
from olm_gc.model.policy import Policy
from olm_gc.model.settings import Settings
from olm_gc.sources.base import read_cluster
from olm_gc.sources.cache import WatchCache
from olm_gc.sources.live import LiveSource
from olm_gc.sweep.report import idle_excludes
from olm_gc.worker.breaker import TrippedError
from olm_gc.worker.hooks import BackupError, WorkerHooks
from olm_gc.worker.metrics import UNVERIFIED
from olm_gc.worker.queue import OwnerQueue
from olm_gc.worker.state_writer import StateWriter

log = structlog.get_logger()

# Keys in the queue that are no owner's.
_RESYNC = "resync"
_FAILED_READS = "failed reads"
_LONGEST_READ_RETRY = 10
_LAST_EVENTS_TIMEOUT = 0.5


@dataclass
class Reconciler:
    api: Api
    settings: Settings
    policy: Policy
    cache: WatchCache
    hooks: WorkerHooks
    books: StateWriter
    queue: OwnerQueue
    findings: dict[str, Finding] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    _excludes_checked: bool = False

    async def run(self) -> None:
        self.queue.add(_FAILED_READS)
        self.queue.add(_RESYNC, self.settings.resync)
        try:
            while True:
                due = await self.queue.take()
                if _RESYNC in due:
                    self.queue.add(_RESYNC, self.settings.resync)
                    self.books.review()
                await self._pass(resync=_RESYNC in due)
        finally:
            self.findings, self.problems = {}, []
            self.hooks.metrics.show_leftovers([])
            self.hooks.metrics.complete.set(0)

    def poll(self) -> None:
        """Soon read live what could not be read or watched."""
        self.queue.add(_FAILED_READS, min(_LONGEST_READ_RETRY, self.settings.resync))

    def forget_all_but(self, uids: Collection[str]) -> None:
        if gone := self.findings.keys() - uids:
            self.findings = {uid: each for uid, each in self.findings.items() if uid not in gone}
            self.hooks.metrics.show_leftovers(self.findings.values())

    async def _pass(self, *, resync: bool) -> None:
        memory = self.hooks.memory
        if resync:
            self.cache.rediscover()
        cluster = await read_cluster(
            LiveSource(self.api, memory.load_state) if resync else self.cache, self.policy
        )
        self.cache.bypass(kind for kind, listing in cluster.listings.items() if listing.problem)
        # Otherwise the watches have shown all this, and what came after.
        if resync or self.cache.problems:
            memory.learn(Evidence(cluster, self.policy))
            self.hooks.breaker.rules.see(cluster)
        findings = judge(cluster, self.policy)
        memory.keep_time([finding for finding in findings if finding.deletable])
        policy = replace(self.policy, young=memory.young)
        if any(finding.deletable and memory.young(finding.obj) for finding in findings):
            findings = judge(cluster, policy)
        self._publish(cluster, findings)
        if cluster.problems or self.cache.problems:
            self.poll()
        del cluster
        stuck = await self._reap(findings, policy)
        self.books.changed()
        self._schedule(findings, stuck)

    def _publish(self, cluster: Cluster, findings: list[Finding]) -> None:
        metrics = self.hooks.metrics
        # What could not be listed has not gone: a failure must never look like zero leftovers.
        unseen = {
            uid: replace(each, verdict=Verdict.UNKNOWN, reason=Reason.GUARD_UNKNOWN)
            for uid, each in self.findings.items()
            if cluster.listing(kinds.BY_NAME[each.obj.kind]).problem
        }
        for each in findings:
            old = self.findings.get(each.obj.uid)
            if old is None or (old.verdict, old.reason) != (each.verdict, each.reason):
                self.queue.start_over(each.group)
                log.info(
                    "judged",
                    object=str(each.obj.ref),
                    verdict=each.verdict,
                    reason=each.reason,
                    message=each.message,
                )
        self.findings = unseen | {each.obj.uid: each for each in findings}
        metrics.show_leftovers(self.findings.values())
        problems = problems_of(cluster, findings)
        for problem in set(problems) - set(self.problems):
            log.warning("pass incomplete", resource=problem.resource, error=problem.message)
        self.problems = problems
        metrics.complete.set(not problems)
        if not problems:
            metrics.last_success.set(time.time())
        if not (cluster.problems or self._excludes_checked):
            self._excludes_checked = True
            for text in idle_excludes(cluster, findings, self.policy):
                log.warning("exclude matches nothing", exclude=text)

    async def _reap(self, findings: list[Finding], policy: Policy) -> list[Finding]:
        """Returns the orphans that should be tried again."""
        orphans = [finding for finding in findings if finding.deletable]
        if self.settings.dry_run or self.books.surely_tripped or not orphans:
            return []
        verifier = Verifier(self.api, policy, self.hooks.memory.load_state)
        deleter = Deleter(verifier, self.hooks, self.settings.qps)
        failure = ""
        try:
            await deleter.delete(orphans)
        except TrippedError:
            # The breaker has logged it, and `resume` queues everything again.
            pass
        except UserError as error:
            log.error("deleting stopped", error=str(error))
            failure = BACKUP_FAILURE if isinstance(error, BackupError) else UNVERIFIED
        finally:
            await self._announce()
        self.hooks.memory.stop_clocks(deleter.no_longer_orphans)
        deleted = {uid for uid, each in deleter.outcomes.items() if each.action is Action.DELETED}
        left = [each for uid, each in deleter.outcomes.items() if uid not in deleted]
        for each in left:
            if each.action is Action.NONE and (cause := failure or (deleter.problems and UNVERIFIED)):
                self.hooks.metrics.failures.labels(each.obj.kind, cause).inc()
        for problem in dict.fromkeys(deleter.problems):
            log.warning("cannot verify before deleting", resource=problem.resource, error=problem.message)
        failed = {problem.resource for problem in deleter.problems}
        self.cache.bypass(kind for kind in kinds.JUDGED if kind.plural in failed)
        self.forget_all_but(self.findings.keys() - deleted)
        return left

    async def _announce(self) -> None:
        """Briefly also while shutting down, as nothing would announce these deletions later."""
        stopping = anyio.current_effective_deadline() == -math.inf
        with anyio.move_on_after(_LAST_EVENTS_TIMEOUT if stopping else None, shield=stopping):
            await self.hooks.announce()

    def _schedule(self, findings: list[Finding], stuck: list[Finding]) -> None:
        memory = self.hooks.memory
        for each in findings:
            if each.waiting and each.reason is Reason.GRACE:
                self.queue.add(each.group, memory.grace_left(each.obj) + 0.01)
        # No watch says when a workload goes. Protection and doubt end only by a change that one does show.
        held = (
            each
            for each in findings
            if each.verdict in (Verdict.HELD, Verdict.UNKNOWN)
            and not each.waiting
            and each.reason is not Reason.PROTECTED
        )
        self.queue.retry({each.group for each in (*held, *stuck)})
