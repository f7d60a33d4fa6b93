"""Putting the worker together: watches feed the ledger and the queue, and the leader acts on them."""

import signal
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import anyio
import structlog

from olm_gc import __version__
from olm_gc.judge import permissions
from olm_gc.judge.diagnosis import stuck_owners
from olm_gc.judge.evidence import Evidence
from olm_gc.judge.reads import watched_kinds
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api, connect
from olm_gc.model import kinds
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj
from olm_gc.model.olm import is_copy
from olm_gc.model.settings import Settings
from olm_gc.sources.cache import WatchCache
from olm_gc.sources.wakeup import Wakeup
from olm_gc.state.breaker import BreakerStore
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.worker.breaker import Breaker
from olm_gc.worker.hooks import WorkerHooks
from olm_gc.worker.lease import Elector
from olm_gc.worker.memory import Memory
from olm_gc.worker.metrics import Metrics
from olm_gc.worker.queue import OwnerQueue
from olm_gc.worker.reconciler import Reconciler
from olm_gc.worker.server import serving
from olm_gc.worker.state_writer import StateWriter

log = structlog.get_logger()

_OWNER_KINDS = {kind.name for kind in (*kinds.OWNERS, kinds.SERVICE, kinds.CRD)}
# After a look at the cache, rest this many times as long, so that churn cannot take a whole core.
_REST = 3
_SLOW_PERIOD = 10
_LAST_SAVE_TIMEOUT = 1


class Worker:
    def __init__(self, api: Api, settings: Settings, metrics: Metrics) -> None:
        configmaps = ConfigMaps(api, settings.state_namespace)
        self._api = api
        self._settings = settings
        self._metrics = metrics
        self._policy = replace(settings.policy, young=lambda _: False, owners=())
        self._memory = Memory(configmaps, settings.grace)
        self._elector = Elector(api, settings.state_namespace, settings.lease_duration, dry=settings.dry_run)
        self._breaker = Breaker(BreakerStore(configmaps), settings, self._rejudge)
        self._queue = OwnerQueue(settings.resync)
        self._changed = Wakeup()
        self._unseen = True
        self._nominated: set[tuple[str, ...]] = set()
        watched = watched_kinds(self._policy)
        self._cache = WatchCache(api, watched, self._memory.load_state, self._on_change)
        hooks = WorkerHooks(configmaps, self._breaker, self._elector, self._memory, metrics)
        self._books = StateWriter(hooks, settings, self._rejudge)
        self._reconciler = Reconciler(
            api, settings, self._policy, self._cache, hooks, self._books, self._queue
        )
        metrics.tripped.set_function(lambda: self._breaker.trip is not None)
        metrics.leader.set_function(lambda: self._elector.leading)

    def _on_change(self, obj: Obj | None) -> None:
        if obj and obj.kind in _OWNER_KINDS and not is_copy(obj):
            self._memory.owner_moved(obj)
        self._unseen = True
        self._changed.set()

    def _rejudge(self) -> None:
        self._nominated = set()
        self._on_change(None)

    def readiness(self) -> tuple[bool, list[str]]:
        waiting = [problem.message for problem in self._cache.problems]
        if self._elector.leading:
            if self._unseen or not self._books.stored:
                waiting.append(self._books.problem or "the ledger is not stored yet")
        elif not self._elector.standing_by:
            waiting.append(self._elector.problem)
        notes = [
            "leader" if self._elector.leading else f"standby for {self._elector.holder}",
            *waiting,
            *(f"permission missing: {verb} {resource}" for resource, verb in sorted(self._metrics.refused)),
            *(problem.message for problem in self._reconciler.problems),
            *([f"breaker tripped: {trip.message}"] if (trip := self._breaker.trip) else []),
        ]
        return not waiting, list(dict.fromkeys(notes))

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._cache.run)
            group.start_soon(self._books.watch.run)
            # Only a warm worker stands for election.
            await self._cache.tried()
            group.start_soon(self._track)
            group.start_soon(self._count_stuck)
            group.start_soon(self._recheck_refusals)
            await self._elector.run(self._lead)

    async def _lead(self) -> None:
        try:
            not_the_first = await self._books.open()
            self._nominated = set()
            self._look()
            async with anyio.create_task_group() as group:
                group.start_soon(self._books.run)
                if not_the_first and self._elector.lease_was_missing:
                    # Someone deleted the Lease, and its holder may be at work until its own deadline.
                    await anyio.sleep(self._settings.lease_duration)
                await self._reconciler.run()
        finally:
            if self._elector.leading and self._memory.loaded:
                with anyio.move_on_after(_LAST_SAVE_TIMEOUT, shield=True), suppress(UserError):
                    await self._memory.save()
            self._memory.step_down()
            self._metrics.tracked.set(0)

    async def _track(self) -> None:
        while True:
            await self._changed.wait()
            began = anyio.current_time()
            self._look()
            await anyio.sleep((anyio.current_time() - began) * _REST)

    def _look(self) -> None:
        """Learn from the cache, and queue each owner whose leftovers have news. It sends nothing."""
        self._unseen = False
        cluster = self._cache.view(self._memory.stored_state)
        self._memory.prune(cluster)
        self._memory.learn(Evidence(cluster, self._policy))
        self._breaker.rules.see(cluster)
        self._books.changed()
        if not self._elector.leading:
            return
        cluster.ledger = self._memory.stored_state
        findings = judge(cluster, self._policy)
        news = {(f.group, f.obj.uid, f.verdict, f.reason, f.message) for f in findings}
        for owner, *_ in news - self._nominated:
            self._queue.changed(owner)
        self._nominated = set(news)
        if cluster.problems:
            self._reconciler.poll()
        else:
            self._reconciler.forget_all_but({finding.obj.uid for finding in findings})

    async def _count_stuck(self) -> None:
        while True:
            self._metrics.show_stuck(stuck_owners(self._cache.view(StoredState()), datetime.now(UTC)))
            await anyio.sleep(_SLOW_PERIOD)

    async def _recheck_refusals(self) -> None:
        """A refused request may never be made again, so ask whether it would still be refused."""
        while True:
            await anyio.sleep(_SLOW_PERIOD)
            for need in permissions.TO_REAP:
                key, namespace = (need.kind.plural, need.verb), self._settings.state_namespace
                with suppress(UserError):
                    if key in self._metrics.refused and await self._api.may(need, namespace):
                        self._metrics.granted(key)


async def run(settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C."""
    metrics = Metrics(settings)

    async def stop_on_signal() -> None:
        async for number in signals:
            log.info("stopping", signal=signal.Signals(number).name)
            group.cancel_scope.cancel()

    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as group:
            group.start_soon(stop_on_signal)
            async with connect(settings, metrics.observe_request) as api:
                worker = Worker(api, settings, metrics)
                async with serving(settings.listen, metrics, worker.readiness):
                    log.info("started", version=__version__, server=api.server, dry_run=settings.dry_run)
                    await worker.run()
