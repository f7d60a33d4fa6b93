"""Working a `Removal` out. The plan, each recheck and `preview` all call `plan_removal`."""

import re
from collections.abc import Collection, Iterator, Sequence

from olm_gc.judge import marks, ties
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.impact.answer import impact
from olm_gc.judge.impact.in_use import Need
from olm_gc.judge.impact.objections import ACCEPTABLE, Cause, Objection
from olm_gc.judge.impact.scene import Scene
from olm_gc.judge.impact.walk import (
    Deleter,
    Going,
    Step,
    Walk,
    foreign_finalizers,
    is_derived,
    is_in_every_namespace,
)
from olm_gc.judge.packages.attribution import attribute
from olm_gc.judge.packages.index import packages
from olm_gc.judge.removal import dependencies, maker, refusals, resources
from olm_gc.judge.removal.authorship import creator
from olm_gc.judge.removal.choices import Choices
from olm_gc.judge.removal.installs import Install, installs, pending_plans
from olm_gc.judge.removal.maker import Made
from olm_gc.judge.removal.plan import Progress, Removal
from olm_gc.judge.rules import ownership
from olm_gc.judge.ties import Tie, identity
from olm_gc.model import kinds, storage
from olm_gc.model.collectables import csi_driver
from olm_gc.model.objects import Obj
from olm_gc.model.text import counted
from olm_gc.model.workloads import Workload

_RIGHTS = (kinds.SERVICE_ACCOUNT, *kinds.ROLES, *kinds.BINDINGS)
_STATEFUL_SET = kinds.BY_NAME["StatefulSet"]
_TEMPLATE_CLAIM = (
    "a StatefulSet had this claim, and Kubernetes keeps those; delete it if you can spare its data"
)
_NEEDED_BY_KEPT = "a resource that is kept may need it"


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
    """What is still on its way out after an earlier step, although what it went with is gone."""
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
    """A resource that another owns goes with that one, which would otherwise make it again."""
    scene, why = removal.scene, "it is a resource of the package, and --operands delete was given"
    deleted = {identity(resource.obj): resource.obj for resource in removal.deleted_resources}

    def going(obj: Obj) -> Going:
        step = Step.DEFAULTS if obj.ref in progress.defaults else Step.RESOURCES
        return Going(obj, step, removal.install.package, why)

    free = (obj for obj in deleted.values() if not any(identity(o) in deleted for o in scene.owners(obj)))
    removal.walk.take(list(map(going, free)))
    # These have another owner too, or own each other in a circle.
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


def _find_made(removal: Removal, progress: Progress) -> None:
    """On a walk of its own, since what the operator made may yet have to stay."""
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
        if not _keeps_resources(removal):
            walk.take(
                Going(m.obj, Step.MADE, install.package) for m in made.values() if _may_be_taken(m, removal)
            )
        bindings = [going.obj.ref for going in walk if kinds.of(going.obj) in kinds.BINDINGS]
        serving = maker.Search(maker.with_what_goes(recognised, walk), walk, skipped).by_what_they_serve(
            bindings
        )
        made |= {identity(m.obj): m for m in serving if identity(m.obj) not in made}
        removal.made |= {key: m._replace(package=install.package) for key, m in made.items()}


def _keeps_resources(removal: Removal) -> bool:
    return bool(removal.resources) and not removal.deleted_resources


def _may_be_taken(made: Made, removal: Removal) -> bool:
    """A CRD is left to the purge, which watches that it stays empty. A namespace goes last, if at all."""
    kind = kinds.of(made.obj)
    return (made.proven or removal.choices.include_likely) and kind not in (kinds.CRD, kinds.NAMESPACE)


def _mark_kept(removal: Removal) -> None:
    scene, choices = removal.scene, removal.choices
    kept = [resource for resource in removal.resources if resource.kept]
    for resource in kept:
        removal.keep([resource.obj, resource.crd], resource.kept)
    crds = [*removal.crds, *(m.obj for m in removal.made.values() if kinds.of(m.obj) == kinds.CRD)]
    removal.keep(resources.kept_crds(crds, choices, scene), "the options keep this CRD")  # type: ignore[arg-type]
    for made in removal.made.values():
        if choices.keeps(made.obj, scene):
            removal.keep([made.obj], "--keep names it")
        elif made.by_program and _keeps_resources(removal) and kinds.of(made.obj) != kinds.LEASE:
            removal.keep([made.obj], _NEEDED_BY_KEPT)
    along = Walk(scene)
    along.take(Going(scene.objects[key], Step.RESOURCES, "") for key in removal.kept if key in scene.objects)
    removal.keep((going.obj for going in along if going.obj not in removal.walk), _NEEDED_BY_KEPT)


def _rights_of_kept_operands(removal: Removal) -> Iterator[Obj]:
    scene = removal.scene
    kept = (scene.objects.get(key) for key in removal.kept)
    for account in {ref for obj in kept if isinstance(obj, Workload) for ref in obj.uses()}:
        bindings = scene.evidence.bindings.get(account, ())
        for ref in (account, *(b.ref for b in bindings), *(b.role for b in bindings)):
            kind = kinds.BY_NAME.get(ref.kind)
            if kind and kind in _RIGHTS and (obj := scene.get(kind, ref.namespace, ref.name)):
                yield obj


def _walk_what_must_go(removal: Removal, progress: Progress, *, dependencies_too: bool = False) -> None:
    removal.walk = Walk(removal.scene, {identity(obj) for obj in removal.released})
    _take_resources(removal, progress)
    _take_underway(removal, progress)
    if dependencies_too:
        _add_dependencies(removal, progress)
    _take_installs(removal)


def _why_not_taken(made: Made, removal: Removal) -> str:
    if not (made.proven or removal.choices.include_likely):
        return "the operator only likely made it; --include-likely deletes it"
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


def _take_made(removal: Removal) -> None:
    def going(made: Made) -> Going:
        # Its finalizer needs the operator, which makes it again if it still wants it.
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
    """Kubernetes names them TEMPLATE-STATEFULSET-ORDINAL. Any claim that an operand mounts may go too."""
    scene = removal.scene
    workloads = [going for going in removal.walk if isinstance(going.obj, Workload)]
    mounted = {ref: going for going in workloads for ref in going.obj.uses()}  # type: ignore[attr-defined]
    sets = {going.obj.ref[1:]: going for going in workloads if kinds.of(going.obj) == _STATEFUL_SET}
    for claim in scene.of_kind(storage.CLAIM):
        stem = re.sub(r"-\d+$", "", claim.name)
        ends = (stem[at + 1 :] for at, char in enumerate(stem) if char == "-" and stem != claim.name)
        maker_of_it = next(filter(None, (sets.get((claim.namespace, end)) for end in ends)), None)
        if user := maker_of_it or mounted.get(claim.ref):
            why = f"it is a claim of {user.obj.ref}, so a finalizer may delete it"
            going = Going(
                claim, user.step, user.package, why, Deleter.FINALIZER, False, underway=user.underway
            )
            if maker_of_it:
                removal.claims.add(identity(claim))
            yield going


def _take_what_may_go(removal: Removal) -> None:
    """A finalizer is another's program, so whatever it could reasonably delete is saved."""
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


def _is_theirs(going: Going, removal: Removal) -> bool:
    obj, scene = going.obj, removal.scene
    if going.tie not in (Tie.IN_NAMESPACE, Tie.DEFINED_BY) or is_derived(obj) or is_in_every_namespace(obj):
        return False
    if marks.is_managed(obj) or any(marks.labelled_owners(obj)) or kinds.of(obj).group in kinds.OLM_VERSIONS:
        return False
    # What has an owner that goes is that owner's.
    return not (
        any(owner in removal.walk for owner in scene.owners(obj)) or creator(obj, scene, removal.programs())
    )


def _drivers(removal: Removal) -> list[Obj]:
    """The CSIDrivers that the operator made or its bundle shipped."""
    leaving = {install.package for install in removal.installs}

    def is_its_own(driver: Obj) -> bool:
        whose = attribute(ownership.trace(driver, removal.scene.evidence, every_rule=True))
        named = driver.labels.get(marks.MANAGED_BY) in leaving or (whose and whose.package in leaving)
        return bool(named or creator(driver, removal.scene, removal.programs()))

    return list(filter(is_its_own, removal.scene.of_kind(csi_driver.KIND)))


def _is_accepted(objection: Objection, removal: Removal) -> bool:
    obj, scene = objection.obj, removal.scene
    return bool(
        obj and objection.cause in ACCEPTABLE and any(at.matches(obj, scene) for at in removal.choices.accept)
    )


def _made_root(going: Going, removal: Removal) -> Made | None:
    root = going.root
    return removal.made.get(identity(root.obj)) if root.deleter is Deleter.OLM_GC else None


def _spare_what_is_needed(removal: Removal) -> bool:
    """What the operator made stays if it is needed. Returns whether there was any such."""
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
    """Of what only may go, an uninstall will not risk what is in use, nor a claim that is marked to keep."""
    going = removal.walk.going[identity(objection.obj)] if objection.obj else None
    if going is None or going.root.certain:
        return True
    if not removal.has_finalizers or going.tie is Tie.DEFINED_BY or kinds.of(going.obj) == kinds.CRD:
        return False
    if identity(going.root.obj) in removal.kept or going.tie is Tie.IN_NAMESPACE:
        return False
    if objection.cause is Cause.PROTECTED:
        return kinds.of(going.obj) == storage.CLAIM
    # A claim that the operator did not make is its user's, who may well share it.
    root = identity(going.root.obj)
    return objection.cause is Cause.IN_USE and (root in removal.claims or root in removal.made)


def _probably_purged(removal: Removal) -> set[str]:
    """Until the purge has been predicted: all that OLM installed for these packages."""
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
    _walk_what_must_go(removal, progress, dependencies_too=True)
    _find_made(removal, progress)
    _mark_kept(removal)
    if choices.operands is not None:
        rights = list(_rights_of_kept_operands(removal))
        going = removal.walk.going
        removal.released = [
            obj
            for obj in {identity(obj): obj for obj in rights}.values()
            if obj in removal.walk and going[identity(obj)].root.step is Step.INSTALL
        ]
        removal.keep(
            (obj for obj in rights if obj not in removal.walk or obj in removal.released),
            "a kept operand runs with it",
        )
        if removal.released:
            _walk_what_must_go(removal, progress)
    purged = (_probably_purged(removal) if purged is None else set(purged)) - removal.kept.keys()
    must_go, drivers = dict(removal.walk.going), _drivers(removal)
    while True:
        removal.walk.going = dict(must_go)
        _take_made(removal)
        _take_what_may_go(removal)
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
