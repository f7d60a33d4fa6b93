"""Pointing ownerReferences at the owners' new UIDs. With the old ones, Kubernetes would delete the object."""

from collections.abc import Sequence
from typing import NamedTuple

from olm_gc.backup import notes
from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_order import by_old_uid
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.objects import OwnerReference


def references_of(item: Restorable) -> list[tuple[OwnerReference, Document]]:
    """OLM itself adds the reference from a CRD to its ClusterExtension."""
    written = item.document["metadata"].get("ownerReferences") or ()
    return [
        (reference, document)
        for reference, document in zip(item.obj.references, written, strict=True)
        if not (item.kind == kinds.CRD and reference.group == kinds.OLM_V1)
    ]


def with_references(live: Document, wanted: Sequence[Document]) -> list[Document] | None:
    """Its ownerReferences with these added, or None if that adds none. Only one can be its controller."""
    own = notes.field(live, "metadata", "ownerReferences") or []
    uids, controlled = {entry["uid"] for entry in own}, any(entry.get("controller") for entry in own)
    added = [
        entry for entry in wanted if entry["uid"] not in uids and not (controlled and entry.get("controller"))
    ]
    return [*own, *added] if added else None


class References(NamedTuple):
    # With the UIDs that their owners have now.
    resolved: list[Document]
    # The owners that are in the plan, but not in the cluster.
    awaited: list[Restoration]
    gone: list[OwnerReference]


class Owners:
    def __init__(self, lookup: Lookup, plan: Sequence[Restoration]) -> None:
        self._lookup = lookup
        self._by_old_uid = by_old_uid(plan)

    async def of(self, item: Restorable) -> References:
        references = References([], [], [])
        for reference, document in references_of(item):
            owner = self._by_old_uid.get(reference.uid or "")
            if uid := await self._uid(item, reference, owner):
                references.resolved.append(document | {"uid": uid})
            elif owner and owner.step not in (Step.EXISTS, Step.LOST):
                references.awaited.append(owner)
            else:
                references.gone.append(reference)
        return references

    async def _uid(
        self, item: Restorable, reference: OwnerReference, owner: Restoration | None
    ) -> str | None:
        if owner and owner.live_uid:
            return owner.live_uid
        if owner and owner.left_to:
            remade = await self._lookup.current(owner.item)
            return remade.uid if remade and not await self._lookup.is_going(remade) else None
        if owner and owner.step is Step.CREATE:
            return None
        return await self._lookup.owner_uid(item.obj, reference)
