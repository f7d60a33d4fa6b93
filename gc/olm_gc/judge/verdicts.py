"""The one judge: rules, then guards, then all candidates together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from olm_gc.judge import inventory, risk
from olm_gc.judge.guards.backends import companions
from olm_gc.judge.packages.attribution import attribute
from olm_gc.judge.reads import declarations
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.judge.rules import ownership
from olm_gc.judge.rules.succession import succession
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem, not_read
from olm_gc.model.findings import DOUBTS, Claim, Finding, Objection, Owner, Reason, Rule, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.request import Request
from olm_gc.model.text import sentence, series

_GRACE = Objection(Reason.GRACE, "grace", "it is still within grace")
# The most concrete objection comes first. None stands for those that end when another object is deleted.
_ORDER = (
    *(Reason.PROTECTED, *DOUBTS, Reason.WORKLOAD_RUNNING, Reason.IN_USE),
    *(Reason.INSTALL_PENDING, Reason.PACKAGE_INSTALLED, None, Reason.GRACE),
)
# For each reason. More would only swell the report.
_MOST_OBJECTIONS = 100
_WORKLOADS = tuple(f"{kind.name} " for kind in kinds.WORKLOADS)


@dataclass
class Case:
    """A candidate, with what the guards said of it."""

    it: Candidate
    young: bool
    objections: set[Objection] = field(default_factory=set)
    # The objects that keep it for as long as they themselves survive.
    holders: dict[Ref, Objection] = field(default_factory=dict)
    unchecked: dict[Reason, Problem] = field(default_factory=dict)
    # A declared read that was skipped, which is right only while something else keeps the object.
    skipped: Problem | None = None

    @property
    def is_clear(self) -> bool:
        """Whether nothing of its own keeps it, grace and skipped reads apart."""
        it = self.it
        wanted = it.entry is None or it.approval.listed is it.entry.reason
        checked = not (it.problems or self.unchecked) and bool(declarations.guards_of(it))
        return wanted and checked and all(map(it.approval.covers, self.objections))


def is_selected(it: Candidate) -> bool:
    selection = it.evidence.request.selection
    if selection.owners and not any(p.matches_owner(owner) for p in selection.owners for owner in it.owners):
        return False
    found = attribute(it) if selection.operators else None
    return not selection.operators or (
        found is not None and not set(found.packages).isdisjoint(selection.operators)
    )


def examine(it: Candidate) -> Case:
    case = Case(it, it.evidence.request.timing.grace_ends(it.obj) is not None, set(it.doubts))
    for guard in declarations.guards_of(it):
        try:
            for by, why in guard.check(it):
                objection = Objection(guard.reason, str(by), why)
                if guard.while_it_survives and isinstance(by, Ref):
                    case.holders[by] = objection
                else:
                    case.objections.add(objection)
        except UncheckedError as gap:
            case.unchecked.setdefault(guard.reason, gap.problem)
    case.skipped = next(
        (not_read(kind) for kind, _ in declarations.unread(it, declarations.declared(it))), None
    )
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


def _is_leftover(ref: Ref, evidence: Evidence) -> bool:
    kind = kinds.BY_NAME.get(ref.kind)
    obj = evidence.get(kind, ref) if kind in kinds.COLLECTED else None
    return obj is not None and ownership.leftover(obj, evidence) is not None


def _holds(cases: Sequence[Case]) -> dict[Ref, list[Ref]]:
    return grouped(
        (holder, case.it.obj.ref)
        for case in cases
        for holder, objection in case.holders.items()
        # No approval takes a role from a leftover binding that stays.
        if not case.it.approval.covers(objection) or _is_leftover(holder, case.it.evidence)
    )


def deletable_once_read(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that nothing read so far keeps, grace apart. Only they are worth the costly reads."""
    cases = list(map(examine, candidates))
    going = _settle({case.it.obj.ref for case in cases if case.is_clear}, _holds(cases))
    return [case.it for case in cases if case.it.obj.ref in going]


def _may_reap(it: Candidate) -> bool:
    return it.kind in it.evidence.policy.reap_kinds or it.kind not in kinds.COLLECTED


def judge(cluster: Cluster, request: Request) -> list[Finding]:
    """Every leftover that the request selects, orphans first. `request.inventory` adds remains and broken."""
    evidence = Evidence(cluster, request)
    candidates = ownership.leftovers(ownership.selectable(evidence), evidence)
    candidates += (it for it in inventory.examine(evidence) if it.entry)
    cases = [examine(it) for it in candidates if is_selected(it)]
    holds = _holds(cases)
    clear = [case for case in cases if case.is_clear and not case.skipped and _may_reap(case.it)]
    eventually = _settle({case.it.obj.ref for case in clear}, holds)
    ripe = {case.it.obj.ref for case in clear if not case.young or case.it.approval.covers(_GRACE)}
    now = _settle(ripe & eventually, holds)
    return sorted((_conclude(case, now, eventually) for case in cases), key=lambda finding: finding.rank)


def objections_to(case: Case, going: set[Ref]) -> list[Objection]:
    held = {each for holder, each in case.holders.items() if holder not in going}
    found = case.objections | held | ({_GRACE} if case.young else set())
    # Guards may name one cause in two ways.
    distinct = {(each.reason, each.by): each for each in sorted(found)}.values()
    ordered = sorted(
        distinct,
        key=lambda e: (
            _ORDER.index(None if e in held else e.reason),
            e.reason != Reason.IN_USE,
            not e.by.startswith(_WORKLOADS),
            e.by,
        ),
    )
    by_reason = grouped((each.reason, each) for each in ordered)
    shown = {each for same in by_reason.values() for each in same[:_MOST_OBJECTIONS]}
    return [each for each in ordered if each in shown]


def _verdict(case: Case, objections: list[Objection], problems: list[Problem]) -> tuple[Verdict, Reason, str]:
    it, gone = case.it, _gone(case.it.claims)
    if it.entry:
        return it.entry.verdict, it.entry.reason, it.entry.clause
    if it.problems:
        whose = next((f"its owner {claim.owner}" for claim in it.claims if claim.problem), "its owners")
        return (
            Verdict.UNKNOWN,
            Reason.OWNER_UNKNOWN,
            f"{whose} could not be checked in {problems[0].resource}",
        )
    if problems and not (objections and objections[0].reason == Reason.PROTECTED):
        clause = _but(gone, f"its users could not be checked in {problems[0].resource}")
        return Verdict.UNKNOWN, Reason.GUARD_UNKNOWN, clause
    if objections:
        verdict = Verdict.SUSPECT if any(each.reason in DOUBTS for each in objections) else Verdict.HELD
        return verdict, objections[0].reason, _but(gone, objections[0].message)
    if heir := succession(it):
        return (
            Verdict.ORPHAN,
            Reason.SUPERSEDED,
            f"{gone}, and the grants of {heir.successor} cover all of this pair's",
        )
    return Verdict.ORPHAN, Reason.OWNER_GONE, gone


def _likely(it: Candidate, objections: list[Objection]) -> list[str]:
    """For an object with no known owner: the hints, and any warning that its operator may be running."""
    found = attribute(it)
    clauses = [each.message for each in objections if each.reason is Reason.PACKAGE_INSTALLED][:1]
    hinted = (
        [f"it is likely package {found.package}'s: {found.evidence}"] if found and not found.proven else []
    )
    return [*hinted, *clauses]


def _conclude(case: Case, going: set[Ref], eventually: set[Ref]) -> Finding:
    it, obj = case.it, case.it.obj
    deletable, objections = obj.ref in going and case.is_clear, objections_to(case, going)
    waiting = obj.ref in eventually and case.is_clear and not deletable
    if waiting and case.young:
        objections.sort(key=lambda each: each != _GRACE)
    gaps = [*it.problems, *case.unchecked.values()]
    if case.skipped and not (it.entry or gaps) and all(map(it.approval.covers, set(objections) - {_GRACE})):
        gaps.append(case.skipped)
    problems = list(dict.fromkeys(gaps))
    verdict, reason, clause = _verdict(case, objections, problems)
    clauses = [clause, *(() if it.claims or it.entry else _likely(it, objections))]
    if it.entry:
        objections += (Objection(Reason.GUARD_UNKNOWN, each.resource, each.message) for each in problems)
    return Finding(
        obj,
        verdict,
        reason,
        " ".join(map(sentence, clauses)),
        it.claims,
        objections,
        problems,
        it.entry.risk if it.entry else risk.assess(obj, it.evidence),
        deletable=deletable,
        waiting=waiting,
        note="its kind is not among --reap-kinds" if verdict is Verdict.ORPHAN and not deletable else "",
        attribution=attribute(it),
        advice=it.entry.advice if it.entry else None,
        companions=companions(obj, it.evidence) if it.kind in kinds.CASCADING else (),
        rechecked=declarations.rechecked(it) if deletable and it.evidence.request.only is not None else (),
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
