"""Keeping the stored state current, apart from deleting, so that neither can hold up the other."""

import math
from collections.abc import Callable
from contextlib import suppress

import anyio
import structlog

from olm_gc.kube.api import Query
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import CONFIG_MAP
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings
from olm_gc.sources.reflector import Reflector
from olm_gc.sources.wakeup import Backoff, Wakeup
from olm_gc.state import breaker, configmaps
from olm_gc.state.backup_maps import BackupMaps
from olm_gc.worker.breaker import TrippedError
from olm_gc.worker.hooks import WorkerHooks

log = structlog.get_logger()

# Changes within this many seconds are stored together.
_SETTLE = 0.1


class StateWriter:
    def __init__(self, hooks: WorkerHooks, settings: Settings, rejudge: Callable[[], None]) -> None:
        self._hooks = hooks
        self._settings = settings
        self._rejudge = rejudge
        self._wakeup = Wakeup()
        self._reviewing = True
        self._known_owners: dict[str, list[str]] | None = None
        self.problem = ""
        query = Query(settings.state_namespace, name=breaker.NAME)
        self.watch = Reflector(hooks.configmaps.api, CONFIG_MAP, query, self._breaker_changed, lambda: None)
        self.watch.point_at(configmaps.ENDPOINT)

    @property
    def surely_tripped(self) -> bool:
        """Without its watch, only an attempt to delete shows that it was resumed."""
        return self._hooks.breaker.trip is not None and not self.watch.problem

    @property
    def stored(self) -> bool:
        return self._hooks.memory.stored and self._known_owners == self._hooks.breaker.rules.owners

    def changed(self) -> None:
        self._wakeup.set()

    def review(self) -> None:
        """Check that what was stored is still there, and prune backups."""
        self._reviewing = True
        self.changed()

    def _breaker_changed(self, _: Obj | None) -> None:
        stored = next(iter(self.watch.listing.items), None)
        if stored and not self.watch.problem:
            self._hooks.breaker.note(breaker.parse(stored).tripped)
        else:
            self._known_owners = None
            self.changed()

    async def open(self) -> bool:
        """On taking the lead. Returns whether a worker may have run here before.

        If the ledger cannot be read, what rests on it is unknown until it can.
        """
        self._reviewing, self._known_owners = False, None
        with suppress(UserError):
            return await self._hooks.memory.load()
        return True

    async def run(self) -> None:
        backoff = Backoff(0.5, 5)
        await self._prune()
        while True:
            try:
                await self._store()
                self.problem = ""
                backoff.reset()
            except UserError as error:
                if str(error) != self.problem:
                    log.error("cannot store state", error=str(error))
                self.problem = str(error)
            await self._wakeup.wait(backoff.next() if self.problem else math.inf)
            await anyio.sleep(_SETTLE)

    async def _store(self) -> None:
        memory, rules = self._hooks.memory, self._hooks.breaker.rules
        reviewing = self._reviewing
        if not memory.loaded:
            await memory.load()
            self._rejudge()
        elif reviewing:
            await memory.load()
        await memory.save(compare=reviewing)
        self._hooks.metrics.tracked.set(memory.tracked)
        if reviewing or self._known_owners != rules.owners:
            census = dict(rules.owners)
            with suppress(TrippedError):
                await self._hooks.breaker.admit()
            self._known_owners = census
        if reviewing:
            self._reviewing = False
            await self._prune()

    async def _prune(self) -> None:
        if self._settings.dry_run:
            return
        try:
            await BackupMaps(self._hooks.configmaps).prune(self._settings.backup_retention)
        except UserError as error:
            log.warning("cannot prune backups", error=str(error))
