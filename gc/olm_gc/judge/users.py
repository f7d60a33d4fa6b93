"""Indexes of workloads: what they use, whose marks they carry, and which Services select them."""

from collections.abc import Iterator

from olm_gc.judge import marks
from olm_gc.judge.reads import keys
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.backends import Service
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Owner
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.workloads import AccountConsumer, Workload

CONSUMERS: tuple[AnyKind, ...] = (*kinds.WORKLOADS, *kinds.OWNERS)
_WORKLOAD_NAMES = {kind.name for kind in kinds.WORKLOADS}


def shown_as(workload: Obj) -> Ref:
    """Show a Pod as the workload that created it, since Pods come and go."""
    for reference in workload.references:
        if reference.controller and reference.kind in _WORKLOAD_NAMES and reference.name:
            return Ref(reference.kind, workload.namespace, reference.name)
    return workload.ref


@indexed
def _users(evidence: Evidence) -> dict[Ref, list[Ref]]:
    consumers: list[AccountConsumer] = evidence.partial_list_or_raise(*CONSUMERS)
    return grouped((used, shown_as(consumer)) for consumer in consumers for used in consumer.uses())


def users_of(used: Ref, evidence: Evidence) -> Iterator[Ref]:
    """What uses a ServiceAccount or a Secret. After the last, it raises if there may be more."""
    yield from _users(evidence).get(used, ())
    evidence.require(*CONSUMERS, scope=Scope(used.namespace))


def is_used(used: Ref, evidence: Evidence) -> bool:
    return any(users_of(used, evidence))


@indexed
def _secrets_used(evidence: Evidence) -> dict[str, list[Ref]]:
    return grouped((used.namespace, used) for used in _users(evidence) if used.kind == kinds.SECRET.name)


def secret_users(namespace: str, evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Each (Secret, what uses it) in a namespace. After the last, it raises if there may be more."""
    for secret in _secrets_used(evidence).get(namespace, ()):
        yield from ((secret, user) for user in _users(evidence)[secret])
    evidence.require(*CONSUMERS, scope=Scope(namespace))


def _marked_owners(workload: Workload, evidence: Evidence) -> Iterator[Owner]:
    labels = workload.labels
    # A mark that is only partly there keeps objects too.
    if name := labels.get(marks.OWNER):
        yield marks.full_owner(workload) or Owner(kinds.CSV, labels.get(marks.OWNER_NAMESPACE) or "", name)
    if name := labels.get(marks.EXTENSION_NAME):
        yield Owner(kinds.EXTENSION, "", name)
    for reference in workload.references:
        if marks.names_csv(reference) and reference.name:
            yield Owner(kinds.CSV, workload.namespace, reference.name)
    yield from filter(None, (marks.marked_owner(workload, rule) for rule in evidence.policy.marks))


@indexed
def _marked(evidence: Evidence) -> dict[tuple[AnyKind, str], list[tuple[str, Ref]]]:
    return grouped(
        ((owner.kind, owner.name), (owner.namespace, shown_as(workload)))
        for workload in evidence.partial_list_or_raise(*kinds.WORKLOADS)
        for owner in _marked_owners(workload, evidence)
    )


def workloads_of(owner: Owner, evidence: Evidence) -> list[Ref]:
    return [
        workload
        for namespace, workload in _marked(evidence).get((owner.kind, owner.name), ())
        if not (namespace and owner.namespace) or namespace == owner.namespace
    ]


@indexed
def _by_namespace(evidence: Evidence) -> dict[str, list[Workload]]:
    return grouped(
        (workload.namespace, workload) for workload in evidence.partial_list_or_raise(*kinds.WORKLOADS)
    )


def workloads_in(namespace: str, evidence: Evidence) -> Iterator[Workload]:
    """After the last, it raises if there may be more."""
    yield from _by_namespace(evidence).get(namespace, ())
    evidence.require(*kinds.WORKLOADS, scope=Scope(namespace))


def selected_by(service: Service, evidence: Evidence) -> Iterator[Workload]:
    """The workloads whose Pods the Service selects, or may select."""
    for workload in workloads_in(service.namespace, evidence) if service.selector else ():
        if service.selector.items() <= workload.pod_labels.items() or keys.TRIMMED in workload.labels:
            yield workload
