"""The ledger as it is stored: checksummed shards, each a ConfigMap."""

import hashlib
import time
import zlib
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from olm_gc.kube.errors import ApiError
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError
from olm_gc.model.ledger import Entries, Programs
from olm_gc.model.objects import ConfigMap
from olm_gc.state import breaker
from olm_gc.state.configmaps import FORMAT, ROLE_LABEL, ConfigMaps, refuse_later_format

ROLE = "ledger"
FORMAT_VERSION = 1
# Well under a ConfigMap's 1 MiB, so that one change rewrites little.
SHARD_BYTES = 256 * 1024
_MOST_SHARDS = 1024
_LOSS = "objects whose owner only the ledger recorded are kept as suspects"


@dataclass
class Loaded:
    entries: Entries = field(default_factory=dict)
    programs: Programs = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    lost_at: float | None = None
    # Whether any worker has stored anything here.
    found: bool = False
    trip: breaker.Trip | None = None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _shards(entries: Entries, count: int) -> list[str]:
    parts: list[Entries] = [{} for _ in range(count)]
    for uid, entry in sorted(entries.items()):
        parts[zlib.crc32(uid.encode()) % count][uid] = entry
    texts = [msgspec.json.encode(part).decode() for part in parts]
    fits = all(len(text) <= SHARD_BYTES for text in texts)
    return texts if fits or count >= _MOST_SHARDS else _shards(entries, count * 2)


def _name(index: int) -> str:
    return f"olm-gc-ledger-{index}"


class LedgerStore:
    def __init__(self, configmaps: ConfigMaps) -> None:
        self._configmaps = configmaps
        self._stored: dict[str, ConfigMap] = {}
        self._count = 1

    async def load(self) -> Loaded:
        """Damage loses entries and gives a warning. Only a ledger that cannot be read raises."""
        found = await self._configmaps.with_role(ROLE, breaker.ROLE)
        shards = {
            configmap.name: configmap for configmap in found if configmap.labels.get(ROLE_LABEL) == ROLE
        }
        state = breaker.among(found)
        # A breaker with no census was written by `pause`, not by a worker.
        loaded, count = Loaded(found=bool(shards or state.owners), trip=state.tripped), 1
        for name, shard in sorted(shards.items()):
            refuse_later_format(shard, FORMAT_VERSION)
            data = shard.data or {}
            try:
                if data[FORMAT] != str(FORMAT_VERSION) or data["sha256"] != _digest(data["entries"]):
                    raise ValueError
                entries = msgspec.json.decode(data["entries"], type=Entries)
                if "programs" in data:
                    if data["programsSha256"] != _digest(data["programs"]):
                        raise ValueError
                    loaded.programs |= msgspec.json.decode(data["programs"], type=Programs)
                count = max(count, min(int(data["shards"]), _MOST_SHARDS))
                loaded.lost_at = max(float(data.get("lostAt", 0)), loaded.lost_at or 0) or None
            except (KeyError, ValueError, msgspec.DecodeError):
                loaded.warnings.append(f"the ledger {name} is damaged and was ignored; {_LOSS}")
                continue
            for uid, entry in entries.items():
                # An entry is stored twice if a split was interrupted. Its grace then starts over.
                if twin := loaded.entries.get(uid):
                    entry = replace(entry.merged(twin), since=None)
                loaded.entries[uid] = entry
        if loaded.found and (lost := [_name(index) for index in range(count) if _name(index) not in shards]):
            loaded.warnings.append(f"the ledger {', '.join(lost)} is missing; {_LOSS}")
        if loaded.warnings:
            loaded.lost_at = time.time()
        self._stored, self._count = shards, max(count, self._count)
        return loaded

    async def save(self, entries: Entries, programs: Programs, lost_at: float | None = None) -> None:
        """Write the shards that changed. New ones go first, so that a split never drops an entry."""
        texts = _shards(entries, self._count)
        self._count = len(texts)
        for index, text in reversed(list(enumerate(texts))):
            name = _name(index)
            data = {
                FORMAT: str(FORMAT_VERSION),
                "shards": str(len(texts)),
                "sha256": _digest(text),
                "entries": text,
            } | ({"lostAt": str(lost_at)} if lost_at else {})
            if programs and not index:
                encoded = msgspec.json.encode(programs, order="sorted").decode()
                data |= {"programs": encoded, "programsSha256": _digest(encoded)}
            if name in self._stored and self._stored[name].data == data:
                continue
            try:
                await self._put(name, self._stored.get(name), data)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
                await self._put(name, await self._configmaps.get(name), data)

    async def _put(self, name: str, old: ConfigMap | None, data: dict[str, str]) -> None:
        if old:
            refuse_later_format(old, FORMAT_VERSION)
        self._stored[name] = await self._configmaps.put(name, ROLE, old.version if old else "", data=data)


def unreadable(error: UserError, namespace: str) -> Problem:
    return Problem("configmaps", f"the ledger in namespace {namespace} cannot be read: {error}")
