"""What one uninstall removes before its purge, and the data that is at stake."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from olm_gc.judge.guards.definitions import instances
from olm_gc.judge.packages.resources import named_owners
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.removal import cascade, dependencies, followers, owners
from olm_gc.judge.removal.cascade import Removed
from olm_gc.judge.removal.installs import Install
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.findings import Reason
from olm_gc.model.objects import Obj
from olm_gc.model.text import counted

_HOLDING_DATA = {
    *cascade.STORAGE,
    "VolumeSnapshot",
    kinds.SECRET.name,
    kinds.CRD.name,
    *(kind.name for kind in kinds.TOP_LEVEL),
}
_WORKLOADS = {kind.name for kind in kinds.WORKLOADS}
_NUMEROUS = {kind.name for kind in kinds.CHILD_WORKLOADS}


def can_hold_data(obj: Obj) -> bool:
    return obj.kind in _HOLDING_DATA or kinds.is_custom(obj)


class Operands(StrEnum):
    KEEP = "keep"
    DELETE = "delete"


class Choices(NamedTuple):
    """What the admin asked for. No variable or configuration file can set any of it."""

    package: str
    namespace: str = ""
    operands: Operands | None = None
    with_dependencies: bool = False
    # For each wait, in seconds.
    timeout: float = 300


class Operand(NamedTuple):
    """A custom resource of one of the package's CRDs."""

    obj: Obj
    crd: Crd
    deleted: bool
    # Who else owns its CRD, if anyone.
    shared_with: str = ""
    # What Kubernetes or its finalizer deletes with it.
    owns: Sequence[Obj] = ()

    @property
    def at_stake(self) -> list[Obj]:
        """What it owns that can hold data. An operator makes the rest again, such as Services."""
        return [obj for obj in self.owns if self._can_hold_data(obj)]

    def _can_hold_data(self, obj: Obj) -> bool:
        if obj.kind in _NUMEROUS:
            return not any(owner.kind in _WORKLOADS for owner in obj.references)
        return can_hold_data(obj)


@dataclass
class Removal:
    install: Install
    crds: Sequence[Crd]
    # By CRD, who else owns it.
    shared: Mapping[str, str]
    operands: Sequence[Operand] = ()
    # Those that are uninstalled too, each after all that requires it.
    dependencies: list[Install] = field(default_factory=list)
    # Those that nothing will require, each with why it stays although --with-dependencies is given.
    spared: dict[Install, str] = field(default_factory=dict)
    # The installs' own objects, and what follows them or the operands.
    removed: Sequence[Removed] = ()
    # What goes without an ownerReference, and what follows that. It may stay.
    finalized: list[Removed] = field(default_factory=list)
    # What Kubernetes deletes with the operands, or with what an interrupted run has deleted.
    owned: Sequence[Obj] = ()
    # What Kubernetes deletes once that install and those before it are gone, but not with the operands.
    awaited: dict[Install, list[Obj]] = field(default_factory=dict)

    @property
    def installs(self) -> list[Install]:
        return [self.install, *self.dependencies]

    @property
    def deleted_operands(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.deleted]

    @property
    def requested(self) -> list[Obj]:
        """What olm-gc itself deletes before the purge."""
        parts = (obj for install in self.installs for obj in install.objects)
        return [*(operand.obj for operand in self.deleted_operands), *parts]

    def rounds(self) -> Iterator[list[Obj]]:
        """The operands to delete before each wait.

        Namespaced ones come first: a cluster-scoped one often configures what finalizes the others. But none
        comes before its owner has gone, which would make it again, or may need it to finalize.
        """
        left = self.deleted_operands
        while left:
            owned = {obj.uid for operand in left for obj in operand.owns if named_owners(obj)}
            # If none is free of an owner, they own each other in a circle, and go together.
            free = [operand for operand in left if operand.obj.uid not in owned] or left
            namespaced = [operand for operand in free if operand.obj.namespace]
            step = {operand.obj.uid: operand.obj for operand in namespaced or free}
            yield list(step.values())
            left = [operand for operand in left if operand.obj.uid not in step]

    def crds_of(self, install: Install) -> Sequence[Crd]:
        return self.crds if install == self.install else install.crds

    @property
    def objects(self) -> list[Obj]:
        """All that is gone before the purge begins."""
        return [*(operand.obj for operand in self.deleted_operands), *(entry.obj for entry in self.removed)]

    @property
    def at_risk(self) -> list[Obj]:
        """All that may be gone by then."""
        return [*self.objects, *(entry.obj for entry in self.finalized)]


def crds_owned_by_resources(crds: Sequence[Crd], evidence: Evidence) -> list[Crd]:
    """Further CRDs that the operator made. They go with their owners, and their own resources with them."""
    resources, defined = (
        [obj for crd in crds for obj in instances(crd, evidence)],
        evidence.complete_list(kinds.CRD),
    )
    uids = {obj.uid for obj in resources}
    finalized = {crd.uid for _, crd in followers.of_finalizers(resources, defined)}
    owned = (crd for crd in defined if crd.uid in finalized or any(o.uid in uids for o in crd.references))
    return [crd for crd in owned if crd not in crds]


def _by_owner(taken: Sequence[Obj], following: Iterable[tuple[Obj, Obj]]) -> dict[str, list[Obj]]:
    """By the UID of each owner. A namespace counts as the owner of what is in it."""
    namespaces = {obj.name: obj.uid for obj in taken if obj.kind == kinds.NAMESPACE.name}
    referenced = (
        (uid, obj)
        for obj in taken
        for uid in filter(None, (*(owner.uid for owner in obj.references), namespaces.get(obj.namespace)))
    )
    return grouped((*referenced, *((owner.uid, obj) for owner, obj in following)))


def _owned_by(obj: Obj, by_owner: Mapping[str, list[Obj]]) -> list[Obj]:
    found: dict[str, Obj] = {}
    waiting = [obj]
    while waiting:
        new = [dependent for dependent in by_owner.get(waiting.pop().uid, ()) if dependent.uid not in found]
        found |= {dependent.uid: dependent for dependent in new}
        waiting += new
    return sorted(found.values(), key=lambda dependent: dependent.ref)


def _why_spared(dependency: Install, gone: Collection[str], evidence: Evidence) -> str:
    crds = (*dependency.crds, *owners.crds_it_may_have_made(dependency, evidence))
    left = [obj for crd in crds for obj in instances(crd, evidence) if obj.uid not in gone]
    if left:
        return f"its CRDs hold {counted(len(left), 'resource')}"
    return next(owners.claims_on_install(dependency, evidence), "")


def _add_dependencies(removal: Removal, gone: Collection[str], choices: Choices, evidence: Evidence) -> None:
    while freed := [d for d in dependencies.freed_by(removal.installs, evidence) if d not in removal.spared]:
        for dependency in freed:
            if not choices.with_dependencies:
                removal.spared[dependency] = ""
            elif why := _why_spared(dependency, gone, evidence):
                removal.spared[dependency] = why
            else:
                removal.dependencies.append(dependency)


def plan_removal(
    install: Install,
    choices: Choices,
    objects: Sequence[Obj],
    evidence: Evidence,
    begun: Sequence[Install] = (),
    gone: Collection[str] = (),
) -> Removal:
    """`objects` are all that may depend on something.

    An interrupted run had `begun` with those dependencies, and has caused the UIDs in `gone` to go.
    """
    crds = list(install.crds)
    while more := crds_owned_by_resources(crds, evidence):
        crds += more
    shared = {crd.name: other for crd in crds if (other := owners.other_owner(crd, install, evidence))}
    removal = Removal(install, crds, shared)
    resources = [(obj, crd) for crd in crds for obj in instances(crd, evidence)]
    deleting = choices.operands is Operands.DELETE
    deleted = {obj.uid for obj, crd in resources if deleting and crd.name not in shared}
    annotated = list(followers.of_finalizers((obj for obj, _ in resources if obj.uid in deleted), objects))
    finalized = [
        Removed(obj, Reason.UNINSTALLED, f"the finalizer of {owner.ref} may delete it")
        for owner, obj in annotated
    ]
    along = list(cascade.dependents(deleted, objects, evidence, also=finalized))
    # A resource that another owns is deleted by name, and is still part of what its owner takes along.
    taken = [*(entry.obj for entry in along), *(obj for obj, _ in resources if obj.uid in deleted)]
    by_owner = _by_owner(taken, [*annotated, *followers.of_accounts(taken, objects)])
    removal.operands = [
        Operand(obj, crd, obj.uid in deleted, shared.get(crd.name, ""), _owned_by(obj, by_owner))
        for obj, crd in sorted(resources, key=lambda pair: (not pair[0].namespace, pair[0].ref))
    ]
    emptied = {*deleted, *(entry.obj.uid for entry in cascade.dependents(deleted, objects, evidence))}
    removal.finalized = [entry for entry in along if entry.obj.uid not in emptied]
    for dependency in begun:
        required = dependencies.requirements_on(dependency, evidence, removal.installs)
        if not (required or _why_spared(dependency, emptied, evidence)):
            removal.dependencies.append(dependency)
    _add_dependencies(removal, emptied, choices, evidence)
    removal.removed = cascade.removed_by(removal.installs, objects, evidence, {*deleted, *gone})
    removal.finalized += (
        Removed(token, Reason.DELETED_BY_KUBERNETES, f"Kubernetes deletes it with {owner.ref}")
        for owner, token in followers.of_accounts(removal.at_risk, objects)
    )
    removal.owned = [entry.obj for entry in cascade.dependents({*deleted, *gone}, objects, evidence)]
    gone = {*emptied, *gone}
    for count, leaving in enumerate(removal.installs, 1):
        gone.update(obj.uid for obj in leaving.objects)
        following = cascade.dependents(gone, objects, evidence, removal.installs[:count])
        removal.awaited[leaving] = [entry.obj for entry in following]
        gone.update(obj.uid for obj in removal.awaited[leaving])
    return removal
