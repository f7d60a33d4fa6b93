"""Applying the rules: which objects may be leftovers, and what is in doubt about their owners."""

from collections.abc import Iterable, Iterator

from olm_gc.judge import marks
from olm_gc.judge.packages import plans
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.rules import references
from olm_gc.judge.rules.claims import RULES
from olm_gc.model import kinds
from olm_gc.model.findings import Objection, Presence, Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj


def trace(obj: Obj, evidence: Evidence, *, every_rule: bool = False) -> Candidate:
    """Apply the rules, stopping at the first owner that is present unless asked for all."""
    it = Candidate(obj, evidence)
    for rule in RULES:
        try:
            for claim in rule.claims(obj, evidence):
                it.claims.append(claim)
                if claim.presence is Presence.PRESENT and not every_rule:
                    return it
                if claim.problem:
                    it.problems.append(claim.problem)
        except UncheckedError as gap:
            it.problems.append(gap.problem)
    it.doubts += _doubts(it)
    return it


def _has_damaged_marks(it: Candidate) -> bool:
    configured = (marks.marked_owner(it.obj, rule) for rule in it.evidence.policy.marks)
    return marks.has_unreadable_labels(it.obj) or any(owner and not owner.name for owner in configured)


def _doubts(it: Candidate) -> Iterator[Objection]:
    obj = it.obj
    if _has_damaged_marks(it):
        yield Objection(Reason.DAMAGED_MARKS, "marks", "it has owner marks that no rule can follow")
    elif not it.claims:
        # OLM also puts this label on an admin's own account, so it does not show who made the object.
        yield Objection(
            Reason.NO_OWNER, "marks", f"it is labelled {marks.MANAGED}, but no record names its owner"
        )
    elif not any(claim.may_delete for claim in it.claims):
        rule = it.claims[0].rule
        yield Objection(Reason.REPORT_ONLY, rule, f"the rule {rule} is not configured to delete")
    for each in (each for each in obj.references if not references.names_csv_by_uid(obj, each)):
        if why := references.why_unfollowed(obj, each, it.evidence):
            clause = f"its ownerReference {why}, so Kubernetes cannot tell whether that owner is gone"
            yield Objection(Reason.UNFOLLOWED_REFERENCE, f"{each.kind} {each.name}", clause)
    if it.claims and marks.is_managed(obj) and marks.is_bundle_shipped(obj):
        for csv in plans.forgotten_installers(obj, it.evidence):
            yield Objection(Reason.LEDGER_LOST, str(csv), f"the ledger was lost and {csv} may share it")


def why_unlisted(it: Candidate) -> str | None:
    """Why the object is no leftover, or None if it may be one."""
    obj = it.obj
    if obj.terminating:
        return "it is already terminating"
    if references.is_collected_by_kubernetes(obj, it.evidence):
        return "it has an ownerReference, so Kubernetes collects it"
    for claim in it.claims:
        if claim.presence is Presence.PRESENT:
            return claim.why_present
    if it.claims or marks.is_managed(obj) or (_has_damaged_marks(it) and not marks.names_foreign_owner(obj)):
        return None
    return "no rule applies to it"


def leftover(obj: Obj, evidence: Evidence) -> Candidate | None:
    if obj.references and references.is_collected_by_kubernetes(obj, evidence):
        return None
    it = trace(obj, evidence)
    return None if why_unlisted(it) else it


def selectable(evidence: Evidence) -> Iterator[Obj]:
    """The objects that the request's kinds and UIDs select."""
    request = evidence.request
    for kind in (kind for kind in kinds.COLLECTED if kind in request.kinds):
        yield from (obj for obj in evidence.seen(kind) if request.only is None or obj.uid in request.only)


def leftovers(objects: Iterable[Obj], evidence: Evidence) -> list[Candidate]:
    return [it for obj in objects if (it := leftover(obj, evidence))]


def other_owner_kinds(evidence: Evidence) -> set[AnyKind]:
    """The kinds that configured marks name."""
    return {
        owner.kind
        for rule in evidence.policy.marks
        for obj in selectable(evidence)
        if (owner := marks.marked_owner(obj, rule)) and owner.name
    }
