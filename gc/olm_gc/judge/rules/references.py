"""Which ownerReferences Kubernetes' garbage collector can follow."""

from olm_gc.judge import marks
from olm_gc.judge.reads.evidence import Evidence, indexed
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.objects import Obj, OwnerReference

# Every other kind in these groups is namespaced.
_CLUSTER_SCOPED = {"": ("Namespace", "Node", "PersistentVolume", "ComponentStatus"), "apps": (), "batch": ()}


@indexed
def _defined(evidence: Evidence) -> dict[tuple[str, str], Crd]:
    """A dump has no discovery, but its CRDs say which kinds are namespaced, and which versions are served."""
    return {(crd.group, crd.defined_kind.lower()): crd for crd in evidence.partial_list(kinds.CRD)}


def why_unfollowed(obj: Obj, reference: OwnerReference, evidence: Evidence) -> str | None:
    """None where Kubernetes follows the reference, or where that cannot be told."""
    group, name, resources = reference.group, reference.kind or "", evidence.cluster.resources
    served = None if resources is None else resources.get(group, {})
    version = (reference.api_version or "").rpartition("/")[2]
    namespaced: bool | None
    if version and group in _CLUSTER_SCOPED:
        namespaced = not any(map(reference.names, _CLUSTER_SCOPED[group])) if version == "v1" else None
    elif served is None:
        crd = _defined(evidence).get((group, name.lower()))
        namespaced = kinds.kind_of(name, group).namespaced or bool(crd and crd.namespaced)
        if crd and version and crd.served_versions and version not in crd.served_versions:
            namespaced = None
    else:
        namespaced = served.get(f"{version}/{name}".lower())
    if namespaced is None:
        return f"names {name} {reference.name} as {reference.api_version}, which the cluster does not serve"
    if not obj.namespace and namespaced:
        return f"names {name} {reference.name}, which is namespaced"
    return None


def names_csv_by_uid(obj: Obj, reference: OwnerReference) -> bool:
    """Old OLM releases wrote these on cluster-scoped objects. The rule `invalid-reference` follows them."""
    return not obj.namespace and marks.names_csv(reference) and bool(reference.uid)


@indexed
def _crd_uids(evidence: Evidence) -> set[str]:
    return {crd.uid for crd in evidence.partial_list(kinds.CRD)} - {""}


def is_collected_by_kubernetes(obj: Obj, evidence: Evidence) -> bool:
    """Also true while the owner is a CRD that exists, which old OLM named in a version that is gone."""
    return any(
        reference.uid in _crd_uids(evidence)
        or (not names_csv_by_uid(obj, reference) and why_unfollowed(obj, reference, evidence) is None)
        for reference in obj.references
    )
