"""Guards for what an operator made, and for operands that have outlived it."""

from collections.abc import Iterator
from contextlib import suppress

from olm_gc.judge import marks
from olm_gc.judge.guards import api_users, definitions
from olm_gc.judge.packages import bundles, resources
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate, Causes, Holder, Reads, guard, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.judge.whose import made
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import EVERYWHERE
from olm_gc.model.findings import Lookup, Reason
from olm_gc.model.objects import Obj


def _crd(candidate: Candidate) -> Crd:
    crd = candidate.crd or candidate.obj
    assert isinstance(crd, Crd)
    return crd


@guard(Reason.IN_USE, Reads(api_users.READ, select=lambda c: api_users.lookups(_crd(c), c.evidence)))
def api_used(candidate: Candidate) -> Causes:
    yield from api_users.with_rights(_crd(candidate), candidate.evidence)


@indexed
def _crds_by_package(evidence: Evidence) -> dict[str, list[Crd]]:
    crds = evidence.complete_list(kinds.CRD)
    return grouped((package, crd) for crd in crds for package in resources.packages_of(crd, evidence))


def _family(candidate: Candidate) -> list[Crd]:
    """The CRD and its package's others. An operand often works with several of them."""
    found, by_package = attribute(candidate), _crds_by_package(candidate.evidence)
    siblings = (crd for package in (found.packages if found else ()) for crd in by_package.get(package, ()))
    return list({crd.name: crd for crd in (_crd(candidate), *siblings)}.values())


def _operand_lookups(candidate: Candidate) -> Iterator[Lookup]:
    yield (*kinds.TOP_LEVEL, kinds.CRD_SPEC), EVERYWHERE
    with suppress(UncheckedError):
        # A resource may own a Pod or a Job with no workload above it.
        places = {
            resource.namespace for resource in definitions.instances(_crd(candidate), candidate.evidence)
        }
        yield from (
            (kinds.CHILD_WORKLOADS, scope)
            for scope in ([EVERYWHERE] if "" in places else in_namespaces(places))
        )


@guard(Reason.IN_USE, Reads(kinds.WORKLOADS, select=_operand_lookups))
def operands_run(candidate: Candidate) -> Causes:
    for crd in _family(candidate):
        for workload, owner in resources.operands(crd, candidate.evidence):
            yield workload, f"{workload}, which {owner.kind} {owner.name} owns, still runs"


def _owner_lookups(candidate: Candidate) -> Iterator[Lookup]:
    for owner in resources.owning(candidate.obj, candidate.evidence) if candidate.made else ():
        yield kinds.WORKLOADS, EVERYWHERE
        if candidate.evidence.request.search_all_kinds:
            yield (kinds.ALL_OTHER_KINDS,), EVERYWHERE
        yield from api_users.lookups(owner.crd, candidate.evidence)


def _other_owners(obj: Obj, evidence: Evidence) -> Causes:
    for reference in obj.references:
        owner = resources.linked_owner(reference, evidence)
        crd = resources.crd_of(reference, evidence)
        # A namespace or a CRD does nothing with what it owns.
        passive = reference.names(kinds.NAMESPACE.name) or reference.names(kinds.CRD.name)
        if passive or (crd and (resources.packages_of(crd, evidence) or made.made_by(crd, evidence))):
            continue
        if owner:
            yield Holder(owner.ref), f"{owner.ref} owns it"
        elif not resources.link_kind(reference):
            named = f"{reference.kind} {reference.name}"
            yield named, f"its ownerReference names {named}, which does not belong to that package"


@guard(Reason.IN_USE, Reads((), select=_owner_lookups))
def owner_acted_on(candidate: Candidate) -> Causes:
    """An owner keeps what an operator made only while some controller may still act on that owner."""
    obj, evidence = candidate.obj, candidate.evidence
    if not candidate.made:
        return
    yield from _other_owners(obj, evidence)
    for owner in resources.owning(obj, evidence):
        for workload, other in resources.operands(owner.crd, evidence):
            if other.name == owner.name:
                yield workload, f"its owner {owner} also owns {workload}, which still runs"
        for user, clause in api_users.with_rights(owner.crd, evidence):
            yield user, f"{clause}, so it may act on its owner {owner}"
        # A workload may run behind another operator's resource, which only the search shows.
        if evidence.request.search_all_kinds:
            evidence.require(kinds.ALL_OTHER_KINDS)


@guard(Reason.PACKAGE_INSTALLED)
def maker_installed(candidate: Candidate) -> Causes:
    for package in candidate.made.packages if candidate.made else ():
        for install in packages(candidate.evidence).installs(package):
            yield install.ref, f"package {package} is installed, as {install.ref}"


@indexed
def _left(evidence: Evidence) -> dict[str, list[Obj]]:
    """By package, what its operator made, as far as that has been read."""
    found = []
    for obj in (obj for kind in made.KINDS for obj in evidence.partial_list(kind)):
        with suppress(UncheckedError):
            if whose := made.left_by(obj, evidence):
                found.append((whose.package, obj))
    return grouped(found)


def _is_last_record(obj: Obj, package: str, evidence: Evidence) -> bool:
    unpacked = (bundle for bundle in evidence.partial_list(kinds.BUNDLE) if bundle.package == package)
    if package in evidence.cluster.ledger.programs or any(bundles.is_trusted(b, evidence) for b in unpacked):
        return False
    operators = (
        found
        for found in evidence.partial_list(kinds.OPERATOR)
        if marks.split_operator_name(found.name)[0] == package
    )
    records: list[Obj] = [*operators] or [*_crds_by_package(evidence).get(package, ())]
    return obj.ref == min((record.ref for record in records), default=None)


@guard(Reason.IN_USE)
def last_evidence(candidate: Candidate) -> Causes:
    """Keep a CRD or Operator object that is the last evidence of which package other leftovers belong to."""
    obj, evidence, package = candidate.obj, candidate.evidence, candidate.approval.package
    left = _left(evidence).get(package, ()) if package else ()
    last = bool(left) and _is_last_record(obj, package, evidence)
    for other in left:
        owners = (owner.crd.ref for owner in resources.owning(other, evidence))
        if other.ref != obj.ref and (last or obj.ref in owners):
            yield (
                Holder(other.ref),
                f"it is the evidence that package {package} made {other.ref}, which stays",
            )
