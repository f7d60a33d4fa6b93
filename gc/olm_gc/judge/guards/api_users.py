"""Which running workloads have rights on a CRD's resources, directly or through an aggregated role."""

from collections.abc import Iterator

from olm_gc.judge import marks, rbac, users
from olm_gc.judge.managers import has_platform_mark
from olm_gc.judge.reads.candidate import Causes, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import ownership
from olm_gc.judge.whose import made
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import EVERYWHERE
from olm_gc.model.findings import Lookup
from olm_gc.model.objects import Binding, Ref, Role
from olm_gc.model.stock import BUILT_IN_RESOURCES
from olm_gc.model.workloads import Workload

_NAMESPACE_GROUP = "system:serviceaccounts:"
_ALL_ACCOUNTS = ("system:serviceaccounts", "system:authenticated")
_OLM_ROLES = ("system:", "operator-controller", "catalogd")
READ = (*kinds.ROLES, *kinds.BINDINGS, *users.CONSUMERS)


@indexed
def _roles_naming(evidence: Evidence) -> dict[tuple[str, str], list[Role]]:
    """By API group and resource, the roles that are bound or may be aggregated."""
    return grouped(
        (named, role)
        for role in evidence.complete_list(*kinds.ROLES)
        if role.ref in evidence.bindings or (role.labels and not role.namespace)
        for named in {
            (group, resource.partition("/")[0])
            for rule in role.rules
            for group in rule.api_groups or ()
            if "." in group or group == "*"
            for resource in rule.resources or ()
        }
    )


def _is_for_all_apis(role: Role, evidence: Evidence) -> bool:
    """Such as `view`, or an OperatorGroup's roles, into which OLM puts every CRD, needed or not."""
    owner = marks.full_owner(role)
    return has_platform_mark(role, evidence) or (owner is not None and owner.kind == kinds.OPERATOR_GROUP)


def bindings_for(crd: Crd, evidence: Evidence) -> Iterator[Binding]:
    named = _roles_naming(evidence)
    keys = [(crd.group, crd.plural), (crd.group, "*")]
    # A rule for `leases` in every group means Kubernetes' own, not a CRD that has the same plural.
    if crd.plural not in BUILT_IN_RESOURCES:
        keys.append(("*", crd.plural))
    naming = [role for key in keys for role in named.get(key, ())]
    reached = {role.ref: role for role in naming}
    # The roles that have the right for some other cause than OLM's roles for the CRD.
    on_purpose: set[Ref] = set()
    for source in (role for role in naming if not role.aggregation_rule):
        aggregators = rbac.all_aggregators(source, evidence)
        reached |= {role.ref: role for role in aggregators}
        on_purpose.update(role.ref for role in aggregators if not marks.is_api_role(source))
    by_olm = any(map(marks.is_api_role, naming))
    for ref, role in sorted(reached.items()):
        general = role.aggregation_rule is not None and _is_for_all_apis(role, evidence)
        if general and by_olm and ref not in on_purpose:
            continue
        for binding in evidence.bindings.get(ref, ()):
            # The platform's own workloads need no operator's CRD.
            if not (general and has_platform_mark(binding, evidence)):
                yield binding


def operators_bindings(workload: Workload, evidence: Evidence) -> Iterator[Binding]:
    """Those by which it could act as an operator. OLM and the platform may do anything, and serve no CRD."""
    for binding in (one for used in workload.uses() for one in evidence.bindings.get(used, ())):
        if not (binding.role.name.startswith(_OLM_ROLES) or has_platform_mark(binding, evidence)):
            yield binding


def _whole_namespaces(binding: Binding) -> list[str]:
    groups = (person.name for person in binding.people if person.kind == "Group")
    return [name.removeprefix(_NAMESPACE_GROUP) for name in groups if name.startswith(_NAMESPACE_GROUP)]


def lookups(crd: Crd, evidence: Evidence) -> Iterator[Lookup]:
    yield (*kinds.ROLES, *kinds.BINDINGS), EVERYWHERE
    if evidence.cluster.listing(kinds.ROLE).covers(EVERYWHERE):
        bindings = list(bindings_for(crd, evidence))
        names = {account.namespace for binding in bindings for account in binding.all_accounts}
        for scope in in_namespaces(sorted(names.union(*map(_whole_namespaces, bindings)))):
            yield users.CONSUMERS, scope


def with_rights(crd: Crd, evidence: Evidence) -> Causes:
    """A controller that watches a kind fails to start once its CRD is gone."""
    for binding in bindings_for(crd, evidence):
        rights = f"{binding.role}, which names {crd.name}"
        everyone = any(person.kind == "Group" and person.name in _ALL_ACCOUNTS for person in binding.people)
        # The uninstalled package's own binding shows no need of anyone else's.
        if everyone and not (ownership.leftover(binding, evidence) or made.left_by(binding, evidence)):
            yield binding.ref, f"{binding.ref} gives every workload {rights}"
        for account in binding.all_accounts:
            yield from ((user, f"{user} has {rights}") for user in users.users_of(account, evidence))
        for namespace in _whole_namespaces(binding):
            running = map(users.shown_as, users.workloads_in(namespace, evidence))
            yield from ((user, f"{user} has {rights}") for user in running)
