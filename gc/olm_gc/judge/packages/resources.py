"""Custom resources as owners: which own an object, whose CRDs they are of, and which workloads they own."""

from collections.abc import Iterator
from typing import NamedTuple

from olm_gc.judge import marks, services, users
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.ties import named_owners, walk_up
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Lookup
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, OwnerReference, Ref
from olm_gc.model.workloads import Workload

# The kinds through which a chain of ownerReferences is followed.
LINKS: tuple[AnyKind, ...] = (
    *kinds.COLLECTED,
    *kinds.PURGED,
    *kinds.TOP_LEVEL,
    kinds.SERVICE,
    kinds.NAMESPACE,
)
_LINKS = {(kind.name.lower(), kind.group): kind for kind in LINKS}
_WORKLOADS = {kind.name for kind in kinds.WORKLOADS}


class Owning(NamedTuple):
    """A custom resource that owns an object. It may be gone."""

    crd: Crd
    kind: str
    name: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def link_kind(reference: OwnerReference) -> AnyKind | None:
    return _LINKS.get(((reference.kind or "").lower(), reference.group)) if reference.name else None


def linked_owner(reference: OwnerReference, evidence: Evidence) -> Obj | None:
    kind = link_kind(reference)
    named = evidence.partial_by_name(kind, reference.name or "") if kind else ()
    return next((owner for owner in named if owner.uid == reference.uid), None)


def _with_owners(obj: Obj, evidence: Evidence) -> list[Obj]:
    """As far as they have been read."""
    return walk_up(obj, lambda _, reference: linked_owner(reference, evidence))


def _crds_in(reference: OwnerReference, evidence: Evidence) -> list[Crd]:
    """The CRDs that may define its kind. OLM's own resources are no operator's."""
    return [] if reference.group in kinds.OLM_VERSIONS else list(evidence.crds_in(reference.group))


def may_be_owned(obj: Obj, evidence: Evidence) -> bool:
    return any(link_kind(owner) or _crds_in(owner, evidence) for owner in named_owners(obj))


def lookups(obj: Obj, evidence: Evidence) -> Iterator[Lookup]:
    """What `owning` reads."""
    for link in _with_owners(obj, evidence):
        for reference in named_owners(link):
            if kind := link_kind(reference):
                yield (kind,), Scope(link.namespace if kind.namespaced else "", reference.name or "")
            for crd in _crds_in(reference, evidence):
                yield (kinds.CRD_SPEC,), Scope(name=crd.name)


def crd_of(reference: OwnerReference, evidence: Evidence) -> Crd | None:
    for crd in _crds_in(reference, evidence):
        if (whole := services.with_spec(crd, evidence)) is None:
            evidence.require(kinds.CRD_SPEC, scope=Scope(name=crd.name))
        elif reference.names(whole.defined_kind):
            return crd
    return None


def owning(obj: Obj, evidence: Evidence) -> list[Owning]:
    found = []
    for link in _with_owners(obj, evidence):
        for reference in named_owners(link):
            if crd := crd_of(reference, evidence):
                how = "ownerReference" if reference.uid is not None else "operator-sdk annotation"
                whose = f"its {how}" if link is obj else f"{link.ref} owns it, and that one's {how}"
                owner = f"{reference.kind} {reference.name}"
                found.append(
                    Owning(crd, reference.kind or "", reference.name or "", f"{whose} names {owner}")
                )
    return found


@indexed
def _owning_csvs(evidence: Evidence) -> dict[str, list[str]]:
    return grouped((name, csv.name) for csv in evidence.complete_list(kinds.CSV) for name in csv.owned_crds)


def packages_of(crd: Obj, evidence: Evidence) -> dict[str, bool]:
    """The packages that OLM installed a CRD for, each with whether a record says so, or only a CSV's name."""
    index = packages(evidence)
    noted = (*marks.csvs_alongside(crd), *(owner for _, owner in marks.labelled_owners(crd)))
    installs = {*(owner.name for owner in noted), *_owning_csvs(evidence).get(crd.name, ())}
    recorded = set(marks.packages_in_labels(crd)).union(*map(index.recorded, installs))
    if not recorded and marks.is_managed(crd):
        recorded = {shipment.package for shipment in bundles.shipments(crd, evidence) if shipment.trusted}
    running = {index.main(name) for name in _owning_csvs(evidence).get(crd.name, ())}
    guessed = running if recorded else set(map(index.main, installs))
    return dict.fromkeys(sorted(guessed), False) | dict.fromkeys(sorted(recorded), True)


class Operand(NamedTuple):
    workload: Ref
    owner: OwnerReference


def _runs(workload: Workload) -> bool:
    return not (workload.scaled_to_zero or workload.terminating)


@indexed
def _owned(evidence: Evidence) -> dict[str | None, Obj]:
    """By UID, whatever was read that has an owner itself."""
    listed = (obj for listing in evidence.cluster.listings.values() for obj in listing.items)
    return {obj.uid: obj for obj in listed if obj.uid and obj.references}


@indexed
def _operands(evidence: Evidence) -> dict[str, list[Operand]]:
    """By their owner's API group."""
    evidence.require(*kinds.TOP_LEVEL)

    def between(_: Obj, reference: OwnerReference) -> Obj | None:
        """Such as another operator's resource. A workload above another counts by itself."""
        owner = _owned(evidence).get(reference.uid)
        return owner if owner and owner.kind not in _WORKLOADS else None

    return grouped(
        (owner.group, Operand(users.shown_as(workload), owner))
        for workload in evidence.partial_list_or_raise(*kinds.WORKLOADS)
        if _runs(workload)
        for link in walk_up(workload, between)
        for owner in named_owners(link)
    )


def operands(crd: Crd, evidence: Evidence) -> list[Operand]:
    """The running workloads that a CRD's resources own."""
    in_group = _operands(evidence).get(crd.group, ())
    return [operand for operand in in_group if crd_of(operand.owner, evidence) == crd]
