"""What a leftover can do while it stays, in plain words."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from olm_gc.judge import services
from olm_gc.judge.rbac import Right, grants
from olm_gc.judge.reads.candidate import Candidate, Reads, in_namespaces, when
from olm_gc.judge.reads.evidence import Evidence, NotReadError, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.backends import HasBackend, WebhookConfiguration
from olm_gc.model.cluster import Scope
from olm_gc.model.collectable import EVERY
from olm_gc.model.collectables import scc
from olm_gc.model.findings import Level, Risk
from olm_gc.model.objects import Binding, Obj, PolicyRule, Ref, Role
from olm_gc.model.text import series

_RBAC = kinds.ROLE.group
_WRITE = ("create", "update", "patch")
_POWERS = {
    "read every Secret": [Right(verb, "", "secrets") for verb in ("get", "list", "watch")],
    "write Secrets": [Right(verb, "", "secrets") for verb in _WRITE],
    "escalate roles": [Right("escalate", _RBAC, kind.plural) for kind in kinds.ROLES],
    "bind any role": [Right("bind", _RBAC, kind.plural) for kind in kinds.ROLES],
    "impersonate others": [
        Right("impersonate", "", resource) for resource in ("users", "groups", "serviceaccounts")
    ],
    "create tokens for other ServiceAccounts": [Right("create", "", "serviceaccounts/token")],
    "create workloads": [Right("create", kind.group, kind.plural) for kind in kinds.WORKLOADS],
    "change workloads": [
        Right(verb, kind.group, kind.plural) for kind in kinds.WORKLOADS for verb in ("update", "patch")
    ],
    "run commands in Pods": [
        *(Right(verb, "", f"pods/{sub}") for sub in ("exec", "attach") for verb in ("create", "get")),
        *(Right(verb, "", "pods/ephemeralcontainers") for verb in ("update", "patch")),
        *(Right(verb, "", "nodes/proxy") for verb in ("create", "get")),
    ],
    "intercept requests": [
        Right(verb, kind.group, kind.plural) for kind in kinds.WEBHOOKS for verb in _WRITE
    ],
    "change SCCs": [Right(verb, kinds.SCC.group, kinds.SCC.plural) for verb in _WRITE],
    "delete namespaces": [Right("delete", "", "namespaces")],
}
_NAMED_POWERS = {"secrets": "reach some Secrets"} | {
    verb: f"{verb} some objects" for verb in ("escalate", "bind", "impersonate")
}

# A dump seldom holds Kubernetes' own roles.
_BUILT_IN = {"cluster-admin": ["do anything"]} | {
    name: ["read every Secret", "create workloads"] for name in ("admin", "edit")
}
# OpenShift's own SCCs whose Pods may run as root, or reach their node.
_STRONG_SCCS = (
    EVERY,
    "privileged",
    "anyuid",
    "hostaccess",
    "hostmount-anyuid",
    "hostmount-anyuid-v2",
    "hostnetwork",
    "hostnetwork-v2",
    "node-exporter",
)
SCC_ROLE = "system:openshift:scc:"
_EVERYONE = {
    **dict.fromkeys(("system:unauthenticated", "system:anonymous"), "anyone, without logging in"),
    **dict.fromkeys(("system:authenticated", "system:authenticated:oauth"), "everyone"),
    "system:serviceaccounts": "every service account",
}
_TELLING = {"*"}.union(right.resource for rights in _POWERS.values() for right in rights)


def _resources_of(rule: PolicyRule) -> str:
    resources, groups = rule.resources or (), rule.api_groups or ()
    if "*" not in resources:
        return series(resources, 2)
    if "*" in groups:
        return "every resource"
    names = series([group or "core" for group in groups], 2)
    return f"the resources of the API group{'s' if len(groups) > 1 else ''} {names}"


def _powers(rules: Sequence[PolicyRule]) -> list[str]:
    if grants(rules, Right("*", "*", "*")):
        return ["do anything"]
    # Most rules are about the operator's own API.
    telling = [rule for rule in rules if not _TELLING.isdisjoint(rule.resources or ())]
    powers = [
        power for power, rights in _POWERS.items() if telling and any(grants(telling, r) for r in rights)
    ]
    for rule in rules:
        words = {*(rule.verbs or ()), *(rule.resources or ()), *(rule.api_groups or ())}
        if "*" in words and rule.resources:
            powers.append(f"use wildcard rights on {_resources_of(rule)}")
        if not powers:
            powers += (power for word, power in _NAMED_POWERS.items() if word in words)
    return list(dict.fromkeys(powers))


def _strong_sccs(binding: Binding, role: Role | None, evidence: Evidence) -> list[str]:
    if role:
        names = set(scc.granted(role)) if kinds.SCC.group.encode() in bytes(role.raw_rules) else set()
    else:
        names = (
            {binding.role.name.removeprefix(SCC_ROLE)} if binding.role.name.startswith(SCC_ROLE) else set()
        )
    strong = (
        name
        for name in sorted(names)
        if name in _STRONG_SCCS or any(found.is_strong for found in evidence.partial_by_name(kinds.SCC, name))
    )
    return [f"run Pods under {'any SCC' if name == EVERY else f'the SCC {name}'}" for name in strong]


def _everyone(names: Iterable[str]) -> str | None:
    named = set(names)
    return next((f"{words} ({name})" for name, words in _EVERYONE.items() if name in named), None)


def _of_scc(constraints: scc.SecurityContextConstraints, evidence: Evidence) -> Risk | None:
    can = f"run {'privileged ' if constraints.allow_privileged_container else ''}Pods under it"
    named = [ref for ref in constraints.accounts() if ref != scc.STOCK_ENTRY]
    if gone := [account.path for account in missing_accounts(named, evidence)]:
        return Risk(Level.HIGH, f"whoever can create {series(gone, 2)} can {can}")
    everyone = _everyone((*(constraints.groups or ()), *(constraints.users or ())))
    return Risk(Level.HIGH, f"{everyone} can {can}", everyone=True) if everyone else None


def missing_accounts(accounts: Iterable[Ref], evidence: Evidence) -> list[Ref]:
    """In a dump with no accounts, or only some, just those whose namespace is gone."""
    accounts, listing = dict.fromkeys(accounts), evidence.cluster.listing
    if listing(kinds.SERVICE_ACCOUNT).served:
        return [account for account in accounts if not evidence.exists(account)]
    among = accounts if listing(kinds.NAMESPACE).served else ()
    return [account for account in among if not evidence.partial_by_name(kinds.NAMESPACE, account.namespace)]


def _of_binding(binding: Binding, evidence: Evidence) -> Risk:
    role = evidence.role(binding.role)
    powers = _powers(role.rules) if role else _BUILT_IN.get(binding.role.path, [])
    powers = [*powers, *_strong_sccs(binding, role, evidence)]
    can = series(powers, 3) if powers else f"use {binding.role}"
    can += f" in {binding.namespace}" if binding.namespace else ""
    if powers and (everyone := _everyone(person.name for person in binding.people)):
        return Risk(Level.HIGH, f"{everyone} can {can}", everyone=True)
    if gone := [account.path for account in binding.all_accounts if not evidence.exists(account)]:
        return Risk(Level.HIGH if powers else Level.MEDIUM, f"whoever can create {series(gone, 2)} can {can}")
    holders = series([ref.path for ref in (*binding.accounts, *binding.people)], 2)
    return Risk(Level.MEDIUM if powers and holders else Level.LOW, f"{holders or 'nobody'} can {can}")


def _dead_backends(obj: Obj, evidence: Evidence) -> dict[Ref, str]:
    dead = {}
    for backend in filter(None, services.backends(obj, evidence)):
        service = evidence.get(kinds.SERVICE, backend)
        # Pods are not read for an object that is kept anyway.
        with suppress(NotReadError):
            if why := services.why_dead(backend, evidence):
                dead[backend] = why
            elif service and services.is_left_with(service, obj, evidence):
                dead[backend] = f"{backend} selects no workload"
    return dead


def _of_backends(obj: Obj, evidence: Evidence) -> Risk | None:
    dead = _dead_backends(obj, evidence)
    if not dead:
        return None
    why = next(iter(dead.values()))
    if isinstance(obj, WebhookConfiguration):
        for hook in obj.webhooks or ():
            if hook.target in dead and hook.failure_policy != "Ignore":
                return Risk(
                    Level.HIGH, f"it fails closed and {dead[hook.target]}, so what it matches is refused"
                )
        return Risk(Level.MEDIUM, f"whoever can create {next(iter(dead))} sees the requests that it matches")
    if kinds.of(obj) == kinds.API_SERVICE:
        return Risk(Level.HIGH, f"{why}, which breaks discovery and blocks namespace deletion")
    if kinds.of(obj) == kinds.CRD:
        return Risk(
            Level.HIGH, f"{why}, so converting its resources fails, which can stall garbage collection"
        )
    return Risk(Level.MEDIUM, f"whoever can create {next(iter(dead))} runs code in the web console")


def _subject_scopes(candidate: Candidate) -> list[Scope]:
    named = (candidate.obj.role, *candidate.obj.all_accounts) if isinstance(candidate.obj, Binding) else ()
    return in_namespaces(ref.namespace for ref in named)


READS = (
    Reads((kinds.CLUSTER_ROLE,), when(lambda candidate: isinstance(candidate.obj, Binding)), recheck=False),
    Reads((kinds.ROLE, kinds.SERVICE_ACCOUNT), _subject_scopes, recheck=False),
    Reads((kinds.SERVICE,), services.backend_scopes, recheck=False),
)


def assess(obj: Obj, evidence: Evidence) -> Risk:
    with suppress(UncheckedError):
        risk = None
        if isinstance(obj, Binding):
            risk = _of_binding(obj, evidence)
        elif isinstance(obj, scc.SecurityContextConstraints):
            risk = _of_scc(obj, evidence)
        elif isinstance(obj, HasBackend):
            risk = _of_backends(obj, evidence)
        elif isinstance(obj, Role):
            risk = Risk(Level.LOW, "it grants nothing unless it is bound or aggregated")
        return risk or Risk(Level.LOW, "it grants and blocks nothing by itself")
    return Risk(Level.MEDIUM, "its risk could not be checked")
