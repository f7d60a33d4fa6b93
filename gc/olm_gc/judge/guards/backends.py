"""Guards for Services, and for what sends traffic to them."""

from olm_gc.judge import services, users
from olm_gc.judge.reads.candidate import Candidate, Causes, Holder, Reads, guard, own_scope
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.backends import Service
from olm_gc.model.findings import Reason, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref

_SENDERS: tuple[AnyKind, ...] = (*kinds.WEBHOOKS, kinds.API_SERVICE, kinds.CONSOLE_PLUGIN, kinds.CRD)


@guard(Reason.IN_USE, Reads((kinds.SERVICE, kinds.ENDPOINT_SLICE, *kinds.WORKLOADS), services.backend_scopes))
def backend_alive(candidate: Candidate) -> Causes:
    listed_as_broken = candidate.entry is not None and candidate.entry.verdict is Verdict.BROKEN
    for backend in services.backends(candidate.obj, candidate.evidence):
        if backend is None:
            yield "backend", "its backend is not a Service, so olm-gc cannot tell that it is gone"
        elif service := candidate.evidence.get(kinds.SERVICE, backend):
            dead = (
                services.why_dead(backend, candidate.evidence)
                if listed_as_broken
                else services.is_left_with(service, candidate.obj, candidate.evidence)
            )
            if not dead:
                yield backend, f"its {backend} exists"


@guard(Reason.IN_USE, Reads((*kinds.WORKLOADS, kinds.ENDPOINT_SLICE), own_scope, rare=True))
def selects_workload(candidate: Candidate) -> Causes:
    assert isinstance(candidate.obj, Service)
    for workload in map(users.shown_as, users.selected_by(candidate.obj, candidate.evidence)):
        yield workload, f"it selects the Pods of {workload}"
    if not candidate.obj.selector or services.has_endpoints(candidate.obj, candidate.evidence):
        sign = "endpoints" if candidate.obj.selector else "no selector"
        yield "endpoints", f"it has {sign}, so it may point outside the cluster"


@indexed
def _senders(evidence: Evidence) -> dict[Ref | None, list[Ref]]:
    evidence.require(kinds.CRD_SPEC)
    senders: list[Obj] = evidence.complete_list(*_SENDERS)
    return grouped(
        (backend, sender.ref) for sender in senders for backend in services.backends(sender, evidence)
    )


@guard(Reason.IN_USE, Reads((*_SENDERS, kinds.CRD_SPEC), rare=True))
def is_backend(candidate: Candidate) -> Causes:
    for sender in _senders(candidate.evidence).get(candidate.obj.ref, ()):
        yield Holder(sender), f"{sender} sends requests to it"
