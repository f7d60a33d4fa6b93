"""Guards for roles and bindings that still give someone a right."""

from collections.abc import Iterator

from olm_gc.judge import managers, marks, rbac, users, writers
from olm_gc.judge.guards import protection
from olm_gc.judge.guards.accounts import account_scopes
from olm_gc.judge.reads.candidate import Candidate, Causes, Holder, Reads, guard, when
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.rules import ownership, succession
from olm_gc.judge.whose import made
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Lookup, Reason, Rule
from olm_gc.model.objects import Binding, Obj, Ref, Role
from olm_gc.model.text import series


@guard(Reason.IN_USE, *succession.READS)
def old_pair_needed(candidate: Candidate) -> Causes:
    if (heir := succession.succession(candidate)) and heir.lost:
        rights = series(rbac.describe(heir.lost))
        yield (
            f"{heir.successor}: {rights}",
            f"{heir.successor} is still running, and only this old role and binding grant {rights}",
        )


def _is_owners_own(account: Obj, candidate: Candidate) -> bool:
    evidence = candidate.evidence
    if package := candidate.made.package if candidate.made else candidate.approval.package:
        traced = ownership.leftover(account, evidence)
        whose = attribute(traced) if traced and traced.claims else made.made_by(account, evidence)
        if whose and package in whose.packages:
            return True
    if not candidate.claims:
        return not candidate.made and (
            marks.is_managed(account) or account.namespace == candidate.obj.namespace
        )
    if any(account.namespace == owner.namespace for owner in candidate.owners):
        return True
    names = {(owner.kind, owner.name) for owner in candidate.owners}
    referenced = {
        (kinds.CSV, reference.name) for reference in account.references if marks.names_csv(reference)
    }
    claimed = {(owner.kind, owner.name) for owner in ownership.trace(account, evidence).owners}
    return not names.isdisjoint(referenced | claimed)


def _why_kept(account: Obj, candidate: Candidate) -> str | None:
    """Every namespace has a default account, so that one stays without anyone having chosen to keep it."""
    evidence = candidate.evidence
    check = protection.kept if account.name == "default" else protection.protected
    # An exclude may name the account's owner, which only the rules can find.
    traced = (
        ownership.trace(account, evidence)
        if managers.has_excludes(evidence)
        else Candidate(account, evidence)
    )
    if why := next((clause for _, clause in check.check(traced)), None):
        return why
    if found := ownership.leftover(account, evidence):
        return next((doubt.message for doubt in found.doubts if doubt.reason is Reason.OTHER_MAKER), None)
    # An extension's installer has no claims. An admin made it too, but for that extension alone.
    return writers.why_an_admins(account) if candidate.claims or candidate.made else None


def _subject_lookups(candidate: Candidate) -> Iterator[Lookup]:
    """The reads that a purge needs to tell who created each account."""
    evidence, in_purge = candidate.evidence, candidate.made or candidate.approval.package
    for ref in candidate.obj.accounts if in_purge and isinstance(candidate.obj, Binding) else ():
        found = (
            account
            for account in evidence.partial_by_name(kinds.SERVICE_ACCOUNT, ref.name)
            if account.ref == ref
        )
        for account in (account for account in found if made.has_lead(account, evidence)):
            yield from made.lookups(Candidate(account, evidence))


@guard(
    Reason.IN_USE,
    Reads((*users.CONSUMERS, kinds.SERVICE_ACCOUNT), account_scopes),
    Reads((), select=_subject_lookups, recheck=False),
    *succession.READS,
)
def subjects_need_it(candidate: Candidate) -> Causes:
    binding, evidence = candidate.obj, candidate.evidence
    if not isinstance(binding, Binding) or succession.succession(candidate):
        return
    for person in binding.people:
        yield person, f"it grants to {person}"
    for account in filter(None, (evidence.get(kinds.SERVICE_ACCOUNT, ref) for ref in binding.accounts)):
        # An outside system may hold a token for it, which no Pod would show.
        if why := _why_kept(account, candidate):
            yield account.ref, f"it grants to {account.ref}, which is kept: {why}"
        elif not (_is_owners_own(account, candidate) or users.is_used(account.ref, evidence)):
            yield account.ref, f"it grants to {account.ref}, which exists and does not belong to that owner"
    for ref in binding.accounts:
        for user in users.users_of(ref, evidence):
            yield user, f"{user} uses its subject {ref}"


def _binding_lookups(candidate: Candidate) -> list[Lookup]:
    if candidate.kind == kinds.ROLE:
        return [((kinds.ROLE_BINDING,), Scope(candidate.obj.namespace))]
    return [(kinds.BINDINGS, EVERYWHERE)]


@guard(Reason.IN_USE, Reads(kinds.BINDINGS, select=_binding_lookups))
def bound(candidate: Candidate) -> Causes:
    for binding in candidate.evidence.bindings.get(candidate.obj.ref, ()):
        yield Holder(binding.ref), f"{binding.ref} names it"


def _crds_it_is_about(role: Role, evidence: Evidence) -> list[Ref] | None:
    """None if it gives a right on anything but custom resources. It is empty once their CRDs are gone."""
    found: list[Ref] = []
    for rule in role.rules:
        if rule.urls:
            return None
        resources = {resource.partition("/")[0] for resource in rule.resources or ()}
        for group in rule.api_groups or ():
            crds = evidence.crds_in(group)
            named = [crd for crd in crds if resources & {crd.plural, "*"}]
            # A dump does not show which groups are built in, so their names must.
            built_in = "." not in group or group.endswith((".k8s.io", ".openshift.io"))
            if (built_in and len(named) < len(resources)) or (not crds and evidence.serves(group)):
                return None
            found += (crd.ref for crd in named)
    return found if role.rules and not role.aggregation_rule else None


def _in_purge(candidate: Candidate) -> bool:
    return bool(candidate.approval.package)


@guard(Reason.AGGREGATED, Reads((kinds.CLUSTER_ROLE,)), Reads((kinds.CRD,), when(_in_purge)))
def aggregated(candidate: Candidate) -> Causes:
    role, evidence = candidate.obj, candidate.evidence
    assert isinstance(role, Role)
    # Such a role only gives rights on an API that is gone.
    if any(claim.rule == Rule.API_ROLE for claim in candidate.claims):
        return
    aggregators = list(rbac.aggregators(role, evidence))
    crds = _crds_it_is_about(role, evidence) if aggregators and _in_purge(candidate) else None
    for aggregator in aggregators if crds is None else ():
        yield Holder(aggregator.ref), f"{aggregator.ref} aggregates it"
    for crd in crds or ():
        yield (
            Holder(crd),
            f"{aggregators[0].ref} aggregates it, and {crd}, which its rules cover, still exists",
        )
