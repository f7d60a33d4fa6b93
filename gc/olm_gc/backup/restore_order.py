"""Which copy of each object `restore` uses, and in which order it creates them."""

from collections.abc import Iterable, Sequence

from olm_gc.backup import notes
from olm_gc.backup.backup_format import Restorable, creation_order
from olm_gc.backup.restoration import Restoration
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Ref


def choose_copies(items: Sequence[Restorable]) -> list[Restoration]:
    """Use the latest copy. Within one uninstall, use the first: a finalizer may have changed later ones."""
    if all(item.saved_at for item in items):
        items = sorted(items, key=lambda item: item.saved_at.timestamp() if item.saved_at else 0)
    chosen: dict[tuple[AnyKind, Ref], Restoration] = {}
    firsts: dict[tuple[str | None, AnyKind, Ref], Restoration] = {}
    for item in items:
        uninstall = item.note(notes.UNINSTALL)
        if uninstall and (first := firsts.get((uninstall, *item.address))):
            first.old_uids.add(item.obj.uid)
        else:
            restoration = Restoration(item, old_uids={item.obj.uid})
            chosen[item.address] = firsts[uninstall, *item.address] = restoration
    return list(chosen.values())


def by_old_uid(plan: Iterable[Restoration]) -> dict[str, Restoration]:
    return {uid: restoration for restoration in plan for uid in restoration.old_uids if uid}


def in_order(plan: Sequence[Restoration]) -> list[Restoration]:
    """Sort by `creation_order`. Within a stage, each owner comes before its dependents."""
    ranks = {id(restoration): creation_order(restoration.item.document) for restoration in plan}
    owners = by_old_uid(plan)
    ordered, seen = [], set()
    for first in sorted(plan, key=lambda restoration: ranks[id(restoration)]):
        stage, stack = ranks[id(first)][0], [(first, False)]
        while stack:
            restoration, owners_placed = stack.pop()
            if owners_placed:
                ordered.append(restoration)
            elif id(restoration) not in seen:
                seen.add(id(restoration))
                stack.append((restoration, True))
                for reference in restoration.item.obj.references:
                    if (owner := owners.get(reference.uid or "")) and ranks[id(owner)][0] == stage:
                        stack.append((owner, False))
    return ordered
