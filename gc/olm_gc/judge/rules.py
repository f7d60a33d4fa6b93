"""Who owns an object. A rule is one generator of claims in `_RULES`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from olm_gc.judge import marks
from olm_gc.judge.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.findings import Claim, Owner, Presence, Rule
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, Ref

_AUTH_READER_ROLE = Ref("Role", "kube-system", "extension-apiserver-authentication-reader")
_SAME_INSTALL = timedelta(minutes=2)
_API_ROLE_NAME = re.compile(r"(?P<crd>[^.]+\..+)-v[^-.]+-(admin|edit|view|crdview)")


def _claim(rule: str, owner: Owner, exists: Callable[[Owner], bool]) -> Claim:
    try:
        return Claim(rule, owner, Presence.PRESENT if exists(owner) else Presence.ABSENT)
    except UncheckedError as gap:
        return Claim(rule, owner, Presence.UNKNOWN, gap.problem)


def _labels(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    for rule, owner in marks.labelled_owners(obj):
        yield _claim(rule, owner, evidence.owner_exists)


def _install_plan(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    if not marks.is_managed(obj):
        return
    ledger = evidence.cluster.ledger
    installers = (*ledger.installers.get(obj.uid, ()), *evidence.planned.get(obj.ref, ()))
    for namespace, name in sorted({(each.namespace, each.name) for each in installers}):
        yield _claim(Rule.INSTALL_PLAN, Owner(kinds.CSV, namespace, name), evidence.owner_exists)
    evidence.require_ledger()


def _auth_reader(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    if not (isinstance(obj, Binding) and obj.role == _AUTH_READER_ROLE and marks.is_managed(obj)):
        return
    service = obj.name.removesuffix("-auth-reader")
    if service in (obj.name, ""):
        return

    def exists(owner: Owner) -> bool:
        if evidence.exists(owner.ref) or owner.ref in evidence.declared_services:
            return True
        evidence.prove_absence(kinds.CSV)
        return False

    for namespace in sorted({subject.namespace for subject in obj.accounts}):
        yield _claim(Rule.AUTH_READER, Owner(kinds.SERVICE, namespace, service), exists)


def _binding_subject(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    created = obj.metadata.creation_timestamp
    if obj.kind != kinds.SERVICE_ACCOUNT.name or not created or not marks.has_no_marks(obj):
        return
    owners = {
        owner
        for binding in evidence.cluster_bindings_seen.get(obj.ref, ())
        if (owner := marks.full_owner(binding))
        and owner.namespace == obj.namespace
        and (bound := binding.metadata.creation_timestamp)
        and abs(bound - created) <= _SAME_INSTALL
    }
    remembered = evidence.cluster.ledger.made_with.get(obj.uid, ())
    owners.update(Owner(kinds.kind_of(ref.kind, kinds.OLM_V0), ref.namespace, ref.name) for ref in remembered)
    for owner in sorted(owners, key=str):
        yield _claim(Rule.BINDING_SUBJECT, owner, evidence.owner_exists)


def _api_role(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    if obj.references or not marks.is_api_role(obj) or not (match := _API_ROLE_NAME.fullmatch(obj.name)):
        return

    def exists(owner: Owner) -> bool:
        return evidence.owner_exists(owner) or evidence.serves(owner.name.partition(".")[2])

    yield _claim(Rule.API_ROLE, Owner(kinds.CRD, "", match["crd"]), exists)


def _invalid_reference(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    for reference in obj.references:
        if marks.names_csv(reference) and reference.uid and not obj.namespace:
            owner = Owner(kinds.CSV, "", reference.name or "", reference.uid)
            yield _claim(Rule.INVALID_REFERENCE, owner, evidence.owner_exists)


def _configured(obj: Obj, evidence: Evidence) -> Iterator[Claim]:
    for rule in evidence.policy.marks:
        if (owner := marks.marked_owner(obj, rule)) and owner.name:
            yield _claim(rule.name, owner, evidence.owner_exists)._replace(may_delete=rule.may_delete)


_RULES = (_labels, _install_plan, _auth_reader, _binding_subject, _api_role, _invalid_reference, _configured)


@dataclass
class Ownership:
    claims: list[Claim] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # It has marks that no rule can follow.
    damaged: bool = False
    # Live CSVs that lost ledger entries may have tied it to.
    forgotten: Sequence[Ref] = ()


def trace(obj: Obj, evidence: Evidence, *, every_rule: bool = False) -> Ownership:
    """Apply the rules, stopping at the first owner that is present unless asked for all."""
    ownership = Ownership()
    for rule in _RULES:
        try:
            for claim in rule(obj, evidence):
                ownership.claims.append(claim)
                if claim.presence is Presence.PRESENT and not every_rule:
                    return ownership
                if claim.problem:
                    ownership.problems.append(claim.problem)
        except UncheckedError as gap:
            ownership.problems.append(gap.problem)
    ownership.damaged = marks.has_unreadable_labels(obj) or any(
        (owner := marks.marked_owner(obj, rule)) and not owner.name for rule in evidence.policy.marks
    )
    if ownership.claims and marks.is_managed(obj) and marks.is_bundle_shipped(obj):
        ownership.forgotten = evidence.forgotten_installers(obj)
    return ownership


def why_unlisted(obj: Obj, ownership: Ownership) -> str | None:
    """Why the object is no leftover, or None if it may be one."""
    if obj.terminating:
        return "it is already terminating"
    if marks.has_valid_reference(obj):
        return "it has an ownerReference, so Kubernetes collects it"
    for claim in ownership.claims:
        if claim.presence is Presence.PRESENT:
            return f"its owner {claim.owner} exists"
    if (
        ownership.claims
        or marks.is_managed(obj)
        or (ownership.damaged and not marks.names_foreign_owner(obj))
    ):
        return None
    return "no rule applies to it"


def candidates(evidence: Evidence) -> Iterator[tuple[Obj, Ownership]]:
    """Every object that was read and may be a leftover, whether or not the policy selects it."""
    for kind in kinds.COLLECTED:
        for obj in evidence.cluster.items(kind):
            if not (obj.references and marks.has_valid_reference(obj)):
                ownership = trace(obj, evidence)
                if why_unlisted(obj, ownership) is None:
                    yield obj, ownership


def other_owner_kinds(evidence: Evidence) -> set[AnyKind]:
    """The kinds that configured marks name, which must be read before judging."""
    return {
        owner.kind
        for rule in evidence.policy.marks
        for kind in kinds.COLLECTED
        for obj in evidence.cluster.items(kind)
        if (owner := marks.marked_owner(obj, rule)) and owner.name
    }
