"""When sweeps first saw each orphan, so that a scheduled sweep counts grace from then.

The times are kept in the backup folder, which a CronJob has on a volume. If they are lost, grace starts over.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec

from olm_gc.backup import file_store
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Obj, Timestamp
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings


class FirstSeen:
    def __init__(self, settings: Settings, server: str, now: datetime | None = None) -> None:
        # One folder can serve several clusters. With no suffix, nothing takes the file for a backup.
        cluster = hashlib.sha256(server.encode()).hexdigest()[:12]
        self._path = file_store.folder_of(settings) / f"first-seen-{cluster}"
        self._grace = timedelta(seconds=settings.grace)
        self._now = now or datetime.now(UTC)
        self._by_uid: dict[str, datetime] = {}
        with suppress(OSError, msgspec.DecodeError):
            self._by_uid = msgspec.json.decode(self._path.read_bytes(), type=dict[str, Timestamp])

    def applied_to(self, request: Request) -> Request:
        return replace(request, timing=request.timing._replace(grace_ends=self._grace_ends))

    def save(self, findings: Iterable[Finding]) -> None:
        """Forget objects that are no longer orphans, so that their grace period starts over next time."""
        orphans = (finding.obj for finding in findings if finding.deletable or finding.waiting)
        times = {obj.uid: self._since(obj) for obj in orphans}
        file_store.write_whole(self._path, msgspec.json.encode(times).decode())

    def _since(self, obj: Obj) -> datetime:
        return min(self._by_uid.get(obj.uid, self._now), self._now)

    def _grace_ends(self, obj: Obj) -> datetime | None:
        ends = self._since(obj) + self._grace
        return ends if ends > self._now else None
