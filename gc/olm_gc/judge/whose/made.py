"""Which package's operator made an object itself. A wrong answer is worse than none."""

from collections.abc import Iterator
from datetime import timedelta

from olm_gc.judge import marks, writers
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages import bundles, resources
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate, Reads, when
from olm_gc.judge.reads.evidence import Evidence, indexed
from olm_gc.judge.whose import programs
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE
from olm_gc.model.findings import Attribution, Lookup
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import LAST_APPLIED, Binding, Obj, Ref
from olm_gc.model.text import series

KINDS: tuple[AnyKind, ...] = (*kinds.COLLECTED, *kinds.PURGED, kinds.CRD)
_ONE_RECONCILE = timedelta(minutes=2)
_BOUND = {kind.name for kind in (*kinds.ROLES, kinds.SERVICE_ACCOUNT)}


def _is_olms(obj: Obj) -> bool:
    """An operator may copy `olm.managed` from its own Deployment, so beside an owner that means little."""
    if obj.kind == kinds.CRD.name:
        return marks.is_olms_crd(obj)
    return (not obj.references and marks.is_managed(obj)) or any(marks.labelled_owners(obj))


def _telling_names(obj: Obj) -> list[str]:
    names = (writers.sole_writer(obj), obj.labels.get(marks.MANAGED_BY))
    return [name for name in names if name and not writers.is_generic(name)]


def _has_own_lead(obj: Obj, evidence: Evidence) -> bool:
    """A quick test, which most objects fail."""
    if _is_olms(obj):
        return False
    owned = (obj.references or obj.annotations) and resources.may_be_owned(obj, evidence)
    return bool(owned or _telling_names(obj)) and not manager_of(obj, evidence)


@indexed
def _leading_bindings(evidence: Evidence) -> dict[Ref, list[Binding]]:
    """By each role and account that only bindings with a lead name."""
    leading = [
        binding for binding in evidence.complete_list(*kinds.BINDINGS) if _has_own_lead(binding, evidence)
    ]
    refs = {binding.ref for binding in leading}
    named = {ref for binding in leading for ref in (binding.role, *binding.all_accounts)}
    naming = {ref: evidence.bindings[ref] for ref in named}
    return {ref: found for ref, found in naming.items() if refs.issuperset(binding.ref for binding in found)}


def _bindings_of(obj: Obj, evidence: Evidence) -> list[Binding]:
    leading = _leading_bindings(evidence) if obj.kind in _BOUND else {}
    found = leading.get(obj.ref, []) if leading else []
    return found if found and not (obj.references or _is_olms(obj) or manager_of(obj, evidence)) else []


def has_lead(obj: Obj, evidence: Evidence) -> bool:
    """Whether anything suggests that an operator made it. The worker does not look."""
    if evidence.request.by_worker:
        return False
    return (
        bool(_by_uninstall(obj, evidence))
        or _has_own_lead(obj, evidence)
        or bool(_bindings_of(obj, evidence))
    )


def lookups(candidate: Candidate) -> Iterator[Lookup]:
    evidence = candidate.evidence
    for obj in (candidate.obj, *_bindings_of(candidate.obj, evidence)):
        yield from resources.lookups(obj, evidence)
        yield (*kinds.TOP_LEVEL, kinds.OPERATOR, kinds.CATALOG_SOURCE), EVERYWHERE
        yield from (((kinds.BUNDLE,), scope) for scope in bundles.catalog_scopes(evidence))


READS = (
    Reads(
        (*kinds.TOP_LEVEL, kinds.OPERATOR, kinds.CATALOG_SOURCE, kinds.BUNDLE), select=lookups, recheck=False
    ),
    # A Pod may run a program of the same name.
    Reads(
        kinds.CHILD_WORKLOADS,
        when(lambda candidate: candidate.made and not candidate.made.proven),
        recheck=False,
    ),
    Reads((*kinds.INSTALLS, *kinds.BINDINGS)),
)


def _was_adopted(obj: Obj, crd: Obj) -> bool:
    """Whether someone else wrote it, and the operator only added the mark of its owner."""
    created, defined = obj.metadata.creation_timestamp, crd.metadata.creation_timestamp
    return bool(created and defined and created < defined) or writers.has_second_author(obj, by_hand=True)


def _by_uninstall(obj: Obj, evidence: Evidence) -> Attribution | None:
    """While the operator was installed there was more evidence, and its uninstall noted what that proved."""
    if noted := evidence.cluster.ledger.entry(obj).made_by:
        return Attribution(noted[0], True, noted[1])
    # Likewise a purge, before it deleted the operator's resources.
    approval = (evidence.request.only or {}).get(obj.uid)
    return approval.made if approval else None


def _by_owner(obj: Obj, evidence: Evidence) -> Attribution | None:
    found: dict[str, tuple[bool, str]] = {}
    for owner in resources.owning(obj, evidence):
        if manager_of(owner.crd, evidence, Who.PLATFORM, Who.TOOL) or _was_adopted(obj, owner.crd):
            continue
        named = resources.packages_of(owner.crd, evidence)
        if not named and (of_crd := made_by(owner.crd, evidence)):
            named = {of_crd.package: of_crd.proven}
        for package, proven in named.items():
            found.setdefault(
                package, (proven, f"{owner.evidence}, a resource of that package's CRD {owner.crd.name}")
            )
    if not found:
        return None
    # While one of them is installed, its operator acts on that resource.
    first, *others = sorted(found, key=lambda package: not packages(evidence).installs(package))
    return Attribution(first, *found[first], tuple(others))


def _by_writer(obj: Obj, evidence: Evidence) -> Attribution | None:
    name = writers.sole_writer(obj)
    package = programs.package_named(name, evidence) if name else None
    if not (package and programs.is_no_older(obj, package, evidence)):
        return None
    # A ServiceAccount can be created with no field manager. Its first editor then looks like its creator.
    if obj.kind == kinds.SERVICE_ACCOUNT.name and writers.was_only_edited(obj):
        return None
    return Attribution(package, False, f"that package's operator binary, {name}, is its only field manager")


def _by_label(obj: Obj, evidence: Evidence) -> Attribution | None:
    name = obj.labels.get(marks.MANAGED_BY)
    package = programs.package_named(name, evidence, or_itself=True) if name else None
    if not package or writers.has_second_author(obj) or programs.is_older(obj, package, evidence):
        return None
    # Whoever copies an object copies its labels too.
    if not all(programs.may_write_as(package, author, evidence) for author in writers.authors(obj)):
        return None
    return Attribution(package, False, f"it is labelled {marks.MANAGED_BY}={name}")


def _made_together(obj: Obj, other: Obj) -> bool:
    first, second = obj.metadata.creation_timestamp, other.metadata.creation_timestamp
    return bool(first and second and abs(first - second) <= _ONE_RECONCILE)


def _by_bindings(obj: Obj, evidence: Evidence) -> Attribution | None:
    bindings = _bindings_of(obj, evidence)
    found = {made and made.package for made in (made_by(binding, evidence) for binding in bindings)}
    package = found.pop() if len(found) == 1 else None
    if not package or not programs.is_no_older(obj, package, evidence):
        return None
    own = frozenset[str]().union(*map(writers.writers, bindings))
    by_others = bool(writers.writers(obj) - own or writers.person(obj) or writers.why_an_admins(obj))
    # Many programs write under one common name, so then only the time tells them apart.
    if any(map(writers.is_generic, writers.writers(obj))):
        by_others = by_others or not any(_made_together(obj, binding) for binding in bindings)
    if by_others or LAST_APPLIED in obj.annotations or marks.MANAGED_BY in obj.labels:
        return None
    names = series((str(binding.ref) for binding in bindings), 2)
    return Attribution(package, False, f"only {names}, which that package's operator made, names it")


@indexed
def _answers(_: Evidence) -> dict[Ref, Attribution | None]:
    return {}


def made_by(obj: Obj, evidence: Evidence) -> Attribution | None:
    """For an installed package too."""
    answers = _answers(evidence)
    if obj.ref not in answers and has_lead(obj, evidence):
        # Owners can form a loop, which ends here.
        answers[obj.ref] = None
        try:
            found = (
                rule(obj, evidence)
                for rule in (_by_uninstall, _by_owner, _by_writer, _by_label, _by_bindings)
            )
            made = next(filter(None, found), None)
        finally:
            del answers[obj.ref]
        answers[obj.ref] = made
    return answers.get(obj.ref)


def left_by(obj: Obj, evidence: Evidence) -> Attribution | None:
    """Only where that package is uninstalled."""
    made = made_by(obj, evidence)
    return made if made and packages(evidence).is_uninstalled(made.package) else None
