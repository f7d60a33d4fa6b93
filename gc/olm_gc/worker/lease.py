"""Leader election on a Lease, with a deadline that holds also when requests hang."""

import math
import socket
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import anyio
import structlog

from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import LEASE

log = structlog.get_logger()

NAME = "olm-gc"
_ENDPOINT = Endpoint.of(LEASE)
# As shares of the Lease's duration. The rest, after the deadline, is the margin before a takeover.
_DEADLINE = 2 / 3
_PERIOD = 2 / 15
_RELEASE_TIMEOUT = 1


class Elector:
    def __init__(self, api: Api, namespace: str, duration: float, *, dry: bool) -> None:
        self._api = api
        self._namespace = namespace
        self._duration = duration
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}{'_dry-run' if dry else ''}"
        self._lease: Document | None = None
        # Another's Lease runs out by this clock, so that no two machines' clocks are compared.
        self._seen_at = 0.0
        self._deadline = -math.inf
        self._error = ""
        # Whether the last look showed another live holder.
        self.standing_by = False
        # Whether it found no Lease, and so cannot know that nobody was leading.
        self.lease_was_missing = False

    @property
    def leading(self) -> bool:
        return anyio.current_time() < self._deadline

    @property
    def problem(self) -> str:
        return self._error or "the Lease has not been read yet"

    @property
    def holder(self) -> str:
        return str(self._spec().get("holderIdentity"))

    def check(self) -> None:
        if not self.leading:
            raise UserError("this worker no longer holds the Lease")

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `lead` whenever this worker holds the Lease. When cancelled, stop it and then release."""
        try:
            while True:
                if await self._try():
                    log.info("leading", identity=self._identity)
                    await self._hold(lead)
                    log.warning("lost the Lease", identity=self._identity)
                await anyio.sleep(self._duration * _PERIOD)
        finally:
            self._deadline = -math.inf
            with anyio.move_on_after(_RELEASE_TIMEOUT, shield=True), suppress(ApiError):
                await self._release()

    async def _hold(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async with anyio.create_task_group() as group:
            group.cancel_scope.deadline = self._deadline
            group.start_soon(lead)
            while self.leading:
                await anyio.sleep(self._duration * _PERIOD)
                await self._try()
                group.cancel_scope.deadline = self._deadline
            group.cancel_scope.cancel()
        self._deadline = -math.inf

    async def _try(self) -> bool:
        try:
            with anyio.fail_after(self._duration * _PERIOD * 2):
                won = await self._take_or_renew()
        except (ApiError, TimeoutError) as error:
            problem = str(error) or "the server did not answer a request for the Lease in time"
            if problem != self._error:
                log.warning("cannot take or renew the Lease", error=problem)
            self._error, self.standing_by = problem, False
            return False
        self._error, self.standing_by = "", not won
        return won

    def _spec(self) -> Document:
        return (self._lease or {}).get("spec") or {}

    async def _take_or_renew(self) -> bool:
        current = await self._api.get(_ENDPOINT, self._namespace, NAME)
        # If someone deleted the Lease, its last holder may still be at work.
        if current and current.get("spec") != (self._lease or {}).get("spec", False):
            self._lease, self._seen_at = current, anyio.current_time()
        spec = self._spec()
        holder = spec.get("holderIdentity")
        if holder != self._identity:
            self._deadline = -math.inf
            if holder and anyio.current_time() - self._seen_at < (
                spec.get("leaseDurationSeconds") or self._duration
            ):
                return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        if holder != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        body = current or {
            "apiVersion": _ENDPOINT.api_version,
            "kind": LEASE.name,
            "metadata": {"name": NAME},
        }
        sent = anyio.current_time()
        self.lease_was_missing = self._lease is None or (self.lease_was_missing and self.leading)
        self._lease = await self._api.write(_ENDPOINT, self._namespace, body | {"spec": spec})
        self._deadline = sent + self._duration * _DEADLINE
        return self.leading

    async def _release(self) -> None:
        current = None if self.standing_by else await self._api.get(_ENDPOINT, self._namespace, NAME)
        if current and (spec := current.get("spec") or {}).get("holderIdentity") == self._identity:
            await self._api.write(
                _ENDPOINT, self._namespace, current | {"spec": spec | {"holderIdentity": ""}}
            )
