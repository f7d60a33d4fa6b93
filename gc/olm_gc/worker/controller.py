"""The leader's loop. Events mark it dirty, and `reconcile` reads, judges, applies grace and deletes."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import anyio
import structlog

from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.verdicts import judge
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.findings import INVENTORY, Action, Finding, Reason, Verdict, problems_of
from olm_gc.model.objects import Binding, Obj
from olm_gc.model.policy import Approval
from olm_gc.model.request import Request
from olm_gc.reports.report import idle_excludes
from olm_gc.sources.base import read_cluster
from olm_gc.sources.recent import RecentLists
from olm_gc.sources.wakeup import Throttle, Wakeup
from olm_gc.state.breaker_rules import is_tenants
from olm_gc.state.status import LastPass
from olm_gc.worker.backlog import Backlog
from olm_gc.worker.parts import Parts
from olm_gc.worker.reaper import Reaper

log = structlog.get_logger()

# While something cannot be read or watched, everything is judged this often, or at each resync if sooner.
_POLL = 10


@dataclass
class Controller:
    """One for each term as leader."""

    parts: Parts
    reaper: Reaper
    # Called after each `reconcile`, which may have changed the ledger or the status.
    reconciled: Callable[[], None]
    backlog: Backlog = field(default_factory=Backlog)
    # By UID, until when.
    set_aside: dict[str, float] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    last_pass: LastPass | None = None
    # How many objects remain and how many are broken, at the last full pass.
    inventory: dict[str, int] = field(default_factory=dict)
    _wakeup: Wakeup = field(default_factory=Wakeup)
    _full_pass_at: float = 0
    _reads_failed: bool = False
    _excludes_checked: bool = False

    def __post_init__(self) -> None:
        self._recent = RecentLists(self.parts.settings.resync, self.parts.clock)

    def mark_dirty(self, *, everything: bool = False) -> None:
        if everything:
            self._full_pass_at = 0
        self._wakeup.set()

    async def run(self) -> None:
        throttle = Throttle(burst=3)
        while True:
            async with throttle.turn():
                with self.parts.watchdog.watching_pass():
                    requeue_at = await self.reconcile()
                self.reconciled()
            await self._wakeup.wait(requeue_at - self.parts.clock())

    async def reconcile(self) -> float:
        """Returns when to run next, unless an event comes first."""
        parts, backlog = self.parts, self.backlog
        # Most events change no finding. The cache shows that without a request.
        cached = parts.informer.view(parts.ledger.state)
        changed = backlog.nominate(judge(cached, parts.request()))
        unwatched = bool(cached.problems)
        del cached
        due = [*changed, *backlog.take_due(self._times(), parts.clock()), *self.reaper.next_turn(backlog)]
        scope = backlog.with_related(due)
        if parts.clock() >= self._full_pass_at or (scope and self._reads_failed):
            self._full_pass_at = math.inf
            await self._pass(None, idle=not scope)
        elif scope:
            await self._pass(scope)
        now = parts.clock()
        self._track_grace(now)
        parts.metrics.show_findings(backlog.findings, self.set_aside)
        if unwatched or self._reads_failed:
            self._full_pass_at = min(self._full_pass_at, now + min(_POLL, parts.settings.resync))
        if self.reaper.next_turn(backlog):
            return now
        if (uninstall_ends := parts.breaker.state.uninstalling_until) > now:
            self._full_pass_at = min(self._full_pass_at, uninstall_ends)
        return min(self._full_pass_at, backlog.next_due(self._times(), now))

    def _times(self) -> dict[str, float]:
        return self.parts.grace.due() | self.set_aside

    def _orphans(self) -> list[Finding]:
        return [finding for finding in self.backlog.findings.values() if finding.deletable or finding.waiting]

    def _track_grace(self, now: float) -> None:
        # What is set aside gets no ledger entry, so that a tenant cannot grow the ledger without bound.
        self.parts.grace.track(
            [finding for finding in self._orphans() if finding.obj.uid not in self.set_aside], now
        )

    async def _pass(self, scope: Collection[str] | None, *, idle: bool = False) -> None:
        """Judge the objects with these UIDs, or all, and delete those that are due."""
        began, pass_id = anyio.current_time(), secrets.token_hex(4)
        with structlog.contextvars.bound_contextvars(pass_id=pass_id):
            only = dict.fromkeys(scope, Approval()) if scope else None
            request = self.parts.request(only, inventory=only is None)
            source = self._recent.over(self.parts.informer, idle=idle)
            orphans = self._judge(await read_cluster(source, request), request)
            outcomes = await self.reaper.reap(orphans)
            deleted = {uid for uid, finding in outcomes.items() if finding.action is Action.DELETED}
            self.backlog.deleted(deleted)
            self.backlog.failed |= {
                uid: finding.note for uid, finding in outcomes.items() if uid not in deleted
            }
            seconds = round(anyio.current_time() - began, 3)
            log.info("pass done", full=scope is None, deleted=len(deleted), seconds=seconds)
        self.parts.metrics.pass_duration.labels("full" if scope is None else "partial").observe(seconds)
        self.last_pass = LastPass(pass_id, datetime.fromtimestamp(int(self.parts.clock()), UTC), seconds)

    def _judge(self, cluster: Cluster, request: Request) -> list[Finding]:
        """Returns the orphans whose grace is over."""
        parts, backlog, now = self.parts, self.backlog, self.parts.clock()
        parts.ledger.learn(Evidence(cluster, request))
        if parts.informer.problems:
            parts.breaker.rules.see(cluster)
        # The first judgement ignores grace, to learn which objects are orphans and so in grace.
        findings = judge(cluster, request)
        if request.inventory:
            parts.metrics.show_inventory(findings)
            self.inventory = Counter(
                str(finding.verdict) for finding in findings if finding.verdict in INVENTORY
            )
            findings = [finding for finding in findings if finding.verdict not in INVENTORY]
        others = (
            finding for finding in self._orphans() if request.only and finding.obj.uid not in request.only
        )
        orphans = [*others, *(finding for finding in findings if finding.deletable)]
        self._set_aside(orphans, now)
        self._restart_bound_accounts(orphans)
        parts.grace.track([finding for finding in orphans if finding.obj.uid not in self.set_aside], now)
        if waiting := {uid: at for uid, at in self._times().items() if at > now}:
            # What is set aside holds others as if it were in grace, but is still shown as an orphan.
            aside = {finding.obj.uid: finding for finding in findings if finding.obj.uid in self.set_aside}

            def ends(obj: Obj) -> datetime | None:
                return datetime.fromtimestamp(waiting[obj.uid], UTC) if obj.uid in waiting else None

            again = judge(cluster, parts.request(request.only, timing=parts.timing(ends, ends)))
            findings = [aside.get(finding.obj.uid, finding) for finding in again]
        # What could not be listed is not gone: a failure must never look like zero leftovers.
        unlisted = [
            replace(
                finding, verdict=Verdict.UNKNOWN, reason=Reason.GUARD_UNKNOWN, deletable=False, waiting=False
            )
            for finding in backlog.findings.values()
            if cluster.listing(kinds.BY_NAME[finding.obj.kind]).problem
        ]
        for entry in backlog.record([*unlisted, *findings], request.only, now):
            said = {"verdict": entry.verdict, "reason": entry.reason, "message": entry.message}
            log.info("judged", object=str(entry.obj.ref), **said)
        self._publish(cluster, request)
        return [
            finding for finding in findings if finding.deletable and finding.obj.uid not in self.set_aside
        ]

    def _restart_bound_accounts(self, orphans: list[Finding]) -> None:
        """Restart an account's grace while it is bound: a token in use is noticed only once it stops working.

        Otherwise a worker that has been paused, or only reporting, would delete binding and account at once.
        """
        if self.parts.settings.unseen_token_grace > self.parts.settings.grace:
            bindings = (orphan.obj for orphan in orphans if isinstance(orphan.obj, Binding))
            bound = {account for binding in bindings for account in binding.all_accounts}
            unseen = (orphan.obj for orphan in orphans if orphan.tokens_unseen)
            self.parts.grace.reset([account.uid for account in unseen if account.ref in bound])

    def _set_aside(self, orphans: list[Finding], now: float) -> None:
        breaker, before = self.parts.breaker, self.set_aside
        self.set_aside = breaker.rules.set_aside(breaker.state, orphans, now)
        for finding in orphans:
            if finding.obj.uid in self.set_aside and finding.obj.uid not in before:
                log.warning("set aside", object=str(finding.obj.ref), owner=finding.group)

    def _publish(self, cluster: Cluster, request: Request) -> None:
        metrics, findings = self.parts.metrics, list(self.backlog.findings.values())
        metrics.show_findings(self.backlog.findings, self.set_aside)
        # A tenant can label an account with an owner that cannot be checked. Only that account is unknown.
        problems = problems_of(cluster, [finding for finding in findings if not is_tenants(finding)])
        for problem in set(problems) - set(self.problems):
            log.warning("pass incomplete", resource=problem.resource, error=problem.message)
        self.problems, self._reads_failed = problems, bool(cluster.problems)
        metrics.complete.set(not problems)
        if request.only is None and not problems:
            metrics.last_success.set(self.parts.clock())
        if not (cluster.problems or self._excludes_checked):
            self._excludes_checked = True
            for text in idle_excludes(cluster, findings, request.policy):
                log.warning("exclude matches nothing", exclude=text)
