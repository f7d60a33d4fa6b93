"""Finds what the operator created, and plans which of that to delete and which only to save."""

from collections.abc import Iterator

from olm_gc.judge import marks
from olm_gc.judge.impact.walk import (
    Deleter,
    Going,
    Step,
    Walk,
    foreign_finalizers,
    is_derived,
    is_in_every_namespace,
)
from olm_gc.judge.removal import maker, resources
from olm_gc.judge.removal.authorship import creator
from olm_gc.judge.removal.choices import Fate
from olm_gc.judge.removal.maker import Made
from olm_gc.judge.removal.plan import Progress, Removal
from olm_gc.judge.rules import ownership
from olm_gc.judge.ties import Tie, identity
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds, storage, uses
from olm_gc.model.collectables import csi_driver
from olm_gc.model.objects import Obj
from olm_gc.model.workloads import Workload


def find_made(removal: Removal, progress: Progress) -> None:
    """Uses a separate walk, because an object that the operator created may still have to stay."""
    scene, walk = removal.scene, Walk(removal.scene)
    walk.going = dict(removal.walk.going)
    skipped = {identity(resource.obj) for resource in removal.resources} | {
        identity(crd) for crd in removal.crds
    }
    for install in removal.installs:
        recognised = maker.recognise(install, scene, progress.makers.get(install.package))
        recognised = maker.with_what_goes(recognised, walk)
        removal.makers[install.package] = recognised
        made = {identity(m.obj): m for m in maker.Search(recognised, walk, skipped).by_evidence()}
        if not removal.keeps_resources:
            walk.take(
                Going(m.obj, Step.MADE, install.package) for m in made.values() if _may_be_taken(m, removal)
            )
        bindings = [going.obj.ref for going in walk if kinds.of(going.obj) in kinds.BINDINGS]
        serving = maker.Search(maker.with_what_goes(recognised, walk), walk, skipped).by_what_they_serve(
            bindings
        )
        # A kept resource has no use for these either, and a webhook with no backend would do harm.
        made |= {
            identity(m.obj): m for m in serving if removal.keeps_resources or identity(m.obj) not in made
        }
        removal.made |= {key: m._replace(package=install.package) for key, m in made.items()}


def _may_be_taken(made: Made, removal: Removal) -> bool:
    """A CRD is left to the purge, which watches that it stays empty. A namespace goes last, if at all."""
    kind = kinds.of(made.obj)
    return (made.proven or removal.choices.include_likely) and kind not in (kinds.CRD, kinds.NAMESPACE)


def _why_not_taken(made: Made, removal: Removal) -> str:
    if not (made.proven or removal.choices.include_likely):
        return "the operator only likely made it; --include-likely deletes it"
    if removal.choices.operands is not Fate.DELETE and removal.is_another_operators(made.obj):
        return "it is another operator's resource, with its own operand; --operands delete deletes it"
    passive = (kinds.NAMESPACE, kinds.CRD)
    for owner in filter(None, (removal.scene.objects.get(o.uid or "") for o in made.obj.references)):
        if not (owner in removal.walk or identity(owner) in removal.made or kinds.of(owner) in passive):
            return f"{owner.ref} owns it"
    return ""


def _someone_elses(namespace: Obj, removal: Removal) -> Obj | None:
    contents = (obj for tie, obj in removal.scene.dependents(namespace) if tie is Tie.IN_NAMESPACE)
    return next(
        (
            obj
            for obj in contents
            if not (obj in removal.walk or is_derived(obj) or is_in_every_namespace(obj))
            or identity(obj) in removal.kept
        ),
        None,
    )


def take_made(removal: Removal) -> None:
    def going(made: Made) -> Going:
        # Delete it while the operator can run its finalizer. The operator recreates it if it needs it.
        early = foreign_finalizers(made.obj) and removal.install.objects
        return Going(made.obj, Step.FINALIZED if early else Step.MADE, made.package, made.evidence)

    wanted = []
    for key, made in removal.made.items():
        if key in removal.kept or key in removal.staying or kinds.of(made.obj) == kinds.CRD:
            continue
        if why := _why_not_taken(made, removal):
            removal.staying[key] = why
        else:
            wanted.append(made)
    removal.walk.take([going(made) for made in wanted if kinds.of(made.obj) != kinds.NAMESPACE])
    for made in (made for made in wanted if kinds.of(made.obj) == kinds.NAMESPACE):
        if other := _someone_elses(made.obj, removal):
            removal.staying[identity(made.obj)] = f"{other.ref} is in it, and stays"
        else:
            removal.walk.take([going(made)])


def _template_claims(removal: Removal) -> Iterator[Going]:
    """Claims from its StatefulSets' volumeClaimTemplates, and any other claim that an operand mounts."""
    scene = removal.scene
    workloads = [going for going in removal.walk if isinstance(going.obj, Workload)]
    mounted = {ref: going for going in workloads for ref in going.obj.uses()}  # type: ignore[attr-defined]
    for claim in scene.of_kind(storage.CLAIM):
        sets = (removal.walk.going.get(identity(obj)) for obj in uses.stateful_sets_of(claim, scene.get))
        maker_of_it = next(filter(None, sets), None)
        if user := maker_of_it or mounted.get(claim.ref):
            why = f"it is a claim of {user.obj.ref}, so a finalizer may delete it"
            going = Going(
                claim, user.step, user.package, why, Deleter.FINALIZER, False, underway=user.underway
            )
            if maker_of_it:
                removal.claims.add(identity(claim))
            yield going


def take_what_may_go(removal: Removal) -> None:
    """We cannot know what a finalizer does, so save everything that it could reasonably delete."""
    scene, install = removal.scene, removal.install
    removal.walk.take(list(_template_claims(removal)))
    if not any(going.step in (Step.RESOURCES, Step.DEFAULTS) for going in removal.walk):
        return
    guessed = resources.crds_it_may_have_made(
        install, removal.makers[install.package].programs, scene.evidence
    )
    why = "the operator made it, so a finalizer may delete it"
    removal.walk.take(
        Going(obj, Step.RESOURCES, install.package, why, Deleter.FINALIZER, certain=False)
        for obj in (*guessed, *(made.obj for made in removal.made.values()))
        if obj not in removal.crds
    )


def csi_drivers(removal: Removal) -> list[Obj]:
    """The CSIDrivers that the operator made or its bundle shipped."""
    leaving = {install.package for install in removal.installs}

    def is_its_own(driver: Obj) -> bool:
        whose = attribute(ownership.trace(driver, removal.scene.evidence, every_rule=True))
        named = driver.labels.get(marks.MANAGED_BY) in leaving or (whose and whose.package in leaving)
        return bool(named or creator(driver, removal.scene, removal.programs()))

    return list(filter(is_its_own, removal.scene.of_kind(csi_driver.KIND)))
