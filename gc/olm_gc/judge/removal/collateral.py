"""Refusals because something that must stay would go along with something else."""

from collections.abc import Iterator

from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal import dependencies, owners, survivors
from olm_gc.judge.removal.installs import installs
from olm_gc.judge.removal.plan import Removal
from olm_gc.model import kinds


def _kept_resources(removal: Removal) -> Iterator[str]:
    removed = {entry.obj.uid: entry for entry in (*removal.removed, *removal.finalized)}
    for operand in (operand for operand in removal.operands if not operand.deleted):
        shared = f"{operand.shared_with} also owns its CRD"
        why = shared if operand.shared_with else "--operands keep was given"
        if removal.install.extensions and operand.crd in removal.install.crds:
            yield (
                f"deleting {removal.install.extensions[0].ref} would take {operand.obj.ref}, which must "
                f"stay because {why}; remove that other owner first"
            )
        if entry := removed.get(operand.obj.uid) or removed.get(operand.crd.uid):
            yield (
                f"{operand.obj.ref} must stay because {why}, but it would go: of {entry.obj.ref}, "
                f"{entry.why}; remove that ownerReference first"
            )


def _crds(removal: Removal, evidence: Evidence) -> Iterator[str]:
    counted = {crd.uid for install in removal.installs for crd in removal.crds_of(install)}
    going = [obj for obj in removal.at_risk if obj.kind == kinds.CRD.name]
    for crd in (*going, *(removal.install.crds if removal.install.extensions else ())):
        if crd.uid not in counted:
            yield f"{crd.ref} would go too, with all its resources; remove its ownerReference first"
        if other := removal.shared.get(crd.name):
            yield f"{crd.ref} would go too, but {other} also owns it; remove that other owner first"
        for by in (by for by in dependencies.requiring(crd, evidence) if by not in removal.installs):
            yield f"{crd.ref} would go too, but {by} requires it; uninstall {by.package} first"


def _protected(removal: Removal, evidence: Evidence) -> Iterator[str]:
    leaving = {obj.uid for install in removal.installs for obj in install.objects}
    with_resources = {obj.uid for operand in removal.deleted_operands for obj in operand.owns}
    for obj, _, how in (*removal.removed, *removal.finalized):
        why = "" if obj.uid in leaving else owners.kept_by_admin(obj, evidence)
        if why := why or (owners.why_kept_along(obj, evidence) if obj.uid in with_resources else ""):
            yield f"{obj.ref} would go, as {how}, but {why}; remove that tie, or that protection"


def refusals(removal: Removal, evidence: Evidence) -> Iterator[str]:
    yield from _kept_resources(removal)
    yield from _crds(removal, evidence)
    yield from _protected(removal, evidence)
    removed = {entry.obj.uid: entry for entry in (*removal.removed, *removal.finalized)}
    for other in (other for other in installs(evidence) if other not in removal.installs):
        for obj in (obj for obj in other.objects if obj.uid in removed):
            yield f"{obj.ref} would go too, as {removed[obj.uid].why}; uninstall {other.package} first"
    for user, used in survivors.needs(removal, evidence):
        yield (
            f"{used} would go too, but {user} uses it and stays; "
            f"delete that first, or remove what ties {used} to its owner"
        )
