"""The worker's side of a deletion: backups, the breaker, the Lease, metrics and Events."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import structlog

from olm_gc.delete.deleter import FORBIDDEN
from olm_gc.delete.hooks import audit
from olm_gc.judge.evidence import grouped
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding
from olm_gc.model.kinds import CONFIG_MAP, EVENT
from olm_gc.model.text import counted, series
from olm_gc.state.backup_format import Saved
from olm_gc.state.backup_maps import BackupMaps
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.worker.breaker import Breaker, Nominee
from olm_gc.worker.lease import Elector
from olm_gc.worker.memory import Memory
from olm_gc.worker.metrics import Metrics

log = structlog.get_logger()

# An owner's objects may go in several passes. Within this many seconds they share one Event.
_EVENT_LIFE = 600
_TOO_LARGE = (413, 422)


class BackupError(UserError):
    pass


class _Event(NamedTuple):
    name: str
    at: float
    reaped: int
    backups: tuple[str, ...]


@dataclass
class WorkerHooks:
    configmaps: ConfigMaps
    breaker: Breaker
    elector: Elector
    memory: Memory
    metrics: Metrics
    _backups: dict[str, str] = field(default_factory=dict)
    _due: dict[str, float] = field(default_factory=dict)
    _reaped: list[Finding] = field(default_factory=list)
    _events: dict[str, _Event] = field(default_factory=dict)

    async def back_up(self, saved: Sequence[Saved]) -> Mapping[str, str]:
        refused: dict[str, str] = {}
        for owner, own in grouped((each.finding.group, each) for each in saved).items():
            try:
                self._backups |= await BackupMaps(self.configmaps).write(owner, own)
            except ApiError as error:
                cause = f"no backup could be written: {error}; or use olm-gc sweep, which backs up to files"
                if error.code not in _TOO_LARGE:
                    raise BackupError(cause) from None
                refused |= dict.fromkeys((each.finding.obj.uid for each in own), cause)
        return refused

    async def admit(self, batch: Sequence[Finding]) -> int:
        if any(self.memory.young(each.obj) for each in batch):
            return 0
        # The ledger forgets an object as soon as it goes.
        self._due |= {each.obj.uid: time.time() + self.memory.grace_left(each.obj) for each in batch}
        nominees = [Nominee(each, self.memory.orphaned_since(each.obj)) for each in batch]
        return await self.breaker.admit(nominees)

    def check(self) -> None:
        self.elector.check()

    def record(self, finding: Finding, failure: str) -> None:
        uid = finding.obj.uid
        audit(finding, self._backups.get(uid, ""))
        if finding.action is Action.DELETED:
            self.metrics.reaped.labels(finding.obj.kind, finding.rule).inc()
            self.metrics.delay.observe(max(0, time.time() - self._due[uid]))
            self._reaped.append(finding)
        else:
            self.metrics.failures.labels(finding.obj.kind, failure).inc()
        if failure == FORBIDDEN:
            self.breaker.rules.uncount(finding)

    async def announce(self) -> None:
        """End a pass with one Event for each owner that it reaped."""
        reaped = grouped((finding.group, self._backups[finding.obj.uid]) for finding in self._reaped)
        self._reaped, self._backups, self._due = [], {}, {}
        self._events = {
            owner: each for owner, each in self._events.items() if time.time() - each.at < _EVENT_LIFE
        }
        try:
            for owner, backups in reaped.items():
                await self._announce(owner, backups)
        except ApiError as error:
            log.warning("cannot record an Event", error=str(error))

    async def _announce(self, owner: str, backups: list[str]) -> None:
        api, namespace = self.configmaps.api, self.configmaps.namespace
        earlier = self._events.get(owner)
        event = earlier or _Event(f"olm-gc.{time.time_ns():x}", time.time(), 0, ())
        event = event._replace(
            reaped=event.reaped + len(backups), backups=(*event.backups, *dict.fromkeys(backups))
        )
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        undo = f"undo with olm-gc restore {series(event.backups, 5)}"
        message = f"Reaped {counted(event.reaped, 'object')} of {owner}; {undo}"
        news = {"message": message[:1000], "lastTimestamp": now}
        if earlier:
            await api.patch(Endpoint.of(EVENT), namespace, event.name, news)
        else:
            subject = {
                "apiVersion": "v1",
                "kind": CONFIG_MAP.name,
                "namespace": namespace,
                "name": backups[0],
            }
            body = {
                "metadata": {"name": event.name},
                "involvedObject": subject,
                "type": "Normal",
                "reason": "Reaped",
                "source": {"component": "olm-gc"},
                "firstTimestamp": now,
                "count": 1,
            }
            await api.create(Endpoint.of(EVENT), namespace, body | news)
        self._events[owner] = event
