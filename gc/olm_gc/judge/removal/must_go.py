"""What an uninstall must delete: the custom resources, the installs, and all their dependents."""

from collections.abc import Iterator

from olm_gc.judge import ties
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.impact.walk import (
    Deleter,
    Going,
    Step,
    Walk,
    foreign_finalizers,
)
from olm_gc.judge.packages.index import packages
from olm_gc.judge.removal import dependencies, maker, refusals, resources
from olm_gc.judge.removal.installs import Install, installs, pending_plans
from olm_gc.judge.removal.plan import Progress, Removal
from olm_gc.judge.ties import identity
from olm_gc.model import kinds
from olm_gc.model.objects import Obj
from olm_gc.model.text import counted


def _why_spared(dependency: Install, removal: Removal) -> str:
    scene = removal.scene
    programs = maker.recognise(dependency, scene, None).programs
    crds = (*dependency.crds, *resources.crds_it_may_have_made(dependency, programs, scene.evidence))
    left = [
        obj for crd in crds for obj in resources.resources_of(crd, scene.evidence) if obj not in removal.walk
    ]
    if left:
        return f"its CRDs hold {counted(len(left), 'resource')}"
    return next((objection.clause for objection in refusals.of_install(dependency, scene)), "")


def _add_dependencies(removal: Removal, progress: Progress) -> None:
    evidence, wanted = removal.scene.evidence, removal.choices.with_dependencies
    # Once the package is gone, only the note still ties its dependencies to it.
    noted = {
        install.package: install
        for install in installs(evidence)
        if install not in removal.installs and install.objects[0].uid in progress.planned
    }
    for begun in (noted[package] for package in progress.dependencies if wanted and package in noted):
        if not (
            dependencies.requirements_on(begun, evidence, removal.installs) or _why_spared(begun, removal)
        ):
            removal.installs.append(begun)
    while freed := [d for d in dependencies.freed_by(removal.installs, evidence) if d not in removal.spared]:
        for dependency in freed:
            why = _why_spared(dependency, removal) if wanted else ""
            if why or not wanted:
                removal.spared[dependency] = why
            else:
                removal.installs.append(dependency)


def _take_underway(removal: Removal, progress: Progress) -> None:
    """Add the dependents that are still being deleted after an earlier step removed their owner."""
    scene, walk = removal.scene, removal.walk
    step = Step.RESOURCES if any(not obj.terminating for obj in removal.install.objects) else Step.INSTALL
    own = {instance_kind(crd, scene.evidence) for crd in removal.crds}

    def is_underway(obj: Obj) -> bool:
        if obj.terminating and (annotated := ties.sdk_owner(obj)):
            owner = annotated[0]
            return kinds.kind_of(owner.kind or "", owner.group) in own and not scene.owner(obj, owner)
        if obj.terminating and obj.uid in progress.planned:
            return kinds.of(obj) not in kinds.INSTALLS
        lost = any(
            owner.uid in progress.planned and owner.uid not in scene.objects for owner in obj.references
        )
        return (
            lost and not any(o.uid in scene.objects for o in obj.references) and walk.has_no_owner_left(obj)
        )

    deleted = {identity(resource.obj) for resource in removal.deleted_resources}
    walk.take(
        Going(obj, step, removal.install.package, deleter=Deleter.KUBERNETES, underway=True)
        for key, obj in scene.objects.items()
        if progress.planned and key not in deleted and is_underway(obj)
    )


def _take_resources(removal: Removal, progress: Progress) -> None:
    """Delete an owned resource through its owner, which would otherwise recreate it."""
    scene, why = removal.scene, "it is a resource of the package, and --operands delete was given"
    deleted = {identity(resource.obj): resource.obj for resource in removal.deleted_resources}

    def going(obj: Obj) -> Going:
        step = Step.DEFAULTS if obj.ref in progress.defaults else Step.RESOURCES
        return Going(obj, step, removal.install.package, why)

    free = (obj for obj in deleted.values() if not any(identity(o) in deleted for o in scene.owners(obj)))
    removal.walk.take(list(map(going, free)))
    # The remaining ones have a second owner, or their ownerReferences form a cycle.
    removal.walk.take([going(obj) for obj in deleted.values()])


def _of_earlier_versions(install: Install, removal: Removal) -> Iterator[Going]:
    """Just after an upgrade, Kubernetes may not have deleted the old CSV's roles yet."""
    scene = removal.scene
    old = set(packages(scene.evidence).csvs_of(install.package)) - {
        csv.name for csv in scene.of_kind(kinds.CSV)
    }
    for obj in scene.of_kind(kinds.ROLE, kinds.ROLE_BINDING) if install.objects else ():
        if any(owner.name in old for owner in obj.references) and removal.walk.has_no_owner_left(obj):
            yield Going(obj, Step.INSTALL, install.package, deleter=Deleter.KUBERNETES, underway=True)


def _install_roots(removal: Removal) -> Iterator[Going]:
    for install in removal.installs:
        for obj in install.objects:
            yield Going(obj, Step.INSTALL, install.package, "deleting it is the uninstall")
        yield from _of_earlier_versions(install, removal)
        for plan in pending_plans(install, removal.scene.evidence) if install.objects else ():
            yield Going(plan, Step.INSTALL, install.package, "approving it would install the operator again")


def _take_installs(removal: Removal) -> None:
    removal.walk.take(list(_install_roots(removal)))
    for going in removal.walk:
        # OLM acts on the finalizers of its own kinds.
        needs_operator = foreign_finalizers(going.obj) and kinds.of(going.obj).group not in kinds.OLM_VERSIONS
        if going.step is Step.INSTALL and needs_operator and not going.underway:
            going.step, going.deleter = Step.FINALIZED, Deleter.OLM_GC
            going.why = "it has a finalizer, so it must go while the operator runs"


def take(removal: Removal, progress: Progress, *, dependencies_too: bool = False) -> None:
    removal.walk = Walk(removal.scene, {identity(obj) for obj in removal.released})
    _take_resources(removal, progress)
    _take_underway(removal, progress)
    if dependencies_too:
        _add_dependencies(removal, progress)
    _take_installs(removal)
