"""Putting the worker together. Every replica watches and keeps a ledger, and the leader also reconciles."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

import anyio
import structlog
from anyio.abc import TaskStatus
from anyio.from_thread import start_blocking_portal

from olm_gc import __version__
from olm_gc.backup.configmap_store import BackupStore
from olm_gc.delete.signals import on_interrupt
from olm_gc.doctor.checks import stuck_owners
from olm_gc.judge.needs import permissions
from olm_gc.judge.needs.plan import watched_kinds
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.kube.api import Api, Query, connect
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings
from olm_gc.sources.cache import Informer
from olm_gc.sources.reflector import Reflector
from olm_gc.sources.wakeup import Throttle, Wakeup
from olm_gc.state import breaker
from olm_gc.state.breaker_rules import Breaker
from olm_gc.state.configmaps import ENDPOINT, ConfigMaps
from olm_gc.state.ledger_cache import Ledger
from olm_gc.worker import memory
from olm_gc.worker.controller import Controller
from olm_gc.worker.grace import Clock, GraceTracker
from olm_gc.worker.lease import Elector, lock_in
from olm_gc.worker.metrics import Metrics
from olm_gc.worker.parts import Parts
from olm_gc.worker.probes import Watchdog, serving
from olm_gc.worker.reaper import Reaper
from olm_gc.worker.state_writer import StateWriter

log = structlog.get_logger()

_TICK = 10
_LAST_SAVE_TIMEOUT = 1


class Worker:
    def __init__(self, api: Api, settings: Settings, metrics: Metrics, dog: Watchdog, clock: Clock) -> None:
        configmaps = ConfigMaps(api, settings.state_namespace)
        ledger = Ledger(configmaps)
        query = Query(settings.state_namespace, name=breaker.NAME)
        self._changed, self._resync_now = Wakeup(), Wakeup()
        # Set while it leads.
        self._controller: Controller | None = None
        self._writer: StateWriter | None = None
        self.parts = parts = Parts(
            settings,
            clock,
            configmaps,
            Informer(api, watched_kinds(settings.policy.kinds), ledger.cached_state, self._on_event),
            ledger,
            GraceTracker(ledger.entries, settings, clock),
            Breaker(breaker.BreakerStore(configmaps), settings, clock, self._judge_everything),
            Reflector(api, kinds.CONFIG_MAP, query, self._on_breaker_event, lambda: None),
            Elector(settings.lease_duration, clock, self._resync_now.set, dry=settings.dry_run),
            metrics,
            dog,
        )
        parts.breaker_watch.point_at(ENDPOINT)
        metrics.tripped.set_function(lambda: parts.breaker.trip is not None)
        metrics.leader.set_function(lambda: parts.elector.leading)

    def _on_event(self, obj: Obj | None) -> None:
        if obj:
            self.parts.grace.created_or_deleted(obj)
        self._changed.set()

    def _on_breaker_event(self, _: Obj | None) -> None:
        if stored := self.parts.breaker_watch.listing.items:
            self.parts.breaker.observe(stored[0])
        else:
            self._store(review=True)

    def _judge_everything(self) -> None:
        if self._controller:
            self._controller.mark_dirty(everything=True)

    def _store(self, *, review: bool = False) -> None:
        if self._writer:
            self._writer.changed(review=review)

    def readiness(self) -> tuple[bool, list[str]]:
        parts, elector, controller, writer = self.parts, self.parts.elector, self._controller, self._writer
        own = (
            (writer.problem if writer else "the ledger is not loaded yet")
            if elector.leading
            else elector.problem
        )
        waiting = [*(problem.message for problem in parts.informer.problems), *filter(None, [own])]
        notes = [
            "leader" if elector.leading else f"standby for {elector.holder}",
            *waiting,
            *(f"permission missing: {verb} {resource}" for resource, verb in sorted(parts.metrics.refused)),
            *(problem.message for problem in (controller.problems if controller else ())),
            *([f"breaker tripped: {trip.message}"] if (trip := parts.breaker.trip) else []),
        ]
        return not waiting, list(dict.fromkeys(notes))

    async def run(self) -> None:
        """The Lease and the probes get their own thread and connection, so judging cannot block them."""
        parts = self.parts
        with start_blocking_portal() as portal:
            warm = portal.call(anyio.Event)
            side, _ = portal.start_task(self._serve_and_campaign, warm)
            try:
                async with anyio.create_task_group() as group:
                    group.start_soon(parts.informer.run)
                    group.start_soon(parts.breaker_watch.run)
                    await parts.informer.synced()
                    self._observe()
                    portal.call(warm.set)
                    for loop in (self._follow_events, self._resync, self._tick):
                        group.start_soon(loop)
                    group.start_soon(parts.elector.while_leading, self._lead)
                    # It ends only by failing. The shield keeps the Lease held until the work has stopped.
                    await asyncio.shield(asyncio.wrap_future(side))
            finally:
                side.cancel()

    async def _serve_and_campaign(self, warm: anyio.Event, *, task_status: TaskStatus[None]) -> None:
        parts, settings = self.parts, self.parts.settings
        async with (
            connect(settings, parts.metrics.observe_request) as api,
            serving(settings.listen, parts.metrics, parts.watchdog, self.readiness),
        ):
            log.info("started", version=__version__, server=api.server, dry_run=settings.dry_run)
            task_status.started()
            # Only a worker whose cache is filled stands for election.
            await warm.wait()
            await parts.elector.campaign(lock_in(api, settings.state_namespace), parts.watchdog.stuck)

    async def _lead(self) -> None:
        parts = self.parts
        backups = BackupStore(parts.configmaps, parts.elector.identity)
        parts.metrics.backup_bytes.set_function(lambda: backups.used if self._writer else 0)
        self._controller = controller = Controller(parts, Reaper(parts, backups), self._store)
        self._writer = writer = StateWriter(parts, controller, backups)
        try:
            backups.user = await parts.configmaps.api.user() or backups.user
            not_the_first = await writer.open()
            async with anyio.create_task_group() as group:
                group.start_soon(writer.run)
                if not_the_first and parts.elector.lease_was_missing:
                    # Someone deleted the Lease, and its holder may be at work until its own deadline.
                    await anyio.sleep(parts.settings.lease_duration)
                await controller.run()
        finally:
            if parts.elector.leading and parts.ledger.saved is not None:
                with anyio.move_on_after(_LAST_SAVE_TIMEOUT, shield=True), suppress(UserError):
                    self._observe()
                    await parts.ledger.save()
            # In its next term, it takes the state from whoever led in between.
            parts.grace.track([], parts.clock())
            self._controller = self._writer = parts.ledger.saved = None
            parts.metrics.step_down()

    def _observe(self) -> None:
        parts = self.parts
        cluster = parts.informer.view(parts.ledger.state)
        parts.ledger.follow(cluster)
        parts.ledger.learn(Evidence(cluster, parts.request()))
        parts.breaker.rules.see(cluster)

    async def _follow_events(self) -> None:
        """Not part of `reconcile`, as an install must be recorded on a standby, and during a long pass."""
        throttle = Throttle()
        while True:
            await self._changed.wait()
            async with throttle.turn():
                self._observe()
                self._store()
                if self._controller:
                    self._controller.mark_dirty()

    async def _resync(self) -> None:
        while True:
            await self._resync_now.wait(self.parts.settings.resync)
            self.parts.breaker_watch.relist()
            await self.parts.informer.resync()
            memory.release()
            self._store(review=True)
            self._judge_everything()

    async def _tick(self) -> None:
        parts, api = self.parts, self.parts.configmaps.api
        while True:
            parts.watchdog.beat()
            now = datetime.fromtimestamp(parts.clock(), UTC)
            parts.metrics.show_stuck(stuck_owners(parts.informer.view(parts.ledger.state), now))
            await anyio.sleep(_TICK)
            # A refused request may never be made again, so ask whether it would still be refused.
            with anyio.move_on_after(_TICK), suppress(UserError):
                for need in permissions.TO_REAP:
                    key = (need.kind.plural, need.verb)
                    if key in parts.metrics.refused and await api.may(need, parts.settings.state_namespace):
                        parts.metrics.granted(key)


async def run(settings: Settings, clock: Clock = time.time) -> None:
    """Until SIGTERM or Ctrl-C."""
    metrics, watchdog = Metrics(settings), Watchdog(settings)

    def observe(verb: str, resource: str, code: int) -> None:
        metrics.observe_request(verb, resource, code)
        watchdog.request_ended()

    def stop() -> None:
        log.info("stopping")
        scope.cancel()

    with anyio.CancelScope() as scope, on_interrupt(stop):
        async with connect(settings, observe) as api:
            await Worker(api, settings, metrics, watchdog, clock).run()
