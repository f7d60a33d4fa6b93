"""What points at something that is gone, whoever made it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from olm_gc.judge import marks, risk, services
from olm_gc.judge.guards import GUARDS
from olm_gc.judge.guards.definitions import has_finalizer
from olm_gc.judge.inventory.advice import address, delete_command, kubectl, purge_command
from olm_gc.judge.inventory.finder import Advise, finder, may_have_living_owner, search_if
from olm_gc.judge.managers import has_platform_mark
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate, Entry, Reads, in_namespaces
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.rules import references
from olm_gc.judge.step_flags import FINALIZERS
from olm_gc.judge.whose import made
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Advice, Level, Lookup, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import DELETION_FINALIZERS, Binding, Obj, OwnerReference, accounts_among
from olm_gc.model.text import series

_REVIEW = "approve its deletion in olm-gc sweep --interactive, or in a plan"


def _owner_kind(reference: OwnerReference) -> AnyKind:
    kind = kinds.kind_of(reference.kind or "", reference.group)
    return kind if kind in kinds.JUDGED else kinds.informational(replace(kind, shape=Obj))


def _owner_lookups(candidate: Candidate) -> Iterator[Lookup]:
    for reference in candidate.obj.references:
        if reference.name and (kind := _owner_kind(reference)) != kinds.SECRET:
            yield (kind,), Scope(name=reference.name)


def _owners(obj: Obj, evidence: Evidence) -> list[Obj]:
    """Those that exist, as far as they have been read."""
    named = (
        (reference.uid, evidence.partial_by_name(_owner_kind(reference), reference.name or ""))
        for reference in obj.references
    )
    return [owner for uid, found in named for owner in found if owner.uid == uid]


def _is_exempt(candidate: Candidate, *, whatever_its_owner: bool = False) -> bool:
    """Whether another owner or tool is responsible for it."""
    obj, evidence = candidate.obj, candidate.evidence
    if obj.terminating or may_have_living_owner(candidate) or has_platform_mark(obj, evidence):
        return True
    if any(map(packages(evidence).installs, marks.packages_in_labels(obj))):
        return True
    if whatever_its_owner or not references.is_collected_by_kubernetes(obj, evidence):
        return False
    return not _has_lost_its_controller(candidate)


def _has_lost_its_controller(candidate: Candidate) -> bool:
    """Kubernetes deletes an object only once its owner is gone, and a dead webhook can prevent just that."""
    obj, evidence = candidate.obj, candidate.evidence
    if candidate.kind in kinds.WEBHOOKS and any(owner.terminating for owner in _owners(obj, evidence)):
        return True
    return made.left_by(obj, evidence) is not None


def _holds(evidence: Evidence, kind: AnyKind) -> bool:
    """False for a dump without that kind, in which everything would seem to be gone."""
    return evidence.cluster.listing(kind).served


def _is_worth_reading_for(candidate: Candidate) -> bool:
    """The worker leaves every owned object alone, to keep its load down."""
    owned_too = candidate.kind in kinds.WEBHOOKS and not candidate.evidence.request.by_worker
    return not _is_exempt(candidate, whatever_its_owner=owned_too)


def _backend_scopes(candidate: Candidate) -> list[Scope]:
    return services.backend_scopes(candidate) if _is_worth_reading_for(candidate) else []


def _scopes_without_endpoints(candidate: Candidate) -> Iterator[Scope]:
    """Endpoints are cheaper to list than workloads, and most Services have some."""
    evidence = candidate.evidence
    for backend in filter(
        None, services.backends(candidate.obj, evidence) if _is_worth_reading_for(candidate) else ()
    ):
        service = evidence.get(kinds.SERVICE, backend)
        if service and not services.has_endpoints(service, evidence):
            yield Scope(backend.namespace)


def _dead_backends(candidate: Candidate) -> list[str]:
    backends = filter(None, services.backends(candidate.obj, candidate.evidence))
    return [why for backend in backends if (why := services.why_dead(backend, candidate.evidence))]


def _dead_webhooks_owners(candidate: Candidate) -> Iterable[Lookup]:
    dead = candidate.kind in kinds.WEBHOOKS and _is_worth_reading_for(candidate) and _dead_backends(candidate)
    return _owner_lookups(candidate) if dead else ()


def _fixed(step: str) -> Advise:
    return lambda candidate: Advice(f"{purge_command(candidate)} deletes it." if candidate.made else step)


def _conversion_advice(candidate: Candidate) -> Advice:
    change = '--patch={"spec":{"conversion":{"strategy":"None","webhook":null}}}'
    risked = "nothing immediately, but resources that are stored in another version can lose fields"
    patch = kubectl("patch", *address(candidate.obj), "--type=merge", change, destroys=risked)
    return Advice("Install the operator again, or turn the CRD's conversion off.", [patch], destructive=True)


# The CRD stays, and cannot be used as it is, so only protection withholds that advice.
_CRD_USES = [
    check for check in GUARDS[kinds.CRD] if check.reason is not Reason.PROTECTED or check is has_finalizer
]


@finder(
    (*kinds.WEBHOOKS, kinds.API_SERVICE, kinds.CONSOLE_PLUGIN, kinds.CRD),
    lambda obj, evidence: any(services.backends(obj, evidence)),
    Reads((kinds.SERVICE, kinds.ENDPOINT_SLICE), _backend_scopes),
    Reads((), select=_dead_webhooks_owners),
    Reads(kinds.WORKLOADS, _scopes_without_endpoints),
)
def _dead_backend(candidate: Candidate) -> Entry | None:
    obj, evidence = candidate.obj, candidate.evidence
    if _is_exempt(candidate) or not _holds(evidence, kinds.SERVICE):
        return None
    if not (dead := _dead_backends(candidate)):
        return None
    level, clause = risk.assess(obj, evidence), f"its {series(dead, 3)}"
    if candidate.kind == kinds.CRD:
        return Entry(Verdict.BROKEN, Reason.BACKEND_GONE, clause, level, _conversion_advice, _CRD_USES)
    if candidate.kind in kinds.WEBHOOKS and references.is_collected_by_kubernetes(obj, evidence):
        level = level._replace(level=Level.HIGH)
    return Entry(
        Verdict.BROKEN, Reason.BACKEND_GONE, clause, level, _fixed(f"Bring its backend back, or {_REVIEW}.")
    )


def _names_only_missing_accounts(obj: Obj, evidence: Evidence) -> bool:
    assert isinstance(obj, Binding)
    if not (obj.subjects and _holds(evidence, kinds.SERVICE_ACCOUNT)):
        return False
    people = obj.people
    as_users = accounts_among(person.name for person in people if person.kind == "User") if people else []
    return len(as_users) == len(people) and not any(map(evidence.exists, (*obj.accounts, *as_users)))


def _subject_scopes(candidate: Candidate) -> list[Scope]:
    assert isinstance(candidate.obj, Binding)
    return in_namespaces(account.namespace for account in candidate.obj.all_accounts)


@finder(kinds.BINDINGS, _names_only_missing_accounts, Reads((kinds.SERVICE_ACCOUNT,), _subject_scopes))
def _missing_accounts(candidate: Candidate) -> Entry | None:
    assert isinstance(candidate.obj, Binding)
    if _is_exempt(candidate):
        return None
    names = series((account.path for account in candidate.obj.all_accounts), 3)
    clause = (
        f"it grants only to accounts that do not exist: {names}"
        if names
        else "its subjects name no valid namespace"
    )
    advise = _fixed(f"If nothing will create those accounts again, {_REVIEW}.")
    return Entry(
        Verdict.BROKEN, Reason.ACCOUNT_GONE, clause, risk.assess(candidate.obj, candidate.evidence), advise
    )


def _has_no_followed_reference(obj: Obj, evidence: Evidence) -> bool:
    return bool(obj.references) and all(
        references.why_unfollowed(obj, owner, evidence) for owner in obj.references
    )


def _delete_advice(candidate: Candidate) -> Advice:
    if candidate.made or candidate.kind in kinds.APPROVABLE:
        return _fixed(f"If nothing needs it, {_REVIEW}.")(candidate)
    return Advice("If nothing needs it, delete it.", [delete_command(candidate, "it")], destructive=True)


@finder(
    [kind for kind in (*kinds.COLLECTED, kinds.CRD, kinds.SCC) if not kind.namespaced],
    _has_no_followed_reference,
    Reads((), select=_owner_lookups),
    search_if(lambda candidate: candidate.kind not in kinds.APPROVABLE),
)
def _unfollowed_reference(candidate: Candidate) -> Entry | None:
    obj, evidence = candidate.obj, candidate.evidence
    if _is_exempt(candidate) or _owners(obj, evidence):
        return None
    why = references.why_unfollowed(obj, obj.references[0], evidence)
    clause = f"its ownerReference {why}, so Kubernetes will never collect it"
    return Entry(
        Verdict.BROKEN, Reason.UNFOLLOWED_REFERENCE, clause, risk.assess(obj, evidence), _delete_advice
    )


def _foreign_finalizers(obj: Obj, _: object = None) -> list[str]:
    listed = (obj.metadata.finalizers or ()) if obj.terminating else ()
    return [finalizer for finalizer in listed if finalizer not in DELETION_FINALIZERS]


def _finalizer_advice(candidate: Candidate) -> Advice:
    purge = purge_command(candidate, FINALIZERS)
    return Advice(f"Install the operator again so that it can clean up, or run {purge}.")


def _stuck(obj: Obj, level: Risk) -> Entry:
    clause = f"its operator is gone, and it waits on the finalizer {series(_foreign_finalizers(obj))}"
    return Entry(Verdict.BROKEN, Reason.STUCK_ON_FINALIZER, clause, level, _finalizer_advice)


@finder(kinds.COLLECTED, _foreign_finalizers)
def _stuck_leftover(candidate: Candidate) -> Entry | None:
    """A terminating binding or webhook is still in force."""
    if not candidate.claims or may_have_living_owner(candidate):
        return None
    return _stuck(candidate.obj, risk.assess(candidate.obj, candidate.evidence))


def stuck_on_finalizer(resource: Obj, crd: Candidate) -> Candidate | None:
    """For a custom resource of a CRD that an uninstalled package left."""
    if not _foreign_finalizers(resource):
        return None
    entry = _stuck(resource, Risk(Level.MEDIUM, "it blocks the deletion of its CRD and its namespace"))
    return Candidate(resource, crd.evidence, entry=entry, crd=crd.obj, memo={attribute: attribute(crd)})


FINDERS = (_dead_backend, _missing_accounts, _unfollowed_reference, _stuck_leftover)
