"""A backup whose DELETEs have no known outcome yet, and the choice of which of its copies to keep."""

from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from olm_gc.backup import configmap_parts, history
from olm_gc.backup.configmap_parts import BackupMaps
from olm_gc.backup.history import Outcome, Record
from olm_gc.kube.errors import ApiError
from olm_gc.model.objects import ConfigMap, Obj
from olm_gc.state.configmaps import ConfigMaps

# A DELETE that got no answer can still be carried out, until the API server gives up on it after a minute.
DOUBT_SECONDS = 120.0


@dataclass
class _Entry:
    record: Record
    # The DELETEs that may have been sent and that were not plainly refused, and when the last one was.
    unanswered: int = 0
    sent_at: float = 0

    def may_still_be_deleted(self, survivor: Obj) -> bool:
        """A DELETE has a resourceVersion precondition, so it fails if the object has changed since."""
        recent = anyio.current_time() - self.sent_at < DOUBT_SECONDS
        return recent and self.record.target.resource_version in (None, survivor.version)


class OpenBackup:
    def __init__(self, stored: ConfigMap, records: Sequence[Record]) -> None:
        self._stored = stored
        self._entries = {record.uid: _Entry(record) for record in records}
        # Whether the deletion that wrote it is still running.
        self.in_use = True
        self._damaged = False

    @classmethod
    def inherited(cls, stored: ConfigMap) -> "OpenBackup":
        """Another process wrote it, and may have sent any of its DELETEs a moment ago."""
        records, damaged = history.parse(configmap_parts.history_of(stored) or "", stored.name)
        backup = cls(stored, records)
        backup._damaged = bool(damaged) or len(records) != configmap_parts.count_of(stored)
        backup.in_use = False
        for uid in backup._entries:
            backup.sending(uid)
        return backup

    def sending(self, uid: str) -> None:
        entry = self._entries[uid]
        entry.unanswered += 1
        entry.sent_at = anyio.current_time()

    def answered(self, uid: str, outcome: Outcome) -> None:
        entry = self._entries[uid]
        entry.record = entry.record.ended(outcome)

    def refused(self, uid: str) -> None:
        entry = self._entries[uid]
        entry.unanswered = max(0, entry.unanswered - 1)

    def supersede(self, older: "OpenBackup") -> None:
        """Keep only this copy of each object. It inherits any unconfirmed DELETE from the older copy."""
        for uid in self._entries.keys() & older._entries.keys():
            old, new = older._entries[uid], self._entries[uid]
            if not old.record.confirmed:
                new.unanswered += old.unanswered
                new.sent_at = max(new.sent_at, old.sent_at)
                del older._entries[uid]

    async def settle(self, configmaps: ConfigMaps) -> ConfigMap | None:
        """Keep the copies of what was, or may have been, deleted. Returns what is stored afterwards."""
        if self._damaged:
            # Its history does not say what it holds, so it stays as it is until it expires.
            return self._stored
        entries = self._entries.values()
        doubtful = [entry for entry in entries if entry.unanswered and not entry.record.confirmed]
        alive = await history.survivors(configmaps.api, [entry.record.target for entry in doubtful])
        kept = [entry.record for entry in entries if entry.record.confirmed]
        still_open = False
        for doubt in doubtful:
            survivor = alive.get(doubt.record.target.uid)
            if survivor is None or doubt.may_still_be_deleted(survivor):
                kept.append(doubt.record)
                still_open |= survivor is not None
        stored = await self._store(configmaps, kept, still_open=still_open)
        self._entries = {record.uid: self._entries[record.uid] for record in kept}
        return stored

    async def _store(
        self, configmaps: ConfigMaps, kept: Sequence[Record], *, still_open: bool
    ) -> ConfigMap | None:
        maps, stored = BackupMaps(configmaps), self._stored
        try:
            if not kept:
                await maps.remove(stored)
                return None
            payload = configmap_parts.payload_of(stored)
            if len(kept) < configmap_parts.count_of(stored):
                payload = await anyio.to_thread.run_sync(_only, stored, {record.uid for record in kept})
            self._stored = await maps.put(stored.name, stored.version, payload, kept, still_open=still_open)
        except ApiError as error:
            if error.code != 409 and not error.is_absent(stored.name):
                raise
            # Someone else changed it, or our last write was stored and its answer lost.
            current = await configmaps.get(stored.name)
            if current is None or not configmap_parts.is_open(current):
                return current
            self._stored, theirs = current, self.inherited(current)._entries
            self._entries = theirs | {
                u: entry for u, entry in self._entries.items() if entry.record.confirmed
            }
            raise
        return self._stored


def _only(stored: ConfigMap, uids: set[str]) -> bytes:
    return configmap_parts.pack(
        restorable.document for restorable in configmap_parts.objects_of(stored) if restorable.obj.uid in uids
    )
