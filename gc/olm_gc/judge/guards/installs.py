"""Guards for an operator that is not really gone: it runs, is installed elsewhere, or is coming back."""

from collections.abc import Iterable, Iterator

from olm_gc.judge import marks, users
from olm_gc.judge.packages import bundles, plans
from olm_gc.judge.packages.index import RECORDS, packages, possible_packages
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, in_namespaces, own_scope, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import succession
from olm_gc.judge.whose import attribution
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Reason, Rule
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Extension, Subscription
from olm_gc.model.text import series

_LABEL_OF = {kinds.CSV: marks.OWNER, kinds.OPERATOR_GROUP: marks.OWNER, kinds.EXTENSION: marks.EXTENSION_NAME}


@guard(Reason.INSTALL_PENDING, Reads((kinds.INSTALL_PLAN,), own_scope), Reads((kinds.RESTORE,)))
def plan_or_restore_running(candidate: Candidate) -> Causes:
    for plan, _ in plans.steps(candidate.evidence).get(candidate.obj.ref, ()):
        if not plan.finished:
            yield plan.ref, f"{plan.ref} lists it and has not finished"
    for restore in candidate.evidence.complete_list(kinds.RESTORE):
        if restore.running:
            yield restore.ref, f"Velero's {restore.ref} is running"


def _is_shared(candidate: Candidate) -> bool:
    return bool(candidate.installs) and marks.is_bundle_shipped(candidate.obj)


def _sharers(candidate: Candidate) -> list[tuple[str, Obj]]:
    """Each install of the object's package that shares it."""
    index = packages(candidate.evidence)
    shared_by = possible_packages(candidate) if _is_shared(candidate) else ()
    return [
        (package, install)
        for package in shared_by
        for install in index.installs(package, candidate.obj.namespace)
    ]


def _describe(package: str, install: Obj) -> str:
    if isinstance(install, Extension) and install.failed_to_install:
        return f"{install.ref} has failed to install package {package}, and leftovers such as this block it"
    return f"its package {package} is still installed as {install.ref}"


_SHARERS = Reads(kinds.INSTALLS, when(_is_shared, own_scope))


@guard(Reason.PACKAGE_INSTALLED, RECORDS, _SHARERS)
def package_installed(candidate: Candidate) -> Causes:
    for package, install in _sharers(candidate):
        if not isinstance(install, Subscription):
            yield install.ref, _describe(package, install)


@indexed
def _subscriptions(evidence: Evidence) -> dict[str, list[Subscription]]:
    """By package, and by each CSV that they name."""
    listed = evidence.complete_list(kinds.SUBSCRIPTION)
    return grouped(
        (name, subscription)
        for subscription in listed
        for name in {subscription.package, subscription.starting, *subscription.wanted}
        if name
    )


def _csv_scopes(candidate: Candidate) -> list[Scope]:
    return [Scope(owner.namespace) for owner in candidate.installs if owner.kind == kinds.CSV]


@guard(Reason.INSTALL_PENDING, Reads((kinds.SUBSCRIPTION,), _csv_scopes), _SHARERS, *succession.READS)
def subscription_waiting(candidate: Candidate) -> Causes:
    sharers = [install for _, install in _sharers(candidate)]
    waiting = {subscription.ref: False for subscription in sharers if isinstance(subscription, Subscription)}
    # Once a later version runs, the guard for that version gives the only reason.
    later_version = len(waiting) < len(sharers)
    for owner in (owner for owner in candidate.installs if owner.kind == kinds.CSV):
        for name in (owner.name, *possible_packages(candidate)):
            for subscriber in _subscriptions(candidate.evidence).get(name, ()):
                if owner.namespace in ("", subscriber.namespace):
                    waiting[subscriber.ref] = waiting.get(subscriber.ref) or owner.name in subscriber.wanted
    for subscription, wants_this_version in waiting.items():
        if wants_this_version:
            yield subscription, f"{subscription} can install it again"
        elif not (later_version or succession.succession(candidate)):
            yield subscription, f"{subscription} can install its package again"


def _is_ownerless(candidate: Candidate) -> bool:
    return not candidate.claims and candidate.entry is None


@guard(
    Reason.PACKAGE_INSTALLED,
    RECORDS,
    *bundles.READS,
    Reads((*kinds.INSTALLS, kinds.INSTALL_PLAN), when(_is_ownerless)),
    Reads((*kinds.ROLES, kinds.OPERATOR), when(_is_ownerless), recheck=False),
)
def likely_running(candidate: Candidate) -> Causes:
    """A running operator whose records are gone has objects that look just like leftovers."""
    if not _is_ownerless(candidate):
        return
    for package in attribution.likely_packages(candidate):
        for install in packages(candidate.evidence).installs(package)[:1]:
            yield install.ref, f"it is likely part of package {package}, which is installed as {install.ref}"
    for csv in bundles.unaccounted_csvs(candidate.evidence):
        if csv.namespace == candidate.obj.namespace:
            yield csv, f"it may be part of {csv}, which runs in its namespace with no record of what it ships"


@guard(
    Reason.PACKAGE_INSTALLED,
    RECORDS,
    Reads(kinds.INSTALLS, when(lambda candidate: candidate.approval.package)),
)
def purged_package_back(candidate: Candidate) -> Causes:
    if package := candidate.approval.package:
        for install in packages(candidate.evidence).installs(package):
            yield install.ref, f"package {package} is installed again, as {install.ref}"


def _may_be_shipped(candidate: Candidate) -> bool:
    obj = candidate.obj
    generated = any(claim.rule in (Rule.API_ROLE, Rule.AUTH_READER) for claim in candidate.claims)
    return bundles.could_ship(obj) and marks.is_bundle_shipped(obj) and not generated


@guard(Reason.NOT_SEEN, *bundles.READS)
def bundles_seen(candidate: Candidate) -> Causes:
    """A running operator's bundle may ship an object of this name too."""
    evidence = candidate.evidence
    if (refused := bundles.refused(evidence)) and _may_be_shipped(candidate):
        right = (
            f"there is no permission to list configmaps in {series(refused, 3)}, where bundles are unpacked"
        )
        for csv in bundles.unaccounted_csvs(evidence):
            if candidate.obj.namespace in ("", csv.namespace):
                yield csv, f"{csv} may ship it too, and {right}"


def _installs_known_only_by(binding: Obj, evidence: Evidence) -> Iterator[tuple[str, Obj]]:
    """The installs that only labels such as this binding's tie to its owner, which was named otherwise."""
    csv, index = binding.labels.get(marks.OWNER), packages(evidence)
    if not csv:
        return
    guess = marks.package_in_name(csv)
    for package in set(marks.packages_in_labels(binding)) - index.possible(csv, lasting=True):
        for install in index.installs(package):
            names = install.wanted if isinstance(install, Subscription) else [install.name]
            if guess not in map(marks.package_in_name, names):
                yield package, install


def _may_be_only_record(candidate: Candidate) -> bool:
    return any(_installs_known_only_by(candidate.obj, candidate.evidence))


@indexed
def _naming(evidence: Evidence) -> dict[str | None, list[Obj]]:
    """The objects that name each CSV."""
    objects: list[Obj] = evidence.complete_list(*kinds.COLLECTED)
    return grouped(
        (name, obj)
        for obj in objects
        for name in {
            obj.labels.get(marks.OWNER),
            *(reference.name for reference in obj.references),
            *(name for _, name in plans.installers(obj, evidence)),
        }
    )


@guard(
    Reason.PACKAGE_INSTALLED,
    RECORDS,
    Reads((*kinds.COLLECTED, kinds.INSTALL_PLAN), when(_may_be_only_record), recheck=False, rare=True),
)
def only_record(candidate: Candidate) -> Causes:
    """Without this binding, the next sweep would not know that the owner's other objects are still shared."""
    for package, install in _installs_known_only_by(candidate.obj, candidate.evidence):
        for other in _naming(candidate.evidence).get(candidate.obj.labels.get(marks.OWNER), ()):
            shared = marks.is_bundle_shipped(other) or marks.full_owner(other) != marks.full_owner(
                candidate.obj
            )
            if shared and package not in marks.packages_in_labels(other):
                yield install.ref, f"its label is the only record that {install.ref} shares {other.ref}"
                break


def _by_label(candidate: Candidate) -> list[Scope]:
    return [
        Scope(label=(key, owner.name)) for owner in candidate.owners if (key := _LABEL_OF.get(owner.kind))
    ]


def _by_place(candidate: Candidate) -> Iterable[Scope]:
    # A configured mark may be an annotation, which no selector finds.
    if any(rule.name == claim.rule for rule in candidate.evidence.policy.marks for claim in candidate.claims):
        return (EVERYWHERE,)
    return in_namespaces(owner.namespace for owner in candidate.installs)


def _by_label_or_reference(candidate: Candidate) -> Iterable[Scope]:
    """No selector finds an ownerReference, so a CSV of unknown namespace takes a whole list."""
    return (EVERYWHERE,) if EVERYWHERE in _csv_scopes(candidate) else _by_label(candidate)


@guard(
    Reason.WORKLOAD_RUNNING,
    Reads(kinds.WORKLOADS, _by_place),
    Reads(kinds.TOP_LEVEL, _by_label_or_reference),
    # The server scans every Pod to answer this one, and new Pods come from the top-level workloads above.
    Reads(kinds.CHILD_WORKLOADS, _by_label, recheck=False),
)
def workload_running(candidate: Candidate) -> Causes:
    for owner in candidate.owners:
        for workload in users.workloads_of(owner, candidate.evidence):
            yield workload, f"{workload} still has that owner's labels or annotations"
