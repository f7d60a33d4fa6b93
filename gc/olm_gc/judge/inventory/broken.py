"""What points at something that is gone, whoever made it."""

from collections.abc import Iterator
from dataclasses import replace

from olm_gc.judge import marks, risk, services
from olm_gc.judge.guards.protection import is_platforms_own
from olm_gc.judge.inventory.finder import address, finder, kubectl, may_have_living_owner
from olm_gc.judge.packages.attribution import attribute
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate, Entry, Reads, in_namespaces, when
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.rules import references
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Advice, Level, Lookup, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, OwnerReference, Ref, SecurityContextConstraints, accounts_among
from olm_gc.model.text import series

_KUBERNETES_FINALIZERS = ("orphan", "foregroundDeletion")
_REVIEW = "approve its deletion in olm-gc sweep --interactive, or in a plan"


def _is_exempt(it: Candidate) -> bool:
    obj, evidence = it.obj, it.evidence
    installed = any(map(packages(evidence).installs, marks.packages_in_labels(obj)))
    owned = installed or references.is_collected_by_kubernetes(obj, evidence)
    return obj.terminating or owned or may_have_living_owner(it) or is_platforms_own(obj, evidence)


def _holds(evidence: Evidence, kind: AnyKind) -> bool:
    """False for a dump without that kind, in which everything would seem to be gone."""
    return evidence.cluster.listing(kind).served


def _backend_scopes(it: Candidate) -> list[Scope]:
    return [] if _is_exempt(it) else services.backend_scopes(it)


def _scopes_without_endpoints(it: Candidate) -> Iterator[Scope]:
    """Endpoints are cheaper to list than workloads, and most Services have some."""
    slices = it.evidence.cluster.listing(kinds.ENDPOINT_SLICE)
    for backend in filter(None, () if _is_exempt(it) else services.backends(it.obj, it.evidence)):
        service, scope = it.evidence.get(kinds.SERVICE, backend), Scope(backend.namespace)
        if service and slices.covers(scope) and not services.has_endpoints(service, it.evidence):
            yield scope


@finder(
    (*kinds.WEBHOOKS, kinds.API_SERVICE, kinds.CONSOLE_PLUGIN, kinds.CRD),
    lambda obj, evidence: any(services.backends(obj, evidence)),
    Reads((kinds.SERVICE, kinds.ENDPOINT_SLICE), _backend_scopes),
    Reads(kinds.WORKLOADS, _scopes_without_endpoints),
)
def _dead_backend(it: Candidate) -> Entry | None:
    obj, evidence = it.obj, it.evidence
    if _is_exempt(it) or not _holds(evidence, kinds.SERVICE):
        return None
    dead = [
        why
        for each in services.backends(obj, evidence)
        if each and (why := services.why_dead(each, evidence))
    ]
    if not dead:
        return None
    advice = Advice(f"Bring its backend back, or {_REVIEW}.")
    if it.kind == kinds.CRD:
        change = '--patch={"spec":{"conversion":{"strategy":"None","webhook":null}}}'
        risked = "nothing at once, but resources that are stored in another version can lose fields"
        patch = kubectl("patch", *address(obj), "--type=merge", change, destroys=risked)
        advice = Advice("Install the operator again, or turn the CRD's conversion off.", [patch])
    return Entry(
        Verdict.BROKEN, Reason.BACKEND_GONE, f"its {series(dead, 3)}", risk.assess(obj, evidence), advice
    )


def _names_only_missing_accounts(obj: Obj, evidence: Evidence) -> bool:
    assert isinstance(obj, Binding)
    accounts = obj.all_accounts
    only_accounts = bool(accounts) and len(accounts) == len(obj.subjects or ())
    return (
        only_accounts and _holds(evidence, kinds.SERVICE_ACCOUNT) and not any(map(evidence.exists, accounts))
    )


def _subject_scopes(it: Candidate) -> list[Scope]:
    assert isinstance(it.obj, Binding)
    return in_namespaces(each.namespace for each in it.obj.all_accounts)


@finder(kinds.BINDINGS, _names_only_missing_accounts, Reads((kinds.SERVICE_ACCOUNT,), _subject_scopes))
def _missing_accounts(it: Candidate) -> Entry | None:
    assert isinstance(it.obj, Binding)
    if _is_exempt(it):
        return None
    clause = (
        f"it grants only to accounts that do not exist: {series((e.path for e in it.obj.all_accounts), 3)}"
    )
    advice = Advice(f"If nothing will create those accounts again, {_REVIEW}.")
    return Entry(Verdict.BROKEN, Reason.ACCOUNT_GONE, clause, risk.assess(it.obj, it.evidence), advice)


def _scc_accounts(obj: Obj, _: Evidence) -> list[Ref]:
    return accounts_among(obj.users or ()) if isinstance(obj, SecurityContextConstraints) else []


@finder((kinds.SCC,), _scc_accounts, Reads((kinds.NAMESPACE,), when(lambda it: not _is_exempt(it))))
def _missing_namespaces(it: Candidate) -> Entry | None:
    evidence = it.evidence
    if _is_exempt(it) or not _holds(evidence, kinds.NAMESPACE):
        return None
    accounts = _scc_accounts(it.obj, evidence)
    gone = [e.path for e in accounts if not evidence.exists(Ref(kinds.NAMESPACE.name, "", e.namespace))]
    if not gone:
        return None
    edit = kubectl("edit", *address(it.obj), destroys="only the users that you take out")
    return Entry(
        Verdict.BROKEN,
        Reason.ACCOUNT_GONE,
        f"it names accounts in namespaces that do not exist: {series(gone, 3)}",
        Risk(Level.HIGH, f"whoever can create {series(gone, 2)} can run Pods under it"),
        Advice("Take those accounts out of its users.", [edit]),
    )


def _has_no_followed_reference(obj: Obj, evidence: Evidence) -> bool:
    return bool(obj.references) and all(references.why_unfollowed(obj, e, evidence) for e in obj.references)


def _owner_kind(reference: OwnerReference) -> AnyKind:
    kind = kinds.kind_of(reference.kind or "", reference.group)
    return kind if kind in kinds.JUDGED else kinds.informational(replace(kind, shape=Obj))


def _owner_lookups(it: Candidate) -> Iterator[Lookup]:
    for each in it.obj.references:
        if each.name and (kind := _owner_kind(each)) != kinds.SECRET:
            yield (kind,), Scope(name=each.name)


@finder(
    [kind for kind in (*kinds.COLLECTED, kinds.CRD, kinds.SCC) if not kind.namespaced],
    _has_no_followed_reference,
    Reads((), select=_owner_lookups),
)
def _unfollowed_reference(it: Candidate) -> Entry | None:
    obj, evidence = it.obj, it.evidence
    named = ((each.uid, evidence.named(_owner_kind(each), each.name or "")) for each in obj.references)
    if _is_exempt(it) or any(owner.uid == uid for uid, found in named for owner in found):
        return None
    why = references.why_unfollowed(obj, obj.references[0], evidence)
    clause = f"its ownerReference {why}, so Kubernetes will never collect it"
    advice = Advice(f"If nothing needs it, {_REVIEW}.")
    if it.kind not in kinds.APPROVABLE:
        destroys = "it, with its custom resources" if it.kind == kinds.CRD else "it, and what it owns"
        advice = Advice(
            "If nothing needs it, delete it.", [kubectl("delete", *address(obj), destroys=destroys)]
        )
    return Entry(Verdict.BROKEN, Reason.UNFOLLOWED_REFERENCE, clause, risk.assess(obj, evidence), advice)


def _foreign_finalizers(obj: Obj, _: object = None) -> list[str]:
    listed = (obj.metadata.finalizers or ()) if obj.terminating else ()
    return [each for each in listed if each not in _KUBERNETES_FINALIZERS]


def _stuck(obj: Obj, resource: str, level: Risk) -> Entry:
    remove = kubectl(
        "patch",
        *address(obj, resource),
        "--type=merge",
        '--patch={"metadata":{"finalizers":null}}',
        destroys="it and what it owns, without the clean-up that its operator would have done",
    )
    clause = f"its operator is gone, and it waits on the finalizer {series(_foreign_finalizers(obj))}"
    advice = Advice("Install the operator again so that it can clean up, or remove the finalizer.", [remove])
    return Entry(Verdict.BROKEN, Reason.STUCK_ON_FINALIZER, clause, level, advice)


@finder(kinds.COLLECTED, _foreign_finalizers)
def _stuck_leftover(it: Candidate) -> Entry | None:
    """A terminating binding or webhook is still in force."""
    if not it.claims or may_have_living_owner(it):
        return None
    return _stuck(it.obj, it.kind.resource, risk.assess(it.obj, it.evidence))


def stuck_on_finalizer(resource: Obj, crd: Candidate) -> Candidate | None:
    """For a custom resource of a CRD that an uninstalled package left."""
    if not _foreign_finalizers(resource):
        return None
    entry = _stuck(
        resource, crd.obj.name, Risk(Level.MEDIUM, "it blocks the deletion of its CRD and its namespace")
    )
    return Candidate(resource, crd.evidence, entry=entry, memo={attribute: attribute(crd)})


FINDERS = (_dead_backend, _missing_accounts, _missing_namespaces, _unfollowed_reference, _stuck_leftover)
