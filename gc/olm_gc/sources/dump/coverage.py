"""Whether a dump holds all objects of a kind, so that one which is missing is really gone."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from olm_gc.judge import marks
from olm_gc.judge.needs.permissions import CLUSTER_IDENTITY
from olm_gc.model import kinds
from olm_gc.model.backends import Crd, HasBackend
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, Ref
from olm_gc.model.text import counted, series
from olm_gc.sources.dump.layouts import Collection
from olm_gc.sources.dump.objects import JUDGED

TAKE_A_SNAPSHOT = "take a whole dump with: olm-gc snapshot > dump.json"
# A default must-gather holds only those of these that OpenShift's own components name.
_SAMPLED = (*kinds.ROLES, kinds.SERVICE_ACCOUNT, kinds.SERVICE)
# The namespace of an owner that may be in any.
_ANYWHERE = ""


class Coverage:
    def __init__(self, objects: Mapping[AnyKind, Mapping[Ref, Obj]], collection: Collection) -> None:
        self._objects, self._collection = objects, collection

    def _all(self, *among: AnyKind) -> Iterator[Obj]:
        return (obj for kind in among for obj in self._objects.get(kind, {}).values())

    def _has_cluster_role(self, name: str) -> bool:
        return Ref(kinds.CLUSTER_ROLE.name, "", name) in self._objects.get(kinds.CLUSTER_ROLE, {})

    @cached_property
    def _crds(self) -> dict[tuple[str, str], Crd]:
        """By group and kind."""
        crds = (crd for crd in self._all(kinds.CRD) if isinstance(crd, Crd))
        return {(crd.group, crd.defined_kind.lower()): crd for crd in crds}

    def _crd_of(self, kind: AnyKind) -> Obj | None:
        if kind in JUDGED:
            return self._objects.get(kinds.CRD, {}).get(Ref(kinds.CRD.name, "", kind.resource))
        return self._crds.get((kind.group, kind.name.lower()))

    def shows(self, kind: AnyKind) -> bool:
        """Whether it holds an object of the kind, or its CRD."""
        return kind in self._objects or self._crd_of(kind) is not None

    @cached_property
    def _occupied(self) -> set[str]:
        """The namespaces from which it holds an object."""
        return {obj.namespace for obj in self._all(*self._objects)} - {""}

    @cached_property
    def _of_one_namespace(self) -> bool:
        """As from `kubectl get` without -A. A cluster has several namespaces, each with this account."""
        defaults = sum(account.name == "default" for account in self._all(kinds.SERVICE_ACCOUNT))
        return defaults == 1 and self._has_cluster_role("system:kube-controller-manager")

    @cached_property
    def _namespaces(self) -> set[str]:
        listed = () if self._of_one_namespace else self._all(kinds.NAMESPACE)
        return self._occupied | {namespace.name for namespace in listed}

    @property
    def _of_some_namespaces(self) -> bool:
        """Whether its collector was limited to some namespaces. Every cluster has kube-system."""
        collection = self._collection
        limited = collection.chosen_by_name or CLUSTER_IDENTITY not in self._namespaces
        return self._of_one_namespace or (collection.is_collected and limited)

    @cached_property
    def _skipped(self) -> set[str]:
        """The namespaces that exist, but of which it holds nothing. Each has at least its default account."""
        listed = {namespace.name for namespace in self._all(kinds.NAMESPACE)}
        return (listed | self._collection.skipped) - self._occupied

    @cached_property
    def _named(self) -> set[str]:
        """The namespaces that its objects point to."""
        return {name for obj in self._all(*kinds.COLLECTED, kinds.CRD) for name in _namespaces_named(obj)}

    @cached_property
    def _missed(self) -> set[str]:
        """The namespaces that its objects point to, but that its collector left out."""
        left_out = self._named - self._namespaces if self._of_some_namespaces else set()
        return left_out | (self._named & {*self._skipped, _ANYWHERE})

    def _is_namespaced(self, kind: AnyKind) -> bool:
        if kinds.BY_NAME.get(kind.name) == kind:
            return kind.namespaced
        crd = self._crd_of(kind)
        return not (isinstance(crd, Crd) and crd.spec and crd.spec.scope == "Cluster")

    @cached_property
    def _absent_owners(self) -> dict[AnyKind, Ref]:
        """For each of OLM's kinds that it lacks, an object that one of them owns.

        Kubernetes deletes an object whose owner is gone, so that owner exists and was not collected.
        """
        found: dict[AnyKind, Ref] = {}
        for obj in (obj for obj in self._all(*self._objects) if not obj.terminating):
            for reference in obj.references:
                owner = kinds.kind_of(reference.kind or "", reference.group)
                if owner in self._objects:
                    continue
                if owner in (kinds.EXTENSION, *kinds.REVISIONS):
                    # A revision is in turn an extension's.
                    found.setdefault(kinds.EXTENSION, obj.ref)
                    found.setdefault(owner, obj.ref)
                elif owner == kinds.CSV and obj.kind == kinds.DEPLOYMENT.name:
                    found.setdefault(owner, obj.ref)
        return found

    def _why_only_defined(self, kind: AnyKind) -> str | None:
        """Why the kind's CRD, with no object, does not show that there are none."""
        collection = self._collection
        if kind in self._objects or kind.name in collection.listed_kinds:
            return None
        if collection.is_must_gather or collection.is_backup:
            collector = "must-gather" if collection.is_must_gather else "Velero backup"
            return f"a {collector} can hold a CRD without its resources, and this one has no {kind.name}"
        if kind in kinds.OLM and (owned := self._absent_owners.get(kind)):
            return f"the dump has no {kind.name}, though one owns {owned}"
        return None

    def why_partial(self, kind: AnyKind) -> str | None:
        """Why it may hold only some of a kind's objects."""
        if kind in _SAMPLED and self._collection.is_must_gather and self.lacks_rbac:
            return f"a must-gather holds only some {kind.plural}"
        return self._why_namespaces_missed(kind) or self._why_only_defined(kind)

    def _why_namespaces_missed(self, kind: AnyKind) -> str | None:
        limited = self._of_some_namespaces or self._skipped
        if (self._occupied and not limited) or not self._is_namespaced(kind):
            return None
        if not self._occupied:
            return "the dump holds no namespaced object"
        # An owner of any other kind is named by a configured mark, which may point to any namespace.
        if self._missed or kind not in JUDGED:
            where = series(sorted(self._missed - {_ANYWHERE}), 3) or "the others"
            return f"the dump is of some namespaces only and lacks {where}"
        return None

    @property
    def lacks_rbac(self) -> bool:
        # Every cluster has it.
        return not self._has_cluster_role("cluster-admin")

    def warnings(self) -> Iterator[str]:
        if not any(obj.metadata.managed_fields for obj in self._all(*self._objects)):
            yield (
                "the dump has no managedFields, so it cannot show all that an operator made itself, or that "
                "another tool manages; add --show-managed-fields to kubectl get, or use olm-gc snapshot"
            )
        if self._of_some_namespaces or self._skipped:
            yield "the dump is of some namespaces only, so operators and workloads in others are not seen"
        elif self._collection.is_backup:
            yield "a Velero backup does not say what it excluded, so an excluded owner looks deleted"
        elif self._collection.is_must_gather and (
            absent := sorted(self._named - self._namespaces - {_ANYWHERE})
        ):
            yield (
                f"the must-gather lacks {counted(len(absent), 'namespace')} that its objects point to "
                f"({series(absent, 3)}); if it left them out, their running operators look uninstalled"
            )
        if self.lacks_rbac:
            yield (
                "the dump holds hardly any RBAC, not even the ClusterRole cluster-admin, and most leftovers "
                f"are RBAC. A default must-gather or cluster-info dump leaves it out; {TAKE_A_SNAPSHOT}"
            )


def _namespaces_named(obj: Obj) -> Iterator[str]:
    """Where its owners, backends and operator would be."""
    yield from (owner.namespace for _, owner in marks.labelled_owners(obj) if owner.kind.namespaced)
    yield from (namespace for namespace, _ in marks.installs_in_labels(obj))
    if not obj.namespace and any(map(marks.names_csv, obj.references)):
        yield _ANYWHERE
    if isinstance(obj, Binding) and marks.is_managed(obj):
        yield from (account.namespace for account in obj.accounts)
    if isinstance(obj, HasBackend):
        yield from (backend.namespace for backend in obj.backends if backend)
