"""Whether a Service that something sends traffic to can answer."""

from olm_gc.judge import marks, users
from olm_gc.judge.reads.candidate import Candidate, in_namespaces
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.backends import Crd, HasBackend, Service
from olm_gc.model.cluster import Scope
from olm_gc.model.objects import Obj, Ref

_SLICE_OF = "kubernetes.io/service-name"


def with_spec(crd: Obj, evidence: Evidence) -> Crd | None:
    """A dump's CRDs have their spec. A live cluster's are listed a second time for it."""
    found = (crd, *evidence.named(kinds.CRD_SPEC, crd.name))
    return next((each for each in found if isinstance(each, Crd) and each.spec and each.uid == crd.uid), None)


def backends(obj: Obj, evidence: Evidence) -> list[Ref | None]:
    whole = with_spec(obj, evidence) if isinstance(obj, Crd) else obj
    return list(dict.fromkeys(whole.backends)) if isinstance(whole, HasBackend) else []


def backend_scopes(it: Candidate) -> list[Scope]:
    return in_namespaces(each.namespace for each in backends(it.obj, it.evidence) if each)


def has_endpoints(service: Service, evidence: Evidence) -> bool:
    return any(
        each.endpoints and (each.namespace, each.labels.get(_SLICE_OF)) == (service.namespace, service.name)
        for each in evidence.seen(kinds.ENDPOINT_SLICE)
    )


def _is_empty(service: Service, evidence: Evidence) -> bool:
    cluster, scope = evidence.cluster, Scope(service.namespace)
    if service.external or has_endpoints(service, evidence):
        return False
    if any(not each.scaled_to_zero for each in users.selected_by(service, evidence)):
        return False
    slices = cluster.listing(kinds.ENDPOINT_SLICE)
    if slices.served and slices.covers(scope) and not (slices.problem or slices.denied):
        return all(cluster.listing(kind).covers(scope) for kind in kinds.WORKLOADS)
    listed = [each for each in map(cluster.listing, kinds.WORKLOADS) if each.served]
    return bool(service.selector and listed) and all(each.covers(scope) for each in listed)


def is_left_with(service: Service, sender: Obj, evidence: Evidence) -> bool:
    """Whether the Service has the same owner's labels as what sends to it, and selects no workload."""
    same_owner = not set(marks.labelled_owners(service)).isdisjoint(marks.labelled_owners(sender))
    return same_owner and bool(service.selector) and not users.selected_by(service, evidence)


def why_dead(backend: Ref, evidence: Evidence) -> str | None:
    """None if the Service may answer, or if too little was read to tell."""
    service = evidence.get(kinds.SERVICE, backend)
    if service is None:
        return (
            f"{backend} is gone"
            if evidence.cluster.listing(kinds.SERVICE).served
            else f"{backend} is not in the dump"
        )
    return f"{backend} has nothing behind it" if _is_empty(service, evidence) else None
