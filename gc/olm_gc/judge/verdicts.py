"""The one judge: rules, then guards, then all candidates together."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from olm_gc.judge import declarations, inventory, marks, risk
from olm_gc.judge.cases import Case, examine, objections_to
from olm_gc.judge.guards.dependents import companions
from olm_gc.judge.inventory import listed as only_listed
from olm_gc.judge.next_steps import advise
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.rules import ownership
from olm_gc.judge.rules.succession import succession
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.findings import DOUBTS, STEPS, Claim, Finding, Objection, Owner, Reason, Rule, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.request import Request
from olm_gc.model.text import sentence, series


def is_selected(candidate: Candidate) -> bool:
    selection = candidate.evidence.request.selection
    if selection.owners and not any(
        p.matches_owner(owner) for p in selection.owners for owner in candidate.owners
    ):
        return False
    found = attribute(candidate) if selection.operators else None
    return not selection.operators or (
        found is not None and not set(found.packages).isdisjoint(selection.operators)
    )


def _settle(deleting: set[Ref], holds: dict[Ref, list[Ref]]) -> set[Ref]:
    """Remove from `deleting` every object that a surviving object needs, until nothing changes."""
    survivors = [holder for holder in holds if holder not in deleting]
    while survivors:
        for held in holds.get(survivors.pop(), ()):
            if held in deleting:
                deleting.remove(held)
                survivors.append(held)
    return deleting


def _is_leftover(ref: Ref, evidence: Evidence) -> bool:
    kind = kinds.BY_NAME.get(ref.kind)
    obj = evidence.get(kind, ref) if kind in kinds.COLLECTED else None
    return obj is not None and ownership.leftover(obj, evidence) is not None


def _holds(cases: Sequence[Case]) -> dict[Ref, list[Ref]]:
    return grouped(
        (holder, case.candidate.obj.ref)
        for case in cases
        for holder, objection in case.holders.items()
        # An approval cannot delete a role that a surviving leftover binding refers to.
        if not case.candidate.approval.covers(objection) or _is_leftover(holder, case.candidate.evidence)
    )


def deletable_once_read(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that look deletable so far, ignoring grace. Only these need the costly reads."""
    # Guards only add objections, so a candidate that already has one need not be examined.
    cases = [examine(one) for one in candidates if Case(one, set(one.doubts)).is_clear]
    deleting = _settle({case.candidate.obj.ref for case in cases if case.is_clear}, _holds(cases))
    return [case.candidate for case in cases if case.candidate.obj.ref in deleting]


def _may_reap(candidate: Candidate) -> bool:
    return candidate.kind in candidate.evidence.policy.reap_kinds or candidate.kind not in kinds.COLLECTED


@contextmanager
def _without_cycle_search() -> Iterator[None]:
    """Pause Python's garbage collector. Judging creates no cycles, and scans are slow on large clusters."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def judge(cluster: Cluster, request: Request) -> list[Finding]:
    """Every leftover that the request selects, orphans first. `request.inventory` adds remains and broken."""
    return judge_evidence(Evidence(cluster, request))


@_without_cycle_search()
def judge_evidence(evidence: Evidence) -> list[Finding]:
    candidates = ownership.leftovers(ownership.selectable(evidence), evidence)
    if evidence.request.inventory:
        candidates += (candidate for candidate in inventory.examine(evidence) if candidate.entry)
    cases = [examine(candidate) for candidate in candidates if is_selected(candidate)]
    holds = _holds(cases)
    clear = [case for case in cases if case.is_clear and not case.skipped and _may_reap(case.candidate)]
    after_grace = _settle({case.candidate.obj.ref for case in clear}, holds)
    due = {case.candidate.obj.ref for case in clear if case.is_due}
    deleting, listed = _settle(due & after_grace, holds), {case.candidate.obj.ref for case in cases}
    cases += map(examine, filter(is_selected, only_listed.beside(candidates, evidence)))
    findings = (_conclude(case, deleting, after_grace, listed) for case in cases)
    return sorted(findings, key=lambda finding: finding.rank)


def _verdict(case: Case, objections: list[Objection], problems: list[Problem]) -> tuple[Verdict, Reason, str]:
    candidate, gone = case.candidate, _gone(case.candidate.claims)
    if candidate.entry:
        return candidate.entry.verdict, candidate.entry.reason, candidate.entry.clause
    if candidate.problems:
        whose = next(
            (f"its owner {claim.owner}" for claim in candidate.claims if claim.problem), "its owners"
        )
        return (
            Verdict.UNKNOWN,
            Reason.OWNER_UNKNOWN,
            f"{whose} could not be checked in {problems[0].resource}",
        )
    if problems and not (objections and objections[0].reason == Reason.PROTECTED):
        clause = _but(gone, f"its users could not be checked in {problems[0].resource}")
        return Verdict.UNKNOWN, Reason.GUARD_UNKNOWN, clause
    if objections:
        verdict = (
            Verdict.SUSPECT if any(objection.reason in DOUBTS for objection in objections) else Verdict.HELD
        )
        return verdict, objections[0].reason, _but(gone, objections[0].message)
    if heir := succession(candidate):
        return (
            Verdict.ORPHAN,
            Reason.SUPERSEDED,
            f"{gone}, and the grants of {heir.successor} cover everything that this role and binding grant",
        )
    return Verdict.ORPHAN, Reason.OWNER_GONE, gone


def _likely(candidate: Candidate, objections: list[Objection]) -> list[str]:
    """For an object with no known owner: the hints, and any warning that its operator may be running."""
    found = attribute(candidate)
    clauses = [objection.message for objection in objections if objection.reason is Reason.PACKAGE_INSTALLED][
        :1
    ]
    hinted = (
        [f"it likely belongs to package {found.package}: {found.evidence}"]
        if found and not found.proven
        else []
    )
    return [*hinted, *clauses]


def _conclude(case: Case, deleting: set[Ref], after_grace: set[Ref], listed: set[Ref]) -> Finding:
    candidate, obj = case.candidate, case.candidate.obj
    deletable, objections = obj.ref in deleting and case.is_clear, objections_to(case, deleting)
    waiting = obj.ref in after_grace and case.is_clear and not deletable
    if waiting and case.grace:
        objections.sort(key=lambda objection: objection != case.grace)
    gaps = [*candidate.problems, *case.unchecked.values()]
    if (
        case.skipped
        and not (candidate.entry or gaps)
        and all(map(candidate.approval.covers, set(objections) - {case.grace}))
    ):
        gaps.append(case.skipped)
    problems = list(dict.fromkeys(gaps))
    verdict, reason, clause = _verdict(case, objections, problems)
    clauses = [clause, *(() if candidate.claims or candidate.entry else _likely(candidate, objections))]
    if deletable and (secret := obj.annotations.get(marks.PULL_SECRET)):
        clauses.append(f"its generated pull Secret {secret} is deleted with it")
    if reason in STEPS and marks.is_marked_to_keep(obj):
        # These entries may have no guards, but the label stops every flag and approval that could delete one.
        keep = Objection(Reason.PROTECTED, marks.KEEP, f"it is marked {marks.KEEP}")
        objections = list(dict.fromkeys([keep, *objections]))
    advice = advise(case, objections, listed)
    if candidate.entry:
        objections += (
            Objection(Reason.GUARD_UNKNOWN, problem.resource, problem.message) for problem in problems
        )
    return Finding(
        obj,
        verdict,
        reason,
        " ".join(map(sentence, clauses)),
        candidate.claims,
        objections,
        problems,
        candidate.entry.risk if candidate.entry else risk.assess(obj, candidate.evidence),
        deletable=deletable,
        waiting=waiting,
        tokens_unseen=case.tokens_unseen,
        note="its kind is not among --reap-kinds" if verdict is Verdict.ORPHAN and not deletable else "",
        attribution=attribute(candidate),
        made=candidate.made,
        advice=advice,
        companions=companions(obj, candidate.evidence) if candidate.kind in kinds.CASCADING else (),
        rechecked=declarations.rechecked(candidate)
        if deletable and candidate.evidence.request.only is not None
        else (),
    )


def _but(first: str, second: str) -> str:
    return f"{first}, but {second}" if first else second


def _are_gone(owners: list[Owner]) -> str:
    return f"{series(map(str, owners), 3)} {'is' if len(owners) == 1 else 'are'} gone"


def _gone(claims: list[Claim]) -> str:
    """The evidence of the first rule that applies."""
    if not claims:
        return ""
    rule = claims[0].rule
    owners = _are_gone(list(dict.fromkeys(claim.owner for claim in claims if claim.rule == rule)))
    found = list(dict.fromkeys(claim.package for claim in claims if claim.package))
    shippers = (
        f"its package {series(found)} is" if len(found) == 1 else f"the packages {series(found, 3)} are"
    )
    wording: dict[str, str] = {
        Rule.OLM_NAME: f"{owners} from every namespace",
        Rule.INSTALL_PLAN: f"an InstallPlan listed it, and {owners}",
        Rule.UNPACKED_BUNDLE: f"an unpacked bundle ships it, and {shippers} uninstalled",
        Rule.AUTH_READER: f"{owners} and no CSV there declares it",
        Rule.BINDING_SUBJECT: f"it was made with a binding whose owner {owners}",
        Rule.API_ROLE: f"{owners} and its group is not served",
        Rule.INVALID_REFERENCE: f"Kubernetes cannot follow its ownerReference, and {owners}",
    }
    return wording.get(rule, owners)
