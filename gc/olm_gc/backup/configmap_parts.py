"""The worker's backups as ConfigMaps: the objects, compressed, and the history of their deletion.

A backup is *open* from before its DELETEs until their outcomes are known. It is then rewritten with only
the objects that were deleted, and made immutable.
"""

import gzip
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence

from olm_gc.backup import backup_format, history
from olm_gc.backup.backup_format import FORMAT_VERSION, Restorable
from olm_gc.backup.history import Record
from olm_gc.kube.api import Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.kinds import COLLECTED, CONFIG_MAP, Kind, kind_of
from olm_gc.model.objects import ConfigMap, Obj
from olm_gc.state.configmaps import FORMAT, ROLE_LABEL, ConfigMaps, refuse_later_format

ROLE = "backup"
PREFIX = "olm-gc-backup-"
_OBJECTS = "objects.yaml.gz"
_HISTORY = "history.jsonl"
_SIZE = "size.olm-gc/"
# No namespace can have this name.
_CLUSTER = "Cluster"
_OWNER = "olm-gc/owner"
_COUNT = "olm-gc/objects"
_OPEN = "olm-gc/open"
_LARGEST_UNZIPPED = 2**30
_METADATA = Endpoint.of(Kind(CONFIG_MAP.name, "", CONFIG_MAP.plural, Obj, namespaced=True))


def pack(documents: Iterable[Document]) -> bytes:
    objects = list(documents)
    # Others can read a ConfigMap, and any other kind can hold credentials.
    for document in objects:
        if kind_of(document["kind"], document["apiVersion"].rpartition("/")[0]) not in COLLECTED:
            raise UserError(f"a {document['kind']} is backed up only to a file; use olm-gc purge")
    return gzip.compress(backup_format.render(objects).encode(), mtime=0)


def payload_of(stored: ConfigMap) -> bytes:
    return (stored.binary_data or {}).get(_OBJECTS, b"")


def objects_of(stored: ConfigMap) -> list[Restorable]:
    refuse_later_format(stored, FORMAT_VERSION)
    try:
        unpacker = zlib.decompressobj(wbits=31)
        text = unpacker.decompress(payload_of(stored), _LARGEST_UNZIPPED).decode()
        if not unpacker.eof:
            raise ValueError
    except (ValueError, zlib.error):
        cause = f"the backup {stored.name} is damaged; look for another with olm-gc backups"
        raise InputError(cause) from None
    return backup_format.parse(text, stored.name, stored.metadata.creation_timestamp)


def history_of(stored: ConfigMap) -> str | None:
    """None for a backup of a release that kept no history."""
    return (stored.data or {}).get(_HISTORY)


def sizes_of(stored: Obj) -> Counter[str]:
    """By namespace, the bytes that it counts for toward the limit on backups."""
    sizes = Counter[str]()
    for key, value in stored.annotations.items():
        if key.startswith(_SIZE) and value and value.isdecimal():
            sizes[key.removeprefix(_SIZE).removeprefix(_CLUSTER)] = int(value)
    return sizes


def owner_of(stored: Obj) -> str:
    return stored.annotations.get(_OWNER) or ""


def count_of(stored: Obj) -> int:
    return int(count) if (count := stored.annotations.get(_COUNT) or "").isdecimal() else 0


def is_open(stored: Obj) -> bool:
    return _OPEN in stored.annotations


class BackupMaps:
    def __init__(self, configmaps: ConfigMaps) -> None:
        self._configmaps = configmaps

    async def put(
        self,
        name: str,
        version: str,
        payload: bytes,
        records: Sequence[Record],
        *,
        still_open: bool,
    ) -> ConfigMap:
        sizes = Counter[str]()
        for record in records:
            sizes[record.namespace or ""] += record.size
        annotations = {_OWNER: records[0].owner or "", _COUNT: str(len(records))}
        # One annotation for each namespace, since long values are dropped when an object is read.
        annotations |= {f"{_SIZE}{namespace or _CLUSTER}": str(size) for namespace, size in sizes.items()}
        return await self._configmaps.put(
            name,
            ROLE,
            version,
            annotations=annotations | ({_OPEN: "true"} if still_open else {}),
            data={
                FORMAT: str(FORMAT_VERSION),
                _HISTORY: history.render(records),
            },
            binaryData={_OBJECTS: b64encode(payload).decode()},
            immutable=not still_open,
        )

    async def remove(self, stored: Obj) -> None:
        try:
            await self._configmaps.api.delete(_METADATA, stored)
        except ApiError as error:
            if not error.is_absent(stored.name):
                raise

    async def index(self) -> list[Obj]:
        """The metadata of every backup, oldest first."""
        # As they are: by default an object with many annotations is trimmed, which would lose its sizes.
        query = Query(self._configmaps.namespace, labels=f"{ROLE_LABEL}={ROLE}", convert=lambda obj: obj)
        listed = await self._configmaps.api.list(_METADATA, query)
        return sorted(listed.items, key=lambda obj: str(obj.metadata.creation_timestamp))

    async def read(self, name: str) -> list[Restorable]:
        stored = await self._configmaps.get(name)
        if stored is None or stored.labels.get(ROLE_LABEL) != ROLE:
            where = self._configmaps.namespace
            raise InputError(
                f"{name} is no file, and no backup in namespace {where}; olm-gc backups lists those"
            )
        return objects_of(stored)
