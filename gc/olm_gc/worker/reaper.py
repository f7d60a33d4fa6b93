"""The worker's side of a deletion: its order, backups, the breaker, the Lease, metrics and Events."""

import math
from collections.abc import Mapping, Sequence

import anyio
import structlog

from olm_gc.backup.backup_format import Saved
from olm_gc.backup.configmap_store import BackupError, BackupStore
from olm_gc.delete.deleter import Deleter
from olm_gc.delete.hooks import audit
from olm_gc.delete.verify import Verifier
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action, Finding
from olm_gc.model.objects import Binding
from olm_gc.state.breaker_rules import Nominee, TrippedError, is_tenants
from olm_gc.worker.backlog import Backlog
from olm_gc.worker.events import Events
from olm_gc.worker.metrics import UNVERIFIED
from olm_gc.worker.parts import Parts

log = structlog.get_logger()

# The most accounts of one namespace that a turn deletes. Each is held whole for its backup: up to 1.5 MiB.
_TURN = 10
_SHUTDOWN_TIMEOUT = 1


class Reaper:
    """Also the worker's `DeleteHooks`.

    A tenant can make the deletion of its own accounts slow, or fail. So accounts that a tenant could have
    forged are deleted apart from everything else, and namespaces take turns, one in each pass.
    """

    def __init__(self, parts: Parts, backups: BackupStore) -> None:
        self._parts = parts
        self._backups = backups
        self._events = Events(parts.configmaps, parts.clock)
        # The UIDs that wait in each namespace. The first namespace is next.
        self._turns: dict[str, set[str]] = {}
        self._due: dict[str, float] = {}

    def next_turn(self, backlog: Backlog) -> list[Finding]:
        waiting = {namespace: uids & backlog.findings.keys() for namespace, uids in self._turns.items()}
        self._turns = {namespace: uids for namespace, uids in waiting.items() if uids}
        return [backlog.findings[uid] for uid in next(iter(self._turns.values()), ())]

    async def reap(self, orphans: Sequence[Finding]) -> dict[str, Finding]:
        """Returns the outcome of each that was tried, by UID."""
        parts = self._parts
        # Without its watch, only an attempt to delete shows that the breaker was resumed.
        stopped = (parts.breaker.trip or parts.breaker.uninstalling) and not parts.breaker_watch.problem
        if parts.settings.dry_run or stopped:
            self._turns = {}
            return {}
        bound = {
            ref for finding in orphans if isinstance(finding.obj, Binding) for ref in finding.obj.accounts
        }
        apart = {
            finding.obj.uid: finding
            for finding in orphans
            if is_tenants(finding) and finding.obj.ref not in bound
        }
        for uid, entry in apart.items():
            self._turns.setdefault(entry.obj.namespace, set()).add(uid)
        outcomes = await self._delete([finding for finding in orphans if finding.obj.uid not in apart])
        if namespace := next(iter(self._turns), None):
            uids = list(self._turns.pop(namespace) & apart.keys())
            self._turns[namespace] = set(uids[_TURN:])
            outcomes |= await self._delete([apart[uid] for uid in uids[:_TURN]])
        return outcomes

    async def _delete(self, orphans: Sequence[Finding]) -> dict[str, Finding]:
        if not orphans:
            return {}
        parts, failure = self._parts, ""
        timing = parts.timing(parts.grace.ends, parts.grace.ends_with_unseen_tokens)
        verifier = Verifier(
            parts.configmaps.api,
            parts.settings.policy,
            timing,
            parts.ledger.live_state,
            cached=parts.informer.cached,
        )
        deleter = Deleter(parts.configmaps.api, verifier, self, parts.settings.qps)
        self._due = parts.grace.due()
        try:
            await deleter.delete(orphans)
        except TrippedError:
            pass  # The breaker has logged it.
        except UserError as error:
            log.error("deleting stopped", error=str(error))
            failure = Failure.BACKUP if isinstance(error, BackupError) else UNVERIFIED
        finally:
            await self._finish()
        parts.grace.reset(deleter.dropped)
        for finding in deleter.outcomes.values():
            if finding.action is Action.NONE and (cause := failure or (deleter.problems and UNVERIFIED)):
                parts.metrics.failures.labels(finding.obj.kind, cause).inc()
        for problem in dict.fromkeys(deleter.problems):
            log.warning("cannot verify before deleting", resource=problem.resource, error=problem.message)
        # A watch that is still open would hide from the next pass that listing fails.
        failed = {problem.resource for problem in deleter.problems}
        # If the server contradicts the cache, a watch may have missed a reinstall. Grace would then run
        # while the owner exists. A tenant can cause a contradiction at will, so its accounts do not count.
        spared = (deleter.outcomes[uid] for uid, dropped in deleter.dropped.items() if not dropped.gone)
        stale = not failed and not all(map(is_tenants, spared))
        parts.informer.relist(kind for kind in kinds.JUDGED if stale or kind.plural in failed)
        return deleter.outcomes

    async def _finish(self) -> None:
        """Briefly also while shutting down, as nothing would announce these deletions later."""
        stopping = anyio.current_effective_deadline() == -math.inf
        with anyio.move_on_after(_SHUTDOWN_TIMEOUT if stopping else None, shield=stopping):
            try:
                await self._backups.settle()
            except UserError as error:
                log.warning("cannot record history", error=str(error))
            await self._events.flush()

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        return await self._backups.write(saved)

    async def admit(self, batch: Sequence[Finding]) -> int:
        grace, now = self._parts.grace, self._parts.clock()
        if any(grace.young(finding.obj) for finding in batch):
            return 0
        nominees = [Nominee(finding, grace.since(finding.obj.uid, now)) for finding in batch]
        admitted = await self._parts.breaker.admit(nominees)
        self._backups.sending(batch[:admitted])
        return admitted

    def check(self) -> None:
        self._parts.elector.check()

    def record(self, finding: Finding, failure: Failure | None) -> None:
        metrics, backup = self._parts.metrics, self._backups.record(finding, failure)
        audit(finding, backup)
        if finding.action is Action.DELETED:
            metrics.reaped.labels(finding.obj.kind, finding.rule).inc()
            metrics.delay.observe(max(0, self._parts.clock() - self._due[finding.obj.uid]))
            self._events.add(finding.group, backup)
        else:
            metrics.failures.labels(finding.obj.kind, failure).inc()
        if failure is Failure.FORBIDDEN:
            self._parts.breaker.rules.uncount(finding)

    def refused(self, finding: Finding) -> None:
        self._backups.refused(finding)
