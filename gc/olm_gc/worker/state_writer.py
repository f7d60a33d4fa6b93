"""Storing the ledger, the known owners and the status. It runs beside the controller, so neither waits."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import anyio
import structlog

from olm_gc import __version__
from olm_gc.backup.configmap_store import BackupStore
from olm_gc.model.errors import UserError
from olm_gc.sources.wakeup import Backoff, Wakeup
from olm_gc.state import status
from olm_gc.state.breaker_rules import is_tenants
from olm_gc.worker.controller import Controller
from olm_gc.worker.parts import Parts

log = structlog.get_logger()

# Changes within this many seconds are stored together.
_SETTLE = 0.25


class StateWriter:
    """One for each term as leader."""

    def __init__(self, parts: Parts, controller: Controller, backups: BackupStore) -> None:
        self._parts = parts
        self._controller = controller
        self._backups = backups
        self._status = status.StatusStore(parts.configmaps, parts.settings)
        self._wakeup = Wakeup()
        self._review = True
        # Empty once everything has been stored, for as long as writing works.
        self.problem = "the ledger is not stored yet"

    def changed(self, *, review: bool = False) -> None:
        """With `review`, also repair whatever is stored, and prune backups."""
        self._review |= review
        self._wakeup.set()

    async def open(self) -> bool:
        """Returns whether a worker may have run here before. If this fails, `run` tries again."""
        found = True
        with suppress(UserError):
            found = await self._parts.ledger.load(self._parts.informer)
            await self._parts.breaker.admit()
        return found

    async def run(self) -> None:
        backoff = Backoff(0.5, 5)
        while True:
            review, self._review = self._review, False
            try:
                await self._store(review=review)
                self.problem = ""
                backoff.reset()
            except UserError as error:
                if str(error) != self.problem:
                    log.error("cannot store state", error=str(error))
                self.problem, self._review = str(error), True
            await self._wakeup.wait(backoff.next() if self.problem else math.inf)
            await anyio.sleep(_SETTLE)

    async def _store(self, *, review: bool) -> None:
        parts, own, breaker = self._parts, self._parts.ledger, self._parts.breaker
        if review or own.unsaved:
            # Loading first keeps us from overwriting a ledger that etcd's restore has brought back.
            before = own.saved
            await own.load(parts.informer)
            if own.saved != before:
                self._controller.mark_dirty(everything=before is None)
            await own.save()
            parts.metrics.tracked.set(sum(bool(entry.installers) for entry in (own.saved or {}).values()))
        if review or not breaker.rules.known_owners.items() <= breaker.state.owners.items():
            await breaker.admit()
        await self._status.publish(self._current_status(), again=review)
        if review and not parts.settings.dry_run:
            try:
                await self._backups.maintain(parts.settings.backup_retention)
            except UserError as error:
                log.warning("cannot prune backups", error=str(error))

    def _current_status(self) -> status.Status:
        controller, findings = self._controller, self._controller.backlog.findings

        def items(times: Mapping[str, float]) -> list[status.Item]:
            return [
                status.Item(
                    *finding.obj.ref, finding.group, datetime.fromtimestamp(math.ceil(times[uid]), UTC)
                )
                for uid, finding in findings.items()
                if uid in times
            ]

        due = self._parts.grace.due()
        failed = [(findings[uid], why) for uid, why in controller.backlog.failed.items() if uid in findings]
        # Objects that a tenant could have forged come last, so that they cannot push others off the list.
        failed.sort(key=lambda pair: (is_tenants(pair[0]), pair[0].obj.ref))
        return status.Status(
            self._parts.elector.identity,
            __version__,
            self._parts.settings.dry_run,
            controller.last_pass,
            [problem.message for problem in controller.problems],
            dict(Counter(str(finding.verdict) for finding in findings.values())),
            inventory=dict(controller.inventory),
            waiting=items(
                {uid: due[uid] for uid, finding in findings.items() if finding.waiting and uid in due}
            ),
            set_aside=items(controller.set_aside),
            not_deleted=[f"{finding.obj.ref}: {why}" for finding, why in failed],
        )
