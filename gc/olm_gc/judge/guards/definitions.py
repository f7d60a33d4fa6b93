"""Guards for what only `purge` deletes: CRDs, Operator objects and revisions."""

from collections.abc import Iterator
from functools import lru_cache

from olm_gc.judge import marks, services
from olm_gc.judge.managers import manager_of
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import RECORDS, packages
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Problem
from olm_gc.model.findings import Lookup, Reason
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.text import counted, series


@lru_cache(maxsize=4096)
def _defined(name: str, group: str, plural: str, namespaced: bool) -> AnyKind:
    known = kinds.kind_of(name, group)
    return known if known in kinds.JUDGED else kinds.informational(Kind(name, group, plural, Obj, namespaced))


def instance_kind(crd: Obj, evidence: Evidence) -> AnyKind | None:
    whole = services.with_spec(crd, evidence)
    if whole is None or not whole.defined_kind:
        return None
    return _defined(whole.defined_kind, whole.group, whole.plural, whole.namespaced)


def instances(crd: Obj, evidence: Evidence) -> list[Obj]:
    """Its custom resources. Raises unless a list has shown them all. A dump may have left some out."""
    kind, cluster = instance_kind(crd, evidence), evidence.cluster
    if kind is None:
        raise UncheckedError(Problem(kinds.CRD.plural, f"the spec of {crd.ref} could not be read"))
    evidence.require(kind)
    found = list(cluster.items(kind))
    if not (found or cluster.from_dump or cluster.listing(kind).served):
        cause = "none of its versions is served"
        raise UncheckedError(Problem(kind.plural, f"cannot count {kind.resource}: {cause}"))
    return found


def _instance_lookups(candidate: Candidate) -> Iterator[Lookup]:
    if kind := instance_kind(candidate.obj, candidate.evidence):
        yield (kind,), EVERYWHERE


@guard(Reason.IN_USE, Reads((kinds.CRD_SPEC,), recheck=False), Reads((), select=_instance_lookups))
def has_instances(candidate: Candidate) -> Causes:
    if found := instances(candidate.obj, candidate.evidence):
        names = series(sorted(obj.ref.path for obj in found), 3)
        yield "instances", f"it holds {counted(len(found), 'custom resource')}: {names}"


@indexed
def _csvs_needing(evidence: Evidence) -> dict[object, list[Ref]]:
    """By a CRD's name, and by the group and kind of a native API."""
    listed = evidence.complete_list(kinds.CSV)
    return grouped(
        (key, csv.ref) for csv in listed for key in {*csv.owned_crds, *csv.required_crds, *csv.native_apis}
    )


def sharers(crd: Obj, evidence: Evidence) -> Causes:
    """The installs that need a CRD."""
    for csv in _csvs_needing(evidence).get(crd.name, ()):
        yield csv, f"{csv} owns or requires it"
    if whole := services.with_spec(crd, evidence):
        for csv in _csvs_needing(evidence).get((whole.group, whole.defined_kind), ()):
            yield csv, f"{csv} requires it as a native API"
    named = {
        *marks.packages_in_labels(crd),
        *(shipment.package for shipment in bundles.shipments(crd, evidence)),
    }
    for package in sorted(named):
        for install in packages(evidence).installs(package):
            yield install.ref, f"package {package} labelled or ships it, and is installed as {install.ref}"


@guard(Reason.PACKAGE_INSTALLED, RECORDS, *bundles.READS, Reads(kinds.INSTALLS))
def needed_by_package(candidate: Candidate) -> Causes:
    yield from sharers(candidate.obj, candidate.evidence)
    for owner in () if candidate.made else candidate.obj.references:
        yield f"{owner.kind} {owner.name}", f"its ownerReference names {owner.kind} {owner.name}"


@indexed
def _policies(evidence: Evidence) -> dict[tuple[str, str], list[Ref]]:
    return grouped(
        ((kind.group, (kind.kind or "").lower()), policy.ref)
        for policy in evidence.complete_list(*kinds.POLICIES)
        if (kind := policy.spec and policy.spec.param_kind)
    )


@guard(Reason.IN_USE, Reads(kinds.POLICIES), Reads((kinds.CRD_SPEC,), recheck=False))
def policy_parameter(candidate: Candidate) -> Causes:
    """Without the CRD such a policy fails, and by default refuses every request that it matches."""
    if whole := services.with_spec(candidate.crd or candidate.obj, candidate.evidence):
        for policy in _policies(candidate.evidence).get((whole.group, whole.defined_kind.lower()), ()):
            yield policy, f"{policy} takes it as its paramKind"


@guard(Reason.PROTECTED)
def has_finalizer(candidate: Candidate) -> Causes:
    """Under a revision's finalizer OLM may delete all that it owns, and a terminating CRD cannot be saved."""
    for finalizer in candidate.obj.metadata.finalizers or ():
        yield finalizer, f"it has the finalizer {finalizer}, so another controller acts on its deletion"


@guard(Reason.PROTECTED)
def crd_protected(candidate: Candidate) -> Causes:
    if candidate.crd and (manager := manager_of(candidate.crd, candidate.evidence)):
        yield candidate.crd.ref, f"its {candidate.crd.ref} is protected: {manager.why}"
