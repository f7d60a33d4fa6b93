"""Applying the rules: which objects may be leftovers, and what is in doubt about their owners."""

from collections.abc import Iterable, Iterator

from olm_gc.judge import marks, writers
from olm_gc.judge.packages import plans
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, indexed
from olm_gc.judge.rules import references
from olm_gc.judge.rules.claims import RULES, RULES_FOR_UNMARKED
from olm_gc.model import kinds
from olm_gc.model.findings import Objection, Presence, Reason, Rule
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj

_BY_RECORD = {Rule.INSTALL_PLAN, Rule.UNPACKED_BUNDLE, Rule.BINDING_SUBJECT}


def _is_marked(obj: Obj) -> bool:
    return not marks.has_no_marks(obj) or writers.is_written_by_catalog(obj)


def trace(obj: Obj, evidence: Evidence, *, every_rule: bool = False) -> Candidate:
    """Apply the rules, stopping at the first owner that is present unless asked for all."""
    candidate = Candidate(obj, evidence)
    is_marked = _is_marked(obj)
    for rule in RULES if is_marked else RULES_FOR_UNMARKED:
        try:
            for claim in rule.claims(obj, evidence):
                candidate.claims.append(claim)
                if claim.presence is Presence.PRESENT and not every_rule:
                    return candidate
                if claim.problem:
                    candidate.problems.append(claim.problem)
        except UncheckedError as gap:
            candidate.problems.append(gap.problem)
    # Most objects have no mark at all, and then nothing is in doubt.
    if not (is_marked or candidate.claims or evidence.policy.marks):
        return candidate
    if candidate.claims or marks.is_managed(obj) or _has_damaged_marks(candidate):
        try:
            candidate.doubts += _doubts(candidate)
        except UncheckedError as gap:
            candidate.problems.append(gap.problem)
    return candidate


def _has_damaged_marks(candidate: Candidate) -> bool:
    for rule in candidate.evidence.policy.marks:
        if (owner := marks.marked_owner(candidate.obj, rule)) and not owner.name:
            return True
    return marks.has_unreadable_labels(candidate.obj)


def _why_someone_elses(candidate: Candidate) -> str | None:
    """A record names an object only by kind and name, and an admin's own object can have those too."""
    obj, rules = candidate.obj, {claim.rule for claim in candidate.claims}
    if not rules <= _BY_RECORD:
        return None
    by_plan_alone = rules == {Rule.INSTALL_PLAN}
    return writers.why_an_admins(obj) or (
        plans.why_not_its_work(obj, candidate.evidence) if by_plan_alone else None
    )


def _doubts(candidate: Candidate) -> Iterator[Objection]:
    obj = candidate.obj
    if _has_damaged_marks(candidate):
        yield Objection(Reason.DAMAGED_MARKS, "marks", "its owner labels are incomplete or malformed")
    elif not candidate.claims:
        sign = f"it is labelled {marks.MANAGED}" if marks.MANAGED in obj.labels else "OLM wrote it"
        # OLM also puts this label on an admin's own account, so it does not show who made the object.
        yield Objection(Reason.NO_OWNER, "marks", f"{sign}, but no record names its owner")
    elif not any(claim.may_delete for claim in candidate.claims):
        rule = candidate.claims[0].rule
        yield Objection(Reason.REPORT_ONLY, rule, f"the rule {rule} is not configured to delete")
    if why := _why_someone_elses(candidate):
        yield Objection(Reason.OTHER_MAKER, "maker", f"{why}, so an admin may have created it")
    for reference in (owner for owner in obj.references if not references.names_csv_by_uid(obj, owner)):
        if why := references.why_unfollowed(obj, reference, candidate.evidence):
            clause = f"its ownerReference {why}, so Kubernetes cannot tell whether that owner is gone"
            yield Objection(Reason.UNFOLLOWED_REFERENCE, f"{reference.kind} {reference.name}", clause)
    if candidate.claims and marks.is_managed(obj) and marks.is_bundle_shipped(obj):
        for csv in plans.forgotten_installers(obj, candidate.evidence):
            yield Objection(Reason.LEDGER_LOST, str(csv), f"the ledger was lost and {csv} may share it")


def why_unlisted(candidate: Candidate) -> str | None:
    """Why the object is no leftover, or None if it may be one."""
    obj = candidate.obj
    if obj.terminating:
        return "it is already terminating"
    if references.is_collected_by_kubernetes(obj, candidate.evidence):
        return "it has an ownerReference, so Kubernetes collects it"
    for claim in candidate.claims:
        if claim.presence is Presence.PRESENT:
            return claim.why_present
    if noted := candidate.evidence.cluster.ledger.entry(obj).made_by:
        return f"an uninstall recorded that it belongs to package {noted[0]}, so it is listed under remains"
    if (
        candidate.claims
        or marks.is_managed(obj)
        or (_has_damaged_marks(candidate) and not marks.names_foreign_owner(obj))
    ):
        return None
    return "no rule applies to it"


@indexed
def _labels_of_csvs(evidence: Evidence) -> set[tuple[str | None, ...]]:
    return {(csv.kind, csv.namespace, csv.name) for csv in evidence.partial_list(kinds.CSV)}


def leftover(obj: Obj, evidence: Evidence) -> Candidate | None:
    # Most marked objects are a running CSV's. The rules would say the same, only more slowly.
    label = obj.labels.get
    if (label(marks.OWNER_KIND), label(marks.OWNER_NAMESPACE), label(marks.OWNER)) in _labels_of_csvs(
        evidence
    ):
        return None
    if obj.references and references.is_collected_by_kubernetes(obj, evidence):
        return None
    candidate = trace(obj, evidence)
    # An object with a mark of OLM's has a claim, or else a doubt.
    if not (candidate.claims or candidate.doubts or candidate.problems):
        return None
    return None if why_unlisted(candidate) else candidate


def selectable(evidence: Evidence) -> Iterator[Obj]:
    """The objects that the request's kinds and UIDs select."""
    request, selected = evidence.request, set(evidence.request.kinds)
    for kind in (kind for kind in kinds.COLLECTED if kind in selected):
        listed, only = evidence.partial_list(kind), request.only
        yield from listed if only is None else (obj for obj in listed if obj.uid in only)


def leftovers(objects: Iterable[Obj], evidence: Evidence) -> list[Candidate]:
    return [candidate for obj in objects if (candidate := leftover(obj, evidence))]


def other_owner_kinds(evidence: Evidence) -> set[AnyKind]:
    """The kinds that configured marks name."""
    return {
        owner.kind
        for rule in evidence.policy.marks
        for obj in selectable(evidence)
        if (owner := marks.marked_owner(obj, rule)) and owner.name
    }
