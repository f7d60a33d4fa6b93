"""Putting data back into the ConfigMaps and Secrets that a bundle ships.

OLM v0 overwrites them when it installs the operator, and Boxcutter must create them itself. So their data can
go back only after OLM has written them. Field managers show that, and whether anyone else has written since.
"""

import math
from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

import anyio
import msgspec

from olm_gc.backup import notes
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_data import KeptData
from olm_gc.backup.restore_installs import is_installer
from olm_gc.judge import marks
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj

_SECTIONS = ("data", "binaryData")
# Needing more than this means that a controller is undoing our writes.
_MOST_PATCHES = 10
# OLM can run an InstallPlan once more after it is complete, from a stale cache.
_QUIET_SECONDS = 10.0
PROMISE = "its data is put back once OLM has written the bundle's version"
_PUT_BACK = "its data was put back after OLM wrote the bundle's version; restart any Pod that has read that"


class _Found(Enum):
    NOT_YET_WRITTEN = auto()
    AS_SAVED = auto()
    OVERWRITTEN = auto()
    # By anything but the install that is being restored.
    CHANGED = auto()


class _Saved(NamedTuple):
    document: Document
    # The backup or the Secret that holds it.
    place: str


def _values(document: Document) -> dict[tuple[str, str], object]:
    return {(part, key): value for part in _SECTIONS for key, value in (document.get(part) or {}).items()}


def _csv_names(obj: Obj) -> set[str | None]:
    return {reference.name for reference in obj.references if marks.names_csv(reference)}


def _examine(restoration: Restoration, live: Document, saved: Document) -> _Found:
    writes, obj = live["metadata"].get("managedFields") or (), msgspec.convert(live, Obj)
    written = any(is_installer(write.get("manager")) for write in writes)
    now, then = _values(live), _values(saved)
    if now == then:
        return _Found.AS_SAVED if written else _Found.NOT_YET_WRITTEN

    def is_olms(part: str, key: str) -> bool:
        own = (w for w in writes if notes.field(w, "fieldsV1", f"f:{part}", f"f:{key}") is not None)
        return {is_installer(write.get("manager")) for write in own} == {True}

    replaced = [place for place, value in now.items() if then.get(place) != value]
    # Removing a key leaves no field manager. When OLM does it, the mark of a restore goes too.
    removed_by_hand = not replaced and obj.mark(marks.RESTORED_FROM) in restoration.old_uids
    upgraded = not _csv_names(obj) <= _csv_names(restoration.item.obj)
    by_olm = written and all(is_olms(*place) for place in replaced)
    return _Found.OVERWRITTEN if by_olm and not (removed_by_hand or upgraded) else _Found.CHANGED


class ShippedData:
    def __init__(self, lookup: Lookup, data: KeptData) -> None:
        self._api = lookup.api
        self._data = data
        self._patches: Counter[Restoration] = Counter()
        self._patched_at = -math.inf

    async def prepare(self, restoration: Restoration) -> None:
        """For one that exists already."""
        if not (saved := await self._saved(restoration)):
            return
        live = await self._live(restoration)
        found = _examine(restoration, live, saved.document) if live else _Found.NOT_YET_WRITTEN
        restoration.refill, restoration.note = True, PROMISE
        if found is _Found.OVERWRITTEN:
            restoration.note = "OLM has written the bundle's version, so its data is put back"
        elif found is not _Found.NOT_YET_WRITTEN:
            _settle(restoration, found, saved)

    async def put_back(self, restoration: Restoration) -> bool:
        """Returns whether it has changed the object. `refill` stays set while OLM has yet to write it."""
        while live := await self._live(restoration):
            if not (saved := await self._saved(restoration)):
                raise UserError("its saved copy has just been deleted; run this again to see what is left")
            found = _examine(restoration, live, saved.document)
            if found is not _Found.OVERWRITTEN:
                if found is not _Found.NOT_YET_WRITTEN:
                    _settle(restoration, found, saved)
                break
            self._patches[restoration] += 1
            if self._patches[restoration] > _MOST_PATCHES:
                raise UserError(f"OLM keeps resetting its data. The saved data is in {saved.place}")
            if await self._patch(restoration, live, saved):
                restoration.step, restoration.live_uid = Step.RESTORED, live["metadata"]["uid"]
                restoration.refill, restoration.note = False, _PUT_BACK
                self._patched_at = anyio.current_time()
                return True
        return False

    def may_be_reset_again(self) -> bool:
        return anyio.current_time() - self._patched_at < _QUIET_SECONDS

    async def _patch(self, restoration: Restoration, live: Document, saved: _Saved) -> bool:
        """Patch only the resourceVersion that was examined. Returns False if the object has changed since."""
        item, then = restoration.item, saved.document
        changes = {part: dict.fromkeys(live.get(part) or ()) | (then.get(part) or {}) for part in _SECTIONS}
        changes = {part: values for part, values in changes.items() if values}
        changes["metadata"] = {
            "resourceVersion": live["metadata"]["resourceVersion"],
            "annotations": {marks.RESTORED_FROM: item.obj.uid},
        }
        try:
            await self._api.patch(Endpoint.of(item.kind), item.obj.namespace, item.obj.name, changes)
        except ApiError as error:
            if error.code in (0, 401):
                raise
            if error.code != 409:
                # A webhook's refusal can quote the data.
                raise UserError(
                    f"the server refused its data with HTTP {error.code}; check your right to patch it, and "
                    f"whether it is immutable. The data is in {saved.place}"
                ) from None
            return False
        return True

    async def _live(self, restoration: Restoration) -> Document | None:
        obj = restoration.item.obj
        live = await self._api.get(Endpoint.of(restoration.item.kind), obj.namespace, obj.name)
        is_there = live and not live["metadata"].get("deletionTimestamp")
        return live if live and is_there and live["metadata"]["uid"] not in restoration.old_uids else None

    async def _saved(self, restoration: Restoration) -> _Saved | None:
        if restoration.item.kind != kinds.SECRET:
            return _Saved(restoration.item.document, restoration.item.backup)
        secret = await self._data.saved_secret(restoration)
        return _Saved(secret.document, str(secret.parts[0].ref)) if secret else None


def _settle(restoration: Restoration, found: _Found, saved: _Saved) -> None:
    if restoration.refill or found is _Found.CHANGED:
        restoration.refill, restoration.note = False, ""
    if restoration.step is Step.SKIPPED:
        restoration.step = Step.EXISTS
    if found is _Found.CHANGED:
        restoration.warn(
            "its data differs from the saved copy, and is left as it is, since a person, the operator or an "
            f"upgrade has changed it. Take what you need from {saved.place}"
        )
