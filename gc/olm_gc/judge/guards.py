"""Why an object stays although its owners are gone. A guard is one generator in `GUARDS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from olm_gc.judge import marks, rbac
from olm_gc.judge.evidence import Evidence
from olm_gc.judge.succession import Succession, succession
from olm_gc.model import kinds
from olm_gc.model.findings import Claim, Objection, Owner, Reason, Rule
from olm_gc.model.objects import LAST_APPLIED, Binding, HasBackend, Obj, PriorityClass, Ref, Role
from olm_gc.model.policy import Policy
from olm_gc.model.text import series

KEEP = "olm-gc/keep"
_BUILT_IN_ROLES = ("cluster-admin", "admin", "edit", "view")
_PROTECTING_KEYS = {
    "kubernetes.io/bootstrapping": "it is one of Kubernetes' own defaults",
    "include.release.openshift.io/": "it is part of OpenShift's release payload",
    "exclude.release.openshift.io/": "it is part of OpenShift's release payload",
    "release.openshift.io/": "it is part of OpenShift's release payload",
    "capability.openshift.io/name": "it is part of OpenShift's release payload",
    "argocd.argoproj.io/": "Argo CD tracks it",
    "kustomize.toolkit.fluxcd.io/": "Flux tracks it",
    "helm.toolkit.fluxcd.io/": "Flux tracks it",
    "helm.fluxcd.io/": "Flux tracks it",
    "fluxcd.io/": "Flux tracks it",
}
_PROTECTING_VALUES = {KEEP: "true", "helm.sh/resource-policy": "keep"}
_ARGO_LABEL = "app.kubernetes.io/instance"
_MARKS = (*marks.MAKERS, _ARGO_LABEL, *_PROTECTING_KEYS, *_PROTECTING_VALUES)

# Each is (who or what objects, a clause that says so).
Causes = Iterator[tuple[object, str]]


def is_mark(key: str, policy: Policy) -> bool:
    """Whether a label or annotation with this key speaks of ownership or protection."""
    return key.startswith(_MARKS) or any(key in (rule.name_key, rule.namespace_key) for rule in policy.marks)


@dataclass
class Candidate:
    obj: Obj
    claims: Sequence[Claim]
    evidence: Evidence

    @cached_property
    def owners(self) -> list[Owner]:
        return list(dict.fromkeys(claim.owner for claim in self.claims))

    @cached_property
    def installs(self) -> list[Owner]:
        return [owner for owner in self.owners if owner.kind in (kinds.CSV, kinds.EXTENSION)]

    @cached_property
    def packages(self) -> list[str]:
        guesses = set(marks.packages_in_labels(self.obj)) if self.installs else set()
        return sorted(guesses.union(*(self.evidence.packages(owner.name) for owner in self.installs)))

    @cached_property
    def succession(self) -> Succession | None:
        return succession(self.obj, self.evidence)


def _protected(it: Candidate) -> Causes:
    obj = it.obj
    if obj.name in _BUILT_IN_ROLES or obj.name.startswith("system:"):
        yield "name", "its name is reserved for Kubernetes' own objects"
    if obj.kind == kinds.SERVICE_ACCOUNT.name and obj.name == "default":
        yield "name", "it is its namespace's default account"
    for key, value in (*obj.labels.items(), *obj.annotations.items()):
        if key in _PROTECTING_VALUES and (value or "").strip().lower() == _PROTECTING_VALUES[key]:
            yield key, f"it is marked {key}={value}"
        yield from ((key, why) for prefix, why in _PROTECTING_KEYS.items() if key.startswith(prefix))
    # Bundles ship this label too. OLM never applies as kubectl does, and Argo CD does.
    if _ARGO_LABEL in obj.labels and LAST_APPLIED in obj.annotations:
        yield _ARGO_LABEL, f"it was applied with {_ARGO_LABEL}, by which Argo CD may track it"
    for pattern in it.evidence.policy.excludes:
        if pattern.matches(obj.ref) or any(map(pattern.matches_owner, it.owners)):
            yield pattern.text, f"the settings exclude {pattern.text}"


def _install_pending(it: Candidate) -> Causes:
    evidence = it.evidence
    for owner in (owner for owner in it.installs if owner.kind == kinds.CSV):
        for name in (owner.name, *it.packages):
            for subscription in evidence.subscriptions.get(name, ()):
                if owner.namespace not in ("", subscription.namespace):
                    continue
                if owner.name in subscription.wanted:
                    yield subscription.ref, f"{subscription.ref} can install it again"
                # Once a later version runs, the guard that speaks of that version gives the one reason.
                elif not (it.succession or any(_package_installed(it))):
                    yield subscription.ref, f"{subscription.ref} can install its package again"
    for plan in evidence.unfinished_plans.get(it.obj.ref, ()):
        yield plan, f"{plan} lists it and has not finished"
    for restore in evidence.running_restores:
        yield restore, f"Velero's {restore} is running"


def _package_installed(it: Candidate) -> Causes:
    if not marks.is_bundle_shipped(it.obj):
        return
    for package in it.packages:
        for install in it.evidence.installed.get(package, ()):
            if not (it.obj.namespace and install.namespace) or install.namespace == it.obj.namespace:
                yield install, f"its package {package} is still installed as {install}"


def _package_coming(it: Candidate) -> Causes:
    """Another namespace is about to install the package, and will adopt what bundles share."""
    if it.obj.namespace or not marks.is_bundle_shipped(it.obj) or any(_package_installed(it)):
        return
    for package in it.packages:
        for subscription in it.evidence.subscriptions.get(package, ()):
            yield subscription.ref, f"{subscription.ref} can install its package again"


def _relies_on(witness: Obj, package: str, other: Obj) -> bool:
    same_install = not marks.is_bundle_shipped(other) and marks.full_owner(other) == marks.full_owner(witness)
    return not same_install and package not in marks.packages_in_labels(other)


def _only_witness(it: Candidate) -> Causes:
    """Deleting it would make the next sweep forget why a shared object must stay."""
    csv = it.obj.labels.get(marks.OWNER)
    if it.obj.kind != kinds.CLUSTER_ROLE_BINDING.name or not csv:
        return
    guess, evidence = marks.package_in_name(csv), it.evidence
    for package in set(marks.packages_in_labels(it.obj)) - {guess}:
        installs = [(ref, [ref.name]) for ref in evidence.installed.get(package, ())]
        installs += ((each.ref, list(each.wanted)) for each in evidence.subscriptions.get(package, ()))
        for install in (ref for ref, names in installs if guess not in map(marks.package_in_name, names)):
            if any(_relies_on(it.obj, package, other) for other in evidence.naming.get(csv, ())):
                yield install, f"only its labels show that {install} shares that owner's other objects"


def _workload_running(it: Candidate) -> Causes:
    for owner in it.owners:
        for workload in it.evidence.workloads_of(owner):
            yield workload, f"{workload} still carries that owner's marks"


def _used(it: Candidate) -> Causes:
    for user in it.evidence.users.get(it.obj.ref, ()):
        yield user, f"{user} uses it"
    if isinstance(it.obj, PriorityClass) and it.obj.global_default:
        yield "globalDefault", "it is the default for every Pod that names no other"
    for dependent in it.evidence.dependents.get(it.obj.uid, ()):
        yield dependent, f"Kubernetes would delete {dependent} with it"


def _grant_used(it: Candidate) -> Causes:
    if heir := it.succession:
        if heir.lost:
            rights = series(rbac.describe(heir.lost))
            yield (
                f"{heir.successor}: {rights}",
                f"{heir.successor} runs on, and only this old pair gives {rights}",
            )
    elif isinstance(it.obj, Binding):
        for person in it.obj.people:
            yield person, f"it grants to {person}"
        for account in it.obj.accounts:
            for user in it.evidence.users.get(account, ()):
                yield user, f"{user} uses its subject {account}"


def _backend_alive(it: Candidate) -> Causes:
    for backend in it.obj.backends if isinstance(it.obj, HasBackend) else ():
        if backend is None:
            yield "backend", "its backend is no Service, so olm-gc cannot tell that it is gone"
        elif it.evidence.exists(backend):
            yield backend, f"its {backend} exists"


GUARDS: Sequence[tuple[Reason, Callable[[Candidate], Causes]]] = (
    (Reason.PROTECTED, _protected),
    (Reason.INSTALL_PENDING, _install_pending),
    (Reason.INSTALL_PENDING, _package_coming),
    (Reason.PACKAGE_INSTALLED, _package_installed),
    (Reason.PACKAGE_INSTALLED, _only_witness),
    (Reason.WORKLOAD_RUNNING, _workload_running),
    (Reason.IN_USE, _used),
    (Reason.IN_USE, _grant_used),
    (Reason.IN_USE, _backend_alive),
)


def holders(it: Candidate) -> Iterator[tuple[Ref, Objection]]:
    """Objects that hold this one for as long as they themselves survive."""
    obj = it.obj
    if isinstance(obj, Role) or obj.kind == kinds.SERVICE_ACCOUNT.name:
        for binding in it.evidence.bindings.get(obj.ref, ()):
            yield binding.ref, Objection(Reason.IN_USE, str(binding.ref), f"{binding.ref} names it")
    if obj.kind != kinds.CLUSTER_ROLE.name or any(claim.rule == Rule.API_ROLE for claim in it.claims):
        return
    for label in (None, *((key, value or "") for key, value in obj.labels.items())):
        for role in it.evidence.aggregators.get(label, ()):
            if role.name != obj.name and any(rbac.selects(each, obj.labels) for each in role.selectors):
                yield role.ref, Objection(Reason.AGGREGATED, str(role.ref), f"{role.ref} aggregates it")
