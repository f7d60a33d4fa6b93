"""What an uninstall really did: the cluster before it, compared with the cluster after."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.impact.walk import foreign_finalizers, is_derived, is_in_every_namespace
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.ties import identity
from olm_gc.model import kinds
from olm_gc.model.findings import Finding, Reason
from olm_gc.model.objects import Obj
from olm_gc.model.text import series


def finalizers_on_others(removal: Removal, names: Collection[str] = ()) -> Iterator[tuple[Obj, str]]:
    """The operator's finalizers on objects that stay, such as Nodes. `names` are known to be its own."""
    scene, groups = removal.scene, removal.groups
    own_kinds = {instance_kind(crd, scene.evidence) for crd in removal.crds}

    def is_its_own(finalizer: str) -> bool:
        domain = finalizer.partition("/")[0]
        return finalizer in names or any(domain == group or domain.endswith(f".{group}") for group in groups)

    for key, obj in scene.objects.items():
        if obj.metadata.finalizers and key not in removal.walk.going and key not in removal.kept:
            finalizer = next(filter(is_its_own, foreign_finalizers(obj)), None)
            # Other operators' resources may have a finalizer of the same name.
            if finalizer and not (
                kinds.of(obj) in own_kinds or (kinds.is_custom(obj) and finalizer in names)
            ):
                yield obj, finalizer


def kept_with(kept: Collection[str], entries: Sequence[Finding], removal: Removal) -> set[str]:
    """What the options keep, and the leftovers that stay only because those objects need them."""
    keys = set(kept)
    refs = {obj.ref for key in keys if (obj := removal.scene.objects.get(key))}
    while more := [
        entry
        for entry in entries
        if identity(entry.obj) not in keys
        and not any(objection.reason is Reason.PROTECTED for objection in entry.objections)
        and any(objection.ref in refs for objection in entry.objections)
    ]:
        keys.update(identity(entry.obj) for entry in more)
        refs.update(entry.obj.ref for entry in more)
    return keys


def _passes_to_another_owner(entry: Finding, removal: Removal) -> bool:
    owners = (removal.scene.objects.get(owner.uid or "") for owner in entry.obj.references)
    is_shared = entry.reason is Reason.OPERAND_LEFT and len(entry.obj.references) > 1
    return is_shared and any(owner and owner not in removal.walk for owner in owners)


def left(
    removal: Removal,
    entries: Sequence[Finding],
    finalizers: Collection[str],
    earlier: Mapping[str, str],
    *,
    predicted: bool = False,
) -> dict[str, tuple[Obj, str]]:
    """By identity, all that is tied to the packages and stays although no option keeps it, each with why.

    `entries` are what a purge of them lists and does not delete. `earlier` is what an earlier look found
    left. That still counts, although the purge may have deleted all that tied it to the packages.
    """
    objects, found = removal.scene.objects, dict[str, tuple[Obj, str]]()
    for going in () if predicted else removal.walk:
        obj = going.obj
        if going.root.certain and going.is_worth_naming:
            held = obj.terminating and obj.metadata.finalizers
            why = f"it is terminating, kept by {series(held)}" if held else "it was to go, and has not"
            found[identity(obj)] = obj, why
    found |= {key: (objects[key], why) for key, why in removal.staying.items()}
    for entry in (entry for entry in entries if not _passes_to_another_owner(entry, removal)):
        cause = entry.objections[0].message if entry.objections else entry.note or entry.message.rstrip(".")
        found.setdefault(identity(entry.obj), (entry.obj, cause))
    for key in earlier.keys() & objects.keys() - removal.walk.going.keys():
        found.setdefault(key, (objects[key], earlier[key]))
    may_release = predicted and removal.install.objects
    for obj, finalizer in () if may_release else finalizers_on_others(removal, finalizers):
        found[identity(obj)] = obj, f"it still has the operator's finalizer {finalizer}"
    kept = kept_with(removal.kept, entries, removal)
    return {key: pair for key, pair in found.items() if key not in kept}


def unplanned(before: Mapping[str, Obj], planned: Collection[str], now: Mapping[str, Obj]) -> Iterator[Obj]:
    """Objects that are gone or terminating, but were in no plan. Nothing shows who deleted them."""
    for key, obj in before.items():
        if key in planned or obj.terminating or (key in now and not now[key].terminating):
            continue
        # OLM removes its own objects, and a cluster's Pods, Jobs and Leases come and go.
        kind = kinds.of(obj)
        routine = kind.group in kinds.OLM_VERSIONS or kind == kinds.LEASE or is_derived(obj)
        if not (routine or is_in_every_namespace(obj)):
            yield obj
