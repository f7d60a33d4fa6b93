"""Decides whether objects may be deleted, for an uninstall, a preview, and a purge's extra steps."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from olm_gc.judge import marks
from olm_gc.judge.guards import definitions
from olm_gc.judge.impact import drivers
from olm_gc.judge.impact.in_use import Need, Survivors, Use
from olm_gc.judge.impact.objections import Cause, Objection
from olm_gc.judge.impact.walk import Deleter, Going, Step, Walk, is_derived, is_in_every_namespace
from olm_gc.judge.managers import Manager, Who, manager_of, managers
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.scene import Scene
from olm_gc.judge.ties import HELM_POLICY, Tie, named_owners
from olm_gc.model import kinds, storage
from olm_gc.model.cluster import Problem
from olm_gc.model.objects import Obj

_CAUSES = {Who.ADMIN: Cause.PROTECTED, Who.TOOL: Cause.MANAGED, Who.PLATFORM: Cause.PLATFORM}
# These annotations tell a deployment tool to keep an object when it removes the rest.
_WISHES_TO_KEEP = ((HELM_POLICY, "keep"), ("argocd.argoproj.io/sync-options", "Delete=false"))


@dataclass
class Impact:
    objections: list[Objection] = field(default_factory=list)
    # Uses that are reported, but do not block the deletion.
    mentions: list[tuple[Going, Use]] = field(default_factory=list)
    # What could not be read. If there is any, `objections` may be incomplete.
    gaps: set[Problem] = field(default_factory=set)


def _counts(manager: Manager, going: Going) -> bool:
    obj = going.obj
    if manager.who is Who.ADMIN:
        return True
    if kinds.of(obj) == kinds.CSV:
        # A CSV's labels and annotations are whatever its author put in the bundle.
        return manager.wrote_it
    if going.deleter is Deleter.OLM_GC:
        return True
    if named_owners(obj) or any(marks.labelled_owners(obj)):
        # Operators copy a resource's labels and annotations to its operands, and many install those with
        # Helm.
        return manager.wrote_it and manager.who is Who.TOOL and manager.tool != "Helm"
    # Ignore the objects that the platform creates in every namespace.
    return manager.who is Who.TOOL and not is_in_every_namespace(obj)


def protections(going: Going, evidence: Evidence) -> Iterator[Objection]:
    obj = going.obj
    for manager in managers(obj, evidence, *_CAUSES):
        if _counts(manager, going):
            yield Objection(_CAUSES[manager.who], obj, manager.tool or manager.by, manager.why)
            return
    if going.parent and kinds.of(obj) != kinds.CRD and not marks.is_managed(obj):
        for key, value in _WISHES_TO_KEEP:
            if value in (obj.annotations.get(key) or ""):
                yield Objection(Cause.PROTECTED, obj, key, f"it is annotated {key}={value}")


def _protected_with(going: Going, scene: Scene) -> Iterator[Objection]:
    """A mark on a namespace protects the data in it, and a mark on a volume protects its claim."""
    obj = going.obj
    by_olm = marks.is_managed(obj) or any(marks.labelled_owners(obj))
    holds_data = kinds.is_custom(obj) or kinds.of(obj) in (storage.CLAIM, kinds.SECRET)
    namespace = scene.get(kinds.NAMESPACE, "", obj.namespace) if holds_data and not by_olm else None
    volume = scene.get(storage.VOLUME, "", obj.bound_to) if isinstance(obj, storage.Volume) else None
    for marked in filter(None, (namespace, volume)):
        if manager := manager_of(marked, scene.evidence, Who.ADMIN):
            yield Objection(Cause.PROTECTED, obj, manager.by, f"its {marked.ref} is protected: {manager.why}")


def _other_installs(going: Going, survivors: Survivors) -> Iterator[Objection]:
    obj, kind = going.obj, kinds.of(going.obj)
    if kind in kinds.INSTALLS and not (going.deleter is Deleter.OLM_GC and going.step is Step.INSTALL):
        yield Objection(Cause.OTHER_INSTALL, obj, str(obj.ref), "it installs another operator")
    if kind == kinds.CRD:
        for install, clause in definitions.sharers(obj, survivors.evidence):
            yield Objection(Cause.OTHER_INSTALL, obj, str(install), clause)


def _judge(going: Going, scene: Scene, survivors: Survivors, answer: Impact) -> None:
    objections, told = list[Objection](), set[str]()
    try:
        objections += protections(going, survivors.before)
        objections += _protected_with(going, scene)
        objections += _other_installs(going, survivors)
        for use in survivors.uses_of(going):
            if use.by in told:
                continue
            told.add(use.by)
            if use.need is Need.USED:
                objections.append(Objection(Cause.IN_USE, going.obj, use.by, use.clause))
            else:
                answer.mentions.append((going, use))
    except UncheckedError as gap:
        answer.gaps.add(gap.problem)
    root = going.root.obj.ref if going.parent else None
    answer.objections += (objection._replace(root=root) for objection in objections)


def _is_judged(going: Going) -> bool:
    # A workload is judged in place of its Pods, unless a Pod is itself marked to keep.
    stands_in = is_derived(going.obj) and going.tie is Tie.OWNER_REFERENCE
    return not going.underway and (marks.is_marked_to_keep(going.obj) or not stands_in)


def impact(walk: Walk, also_gone: Collection[str] = (), drivers_of: Collection[Obj] = ()) -> Impact:
    """Every objection to all that the walk takes.

    `also_gone` is what a purge will delete afterwards. `drivers_of` are CSIDrivers that the walk's workloads
    implement, even if the CSIDrivers themselves stay.
    """
    survivors, answer = Survivors(walk, also_gone), Impact()
    for going in filter(_is_judged, walk):
        _judge(going, walk.scene, survivors, answer)
    answer.objections += drivers.objections(walk, survivors, drivers_of)
    return answer
