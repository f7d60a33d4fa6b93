"""Walks from the objects that are deleted to all their dependents."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from olm_gc.judge import writers
from olm_gc.judge.rules import references
from olm_gc.judge.scene import Scene
from olm_gc.judge.ties import Tie, identity
from olm_gc.model import kinds
from olm_gc.model.objects import DELETION_FINALIZERS, Obj, OwnerReference, Ref
from olm_gc.model.stock import is_stock

# The finalizers of operator-sdk's Helm-based operators: the current one, and the one before v1.
_HELM_FINALIZERS = {"helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"}
# OLM makes one of these for each CSV, under the CSV's name, and copies a CSV into each namespace it serves.
_NAMED_AFTER_CSV = ("OperatorCondition", kinds.CSV.name)
_DERIVED = {
    ("", "Event"),
    ("apps", "ControllerRevision"),
    ("events.k8s.io", "Event"),
    ("networking.k8s.io", "IPAddress"),
}
_ENDPOINTS = {("", "Endpoints"), (kinds.ENDPOINT_SLICE.group, kinds.ENDPOINT_SLICE.name)}
# The API server keeps an APIService with this label for each version that a CRD serves.
_FOR_A_CRD = "kube-aggregator.kubernetes.io/automanaged"
_WORKLOADS = {(kind.group, kind.name) for kind in kinds.WORKLOADS}


class Step(StrEnum):
    """In the order in which they are taken."""

    RESOURCES = "resources"
    # What needs the operator's finalizer, and so must go while the operator runs.
    FINALIZED = "finalized"
    INSTALL = "install"
    # Custom resources that the operator recreates, or whose deletion its webhook denies.
    DEFAULTS = "defaults"
    MADE = "made"


class Deleter(StrEnum):
    OLM_GC = "olm-gc"
    OLM = "OLM"
    KUBERNETES = "Kubernetes"
    FINALIZER = "finalizer"


@dataclass(eq=False, slots=True)
class Going:
    """An object that will or may be deleted."""

    obj: Obj
    step: Step
    package: str
    # Why olm-gc deletes it, or a finalizer may.
    why: str = ""
    deleter: Deleter = Deleter.OLM_GC
    certain: bool = True
    # The object whose deletion causes this one's, and how the two are linked.
    parent: "Going | None" = None
    tie: Tie | None = None
    # Its deletion, or that of an owner, has begun. It is too late to object.
    underway: bool = False

    @property
    def is_worth_naming(self) -> bool:
        """Reports leave out a workload's Pods, and the objects that every namespace has."""
        return not (
            is_derived(self.obj) or (self.tie is Tie.IN_NAMESPACE and is_in_every_namespace(self.obj))
        )

    @property
    def root(self) -> "Going":
        going = self
        while going.parent:
            going = going.parent
        return going


def foreign_finalizers(obj: Obj) -> list[str]:
    """The finalizers that an operator must remove, because Kubernetes does not."""
    own = ("kubernetes.io/", "service.kubernetes.io/", "batch.kubernetes.io/", "customresourcecleanup.")
    named = obj.metadata.finalizers or ()
    return [name for name in named if name not in DELETION_FINALIZERS and not name.startswith(own)]


def is_derived(obj: Obj) -> bool:
    """Whether Kubernetes generates it from another object."""
    kind = kinds.of(obj)
    if kind in kinds.CHILD_WORKLOADS:
        return any((owner.group, owner.kind) in _WORKLOADS for owner in obj.references)
    if (kind.group, kind.name) in _ENDPOINTS:
        # Behind a Service with no selector, someone writes these by hand.
        return bool(obj.references) or not writers.writers(obj)
    return (kind.group, kind.name) in _DERIVED or (kind == kinds.API_SERVICE and _FOR_A_CRD in obj.labels)


def _names_a_csv(reference: OwnerReference) -> bool:
    return reference.group == kinds.OLM_V0 and any(map(reference.names, _NAMED_AFTER_CSV))


def is_in_every_namespace(obj: Obj) -> bool:
    """This includes the Roles and RoleBindings that OLM copies into each namespace for an operator."""
    copied = kinds.of(obj) in (kinds.ROLE, kinds.ROLE_BINDING) and any(map(_names_a_csv, obj.references))
    return copied or is_stock(obj)


class Walk:
    def __init__(self, scene: Scene, spared: Collection[str] = ()) -> None:
        """The objects in `spared` will be detached from their owners, so the walk skips them."""
        self.scene = scene
        self._spared = spared
        self._csvs: set[Ref] = set()
        # By identity. Each object comes after its parent.
        self.going: dict[str, Going] = {}

    def __contains__(self, obj: Obj) -> bool:
        return identity(obj) in self.going

    def __iter__(self) -> Iterator[Going]:
        return iter(self.going.values())

    def take(self, roots: Iterable[Going]) -> None:
        """Add the roots and all their dependents. A certain deletion replaces a possible one."""
        queue = deque(root for root in roots if self._add(root))
        while queue:
            queue.extend(going for going in self._following(queue.popleft()) if self._add(going))

    def _add(self, going: Going) -> bool:
        known = self.going.get(identity(going.obj))
        if known and (known.certain or not going.certain):
            return False
        going.underway |= going.obj.terminating
        self.going[identity(going.obj)] = going
        if kinds.of(going.obj) == kinds.CSV:
            self._csvs.add(going.obj.ref)
        return True

    def _following(self, parent: Going) -> Iterator[Going]:
        dependents = list(self.scene.dependents(parent.obj))
        if kinds.of(parent.obj) == kinds.CSV:
            dependents += ((Tie.OWNER_REFERENCE, obj) for obj in self._owned_by_copies(parent.obj.name))
        for tie, obj in dependents:
            if identity(obj) in self._spared or not self._is_taken(obj, tie, parent.obj):
                continue
            deleter = {Tie.CSV_LABELS: Deleter.OLM, Tie.SDK_ANNOTATIONS: Deleter.FINALIZER}.get(tie)
            # With several owners, its deletion is certain, or under way, only if that is true of them all.
            owners = [parent]
            if tie is Tie.OWNER_REFERENCE:
                owners += filter(None, (self.going.get(owner.uid or "") for owner in obj.references))
            yield Going(
                obj,
                parent.step,
                parent.package,
                deleter=deleter or Deleter.KUBERNETES,
                certain=all(owner.certain for owner in owners) and tie is not Tie.SDK_ANNOTATIONS,
                parent=parent,
                tie=tie,
                underway=all(owner.underway for owner in owners),
            )

    def _is_taken(self, obj: Obj, tie: Tie, parent: Obj) -> bool:
        if tie is Tie.OWNER_REFERENCE:
            return self.has_no_owner_left(obj)
        if tie is Tie.SDK_ANNOTATIONS:
            # Helm's finalizer deletes all of these. Assume that any other leaves RBAC and CRDs to the purge.
            finalizers = foreign_finalizers(parent)
            by_helm = not _HELM_FINALIZERS.isdisjoint(finalizers)
            return by_helm or (bool(finalizers) and not kinds.is_leftover_kind(kinds.of(obj)))
        return True

    def _owned_by_copies(self, name: str) -> Iterator[Obj]:
        for obj in self.scene.of_kind(kinds.ROLE, kinds.ROLE_BINDING):
            if any(_names_a_csv(owner) and owner.name == name for owner in obj.references):
                yield obj

    def has_no_owner_left(self, obj: Obj) -> bool:
        """Kubernetes deletes an object once every one of its owners is gone."""
        return all(self._is_gone(obj, reference) for reference in obj.references)

    def _is_gone(self, obj: Obj, reference: OwnerReference) -> bool:
        if references.why_unfollowed(obj, reference, self.scene.evidence):
            return False
        if reference.uid in self.scene.objects:
            return reference.uid in self.going
        if not _names_a_csv(reference):
            return True
        # Copies of a CSV are not read, so they are known only by the CSV's name.
        namesakes = [csv.ref for csv in self.scene.evidence.partial_by_name(kinds.CSV, reference.name or "")]
        beside = [ref for ref in namesakes if ref.namespace == obj.namespace]
        return self._csvs.issuperset(beside or namesakes)
