"""Builds a `Removal`. The plan, each recheck and `preview` all call `plan_removal`."""

from collections.abc import Collection, Sequence

from olm_gc.judge import marks
from olm_gc.judge.impact.answer import impact
from olm_gc.judge.impact.in_use import Need
from olm_gc.judge.impact.objections import ACCEPTABLE, Cause, Objection
from olm_gc.judge.impact.walk import (
    Deleter,
    Going,
    Step,
    Walk,
    is_derived,
    is_in_every_namespace,
)
from olm_gc.judge.removal import kept, must_go, own, refusals, resources
from olm_gc.judge.removal.authorship import creator
from olm_gc.judge.removal.choices import Choices
from olm_gc.judge.removal.installs import Install
from olm_gc.judge.removal.maker import Made
from olm_gc.judge.removal.plan import Progress, Removal
from olm_gc.judge.rules import ownership
from olm_gc.judge.scene import Scene
from olm_gc.judge.ties import Tie, identity
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds, storage

_TEMPLATE_CLAIM = (
    "a StatefulSet had this claim, and Kubernetes keeps those; delete it if you can spare its data"
)


def _is_theirs(going: Going, removal: Removal) -> bool:
    obj, scene = going.obj, removal.scene
    if going.step in (Step.FINALIZED, Step.INSTALL, Step.MADE) and removal.is_another_operators(obj):
        return True
    if going.tie not in (Tie.IN_NAMESPACE, Tie.DEFINED_BY) or is_derived(obj) or is_in_every_namespace(obj):
        return False
    if marks.is_managed(obj) or any(marks.labelled_owners(obj)) or kinds.of(obj).group in kinds.OLM_VERSIONS:
        return False
    # If its owner is deleted too, it counts as part of that owner.
    return not (
        any(owner in removal.walk for owner in scene.owners(obj)) or creator(obj, scene, removal.programs())
    )


def _is_accepted(objection: Objection, removal: Removal) -> bool:
    obj, scene = objection.obj, removal.scene
    return bool(
        obj and objection.cause in ACCEPTABLE and any(at.matches(obj, scene) for at in removal.choices.accept)
    )


def _made_root(going: Going, removal: Removal) -> Made | None:
    root = going.root
    return removal.made.get(identity(root.obj)) if root.deleter is Deleter.OLM_GC else None


def _spare_what_is_needed(removal: Removal) -> bool:
    """Keep each object that the operator created and that is still needed. Returns whether any was added."""
    going = removal.walk.going
    named = [(g, use.clause) for g, use in removal.impact.mentions if use.need is Need.NAMED]
    objected = [
        (going[identity(objection.obj)], objection.clause)
        for objection in removal.impact.objections
        if objection.obj and not _is_accepted(objection, removal)
    ]
    before = len(removal.staying)
    for needed, clause in (*objected, *named):
        if made := _made_root(needed, removal):
            along = "" if needed.obj is made.obj else f"{needed.obj.ref} would go with it, and "
            removal.staying.setdefault(identity(made.obj), along + clause)
    return len(removal.staying) > before


def _stands(objection: Objection, removal: Removal) -> bool:
    """Whether the objection blocks the uninstall.

    For an object that only a finalizer might delete, it can do so only if the object is in use, or is a
    protected claim.
    """
    going = removal.walk.going[identity(objection.obj)] if objection.obj else None
    if going is None or going.root.certain:
        return True
    if not removal.has_finalizers or going.tie is Tie.DEFINED_BY or kinds.of(going.obj) == kinds.CRD:
        return False
    if identity(going.root.obj) in removal.kept or going.tie is Tie.IN_NAMESPACE:
        return False
    if objection.cause is Cause.PROTECTED:
        return kinds.of(going.obj) == storage.CLAIM
    # A claim that the operator did not create belongs to a user, who may well share it.
    root = identity(going.root.obj)
    return objection.cause is Cause.IN_USE and (root in removal.claims or root in removal.made)


def _probably_purged(removal: Removal) -> set[str]:
    """An estimate, until the purge has been predicted: all that OLM installed for these packages."""
    scene, leaving = removal.scene, {install.package for install in removal.installs}
    by_olm = (
        obj for obj in scene.of_kind(*kinds.COLLECTED) if marks.is_managed(obj) and obj not in removal.walk
    )
    whose = ((obj, attribute(ownership.trace(obj, scene.evidence, every_rule=True))) for obj in by_olm)
    return {identity(obj) for obj, found in whose if found and found.proven and found.package in leaving}


def plan_removal(
    leaving: Sequence[Install],
    choices: Choices,
    scene: Scene,
    progress: Progress,
    purged: Collection[str] | None = None,
) -> Removal:
    """`purged` are the identities that the purge is predicted to delete, if that is known yet."""
    removal = Removal(choices, list(leaving), Walk(scene))
    removal.crds = list({crd.name: crd for one in leaving for crd in resources.crds_of(one, scene)}.values())
    removal.resources = list(resources.with_fates(removal.crds, leaving, choices, scene))
    shared = {resource.crd.name for resource in removal.resources if resource.shared_with}
    removal.groups = {*progress.groups, *(crd.group for crd in removal.crds if crd.name not in shared)}
    must_go.take(removal, progress, dependencies_too=True)
    own.find_made(removal, progress)
    kept.mark(removal)
    if choices.operands is not None:
        kept.keep_rights(removal)
    if removal.released:
        must_go.take(removal, progress)
    purged = (_probably_purged(removal) if purged is None else set(purged)) - removal.kept.keys()
    certain, drivers = dict(removal.walk.going), own.csi_drivers(removal)
    while True:
        removal.walk.going = dict(certain)
        own.take_made(removal)
        own.take_what_may_go(removal)
        removal.impact = impact(removal.walk, purged, drivers)
        if not _spare_what_is_needed(removal):
            break
    removal.claims.update(key for key in progress.claims if key in scene.objects)
    for key in removal.claims - {identity(obj) for obj in removal.expected_gone}:
        removal.staying.setdefault(key, _TEMPLATE_CLAIM)
    removal.theirs = {key for key, going in removal.walk.going.items() if _is_theirs(going, removal)}
    standing = (objection for objection in removal.impact.objections if _stands(objection, removal))
    objections = refusals.with_those_of_the_uninstall(list(standing), removal)
    removal.impact.objections = [o for o in objections if not _is_accepted(o, removal)]
    return removal
