"""An old CSV's role and binding, left beside the upgraded operator's own."""

from collections.abc import Iterator
from typing import NamedTuple

from olm_gc.judge import marks, rbac
from olm_gc.judge.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.findings import Owner
from olm_gc.model.objects import Binding, Obj, PolicyRule, Ref, Role


class Succession(NamedTuple):
    successor: Ref
    # The rights that only the old pair gives.
    lost: list[rbac.Right]


def succession(obj: Obj, evidence: Evidence) -> Succession | None:
    """For either half of such a pair, who succeeded it and what the account would lose without it."""
    owner = marks.full_owner(obj)
    if owner is None or owner.kind != kinds.CSV or not isinstance(obj, Binding | Role):
        return None
    successors = {
        ref
        for package in evidence.packages(owner.name).union(marks.packages_in_labels(obj))
        for ref in evidence.installed.get(package, ())
        if ref.kind == kinds.CSV.name and ref.namespace == owner.namespace and ref != owner.ref
    }
    if not successors:
        return None
    bindings = [obj] if isinstance(obj, Binding) else evidence.bindings.get(obj.ref, ())
    found = [
        each
        for binding in bindings
        for successor in successors
        if (each := _compare(binding, owner, successor, evidence))
    ]
    best = min(found, key=lambda each: (len(each.lost), each.successor), default=None)
    if best and best.lost and not any(a in evidence.users for each in bindings for a in each.accounts):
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
