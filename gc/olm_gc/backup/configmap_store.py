"""The life of the worker's backups: written before a deletion, trimmed after it, limited, and pruned.

No backup is ever evicted to make room. An object for which there is no room is not deleted.
"""

import hashlib
import secrets
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import anyio
import msgspec

from olm_gc.backup import backup_format, configmap_parts, history
from olm_gc.backup.backup_format import Saved
from olm_gc.backup.configmap_parts import PREFIX, BackupMaps
from olm_gc.backup.history import Record
from olm_gc.backup.open_backup import OpenBackup
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import UserError
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Finding
from olm_gc.model.objects import ConfigMap, Obj
from olm_gc.state.configmaps import ConfigMaps

MOST_BYTES = 64 * 2**20
# One namespace's objects may take this share of the room that is free, so there is always some left for
# the others. Cluster-scoped objects, which no tenant can make, may take all of it.
NAMESPACE_SHARE = 1 / 32
# Counted for each object on top of its compressed size. It covers its record, and limits how many
# ConfigMaps a flood of tiny objects can make.
_OVERHEAD = 2048
_LARGEST_PART = 900 * 1024
_TOO_LARGE = (413, 422)
_CONCURRENT_WRITES = 8
_USE_A_SWEEP = "or use olm-gc sweep, which backs up to files"


class BackupError(UserError):
    """No backup can be written at all."""


class _Copy(NamedTuple):
    saved: Saved
    record: Record


def _copy(saved: Saved, user: str) -> _Copy:
    record = history.of_finding(saved.finding, user=user or None, command="worker", approval="automatic")
    return _Copy(saved, msgspec.structs.replace(record, size=len(zlib.compress(saved.body, 1)) + _OVERHEAD))


def _name(content: bytes) -> str:
    return f"{PREFIX}{datetime.now(UTC):%Y%m%d}-{hashlib.sha256(content).hexdigest()[:12]}"


def _parts(copies: Sequence[_Copy]) -> Iterator[list[_Copy]]:
    """Each part fits in one ConfigMap, unless a single object does not."""
    part: list[_Copy] = []
    size = 0
    for copy in copies:
        if part and size + copy.record.size > _LARGEST_PART:
            yield part
            part, size = [], 0
        part.append(copy)
        size += copy.record.size
    yield part


class BackupStore:
    """Call `write`, `sending` and `record` from the hooks of a deletion, and `settle` when it has ended."""

    def __init__(self, configmaps: ConfigMaps, user: str = "") -> None:
        self.user = user
        self._configmaps = configmaps
        self._maps = BackupMaps(configmaps)
        self._lock = anyio.Lock()
        # For each backup, its bytes by namespace. None until they are listed.
        self._sizes: dict[str, Counter[str]] | None = None
        self._open: dict[str, OpenBackup] = {}
        # The backup of each object of the deletion under way, by UID.
        self._current: dict[str, str] = {}

    @property
    def used(self) -> int:
        return sum(sizes.total() for sizes in (self._sizes or {}).values())

    async def write(self, saved: Sequence[Saved]) -> dict[str, str]:
        """Returns, by UID, why any single object has no backup."""
        async with self._lock:
            try:
                if self._sizes is None:
                    await self._load()
                fitting, refused = self._make_room([_copy(copy, self.user) for copy in saved])
                return refused | await self._write_all(fitting)
            except ApiError as error:
                # A write whose answer was lost may have been stored all the same.
                self._sizes = None
                raise BackupError(f"no backup could be written: {error}; {_USE_A_SWEEP}") from None

    def sending(self, batch: Sequence[Finding]) -> None:
        """A DELETE is about to be sent for each of these."""
        for finding in batch:
            for uid, backup in self._copies(finding):
                backup.sending(uid)

    def record(self, finding: Finding, failure: Failure | None) -> str:
        """Note an outcome, and return the name of the object's backup."""
        for uid, backup in self._copies(finding):
            backup.answered(uid, history.outcome_of(finding, failure))
        return self._current.get(finding.obj.uid, "")

    def refused(self, finding: Finding) -> None:
        for uid, backup in self._copies(finding):
            backup.refused(uid)

    def _copies(self, finding: Finding) -> Iterator[tuple[str, OpenBackup]]:
        """The object, and the roles that Kubernetes deletes with it, each with its backup."""
        for obj in (finding.obj, *finding.companions):
            if backup := self._open.get(self._current.get(obj.uid, "")):
                yield obj.uid, backup

    async def settle(self) -> None:
        """Store the history of the deletion that has ended, and drop the copies of what it did not delete."""
        self._current = {}
        for backup in self._open.values():
            backup.in_use = False
        await self._settle_idle()

    async def maintain(self, retention: float) -> None:
        async with self._lock:
            index = await self._load()
        try:
            await self._prune(index, timedelta(seconds=retention))
        finally:
            await self._settle_idle()

    async def _load(self) -> list[Obj]:
        index = [obj for obj in await self._maps.index() if obj.name.startswith(PREFIX)]
        for other in index:
            # A leader that was killed, or that lost the Lease, leaves its backups open.
            left_open = configmap_parts.is_open(other) and other.name not in self._open
            if left_open and (stored := await self._configmaps.get(other.name)):
                self._open[other.name] = OpenBackup.inherited(stored)
        self._sizes = {obj.name: configmap_parts.sizes_of(obj) for obj in index}
        return index

    def _make_room(self, copies: Sequence[_Copy]) -> tuple[list[_Copy], dict[str, str]]:
        used = Counter[str]()
        for sizes in (self._sizes or {}).values():
            used.update(sizes)
        free, fitting, refused = MOST_BYTES - used.total(), [], {}
        for copy in copies:
            namespace, size = copy.record.namespace or "", copy.record.size
            if used[namespace] + size <= free * NAMESPACE_SHARE if namespace else size <= free:
                fitting.append(copy)
                used[namespace] += size
                free -= size
            else:
                whose = f"the share of namespace {namespace}" if namespace else "the room"
                fix = f"wait for old backups to expire, lower --backup-retention, {_USE_A_SWEEP}"
                refused[copy.record.uid] = f"{whose} in the worker's backups is used up; {fix}"
        return fitting, refused

    async def _write_all(self, copies: Sequence[_Copy]) -> dict[str, str]:
        owners = grouped((copy.record.owner, copy) for copy in copies)
        parts = (part for own in owners.values() for part in _parts(own))
        refused: dict[str, str] = {}
        errors: list[ApiError] = []

        async def write_parts() -> None:
            while not errors and (part := next(parts, None)):
                try:
                    await self._write_part(part)
                except ApiError as error:
                    if error.code not in _TOO_LARGE:
                        errors.append(error)
                    cause = f"no backup could be written: {error}; {_USE_A_SWEEP}"
                    refused.update((copy.record.uid, cause) for copy in part)

        async with anyio.create_task_group() as group:
            for _ in range(_CONCURRENT_WRITES):
                group.start_soon(write_parts)
        if errors:
            raise errors[0]
        return refused

    async def _write_part(self, part: Sequence[_Copy]) -> None:
        records = [copy.record for copy in part]
        # In a thread, because a large object takes long enough to delay the Lease's renewal.
        objects = (backup_format.document_of(copy.saved) for copy in part)
        payload = await anyio.to_thread.run_sync(configmap_parts.pack, objects)
        # Named by content, so that a new leader, or a new attempt, takes over the backup of the last one.
        name = _name(payload)
        try:
            stored = await self._maps.put(name, "", payload, records, still_open=True)
        except ApiError as error:
            if error.code != 409:
                raise
            stored = await self._take_over(name, payload, records)
        if configmap_parts.is_open(stored):
            backup = OpenBackup(stored, records)
            for other in self._open.values():
                backup.supersede(other)
            self._open[stored.name] = backup
        self._note(stored.name, stored)
        self._current.update((record.uid, stored.name) for record in records)

    async def _take_over(self, name: str, payload: bytes, records: Sequence[Record]) -> ConfigMap:
        """Reuse an earlier backup of this name if possible, or else write a new one.

        It held the same objects, but may have been trimmed since.
        """
        earlier = await self._configmaps.get(name)
        if earlier and not earlier.terminating:
            if configmap_parts.is_open(earlier):
                self._open.setdefault(name, OpenBackup.inherited(earlier))
                # The new resourceVersion keeps its earlier writer from dropping it.
                return await self._maps.put(name, earlier.version, payload, records, still_open=True)
            if configmap_parts.payload_of(earlier) == payload:
                return earlier
        return await self._maps.put(_name(secrets.token_bytes()), "", payload, records, still_open=True)

    def _note(self, name: str, stored: ConfigMap | None) -> None:
        if not (stored and configmap_parts.is_open(stored)):
            self._open.pop(name, None)
        if self._sizes is not None:
            self._sizes[name] = configmap_parts.sizes_of(stored) if stored else Counter()

    async def _settle_idle(self) -> None:
        """One backup that cannot be settled does not hold up the others."""
        failure = None
        for name in list(self._open):
            async with self._lock:
                backup = self._open.get(name)
                try:
                    if backup and not backup.in_use:
                        self._note(name, await backup.settle(self._configmaps))
                except UserError as error:
                    failure = error
                    if isinstance(error, ApiError) and error.code not in (403, 404, 409, *_TOO_LARGE):
                        break
        if failure:
            raise failure

    async def _prune(self, index: Sequence[Obj], retention: timedelta) -> None:
        """Both clocks must agree that a backup is old, so that neither can erase them all by jumping."""

        def expired(among: Sequence[Obj], now: datetime) -> list[Obj]:
            return [obj for obj in among if now - (obj.metadata.creation_timestamp or now) > retention]

        if old := expired(index, datetime.now(UTC)):
            for other in expired(old, await self._configmaps.api.server_time()):
                async with self._lock:
                    if other.name not in self._current.values():
                        await self._maps.remove(other)
                        self._note(other.name, None)
