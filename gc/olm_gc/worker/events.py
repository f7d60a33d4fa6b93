"""One Kubernetes Event for each owner whose objects were reaped."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import structlog

from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.kinds import CONFIG_MAP, EVENT
from olm_gc.model.text import counted, series
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.worker.grace import Clock

log = structlog.get_logger()

# An owner's objects may be deleted in several passes. Within this many seconds they share one Event.
_LIFE = 600


@dataclass
class _Event:
    began: float
    # Empty until it is created.
    name: str = ""
    # Each object's backup.
    backups: list[str] = field(default_factory=list)


class Events:
    def __init__(self, configmaps: ConfigMaps, clock: Clock) -> None:
        self._api, self._namespace = configmaps.api, configmaps.namespace
        self._clock = clock
        self._events: dict[str, _Event] = {}
        self._unsent: dict[str, _Event] = {}

    def add(self, owner: str, backup: str) -> None:
        event = self._events.get(owner)
        if event is None or self._clock() - event.began > _LIFE:
            event = self._events[owner] = _Event(self._clock())
        event.backups.append(backup)
        self._unsent[owner] = event

    async def flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        self._events = {
            key: event for key, event in self._events.items() if self._clock() - event.began < _LIFE
        }
        try:
            for owner, event in unsent.items():
                await self._send(owner, event)
        except ApiError as error:
            log.warning("cannot record an Event", error=str(error))

    async def _send(self, owner: str, event: _Event) -> None:
        now = datetime.fromtimestamp(self._clock(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        undo = f"undo with olm-gc restore {series(dict.fromkeys(event.backups), 5)}"
        message = f"Reaped {counted(len(event.backups), 'object')} of {owner}; {undo}"
        changes = {"message": message[:1000], "lastTimestamp": now}
        if event.name:
            # If the Event is gone, it is created again.
            with suppress(ApiError):
                await self._api.patch(Endpoint.of(EVENT), self._namespace, event.name, changes)
                return
        name = f"olm-gc.{secrets.token_hex(8)}"
        backup = {"kind": CONFIG_MAP.name, "namespace": self._namespace, "name": event.backups[0]}
        body = {
            "metadata": {"name": name},
            "involvedObject": {"apiVersion": "v1", **backup},
            "type": "Normal",
            "reason": "Reaped",
            "source": {"component": "olm-gc"},
            "firstTimestamp": now,
            "count": 1,
        }
        await self._api.create(Endpoint.of(EVENT), self._namespace, body | changes)
        event.name = name
