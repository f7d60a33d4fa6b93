"""Guards for roles and bindings that still give someone a right."""

from olm_gc.judge import marks, rbac
from olm_gc.judge.guards.accounts import account_scopes
from olm_gc.judge.guards.protection import is_marked_to_keep
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import succession
from olm_gc.judge.rules.ownership import trace
from olm_gc.judge.users import CONSUMERS, users
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Lookup, Reason, Rule
from olm_gc.model.objects import Binding, Obj, Role
from olm_gc.model.text import series


@guard(Reason.IN_USE, *succession.READS)
def old_pair_needed(it: Candidate) -> Causes:
    if (heir := succession.succession(it)) and heir.lost:
        rights = series(rbac.describe(heir.lost))
        yield (
            f"{heir.successor}: {rights}",
            f"{heir.successor} runs on, and only this old pair gives {rights}",
        )


def _is_owners_own(account: Obj, it: Candidate) -> bool:
    if not it.claims:
        return marks.is_managed(account) or account.namespace == it.obj.namespace
    if any(account.namespace == owner.namespace for owner in it.owners):
        return True
    names = {(owner.kind, owner.name) for owner in it.owners}
    referenced = {(kinds.CSV, each.name) for each in account.references if marks.names_csv(each)}
    claimed = {(owner.kind, owner.name) for owner in trace(account, it.evidence).owners}
    return not names.isdisjoint(referenced | claimed)


@guard(
    Reason.IN_USE,
    Reads((*CONSUMERS, kinds.SERVICE_ACCOUNT), account_scopes),
    *succession.READS,
)
def subjects_need_it(it: Candidate) -> Causes:
    if not isinstance(it.obj, Binding) or succession.succession(it):
        return
    for person in it.obj.people:
        yield person, f"it grants to {person}"
    for ref in it.obj.accounts:
        for user in users(it.evidence).get(ref, ()):
            yield user, f"{user} uses its subject {ref}"
        # An outside system may hold a token for it, which no Pod would show.
        account = it.evidence.get(kinds.SERVICE_ACCOUNT, ref)
        if account and is_marked_to_keep(account):
            yield ref, f"it grants to {ref}, which is marked {marks.KEEP}=true"
        elif account and ref not in users(it.evidence) and not _is_owners_own(account, it):
            yield ref, f"it grants to {ref}, which exists and is not that owner's"


def _binding_lookups(it: Candidate) -> list[Lookup]:
    if it.kind == kinds.ROLE:
        return [((kinds.ROLE_BINDING,), Scope(it.obj.namespace))]
    return [(kinds.BINDINGS, EVERYWHERE)]


@guard(Reason.IN_USE, Reads(kinds.BINDINGS, select=_binding_lookups), while_it_survives=True)
def bound(it: Candidate) -> Causes:
    for binding in it.evidence.bindings.get(it.obj.ref, ()):
        yield binding.ref, f"{binding.ref} names it"


@indexed
def _aggregators(evidence: Evidence) -> dict[tuple[str, str] | None, list[Role]]:
    """Aggregating roles, by one label that a selector of theirs needs, or by None if it needs none."""
    return grouped(
        (next(((key, value or "") for key, value in (each.match_labels or {}).items()), None), role)
        for role in evidence.all(kinds.CLUSTER_ROLE)
        for each in role.selectors
    )


@guard(Reason.AGGREGATED, Reads((kinds.CLUSTER_ROLE,)), while_it_survives=True)
def aggregated(it: Candidate) -> Causes:
    obj = it.obj
    # Such a role only gives rights on an API that is gone.
    if any(claim.rule == Rule.API_ROLE for claim in it.claims):
        return
    for label in (None, *((key, value or "") for key, value in obj.labels.items())):
        for role in _aggregators(it.evidence).get(label, ()):
            if role.name != obj.name and any(rbac.selects(each, obj.labels) for each in role.selectors):
                yield role.ref, f"{role.ref} aggregates it"
