"""Whether a Service that something sends traffic to can answer."""

from olm_gc.judge import marks, users
from olm_gc.judge.reads.candidate import Candidate, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, indexed
from olm_gc.model import kinds
from olm_gc.model.backends import Crd, HasBackend, Service
from olm_gc.model.cluster import Scope
from olm_gc.model.objects import Obj, Ref

_SLICE_OF = "kubernetes.io/service-name"


def with_spec(crd: Obj, evidence: Evidence) -> Crd | None:
    """A dump's CRDs have their spec. A live cluster's are listed a second time for it."""
    found = (crd, *evidence.partial_by_name(kinds.CRD_SPEC, crd.name))
    return next(
        (listed for listed in found if isinstance(listed, Crd) and listed.spec and listed.uid == crd.uid),
        None,
    )


def backends(obj: Obj, evidence: Evidence) -> list[Ref | None]:
    whole = with_spec(obj, evidence) if isinstance(obj, Crd) else obj
    return list(dict.fromkeys(whole.backends)) if isinstance(whole, HasBackend) else []


def backend_scopes(candidate: Candidate) -> list[Scope]:
    return in_namespaces(
        backend.namespace for backend in backends(candidate.obj, candidate.evidence) if backend
    )


@indexed
def _with_endpoints(evidence: Evidence) -> set[tuple[str, str | None]]:
    slices = evidence.partial_list_or_raise(kinds.ENDPOINT_SLICE)
    return {(found.namespace, found.labels.get(_SLICE_OF)) for found in slices if found.endpoints}


def has_endpoints(service: Service, evidence: Evidence) -> bool:
    if (service.namespace, service.name) in _with_endpoints(evidence):
        return True
    evidence.require(kinds.ENDPOINT_SLICE, scope=Scope(service.namespace))
    return False


def has_backend(service: Service, evidence: Evidence) -> bool:
    """Whether anything may answer for it: an endpoint, a running workload, or an outside host."""
    if service.external or has_endpoints(service, evidence):
        return True
    listing = evidence.cluster.listing
    # A dump without EndpointSlices tells only by a selector, and only if it has workloads.
    if not listing(kinds.ENDPOINT_SLICE).served and not (
        service.selector and any(listing(kind).served for kind in kinds.WORKLOADS)
    ):
        return True
    return any(not workload.scaled_to_zero for workload in users.selected_by(service, evidence))


def is_left_with(service: Service, sender: Obj, evidence: Evidence) -> bool:
    """Whether it has the same owner's labels as what sends to it, and no endpoint or workload at all."""
    if set(marks.labelled_owners(service)).isdisjoint(marks.labelled_owners(sender)) or not service.selector:
        return False
    return not (any(users.selected_by(service, evidence)) or has_endpoints(service, evidence))


def why_dead(backend: Ref, evidence: Evidence) -> str | None:
    """None if the Service may answer."""
    service = evidence.get(kinds.SERVICE, backend)
    if service is None:
        return (
            f"{backend} is gone"
            if evidence.cluster.listing(kinds.SERVICE).served
            else f"{backend} is not in the dump"
        )
    return None if has_backend(service, evidence) else f"{backend} has no endpoints or workload"
