"""An old CSV's role and binding, left beside the upgraded operator's own."""

from collections.abc import Iterator
from typing import NamedTuple

from olm_gc.judge import marks, rbac, users
from olm_gc.judge.packages.index import RECORDS, packages
from olm_gc.judge.reads.candidate import Candidate, Reads, in_namespaces, remembered, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Owner
from olm_gc.model.objects import Binding, Obj, PolicyRule, Ref, Role
from olm_gc.model.olm import Csv


class Succession(NamedTuple):
    successor: Ref
    # The rights that only the old pair gives.
    lost: list[rbac.Right]


def _scopes(candidate: Candidate) -> list[Scope]:
    owner = marks.full_owner(candidate.obj)
    return [Scope(owner.namespace)] if owner and owner.kind == kinds.CSV else []


def _has_successor(candidate: Candidate) -> bool:
    return bool(_successors(candidate.obj, candidate.evidence))


@indexed
def _bindings_by_role(evidence: Evidence) -> dict[Ref, list[Binding]]:
    listed = (binding for kind in kinds.BINDINGS for binding in evidence.partial_list(kind))
    return grouped((binding.role, binding) for binding in listed)


def _account_scopes(candidate: Candidate) -> list[Scope]:
    obj = candidate.obj
    bindings = [obj] if isinstance(obj, Binding) else _bindings_by_role(candidate.evidence).get(obj.ref, [])
    return in_namespaces({account.namespace for binding in bindings for account in binding.accounts})


READS = (
    RECORDS,
    Reads((kinds.CSV,), _scopes),
    Reads((*kinds.ROLES, *kinds.BINDINGS), when(_has_successor)),
    Reads(users.CONSUMERS, when(_has_successor, _account_scopes)),
)


@indexed
def _csvs_by_namespace(evidence: Evidence) -> dict[str, list[Csv]]:
    return grouped((csv.namespace, csv) for csv in evidence.complete_list(kinds.CSV))


def _successors(obj: Obj, evidence: Evidence) -> list[Ref]:
    """Being superseded lets a grant in use be deleted, so only records count here, never a guess."""
    owner = marks.full_owner(obj)
    if owner is None or owner.kind != kinds.CSV or not isinstance(obj, Binding | Role):
        return []
    index = packages(evidence)
    own = index.recorded(owner.name).union(marks.packages_in_labels(obj))
    return [
        csv.ref
        for csv in _csvs_by_namespace(evidence).get(owner.namespace, ())
        if csv.name != owner.name and (owner.name in csv.predecessors or own & index.recorded(csv.name))
    ]


@remembered
def succession(candidate: Candidate) -> Succession | None:
    """For either half of such a pair, who succeeded it and what the account would lose without it."""
    obj, evidence = candidate.obj, candidate.evidence
    owner, successors = marks.full_owner(obj), _successors(obj, evidence)
    if not (owner and successors):
        return None
    bindings = [obj] if isinstance(obj, Binding) else evidence.bindings.get(obj.ref, ())
    found = [
        each
        for binding in bindings
        for successor in successors
        if (each := _compare(binding, owner, successor, evidence))
    ]
    best = min(found, key=lambda succession: (len(succession.lost), succession.successor), default=None)
    if (
        best
        and best.lost
        and not any(users.is_used(ref, evidence) for binding in bindings for ref in binding.accounts)
    ):
        return None
    return best


def _own_role(binding: Binding, csv: Ref, evidence: Evidence) -> Role | None:
    """The binding's role, where both were generated for this CSV and will stay as they are."""
    role = evidence.role(binding.role)
    if role is None or role.aggregation_rule or role.terminating or binding.terminating:
        return None
    owners = (marks.full_owner(binding), marks.full_owner(role))
    return role if all(owner and owner.ref == csv for owner in owners) else None


def _own_rules(account: Ref, scope: str, csv: Ref, evidence: Evidence) -> Iterator[PolicyRule]:
    for binding in evidence.bindings.get(account, ()):
        if binding.namespace in ("", scope) and (role := _own_role(binding, csv, evidence)):
            yield from role.rules


def _compare(binding: Binding, owner: Owner, successor: Ref, evidence: Evidence) -> Succession | None:
    csv = evidence.get(kinds.CSV, successor)
    role = _own_role(binding, owner.ref, evidence)
    if csv is None or csv.terminating or role is None or binding.people or not binding.accounts:
        return None
    lost: dict[rbac.Right, None] = {}
    for account in binding.accounts:
        # What is really bound counts, not what the CSV asks for: OLM never recreates RBAC.
        rules = list(_own_rules(account, binding.namespace, successor, evidence))
        if not rules and account not in csv.uses():
            return None
        lost |= dict.fromkeys(rbac.uncovered(role.rules, rules))
    return Succession(successor, list(lost))
