"""Leader election on a Lease, with a deadline that holds also when requests hang."""

import asyncio
import math
import socket
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import anyio
import structlog

from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.versions import is_older
from olm_gc.kube.wire import Document
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import LEASE
from olm_gc.sources.wakeup import Wakeup
from olm_gc.worker.grace import Clock

log = structlog.get_logger()

NAME = "olm-gc"
_ENDPOINT = Endpoint.of(LEASE)
# As shares of the Lease's duration. The rest, after the deadline, is the margin before a takeover.
_DEADLINE = 2 / 3
_PERIOD = 2 / 15
_RELEASE_TIMEOUT = 1


class Lock(NamedTuple):
    """Where the Lease is kept. `write` fails unless it is given the current resourceVersion."""

    read: Callable[[], Awaitable[Document | None]]
    write: Callable[[Document], Awaitable[Document]]


def lock_in(api: Api, namespace: str) -> Lock:
    return Lock(
        lambda: api.get(_ENDPOINT, namespace, NAME), lambda lease: api.write(_ENDPOINT, namespace, lease)
    )


class Elector:
    """`campaign` may run in another thread than the rest, so that no judging can delay a renewal."""

    def __init__(self, duration: float, clock: Clock, rolled_back: Callable[[], None], *, dry: bool) -> None:
        self._duration = duration
        self._clock = clock
        self._rolled_back = rolled_back
        self._notify = asyncio.get_running_loop().call_soon_threadsafe
        self._changed = Wakeup()
        self._lease: Document | None = None
        self._version = ""
        # Another's Lease runs out by this clock, so that no two machines' clocks are compared.
        self._seen_at = 0.0
        self._deadline = -math.inf
        # A term is one unbroken time as leader. Work that began in an earlier one must not go on.
        self._term = self._working_term = 0
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}{'_dry-run' if dry else ''}"
        # Empty while it leads, or sees another live holder.
        self.problem = "the Lease has not been read yet"
        # Whether it found no Lease, and so cannot know that nobody was leading.
        self.lease_was_missing = False

    @property
    def leading(self) -> bool:
        return anyio.current_time() < self._deadline

    @property
    def holder(self) -> str:
        return str(self._spec().get("holderIdentity"))

    def _may_work(self) -> bool:
        return self.leading and self._term == self._working_term

    def check(self) -> None:
        if not self._may_work():
            raise UserError("this worker no longer holds the Lease")

    async def while_leading(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start `work` in each term, and cancel it when the term ends."""
        while True:
            while not self.leading:
                await self._changed.wait()
            self._working_term = self._term
            log.info("leading", identity=self.identity)
            async with anyio.create_task_group() as group:
                group.start_soon(work)
                while self._may_work():
                    await self._changed.wait(self._deadline - anyio.current_time())
                group.cancel_scope.cancel()
            log.warning("lost the Lease", identity=self.identity)

    async def campaign(self, lock: Lock, stuck: Callable[[], object]) -> None:
        """Take and renew the Lease, but leave it to a standby while `stuck`. Releases it when cancelled."""
        try:
            while True:
                if not stuck():
                    await self._try(lock)
                    self._notify(self._changed.set)
                await anyio.sleep(self._duration * _PERIOD)
        finally:
            self._deadline = -math.inf
            with anyio.move_on_after(_RELEASE_TIMEOUT, shield=True), suppress(ApiError):
                current = await lock.read()
                if current and (spec := current.get("spec") or {}).get("holderIdentity") == self.identity:
                    await lock.write(current | {"spec": spec | {"holderIdentity": ""}})

    async def _try(self, lock: Lock) -> None:
        problem = ""
        try:
            with anyio.fail_after(self._duration * _PERIOD * 2):
                await self._take_or_renew(lock)
        except (ApiError, TimeoutError) as error:
            problem = str(error) or "the server did not answer a request for the Lease in time"
            if problem != self.problem:
                log.warning("cannot take or renew the Lease", error=problem)
        self.problem = problem

    def _spec(self) -> Document:
        return (self._lease or {}).get("spec") or {}

    def _note(self, lease: Document | None) -> None:
        """The Lease changes every few seconds, so it is the first to show that etcd was restored."""
        version = lease["metadata"]["resourceVersion"] if lease else "0"
        if is_older(version, self._version):
            log.warning("the Lease is missing or older than before; etcd may have been restored")
            self._notify(self._rolled_back)
        self._version = version
        # If someone deleted the Lease, its last holder may still be at work.
        if lease and lease.get("spec") != (self._lease or {}).get("spec", False):
            self._lease, self._seen_at = lease, anyio.current_time()

    async def _take_or_renew(self, lock: Lock) -> None:
        self._note(current := await lock.read())
        spec = self._spec()
        holder, lasts = spec.get("holderIdentity"), spec.get("leaseDurationSeconds") or self._duration
        now = datetime.fromtimestamp(self._clock(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        changes = {"leaseDurationSeconds": math.ceil(self._duration), "renewTime": now}
        if holder != self.identity:
            self._deadline = -math.inf
            if holder and anyio.current_time() - self._seen_at < lasts:
                return
            transitions = spec.get("leaseTransitions", -1) + 1
            changes |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
        new = {"apiVersion": _ENDPOINT.api_version, "kind": LEASE.name, "metadata": {"name": NAME}}
        sent = anyio.current_time()
        self.lease_was_missing = self._lease is None or (self.lease_was_missing and self.leading)
        self._note(await lock.write((current or new) | {"spec": spec | changes}))
        self._term += not self.leading
        self._deadline = sent + self._duration * _DEADLINE
