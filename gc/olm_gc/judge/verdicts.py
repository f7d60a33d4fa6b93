"""The one judge: rules, then guards, then all candidates together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from olm_gc.judge import guards, risk, rules
from olm_gc.judge.evidence import Evidence, UncheckedError, grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.findings import DOUBTS, Claim, Finding, Objection, Owner, Reason, Rule, Verdict
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.policy import Approval, Policy
from olm_gc.model.text import sentence, series

_ORDER = {reason: rank for rank, reason in enumerate(Reason)}
_GRACE = Objection(Reason.GRACE, "grace", "it is still within grace")


@dataclass
class Case:
    """A candidate, with what the guards said of it."""

    it: guards.Candidate
    ownership: rules.Ownership
    approval: Approval
    young: bool
    objections: set[Objection] = field(default_factory=set)
    holders: dict[Ref, Objection] = field(default_factory=dict)
    unchecked: dict[Reason, Problem] = field(default_factory=dict)


def selected(obj: Obj, claims: Iterable[Claim], policy: Policy) -> bool:
    if policy.only is not None and obj.uid not in policy.only:
        return False
    return kinds.BY_NAME[obj.kind] in policy.kinds and (
        not policy.owners
        or any(each.matches_owner(claim.owner) for each in policy.owners for claim in claims)
    )


def _doubts(ownership: rules.Ownership) -> Iterator[Objection]:
    if ownership.damaged:
        yield Objection(Reason.DAMAGED_MARKS, "marks", "it has owner marks that no rule can follow")
    elif not ownership.claims:
        yield Objection(Reason.NO_OWNER, "marks", "OLM installed it, but no rule names its owner")
    elif not any(claim.may_delete for claim in ownership.claims):
        rule = ownership.claims[0].rule
        yield Objection(Reason.REPORT_ONLY, rule, f"the rule {rule} is not configured to delete")
    for csv in ownership.forgotten:
        yield Objection(Reason.LEDGER_LOST, str(csv), f"the ledger was lost and {csv} may share it")


def examine(obj: Obj, ownership: rules.Ownership, evidence: Evidence) -> Case:
    policy = evidence.policy
    it = guards.Candidate(obj, ownership.claims, evidence)
    case = Case(it, ownership, (policy.only or {}).get(obj.uid, Approval()), policy.young(obj))
    case.objections.update(_doubts(ownership))
    for reason, guard in guards.GUARDS:
        try:
            case.objections.update(Objection(reason, str(by), why) for by, why in guard(it))
        except UncheckedError as gap:
            case.unchecked.setdefault(reason, gap.problem)
    try:
        case.holders.update(guards.holders(it))
    except UncheckedError as gap:
        case.unchecked.setdefault(Reason.IN_USE, gap.problem)
    return case


def _settle(going: set[Ref], holds: dict[Ref, list[Ref]]) -> set[Ref]:
    """Take out of `going` whatever a survivor holds, until nothing changes."""
    survivors = [holder for holder in holds if holder not in going]
    while survivors:
        for held in holds.get(survivors.pop(), ()):
            if held in going:
                going.remove(held)
                survivors.append(held)
    return going


def judge(cluster: Cluster, policy: Policy) -> list[Finding]:
    """Every leftover that the policy selects: orphans first, then by risk."""
    evidence = Evidence(cluster, policy)
    leftovers = {obj.ref: (obj, ownership) for obj, ownership in rules.candidates(evidence)}
    cases = {
        ref: examine(obj, ownership, evidence)
        for ref, (obj, ownership) in leftovers.items()
        if selected(obj, ownership.claims, policy)
    }
    holds = grouped(
        (holder, ref)
        for ref, case in cases.items()
        for holder, objection in case.holders.items()
        # No approval takes a role from a leftover binding that stays.
        if holder in leftovers or not case.approval.covers(objection)
    )
    clear = {
        ref
        for ref, case in cases.items()
        if not (case.ownership.problems or case.unchecked) and all(map(case.approval.covers, case.objections))
    }
    eventually = _settle(clear, holds)
    now = _settle({r for r in eventually if not cases[r].young or cases[r].approval.covers(_GRACE)}, holds)
    findings = (_conclude(case, now, ref in eventually) for ref, case in cases.items())
    return sorted(findings, key=lambda finding: finding.rank)


def objections_to(case: Case, going: set[Ref]) -> list[Objection]:
    found = {*case.objections, *(each for holder, each in case.holders.items() if holder not in going)}
    # Guards may name one cause in two ways.
    distinct = {(each.reason, each.by): each for each in sorted(found | {_GRACE} if case.young else found)}
    # A workload that uses it says more than a binding that names it.
    return sorted(distinct.values(), key=lambda e: (_ORDER[e.reason], e not in case.objections, e.by))


def _conclude(case: Case, going: set[Ref], eventually: bool) -> Finding:
    obj, claims = case.it.obj, case.ownership.claims
    objections = objections_to(case, going)
    if eventually and case.young:
        objections.sort(key=lambda each: each != _GRACE)
    problems = list(dict.fromkeys([*case.ownership.problems, *case.unchecked.values()]))
    gone = _gone(claims)
    if case.ownership.problems:
        verdict, reason = Verdict.UNKNOWN, Reason.OWNER_UNKNOWN
        whose = next((f"its owner {claim.owner}" for claim in claims if claim.problem), "its owners")
        clause = f"{whose} could not be checked in {problems[0].resource}"
    elif problems and not (objections and objections[0].reason == Reason.PROTECTED):
        verdict, reason = Verdict.UNKNOWN, Reason.GUARD_UNKNOWN
        clause = _but(gone, f"its users could not be checked in {problems[0].resource}")
    elif objections:
        doubted = any(each.reason in DOUBTS for each in objections)
        verdict, reason = Verdict.SUSPECT if doubted else Verdict.HELD, objections[0].reason
        clause = _but(gone, objections[0].message)
    elif heir := case.it.succession:
        verdict, reason = Verdict.ORPHAN, Reason.SUPERSEDED
        clause = f"{gone}, and the grants of {heir.successor} cover all of this pair's"
    else:
        verdict, reason, clause = Verdict.ORPHAN, Reason.OWNER_GONE, gone
    deletable = obj.ref in going
    return Finding(
        obj,
        verdict,
        reason,
        sentence(clause),
        claims,
        objections,
        problems,
        risk.assess(obj, case.it.evidence),
        deletable=deletable,
        waiting=eventually and not deletable,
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
    owners = _are_gone([claim.owner for claim in claims if claim.rule == rule])
    wording: dict[str, str] = {
        Rule.OLM_NAME: f"{owners} from every namespace",
        Rule.INSTALL_PLAN: f"an InstallPlan listed it, and {owners}",
        Rule.AUTH_READER: f"{owners} and no CSV there declares it",
        Rule.BINDING_SUBJECT: f"it was made with a binding whose owner {owners}",
        Rule.API_ROLE: f"{owners} and its group is not served",
        Rule.INVALID_REFERENCE: f"Kubernetes cannot follow its ownerReference, and {owners}",
    }
    return wording.get(rule, owners)
