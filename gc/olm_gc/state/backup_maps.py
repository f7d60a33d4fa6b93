"""The worker's backups, as compressed, immutable ConfigMaps."""

import gzip
import hashlib
import zlib
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from olm_gc.files.documents import MAX_BYTES
from olm_gc.kube.api import Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import InputError
from olm_gc.model.kinds import CONFIG_MAP, Kind
from olm_gc.model.objects import Obj
from olm_gc.state import backup_format
from olm_gc.state.backup_format import FORMAT_VERSION, Restorable, Saved
from olm_gc.state.configmaps import FORMAT, ROLE_LABEL, ConfigMaps, refuse_later_format

ROLE = "backup"
PREFIX = "olm-gc-backup-"
MOST_BYTES = 900 * 1024
_KEY = "objects.yaml.gz"
_OWNER = "olm-gc/owner"
_COUNT = "olm-gc/objects"
_METADATA = Endpoint.of(Kind(CONFIG_MAP.name, "", CONFIG_MAP.plural, Obj, namespaced=True))


class Summary(NamedTuple):
    name: str
    created: datetime | None
    owner: str
    objects: int


def _packed(saved: Sequence[Saved]) -> Iterator[tuple[Sequence[Saved], bytes]]:
    payload = gzip.compress(backup_format.render(saved).encode(), mtime=0)
    if len(payload) <= MOST_BYTES or len(saved) == 1:
        yield saved, payload
    else:
        yield from _packed(saved[: len(saved) // 2])
        yield from _packed(saved[len(saved) // 2 :])


class BackupMaps:
    def __init__(self, configmaps: ConfigMaps) -> None:
        self._configmaps = configmaps

    async def write(self, owner: str, saved: Sequence[Saved]) -> dict[str, str]:
        """Returns the name of each object's backup, by UID."""
        names: dict[str, str] = {}
        for part, payload in _packed(saved):
            # Named by content, so that a deletion which keeps failing adds one backup a day and no more.
            name = f"{PREFIX}{datetime.now(UTC):%Y%m%d}-{hashlib.sha256(payload).hexdigest()[:12]}"
            try:
                await self._configmaps.put(
                    name,
                    ROLE,
                    annotations={_OWNER: owner[:500], _COUNT: str(len(part))},
                    data={FORMAT: str(FORMAT_VERSION)},
                    binaryData={_KEY: b64encode(payload).decode()},
                    immutable=True,
                )
            except ApiError as error:
                earlier = await self._configmaps.get(name) if error.code == 409 else None
                if earlier is None or earlier.terminating or earlier.binary_data != {_KEY: payload}:
                    raise
            names |= dict.fromkeys((each.finding.obj.uid for each in part), name)
        return names

    async def _stored(self) -> list[Obj]:
        query = Query(self._configmaps.namespace, labels=f"{ROLE_LABEL}={ROLE}")
        return (await self._configmaps.api.list(_METADATA, query)).items

    async def summaries(self) -> list[Summary]:
        """Oldest first."""
        return [
            Summary(
                each.name,
                each.metadata.creation_timestamp,
                each.annotations.get(_OWNER) or "",
                int(count) if (count := each.annotations.get(_COUNT) or "").isdecimal() else 0,
            )
            for each in sorted(await self._stored(), key=lambda each: str(each.metadata.creation_timestamp))
        ]

    async def read(self, name: str) -> list[Restorable]:
        stored = await self._configmaps.get(name)
        if stored is None or stored.labels.get(ROLE_LABEL) != ROLE:
            where = self._configmaps.namespace
            raise InputError(
                f"{name} is no file, and no backup in namespace {where}; olm-gc backups lists those"
            )
        refuse_later_format(stored, FORMAT_VERSION)
        try:
            unpacker = zlib.decompressobj(wbits=31)
            text = unpacker.decompress((stored.binary_data or {})[_KEY], MAX_BYTES).decode()
            if not unpacker.eof:
                raise ValueError
        except (KeyError, ValueError, zlib.error):
            raise InputError(f"the backup {name} is damaged; look for another with olm-gc backups") from None
        return backup_format.parse(text, name)

    async def prune(self, retention: float) -> None:
        oldest = datetime.now(UTC) - timedelta(seconds=retention)
        for each in await self._stored():
            if each.name.startswith(PREFIX) and (each.metadata.creation_timestamp or oldest) < oldest:
                await self._configmaps.api.delete(_METADATA, each)
