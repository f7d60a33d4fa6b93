"""Guards for Services, for what sends traffic to them, and for what a cascading deletion would take along."""

from collections.abc import Iterator

from olm_gc.judge import marks, services, users
from olm_gc.judge.guards.protection import protected
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, own_scope, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import references
from olm_gc.model import kinds
from olm_gc.model.backends import Service
from olm_gc.model.findings import Reason, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj

_SENDERS: tuple[AnyKind, ...] = (*kinds.WEBHOOKS, kinds.API_SERVICE, kinds.CONSOLE_PLUGIN, kinds.CRD)
# The kinds that are searched for dependents and labels on every cluster, with olm-gc's own rights.
SEARCHED: tuple[AnyKind, ...] = (*kinds.COLLECTED, *kinds.OLM, kinds.CRD, kinds.SERVICE, *kinds.TOP_LEVEL)
SEARCH = (
    Reads(SEARCHED, rare=True),
    Reads((kinds.OTHERS,), when(lambda it: it.evidence.request.search_all_kinds)),
)


@guard(Reason.IN_USE, Reads((kinds.SERVICE, *kinds.WORKLOADS), services.backend_scopes))
def backend_alive(it: Candidate) -> Causes:
    listed_as_broken = it.entry is not None and it.entry.verdict is Verdict.BROKEN
    for backend in services.backends(it.obj, it.evidence):
        if backend is None:
            yield "backend", "its backend is no Service, so olm-gc cannot tell that it is gone"
        elif service := it.evidence.get(kinds.SERVICE, backend):
            dead = (
                services.why_dead(backend, it.evidence)
                if listed_as_broken
                else services.is_left_with(service, it.obj, it.evidence)
            )
            if not dead:
                yield backend, f"its {backend} exists"


@guard(Reason.IN_USE, Reads((*kinds.WORKLOADS, kinds.ENDPOINT_SLICE), own_scope, rare=True))
def selects_workload(it: Candidate) -> Causes:
    assert isinstance(it.obj, Service)
    for workload in map(users.shown_as, users.selected_by(it.obj, it.evidence)):
        yield workload, f"it selects the Pods of {workload}"
    if not it.obj.selector or services.has_endpoints(it.obj, it.evidence):
        yield "endpoints", "it may lead to something that is no workload of this cluster"


@guard(Reason.IN_USE, Reads((*_SENDERS, kinds.CRD_SPEC), rare=True), while_it_survives=True)
def is_backend(it: Candidate) -> Causes:
    for sender in it.evidence.all(*_SENDERS):
        if it.obj.ref in services.backends(sender, it.evidence):
            yield sender.ref, f"{sender.ref} sends requests to it"


def everything_read(evidence: Evidence) -> Iterator[Obj]:
    evidence.require(*SEARCHED)
    if evidence.request.search_all_kinds:
        evidence.readable(kinds.OTHERS)
    for kind in evidence.cluster.listings:
        yield from () if kind.view_of else evidence.seen(kind)


@indexed
def _dependents(evidence: Evidence) -> dict[str | None, list[Obj]]:
    distinct = {obj.uid or obj.ref: obj for obj in everything_read(evidence) if obj.references}
    return grouped((each.uid, obj) for obj in distinct.values() for each in obj.references)


def _is_companion(obj: Obj, owner: Obj) -> bool:
    """OLM makes these roles for each API, and means them to be deleted with it."""
    by_olm = marks.is_api_role(obj) or (marks.is_managed(obj) and obj.name.startswith(f"{owner.name}-"))
    return by_olm and obj.kind == kinds.CLUSTER_ROLE.name and owner.kind == kinds.CRD.name


@indexed
def _referring_roles(evidence: Evidence) -> dict[str | None, list[Obj]]:
    return grouped(
        (each.uid, role)
        for role in evidence.seen(kinds.CLUSTER_ROLE)
        for each in role.references
        if not references.why_unfollowed(role, each, evidence)
    )


def companions(owner: Obj, evidence: Evidence) -> list[Obj]:
    """The roles that Kubernetes deletes with a CRD. The backup holds them too."""
    referring = _referring_roles(evidence).get(owner.uid, ())
    return sorted((role for role in referring if _is_companion(role, owner)), key=lambda role: role.name)


@guard(Reason.IN_USE, *SEARCH, Reads(kinds.NUMEROUS, services.backend_scopes), *protected.reads)
def has_dependents(it: Candidate) -> Causes:
    dependents = _dependents(it.evidence)
    for each in dependents.get(it.obj.uid, ()) if it.obj.uid else ():
        if not _is_companion(each, it.obj) or any(protected.check(Candidate(each, it.evidence))):
            yield each.ref, f"Kubernetes would delete {each.ref} with it"
        for further in dependents.get(each.uid, ()) if _is_companion(each, it.obj) else ():
            yield further.ref, f"Kubernetes would delete {each.ref} with it, and then {further.ref}"
