"""Guards for an operator that is not really gone: it runs, is installed elsewhere, or is coming back."""

from collections.abc import Iterable, Iterator

from olm_gc.judge import marks, users
from olm_gc.judge.packages import attribution, bundles, plans
from olm_gc.judge.packages.index import RECORDS, packages, possible_packages
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, in_namespaces, own_scope, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import succession
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Reason
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Extension, Subscription

_LABEL_OF = {kinds.CSV: marks.OWNER, kinds.OPERATOR_GROUP: marks.OWNER, kinds.EXTENSION: marks.EXTENSION_NAME}


@guard(Reason.INSTALL_PENDING, Reads((kinds.INSTALL_PLAN,), own_scope), Reads((kinds.RESTORE,)))
def plan_or_restore_running(it: Candidate) -> Causes:
    for plan, _ in plans.steps(it.evidence).get(it.obj.ref, ()):
        if not plan.finished:
            yield plan.ref, f"{plan.ref} lists it and has not finished"
    for restore in it.evidence.all(kinds.RESTORE):
        if restore.running:
            yield restore.ref, f"Velero's {restore.ref} is running"


def _is_shared(it: Candidate) -> bool:
    return bool(it.installs) and marks.is_bundle_shipped(it.obj)


def _sharers(it: Candidate) -> list[tuple[str, Obj]]:
    """Each install of the object's package that shares it."""
    index = packages(it.evidence)
    shared_by = possible_packages(it) if _is_shared(it) else ()
    return [(package, each) for package in shared_by for each in index.installs(package, it.obj.namespace)]


def _describe(package: str, install: Obj) -> str:
    if isinstance(install, Extension) and install.failed_to_install:
        return f"{install.ref} has failed to install package {package}, and leftovers such as this block it"
    return f"its package {package} is still installed as {install.ref}"


_SHARERS = Reads(kinds.INSTALLS, when(_is_shared, own_scope))


@guard(Reason.PACKAGE_INSTALLED, RECORDS, _SHARERS)
def package_installed(it: Candidate) -> Causes:
    for package, install in _sharers(it):
        if not isinstance(install, Subscription):
            yield install.ref, _describe(package, install)


@indexed
def _subscriptions(evidence: Evidence) -> dict[str, list[Subscription]]:
    """By package, and by each CSV that they name."""
    listed = evidence.all(kinds.SUBSCRIPTION)
    return grouped((name, e) for e in listed for name in {e.package, e.starting, *e.wanted} if name)


def _csv_scopes(it: Candidate) -> list[Scope]:
    return [Scope(owner.namespace) for owner in it.installs if owner.kind == kinds.CSV]


@guard(Reason.INSTALL_PENDING, Reads((kinds.SUBSCRIPTION,), _csv_scopes), _SHARERS, *succession.READS)
def subscription_waiting(it: Candidate) -> Causes:
    sharers = [install for _, install in _sharers(it)]
    waiting = {each.ref: False for each in sharers if isinstance(each, Subscription)}
    # Once a later version runs, the guard that speaks of that version gives the one reason.
    later_version = len(waiting) < len(sharers)
    for owner in (owner for owner in it.installs if owner.kind == kinds.CSV):
        for name in (owner.name, *possible_packages(it)):
            for each in _subscriptions(it.evidence).get(name, ()):
                if owner.namespace in ("", each.namespace):
                    waiting[each.ref] = waiting.get(each.ref) or owner.name in each.wanted
    for subscription, wants_this_version in waiting.items():
        if wants_this_version:
            yield subscription, f"{subscription} can install it again"
        elif not (later_version or succession.succession(it)):
            yield subscription, f"{subscription} can install its package again"


def _is_ownerless(it: Candidate) -> bool:
    return not it.claims and it.entry is None


@guard(
    Reason.PACKAGE_INSTALLED,
    RECORDS,
    *bundles.READS,
    Reads((*kinds.INSTALLS, kinds.INSTALL_PLAN), when(_is_ownerless)),
    Reads((*kinds.ROLES, kinds.OPERATOR), when(_is_ownerless), recheck=False),
)
def likely_running(it: Candidate) -> Causes:
    """A running operator whose records are gone has objects that look just like leftovers."""
    if not _is_ownerless(it):
        return
    for package in attribution.likely_packages(it):
        for install in packages(it.evidence).installs(package)[:1]:
            yield install.ref, f"it is likely part of package {package}, which is installed as {install.ref}"
    for csv in bundles.unaccounted_csvs(it.evidence):
        if csv.namespace == it.obj.namespace:
            yield csv, f"it may be part of {csv}, which runs in its namespace with no record of what it ships"


@guard(Reason.PACKAGE_INSTALLED, RECORDS, Reads(kinds.INSTALLS, when(lambda it: it.approval.package)))
def purged_package_back(it: Candidate) -> Causes:
    if package := it.approval.package:
        for install in packages(it.evidence).installs(package):
            yield install.ref, f"package {package} is installed again, as {install.ref}"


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


def _may_be_only_record(it: Candidate) -> bool:
    return any(_installs_known_only_by(it.obj, it.evidence))


@indexed
def _naming(evidence: Evidence) -> dict[str | None, list[Obj]]:
    """The objects that name each CSV."""
    objects: list[Obj] = evidence.all(*kinds.COLLECTED)
    return grouped(
        (name, obj)
        for obj in objects
        for name in {
            obj.labels.get(marks.OWNER),
            *(each.name for each in obj.references),
            *(name for _, name in plans.installers(obj, evidence)),
        }
    )


@guard(
    Reason.PACKAGE_INSTALLED,
    RECORDS,
    Reads((*kinds.COLLECTED, kinds.INSTALL_PLAN), when(_may_be_only_record), recheck=False, rare=True),
)
def only_record(it: Candidate) -> Causes:
    """Without this binding, the next sweep would not know that the owner's other objects are still shared."""
    for package, install in _installs_known_only_by(it.obj, it.evidence):
        for other in _naming(it.evidence).get(it.obj.labels.get(marks.OWNER), ()):
            shared = marks.is_bundle_shipped(other) or marks.full_owner(other) != marks.full_owner(it.obj)
            if shared and package not in marks.packages_in_labels(other):
                yield install.ref, f"its label is the only record that {install.ref} shares {other.ref}"
                break


def _by_label(it: Candidate) -> list[Scope]:
    return [Scope(label=(key, owner.name)) for owner in it.owners if (key := _LABEL_OF.get(owner.kind))]


def _by_place(it: Candidate) -> Iterable[Scope]:
    # A configured mark may be an annotation, which no selector finds.
    if any(rule.name == claim.rule for rule in it.evidence.policy.marks for claim in it.claims):
        return (EVERYWHERE,)
    return in_namespaces(owner.namespace for owner in it.installs)


def _by_label_or_reference(it: Candidate) -> Iterable[Scope]:
    """No selector finds an ownerReference, so a CSV of unknown namespace takes a whole list."""
    return (EVERYWHERE,) if EVERYWHERE in _csv_scopes(it) else _by_label(it)


@guard(
    Reason.WORKLOAD_RUNNING,
    Reads(kinds.WORKLOADS, _by_place),
    Reads(kinds.TOP_LEVEL, _by_label_or_reference),
    # The server scans every Pod to answer this one, and new Pods come from the top-level workloads above.
    Reads(kinds.NUMEROUS, _by_label, recheck=False),
)
def workload_running(it: Candidate) -> Causes:
    for owner in it.owners:
        for workload in users.workloads_of(owner, it.evidence):
            yield workload, f"{workload} still carries that owner's marks"
