"""Which of the entries that were asked for may go, and with what. One that may not stops no other."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from olm_gc.judge import marks
from olm_gc.judge.finishing.finalizers import Finalizers
from olm_gc.judge.guards import api_users, definitions, dependents
from olm_gc.judge.impact.answer import impact
from olm_gc.judge.impact.in_use import Need, Survivors
from olm_gc.judge.impact.objections import Cause
from olm_gc.judge.impact.walk import (
    Deleter,
    Going,
    Step,
    Walk,
    foreign_finalizers,
    is_derived,
    is_in_every_namespace,
)
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import UncheckedError, grouped
from olm_gc.judge.removal.plan import can_hold_data
from olm_gc.judge.scene import Scene
from olm_gc.judge.step_flags import FINALIZERS, Asked, is_home
from olm_gc.judge.ties import Tie, identity
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.findings import Finding, Objection, Reason
from olm_gc.model.objects import Obj, Ref

_REASONS = {Cause.IN_USE: Reason.IN_USE, Cause.OTHER_INSTALL: Reason.PACKAGE_INSTALLED}
# These do nothing with what they own.
_PASSIVE = (kinds.NAMESPACE, kinds.CRD)


@dataclass
class Steps:
    walk: Walk
    # What only a finalizer would delete. It is saved, since the operator's own workload may still run.
    may_go: list[Going] = field(default_factory=list)
    # The terminating namespaces and CRDs that wait for something that goes. A restore needs them back.
    freed: list[Going] = field(default_factory=list)
    # By identity: the finalizers to remove, and why each entry stays that does.
    finalizers: dict[str, list[str]] = field(default_factory=dict)
    skipped: dict[str, Objection] = field(default_factory=dict)
    # Uses that are no reason to stop.
    mentions: list[str] = field(default_factory=list)
    gaps: set[Problem] = field(default_factory=set)


def is_worth_naming(obj: Obj) -> bool:
    return not (is_derived(obj) or is_in_every_namespace(obj))


def _root(entry: Finding, obj: Obj) -> Going:
    made = entry.reason in (Reason.OPERAND_LEFT, Reason.UNUSED)
    return Going(obj, Step.MADE if made else Step.RESOURCES, entry.package or "")


def _roles_of_groups(walk: Walk) -> Iterator[Going]:
    groups = {going.obj.ref: going for going in walk if kinds.of(going.obj) == kinds.OPERATOR_GROUP}
    for role in walk.scene.of_kind(kinds.CLUSTER_ROLE) if groups else ():
        if (owner := marks.full_owner(role)) and (group := groups.get(owner.ref)):
            yield Going(role, group.step, group.package, "", Deleter.OLM, parent=group, tie=Tie.CSV_LABELS)


def walk_from(scene: Scene, entries: Iterable[Finding], gone: Collection[str] = ()) -> Steps:
    """An entry that another owns goes with that one. What is `gone` is deleted by someone else."""
    walk = Walk(scene, gone)
    present = {
        key: entry for entry in entries if (key := identity(entry.obj)) in scene.objects and key not in gone
    }

    def rank(key: str) -> tuple[bool, bool]:
        return is_home(present[key]), any(
            identity(one) in present for one in scene.owners(scene.objects[key])
        )

    for _, keys in sorted(grouped((rank(key), key) for key in present).items()):
        walk.take([_root(present[key], scene.objects[key]) for key in keys])
    walk.take(list(_roles_of_groups(walk)))
    steps = Steps(walk, [going for going in walk if not going.certain])
    walk.going = {key: going for key, going in walk.going.items() if going.certain}
    for going in walk:
        # What waits on a dead finalizer is not on its way out, and neither is what it owns.
        going.underway = bool(going.parent) and going.obj.terminating and not foreign_finalizers(going.obj)
    return steps


def with_what_follows(deleted: Iterable[Finding], scene: Scene) -> set[str]:
    """The identities of these leftovers, of the roles that go with them, and of their accounts' tokens."""
    objects = [obj for entry in deleted for obj in (entry.obj, *entry.companions)]
    issued = (one for obj in objects for tie, one in scene.dependents(obj) if tie is Tie.ISSUED_FOR)
    return set(map(identity, (*objects, *issued)))


class _Judge:
    def __init__(
        self,
        steps: Steps,
        asked: Mapping[str, Asked],
        listed: Sequence[Finding],
        gone: Collection[str],
        kept: Collection[Ref],
    ) -> None:
        self._steps, self._walk, self._scene = steps, steps.walk, steps.walk.scene
        self._evidence = self._scene.evidence
        self._asked, self._gone, self._kept = asked, gone, kept
        self._listed = {identity(entry.obj): entry for entry in listed}
        self._survivors = Survivors(self._walk, gone)
        self._finalizers = Finalizers(self._scene, self._survivors)

    def objections(self) -> Iterator[tuple[Going, Objection]]:
        """Each with the object that it is about."""
        answer = impact(self._walk, self._gone, self._drivers())
        self._steps.gaps |= answer.gaps
        self._note_freed()
        for objection in answer.objections:
            assert objection.obj
            reason = _REASONS.get(objection.cause, Reason.PROTECTED)
            yield self._walk.going[identity(objection.obj)], Objection(reason, objection.by, objection.clause)
        for going, use in answer.mentions:
            if is_home(self._asked[identity(going.root.obj)].entry):
                yield going, Objection(Reason.IN_USE, use.by, use.clause)
            elif use.need is Need.AVAILABLE:
                self._steps.mentions.append(
                    f"{going.obj.ref} goes although others may rely on it: {use.clause}"
                )
        for going in self._walk:
            try:
                checks = (
                    self._along if going.parent else self._of_root,
                    self._of_finalizers,
                    self._of_resource,
                )
                yield from ((going, objection) for check in checks for objection in check(going))
            except UncheckedError as gap:
                self._steps.gaps.add(gap.problem)

    def _note_freed(self) -> None:
        freed: dict[str, Going] = {}
        for going in self._walk:
            namespace = self._scene.get(kinds.NAMESPACE, "", going.obj.namespace)
            for obj in (namespace, self._finalizers.crd_of(going.obj)):
                if obj and obj.terminating and obj not in self._walk:
                    why = f"it was being deleted, and waited for {going.obj.ref}"
                    one = Going(obj, going.step, going.package, why, Deleter.KUBERNETES, False, going)
                    freed.setdefault(identity(obj), one)
        self._steps.freed = list(freed.values())
        self._steps.mentions += (
            f"{one.obj.ref} is being deleted, and goes once nothing holds it; it is backed up too"
            for one in freed.values()
        )

    def _drivers(self) -> list[Obj]:
        """The packages' workloads may implement these, even where the CSIDrivers themselves stay."""
        going = {one.package for one in self._walk}
        entries = (entry for entry in self._listed.values() if entry.package in going)
        return [entry.obj for entry in entries if entry.obj.kind == "CSIDriver"]

    @cached_property
    def _staying_resources(self) -> dict[str | None, Obj]:
        """One for each package."""
        return {
            entry.package: entry.obj
            for key, entry in self._listed.items()
            if entry.reason is Reason.RESOURCE_LEFT and key in self._scene.objects and self._stays(entry.obj)
        }

    def _stays(self, obj: Obj) -> bool:
        return obj not in self._walk and identity(obj) not in self._gone

    def _of_root(self, root: Going) -> Iterator[Objection]:
        obj, asked, evidence = root.obj, self._asked[identity(root.obj)], self._evidence
        for package in asked.entry.attribution.packages if asked.entry.attribution else ():
            for install in packages(evidence).installs(package):
                clause = f"package {package} is installed, as {install.ref}"
                yield Objection(Reason.PACKAGE_INSTALLED, str(install.ref), clause)
        namespace = self._scene.get(kinds.NAMESPACE, "", obj.namespace)
        if namespace and (manager := manager_of(namespace, evidence, Who.ADMIN)):
            yield Objection(Reason.PROTECTED, manager.by, f"its {namespace.ref} is protected: {manager.why}")
        if asked.entry.reason is Reason.UNUSED:
            for install in evidence.complete_list(*kinds.INSTALLS):
                if marks.install_namespace(install) == (obj.namespace or obj.name):
                    yield Objection(Reason.IN_USE, str(install.ref), f"{install.ref} is installed there")
        if obj.terminating:
            return
        for owner in self._scene.owners(obj):
            if self._stays(owner) and kinds.of(owner) not in _PASSIVE:
                yield Objection(Reason.IN_USE, str(owner.ref), f"{owner.ref} owns it, and stays")
        resource = self._staying_resources.get(root.package)
        if resource and asked.entry.reason is Reason.OPERAND_LEFT and not asked.by_name:
            yield Objection(Reason.IN_USE, str(resource.ref), f"{resource.ref} stays, and may need it")

    def _along(self, going: Going) -> Iterator[Objection]:
        obj, asked = going.obj, self._asked[identity(going.root.obj)]
        if obj.ref in self._kept:
            yield Objection(Reason.PROTECTED, str(obj.ref), "the plan's reviewer keeps it")
        if going.underway or not is_worth_naming(obj):
            return
        if going.tie in (Tie.IN_NAMESPACE, Tie.DEFINED_BY) and not self._belongs(going, asked):
            yield Objection(Reason.IN_USE, str(obj.ref), "it is not part of this plan")
        at_stake = can_hold_data(obj) or kinds.of(obj) in kinds.WORKLOADS
        if at_stake and asked.shown is not None and obj.ref not in asked.shown:
            yield Objection(Reason.IN_USE, str(obj.ref), "the plan does not show that")

    def _belongs(self, going: Going, asked: Asked) -> bool:
        """Whether something in a namespace, or a CRD's resource, is meant to go with that."""
        obj, key = going.obj, identity(going.obj)
        owners = (owner for owner in self._scene.owners(obj) if kinds.of(owner) not in _PASSIVE)
        if any(not self._stays(owner) for owner in owners):
            return True
        entry = self._listed.get(key)
        if entry is None or going.tie is Tie.DEFINED_BY:
            return False
        if is_home(asked.entry):
            return entry.reason is Reason.UNUSED or kinds.of(obj) == kinds.LEASE
        return entry.package == going.package and entry.reason is not Reason.RESOURCE_LEFT

    def _of_resource(self, going: Going) -> Iterator[Objection]:
        """Whatever would keep its CRD keeps a custom resource of the package too."""
        entry, crd = self._listed.get(identity(going.obj)), self._finalizers.crd_of(going.obj)
        if not (entry and crd and (entry.reason is Reason.RESOURCE_LEFT or identity(crd) in self._listed)):
            return
        evidence = self._evidence
        if manager := manager_of(crd, evidence):
            yield Objection(Reason.PROTECTED, manager.by, f"its {crd.ref} is protected: {manager.why}")
        if crd.ref in self._kept:
            yield Objection(Reason.PROTECTED, str(crd.ref), f"the plan's reviewer keeps its {crd.ref}")
        for install, _ in definitions.sharers(crd, evidence):
            yield Objection(Reason.PACKAGE_INSTALLED, str(install), f"{install} needs its {crd.ref}")
        for policy, _ in definitions.policy_parameter.check(Candidate(crd, evidence)):
            yield Objection(Reason.IN_USE, str(policy), f"{policy} takes its parameters from that kind")
        for user, clause in api_users.with_rights(crd, self._survivors.evidence):
            yield Objection(Reason.IN_USE, str(user), clause)
        for copy in self._finalizers.other_copies(going):
            yield Objection(Reason.IN_USE, str(copy.ref), f"{copy.ref} may be another copy of the operator")

    def _of_finalizers(self, going: Going) -> Iterator[Objection]:
        names, asked = self._finalizers.of_the_package(going), self._asked[identity(going.root.obj)]
        if not names:
            if asked.entry.reason is Reason.STUCK_ON_FINALIZER and not going.parent:
                yield Objection(Reason.IN_USE, "finalizers", "none of its finalizers is that package's")
            return
        self._steps.finalizers[identity(going.obj)] = names
        for actor in self._finalizers.actors(going):
            clause = f"{actor.ref} runs, and may still act on its finalizer {names[0]}"
            yield Objection(Reason.IN_USE, str(actor.ref), clause)
        if not asked.finalizers:
            clause = f"nothing would act on its finalizer {names[0]}; {FINALIZERS} removes that"
            yield Objection(Reason.STUCK_ON_FINALIZER, names[0], clause)


def _for_its_root(going: Going, objection: Objection) -> Objection:
    if not going.parent:
        return objection
    in_it = going.parent is going.root and going.tie is Tie.IN_NAMESPACE
    how = "is in it" if in_it else "would go with it"
    return objection._replace(message=f"{going.obj.ref} {how}, and {objection.message}")


def judge_steps(
    scene: Scene,
    asked: Mapping[str, Asked],
    listed: Sequence[Finding],
    gone: Collection[str] = (),
    kept: Collection[Ref] = (),
) -> Steps:
    """`listed` are the report's entries. `gone` are the identities of what the rest of the purge deletes."""
    skipped, gaps = dict[str, Objection](), set[Problem]()
    while True:
        steps = walk_from(scene, (one.entry for key, one in asked.items() if key not in skipped), gone)
        before = len(skipped)
        try:
            scene.evidence.require(*dependents.SEARCHED, *kinds.WORKLOADS, kinds.ALL_OTHER_KINDS)
            for going, objection in _Judge(steps, asked, listed, gone, kept).objections():
                skipped.setdefault(identity(going.root.obj), _for_its_root(going, objection))
        except UncheckedError as gap:
            steps.gaps.add(gap.problem)
        gaps |= steps.gaps
        for problem in sorted(steps.gaps)[:1] if len(skipped) == before else ():
            clause = f"it could not be checked: {problem.message}"
            unknown = Objection(Reason.GUARD_UNKNOWN, problem.resource, clause)
            skipped = dict.fromkeys(asked, unknown) | skipped
        if len(skipped) == before:
            steps.skipped, steps.gaps = skipped, gaps
            return steps
