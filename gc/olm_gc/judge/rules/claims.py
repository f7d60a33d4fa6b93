"""Who owns an object. A rule is a generator of claims, declared with what it reads, and listed in `RULES`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from olm_gc.judge import marks
from olm_gc.judge.packages import bundles, plans
from olm_gc.judge.packages.index import RECORDS, packages
from olm_gc.judge.reads.candidate import Candidate, Reads, in_namespaces, own_scope, when
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.judge.rules import proof, references
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Claim, Lookup, Owner, Presence, Rule
from olm_gc.model.objects import Binding, Obj, Ref

_AUTH_READER_ROLE = Ref("Role", "kube-system", "extension-apiserver-authentication-reader")
_SAME_INSTALL = timedelta(minutes=2)
_API_ROLE_NAME = re.compile(r"(?P<crd>[^.]+\..+)-v[^-.]+-(admin|edit|view|crdview)")

Claims = Callable[[Obj, Evidence], Iterator[Claim]]


class OwnershipRule(NamedTuple):
    claims: Claims
    reads: Sequence[Reads]
    # It claims nothing for an object that OLM did not write, and that has no marks and no ownerReference.
    needs_marks: bool


def _rule(*reads: Reads, needs_marks: bool = False) -> Callable[[Claims], OwnershipRule]:
    return lambda claims: OwnershipRule(claims, reads, needs_marks)


def _owner_scope(owner: Owner) -> Scope:
    if owner.kind.namespaced and not owner.uid:
        return Scope(owner.namespace, owner.name)
    return Scope(name=owner.name) if owner.kind == kinds.CRD else EVERYWHERE


def _owner_lookups(candidate: Candidate) -> Iterator[Lookup]:
    for owner in candidate.owners:
        yield (owner.kind,), _owner_scope(owner)
        if owner.kind == kinds.EXTENSION:
            yield kinds.REVISIONS, EVERYWHERE


# Every rule looks up the owners that it names, and their CRDs to tell "gone" from "not served".
OWNER_READS = (
    Reads((*kinds.OWNERS, *kinds.REVISIONS, kinds.CRD, kinds.SERVICE), select=_owner_lookups),
    Reads((kinds.CRD,), recheck=False),
)


@indexed
def revisions(evidence: Evidence) -> dict[str | None, list[Obj]]:
    """By their ClusterExtension's name."""
    return grouped(
        (revision.labels.get(marks.EXTENSION_NAME), revision)
        for revision in evidence.complete_list(*kinds.REVISIONS)
    )


def _find_owner(owner: Owner, evidence: Evidence) -> Ref | None:
    """The owner, or what stands in for it. Raises unless None means that it is gone."""
    if owner.uid:
        found = any(csv.uid == owner.uid for csv in evidence.partial_list(kinds.CSV))
    else:
        found = any(map(owner.is_named_by, evidence.partial_by_name(owner.kind, owner.name)))
    if found:
        return owner.ref
    if owner.kind == kinds.EXTENSION and (left := revisions(evidence).get(owner.name)):
        return min(obj.ref for obj in left)
    evidence.prove_absence(owner.kind, _owner_scope(owner))
    return None


def claim(
    rule: str, owner: Owner, evidence: Evidence, find: Callable[[Owner, Evidence], Ref | None] = _find_owner
) -> Claim:
    try:
        found = find(owner, evidence)
    except UncheckedError as gap:
        return Claim(rule, owner, Presence.UNKNOWN, gap.problem)
    presence = Presence.PRESENT if found else Presence.ABSENT
    return Claim(rule, owner, presence, through=None if found == owner.ref else found)


@_rule(needs_marks=True)
def _labels(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    for rule, owner in marks.labelled_owners(obj):
        yield claim(rule, owner, evidence)


@_rule(
    Reads((kinds.INSTALL_PLAN,), when(lambda candidate: marks.is_managed(candidate.obj), own_scope)),
    needs_marks=True,
)
def _install_plan(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    if not marks.is_managed(obj):
        return
    for csv, ran in sorted(plans.installers(obj, evidence).items()):
        said = claim(Rule.INSTALL_PLAN, Owner(kinds.CSV, *csv), evidence)
        # A step that never ran proves nothing, but its CSV may still come to need the object.
        if ran or said.presence is not Presence.ABSENT:
            yield said
    evidence.require_ledger()


def _is_shipped(candidate: Candidate) -> bool:
    return bundles.could_prove(candidate.obj) and bool(bundles.shipments(candidate.obj, candidate.evidence))


def _by_bundle(candidate: Candidate) -> bool:
    return any(claim.rule == Rule.UNPACKED_BUNDLE for claim in candidate.claims)


@_rule(
    *bundles.READS,
    RECORDS,
    Reads((*kinds.INSTALLS, kinds.INSTALL_PLAN), when(_by_bundle)),
    Reads((kinds.OPERATOR,), when(_is_shipped), recheck=False),
    needs_marks=True,
)
def _unpacked_bundle(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    shipped = bundles.shipments(obj, evidence) if bundles.could_ship(obj) else ()
    if not shipped:
        return
    proved = bundles.could_prove(obj) and proof.why_no_proof(obj, shipped, evidence) is None
    ranked = proof.likeliest_first(obj, shipped, evidence)
    for package, csv, proves in dict.fromkeys(
        (shipment.package, shipment.csv, shipment.trusted) for shipment in ranked
    ):
        owner = Owner(kinds.CSV, obj.namespace, csv)
        if installs := packages(evidence).installs(package, obj.namespace):
            yield Claim(
                Rule.UNPACKED_BUNDLE, owner, Presence.PRESENT, package=package, through=installs[0].ref
            )
        elif proved and proves:
            yield claim(Rule.UNPACKED_BUNDLE, owner, evidence)._replace(package=package)


def _auth_reader_scopes(candidate: Candidate) -> Iterable[Scope]:
    return in_namespaces(
        claim.owner.namespace for claim in candidate.claims if claim.rule == Rule.AUTH_READER
    )


@indexed
def _declared_services(evidence: Evidence) -> dict[Ref, Ref]:
    return {service: csv.ref for csv in evidence.complete_list(kinds.CSV) for service in csv.services}


def _find_service(owner: Owner, evidence: Evidence) -> Ref | None:
    found = owner.ref if evidence.exists(owner.ref) else _declared_services(evidence).get(owner.ref)
    if not found:
        evidence.prove_absence(kinds.CSV)
    return found


@_rule(Reads((kinds.CSV,), _auth_reader_scopes), needs_marks=True)
def _auth_reader(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    if not (isinstance(obj, Binding) and obj.role == _AUTH_READER_ROLE and marks.is_managed(obj)):
        return
    service = obj.name.removesuffix("-auth-reader")
    for namespace in sorted(
        {account.namespace for account in obj.accounts} if service not in (obj.name, "") else ()
    ):
        yield claim(Rule.AUTH_READER, Owner(kinds.SERVICE, namespace, service), evidence, _find_service)


@indexed
def _cluster_bindings(evidence: Evidence) -> dict[Ref, list[Binding]]:
    """By account. A failed read only hides candidates here. A binding that is being deleted still counts."""
    listed = evidence.cluster.items(kinds.CLUSTER_ROLE_BINDING)
    return grouped((subject, binding) for binding in listed for subject in binding.accounts)


@_rule(Reads((kinds.CLUSTER_ROLE_BINDING,), when(lambda candidate: candidate.kind == kinds.SERVICE_ACCOUNT)))
def _binding_subject(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    created = obj.metadata.creation_timestamp
    if obj.kind != kinds.SERVICE_ACCOUNT.name or not created or not marks.has_no_marks(obj):
        return
    owners = {
        owner
        for binding in _cluster_bindings(evidence).get(obj.ref, ())
        if (owner := marks.full_owner(binding))
        and owner.namespace == obj.namespace
        and (bound := binding.metadata.creation_timestamp)
        and abs(bound - created) <= _SAME_INSTALL
    }
    remembered = evidence.cluster.ledger.entry(obj).made_with
    owners.update(Owner(kinds.kind_of(ref.kind, kinds.OLM_V0), ref.namespace, ref.name) for ref in remembered)
    for owner in sorted(owners, key=str):
        yield claim(Rule.BINDING_SUBJECT, owner, evidence)


def _find_api(owner: Owner, evidence: Evidence) -> Ref | None:
    group = owner.name.partition(".")[2]
    return _find_owner(owner, evidence) or (Ref("API group", "", group) if evidence.serves(group) else None)


@_rule(needs_marks=True)
def _api_role(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    if not obj.references and marks.is_api_role(obj) and (match := _API_ROLE_NAME.fullmatch(obj.name)):
        yield claim(Rule.API_ROLE, Owner(kinds.CRD, "", match["crd"]), evidence, _find_api)


@_rule(needs_marks=True)
def _invalid_reference(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    for reference in obj.references:
        if references.names_csv_by_uid(obj, reference):
            yield claim(
                Rule.INVALID_REFERENCE,
                Owner(kinds.CSV, "", reference.name or "", reference.uid or ""),
                evidence,
            )


@_rule()
def _configured(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    for rule in evidence.policy.marks:
        if (owner := marks.marked_owner(obj, rule)) and owner.name:
            yield claim(rule.name, owner, evidence)._replace(may_delete=rule.may_delete)


RULES = (
    _labels,
    _install_plan,
    _unpacked_bundle,
    _auth_reader,
    _binding_subject,
    _api_role,
    _invalid_reference,
    _configured,
)
RULES_FOR_UNMARKED = tuple(rule for rule in RULES if not rule.needs_marks)
READS = (*OWNER_READS, *(reads for rule in RULES for reads in rule.reads))
