"""What the guards say of one candidate."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC

from olm_gc.judge import declarations
from olm_gc.judge.guards import GUARDS, accounts
from olm_gc.judge.reads.candidate import Candidate, Guard, Holder
from olm_gc.judge.reads.evidence import NotReadError, RefusedError, UncheckedError, grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, not_read
from olm_gc.model.findings import DOUBTS, Objection, Reason, Verdict
from olm_gc.model.objects import Ref

# The most concrete objection comes first. None stands for those that end when another object is deleted.
_ORDER = (
    *(Reason.PROTECTED, *DOUBTS, Reason.WORKLOAD_RUNNING, Reason.IN_USE),
    *(Reason.INSTALL_PENDING, Reason.PACKAGE_INSTALLED, None, Reason.NOT_SEEN, Reason.GRACE),
)
# For each reason. More would only swell the report.
_MOST_OBJECTIONS = 100
_WORKLOADS = {kind.name for kind in kinds.WORKLOADS}


@dataclass
class Case:
    candidate: Candidate
    objections: set[Objection] = field(default_factory=set)
    # The objects that keep it for as long as they themselves survive.
    holders: dict[Ref, Objection] = field(default_factory=dict)
    unchecked: dict[Reason, Problem] = field(default_factory=dict)
    # A read that was skipped, which is right only while something else keeps the object.
    skipped: Problem | None = None
    grace: Objection | None = None
    tokens_unseen: bool = False
    # The objections and the problems that its entry's advice is the answer to.
    answered: set[Objection | Problem] = field(default_factory=set)

    @property
    def is_clear(self) -> bool:
        """Whether nothing objects to deleting it, ignoring grace, skipped reads and its holders."""
        candidate = self.candidate
        checked = not (candidate.problems or self.unchecked) and candidate.kind in GUARDS
        return _is_wanted(candidate) and checked and all(map(candidate.approval.covers, self.objections))

    @property
    def is_due(self) -> bool:
        return self.grace is None or self.candidate.approval.covers(self.grace)


def _is_wanted(candidate: Candidate) -> bool:
    entry, approval = candidate.entry, candidate.approval
    if entry is None:
        return True
    # A purge deletes a broken object only because it belongs to the package.
    if approval.package and (entry.verdict is Verdict.BROKEN or candidate.made):
        return approval.listed is entry.reason and bool(
            candidate.made and approval.package in candidate.made.packages
        )
    return approval.listed is entry.reason


def _ask(guard: Guard, case: Case) -> None:
    candidate = case.candidate
    said: list[Objection | Problem] = []
    try:
        for by, why in guard.check(candidate):
            named = by.ref if isinstance(by, Holder) else by
            objection = Objection(guard.reason, str(named), why, named if isinstance(named, Ref) else None)
            said.append(objection)
            if isinstance(by, Holder):
                case.holders[by.ref] = objection
            else:
                case.objections.add(objection)
    except NotReadError as gap:
        case.skipped = case.skipped or gap.problem
    except RefusedError as gap:
        case.tokens_unseen |= guard is accounts.tokens_seen
        # The worker may never list Secrets, so it waits until someone would have noticed a token failing.
        if not (guard is accounts.tokens_seen and candidate.evidence.request.timing.unseen_token_grace_ends):
            clause = f"{gap.problem.message}, so it may still be in use"
            said.append(objection := Objection(Reason.NOT_SEEN, gap.problem.resource, clause))
            case.objections.add(objection)
    except UncheckedError as gap:
        said.append(gap.problem)
        case.unchecked.setdefault(guard.reason, gap.problem)
    if candidate.entry and guard in candidate.entry.despite:
        case.answered.update(said)


def _grace(case: Case) -> Objection | None:
    timing, flag = case.candidate.evidence.request.timing, "--grace"
    grace_ends = timing.grace_ends
    if case.tokens_unseen and timing.unseen_token_grace_ends:
        grace_ends, flag = (
            timing.unseen_token_grace_ends,
            "--unseen-token-grace, since there is no permission to list secrets",
        )
    ends = grace_ends(case.candidate.obj)
    if ends is None:
        return None
    return Objection(
        Reason.GRACE,
        "grace",
        f"it is within grace until {ends.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC ({flag})",
    )


def examine(candidate: Candidate) -> Case:
    case = Case(candidate, set(candidate.doubts))
    for guard in declarations.guards_of(candidate):
        _ask(guard, case)
    # A guard that searches by label cannot tell which scopes it needed, but its declaration can.
    unread = (not_read(kind) for kind, _ in declarations.unread(candidate, declarations.declared(candidate)))
    case.skipped = case.skipped or next(unread, None)
    case.grace = _grace(case)
    return case


def objections_to(case: Case, deleting: Collection[Ref]) -> list[Objection]:
    held = {objection for holder, objection in case.holders.items() if holder not in deleting}
    found = case.objections | held | ({case.grace} if case.grace else set())
    if len(found) < 2:
        return list(found)
    # Guards may name one cause in two ways.
    distinct = {objection[:2]: objection for objection in sorted(found, key=lambda objection: objection[:3])}
    ordered = sorted(
        distinct.values(),
        key=lambda objection: (
            _ORDER.index(None if objection in held else objection.reason),
            objection.reason != Reason.IN_USE,
            not (objection.ref and objection.ref.kind in _WORKLOADS),
            objection.by,
        ),
    )
    by_reason = grouped((objection.reason, objection) for objection in ordered)
    shown = {objection for same in by_reason.values() for objection in same[:_MOST_OBJECTIONS]}
    return [objection for objection in ordered if objection in shown]
