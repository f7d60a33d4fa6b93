"""What the leader publishes about itself, for `olm-gc status` and for sweeps that honour its excludes."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import UserError
from olm_gc.model.objects import ConfigMap, Struct
from olm_gc.model.settings import Judging, Settings, Worker
from olm_gc.state.configmaps import FORMAT, ConfigMaps, refuse_later_format

ROLE = "status"
NAME = "olm-gc-status"
FORMAT_VERSION = 1
# Each list of objects is cut to this size, so that the ConfigMap stays well under its limit of 1 MiB.
_LIST_BYTES = 300 * 1024
_MOST_PROBLEMS = 20
_LONGEST_PROBLEM = 1000
# The other settings say how to connect, or belong to other commands.
_PUBLISHED = [
    name
    for name in (*Judging.model_fields, "qps", *Worker.model_fields)
    if name not in ("ignore_other_installs", "listen")
]


class Item(Struct):
    kind: str
    namespace: str
    name: str
    owner: str
    # When its grace ends, or when its name is no longer set aside.
    due: datetime


class LastPass(Struct):
    id: str
    at: datetime
    seconds: float


class Status(Struct):
    # The Lease's holder when this was written. The Lease says whether it still leads.
    leader: str
    version: str
    dry_run: bool
    last_pass: LastPass | None = None
    # What that pass could not check.
    problems: list[str] = []
    # The number of findings with each verdict.
    leftovers: dict[str, int] = {}
    # The number of remains and of broken objects, at the last full pass.
    inventory: dict[str, int] = {}
    # Soonest first. The totals also count what was cut from the lists.
    waiting: list[Item] = []
    waiting_total: int = 0
    set_aside: list[Item] = []
    set_aside_total: int = 0
    # Orphans past their grace period that could not be deleted, each with the cause.
    not_deleted: list[str] = []
    not_deleted_total: int = 0


def _soonest(items: list[Item]) -> list[Item]:
    kept, size = [], 0
    for item in sorted(items, key=lambda item: (item.due, item.kind, item.namespace, item.name)):
        size += len(msgspec.json.encode(item))
        if size > _LIST_BYTES:
            break
        kept.append(item)
    return kept


def render(status: Status, settings: Settings) -> dict[str, str]:
    """The ConfigMap's data. The settings are never cut, because sweeps rely on them."""
    bounded = msgspec.structs.replace(
        status,
        problems=[problem[:_LONGEST_PROBLEM] for problem in status.problems[:_MOST_PROBLEMS]],
        waiting=_soonest(status.waiting),
        waiting_total=len(status.waiting),
        set_aside=_soonest(status.set_aside),
        set_aside_total=len(status.set_aside),
        not_deleted=[failure[:_LONGEST_PROBLEM] for failure in status.not_deleted[:_MOST_PROBLEMS]],
        not_deleted_total=len(status.not_deleted),
    )
    parts = {"status": bounded, "settings": settings.written(_PUBLISHED)}
    return {FORMAT: str(FORMAT_VERSION)} | {key: msgspec.json.encode(v).decode() for key, v in parts.items()}


def _damaged() -> UserError:
    return UserError(f"ConfigMap {NAME} is damaged; delete it, and a running worker will write it again")


def _decode(stored: ConfigMap, key: str, shape: Any) -> Any:
    refuse_later_format(stored, FORMAT_VERSION)
    try:
        return msgspec.json.decode((stored.data or {})[key], type=shape)
    except (KeyError, msgspec.DecodeError):
        raise _damaged() from None


def parse(stored: ConfigMap) -> tuple[Status, dict[str, Any]]:
    """The status, and the worker's settings as a configuration file would give them."""
    return _decode(stored, "status", Status), _decode(stored, "settings", dict[str, Any])


def worker_protections(stored: Iterable[ConfigMap]) -> Settings | None:
    """Settings with only the last leader's `exclude` and `protect`, or None if no worker published any.

    Raises if they cannot be understood, since a sweep would then not know what the worker protects.
    """
    found = next((configmap for configmap in stored if configmap.name == NAME), None)
    if found is None:
        return None
    written = _decode(found, "settings", dict[str, Any])
    try:
        return Settings.model_validate({key: written[key] for key in ("exclude", "protect")})
    except (KeyError, ValueError):
        raise _damaged() from None


class StatusStore:
    def __init__(self, configmaps: ConfigMaps, settings: Settings) -> None:
        self._configmaps = configmaps
        self._settings = settings
        self._stored: ConfigMap | None = None

    async def publish(self, status: Status, *, again: bool = False) -> None:
        """Write it if it has changed. With `again`, also if someone changed or deleted what was written."""
        data = render(status, self._settings)
        # After a failed write, the next one starts from a new read.
        stored, self._stored = self._stored, None
        if stored is None or again:
            stored = await self._configmaps.get(NAME)
        if stored is None or stored.data != data:
            try:
                stored = await self._configmaps.put(NAME, ROLE, stored.version if stored else "", data=data)
            except ApiError as error:
                if again or error.code not in (404, 409):
                    raise
                return await self.publish(status, again=True)
        self._stored = stored
        return None
