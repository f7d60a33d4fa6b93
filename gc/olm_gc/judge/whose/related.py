"""What an operator likely made, as its ties to the operator's other objects show.

These rules take lists that a routine sweep does not make, so they apply only where all kinds are searched.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from olm_gc.judge import marks, services, ties, users, writers
from olm_gc.judge.managers import manager_of
from olm_gc.judge.packages.index import by_namespace
from olm_gc.judge.reads.candidate import Reads, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.whose import attribution, domains, made, programs
from olm_gc.model import kinds
from olm_gc.model.backends import HasBackend
from olm_gc.model.findings import Attribution
from olm_gc.model.objects import LAST_APPLIED, Binding, Obj, Ref, Role
from olm_gc.model.text import series

_ONE_PASS = timedelta(seconds=10)
_NO_OPERATORS = ("oc", "helm", "olm", "catalog", "olm-gc", "Mozilla", "curl", "kubelet", "unknown")
_COMPARED = (*kinds.COLLECTED, kinds.SERVICE, *kinds.TOP_LEVEL)
_LISTED_ON_DEMAND = (kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.SERVICE)


def programs_of(obj: Obj) -> frozenset[str]:
    """Those of its field managers that may be an operator's program."""
    return frozenset(
        name for name in writers.writers(obj) if name not in _NO_OPERATORS and not name.startswith("kubectl")
    )


def _creator(obj: Obj) -> str | None:
    """The one program that has not written since the object was created."""
    early = {entry.manager for entry in obj.metadata.managed_fields or () if not entry.edited}
    creators = early & writers.writers(obj)
    return next(iter(creators)) if len(creators) == 1 and creators <= programs_of(obj) else None


def _served(obj: Obj, evidence: Evidence) -> Sequence[Obj]:
    """A binding's accounts, a webhook's Services or a role's bindings. Empty if it serves anything else."""
    named: Sequence[Ref | None] = ()
    if isinstance(obj, Role):
        return evidence.bindings.get(obj.ref, ())
    if isinstance(obj, Binding) and len(obj.all_accounts) == len(obj.subjects or ()):
        named = obj.all_accounts
    elif isinstance(obj, HasBackend) and obj.kind != kinds.CRD.name:
        named = services.backends(obj, evidence)
    existing = [evidence.get(kinds.BY_NAME[ref.kind], ref) for ref in named if ref]
    return list(filter(None, existing)) if all(existing) and len(existing) == len(named) else ()


def has_lead(obj: Obj, evidence: Evidence) -> bool:
    """A quick test: no person, tool or owner accounts for it."""
    if not evidence.searches_all_kinds or obj.references or LAST_APPLIED in obj.annotations:
        return False
    if writers.person(obj) or marks.is_managed(obj) or any(marks.labelled_owners(obj)):
        return False
    if obj.kind == kinds.CRD.name and marks.is_olms_crd(obj):
        return False
    if not programs_of(obj):
        served = () if obj.field_managers else _served(obj, evidence)
        if not (served and all(other.references or has_lead(other, evidence) for other in served)):
            return False
    return not manager_of(obj, evidence)


READS = Reads(
    _LISTED_ON_DEMAND,
    when(lambda candidate: candidate.evidence.searches_all_kinds),
    recheck=False,
    rare=True,
)


def _by_creator(obj: Obj, evidence: Evidence) -> Attribution | None:
    """A later writer, such as a CA injector, changes nothing."""
    name = _creator(obj)
    package = programs.package_named(name, evidence) if name else None
    if not (package and programs.is_no_older(obj, package, evidence)):
        return None
    return Attribution(
        package, False, f"that package's operator binary, {name}, wrote it when it was created"
    )


def _by_served(obj: Obj, evidence: Evidence) -> Attribution | None:
    served = _served(obj, evidence)
    makers = {maker and maker.package for maker in (made_by(other, evidence) for other in served)}
    package = makers.pop() if len(makers) == 1 else None
    if not package or not programs.is_no_older(obj, package, evidence):
        return None
    own = frozenset[str]().union(*map(programs_of, served))
    if obj.field_managers and own.isdisjoint(programs_of(obj)):
        return None
    # Many programs write under one common name, and any of them may have bound another's role.
    if isinstance(obj, Role) and not any(_made_together(obj, _created(binding)) for binding in served):
        return None
    names = series((str(other.ref) for other in served), 2)
    return Attribution(package, False, f"it serves only {names}, which that package's operator made")


class _Proven(NamedTuple):
    ref: Ref
    created: datetime | None
    package: str


def _created(obj: Obj) -> datetime | None:
    return obj.metadata.creation_timestamp


def _made_together(obj: Obj, other: datetime | None) -> bool:
    created = _created(obj)
    return bool(created and other and abs(created - other) <= _ONE_PASS)


def _proven_objects(evidence: Evidence) -> Iterator[tuple[str, _Proven]]:
    evidence.require(*_LISTED_ON_DEMAND)
    for obj in (obj for kind in _COMPARED for obj in evidence.partial_list(kind)):
        name = writers.sole_writer(obj) if ties.named_owners(obj) else None
        if name and (maker := made.made_by(obj, evidence)) and maker.proven:
            yield name, _Proven(obj.ref, _created(obj), maker.package)


@indexed
def _proven(evidence: Evidence) -> dict[str, list[_Proven]]:
    """By field manager, what the resources of packages own, installed or not."""
    return grouped(_proven_objects(evidence))


@indexed
def _running_programs(evidence: Evidence) -> set[str]:
    evidence.require(*kinds.TOP_LEVEL)
    workloads = evidence.partial_list_or_raise(*kinds.WORKLOADS)
    return {name for workload in workloads if workload.spec for name in workload.spec.pod_aliases}


def _by_moment(obj: Obj, evidence: Evidence) -> Attribution | None:
    """For a program with a common name, such as `manager`."""
    name = writers.sole_writer(obj) or _creator(obj)
    if not (name and name in programs_of(obj) and writers.is_generic(name)):
        return None
    # A ServiceAccount can be created with no field manager. Its first editor then looks like its creator.
    if obj.kind == kinds.SERVICE_ACCOUNT.name and writers.was_only_edited(obj):
        return None
    near = [other for other in _proven(evidence).get(name, ()) if _made_together(obj, other.created)]
    if len({other.package for other in near}) != 1 or programs.is_older(obj, near[0].package, evidence):
        return None
    package = near[0].package
    hinted = (hint.package for hint in attribution.own_hints(obj, evidence))
    if name in _running_programs(evidence) and package not in hinted:
        return None
    clause = f"{name} created it within seconds of {near[0].ref}, which that package's operator made"
    return Attribution(package, False, clause)


def _by_leadership(lease: Obj, evidence: Evidence) -> Attribution | None:
    """An operator elects its leader with a Lease in its own namespace."""
    name = writers.sole_writer(lease) if kinds.of(lease) == kinds.LEASE else None
    if not name:
        return None
    installed_here = by_namespace(evidence).get(lease.namespace, [])
    runners = [package for package in installed_here if programs.may_write_as(package, name, evidence)]
    if named := domains.claimants(lease.name, evidence):
        runners = [package for package in runners if named == {package}]
    elif any(
        workload.spec and name in workload.spec.pod_aliases
        for workload in users.workloads_in(lease.namespace, evidence)
    ):
        return None
    if len(runners) != 1 or not programs.is_no_older(lease, runners[0], evidence):
        return None
    return Attribution(
        runners[0], False, f"that package's operator binary, {name}, wrote it in its own namespace"
    )


def made_by(obj: Obj, evidence: Evidence) -> Attribution | None:
    """By the rules of `made` first."""
    if maker := made.made_by(obj, evidence):
        return maker
    rules = (_by_creator, _by_served, _by_leadership, _by_moment) if has_lead(obj, evidence) else ()
    return next(filter(None, (rule(obj, evidence) for rule in rules)), None)
