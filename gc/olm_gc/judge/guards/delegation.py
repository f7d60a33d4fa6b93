"""Guards for accounts and roles that a rule names, so that someone may act as them or bind them."""

from collections.abc import Iterator

from olm_gc.judge import rbac, users
from olm_gc.judge.guards.accounts import accounts_or_itself
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import succession
from olm_gc.model import kinds
from olm_gc.model.findings import Lookup, Reason
from olm_gc.model.objects import Binding, Ref, Role

# By the kind of the object that is named.
_RIGHTS = {
    kinds.SERVICE_ACCOUNT.name: (
        rbac.Right("impersonate", "", "serviceaccounts"),
        rbac.Right("create", "", "serviceaccounts/token"),
    ),
    **{kind.name: (rbac.Right("bind", kind.group, kind.plural),) for kind in kinds.ROLES},
}


@indexed
def _roles_naming(evidence: Evidence) -> dict[tuple[str, str], list[Role]]:
    """By the kind and name of what is named. Few roles name anything, so only those are decoded."""
    return grouped(
        ((kind, name), role)
        for role in evidence.partial_list_or_raise(*kinds.ROLES)
        if b"resourceNames" in bytes(role.raw_rules)
        for rule in role.rules
        for name in rule.resource_names or ()
        for kind, rights in _RIGHTS.items()
        if any(rbac.grants([rule], right._replace(name=name)) for right in rights)
    )


def _delegations(candidate: Candidate) -> Iterator[tuple[Ref, Binding]]:
    evidence = candidate.evidence
    for target in accounts_or_itself(candidate):
        for role in _roles_naming(evidence).get((target.kind, target.name), ()):
            for binding in evidence.bindings.get(role.ref, ()):
                if binding.namespace in ("", target.namespace) or not target.namespace:
                    yield target, binding


def _lookups(candidate: Candidate) -> Iterator[Lookup]:
    for scope in in_namespaces(target.namespace for target in accounts_or_itself(candidate)):
        yield (kinds.ROLE,), scope
    accounts = (account for _, binding in _delegations(candidate) for account in binding.all_accounts)
    for scope in in_namespaces(account.namespace for account in accounts):
        yield users.CONSUMERS, scope


@guard(
    Reason.IN_USE, Reads((*kinds.ROLES, *kinds.BINDINGS, *users.CONSUMERS), select=_lookups, recheck=False)
)
def delegated(candidate: Candidate) -> Causes:
    if isinstance(candidate.obj, Binding) and succession.succession(candidate):
        return
    for target, binding in _delegations(candidate):
        is_account = target.kind == kinds.SERVICE_ACCOUNT.name
        may = f"may {'act as' if is_account else 'bind'} {target}, by {binding.ref}"
        yield from ((person, f"{person} {may}") for person in (binding.people if is_account else ()))
        for account in binding.all_accounts:
            yield from ((user, f"{user} {may}") for user in users.users_of(account, candidate.evidence))
