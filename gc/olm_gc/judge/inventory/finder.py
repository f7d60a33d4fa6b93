"""How a check for `remains` or `broken` is declared."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from olm_gc.judge.guards import dependents
from olm_gc.judge.reads.candidate import Candidate, Entry, Reads
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE
from olm_gc.model.findings import Advice, Attribution, Lookup, Presence, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request

Filter = Callable[[Obj, Evidence], object]
Check = Callable[[Candidate], Entry | None]
Advise = Callable[[Candidate], Advice]


def search_if(needed: Callable[[Candidate], object] = lambda _: True) -> Reads:
    """For advice that names what a deletion would take along. The worker gives no advice."""

    def lookups(candidate: Candidate) -> Iterator[Lookup]:
        if candidate.entry and not candidate.evidence.request.by_worker and needed(candidate):
            yield (
                (*dependents.SEARCHED, *kinds.CHILD_WORKLOADS, kinds.CLAIM, kinds.ALL_OTHER_KINDS),
                EVERYWHERE,
            )

    return Reads((), select=lookups, recheck=False)


class Finder(NamedTuple):
    among: Sequence[AnyKind]
    # A quick test, on what is read for every report. Only objects that pass cause further reads.
    worth_a_look: Filter
    reads: Sequence[Reads]
    check: Check


def finder(among: Sequence[AnyKind], worth_a_look: Filter, *reads: Reads) -> Callable[[Check], Finder]:
    return lambda check: Finder(among, worth_a_look, reads, check)


def is_narrowed(request: Request) -> bool:
    """Whether --kinds leaves out any kind that a sweep collects."""
    return not set(kinds.COLLECTED) <= set(request.kinds)


def listed_only(
    candidate: Candidate,
    whose: Attribution,
    reason: Reason,
    clause: str,
    step: str,
    risk: Risk,
    verdict: Verdict = Verdict.REMAINS,
) -> Candidate:
    """For `listed.py`. A plain purge never deletes it, so no guard is asked and nothing more is read."""
    candidate.entry = Entry(verdict, reason, clause, risk, lambda _: Advice(step), guards=())
    candidate.examined_with, candidate.memo[attribute] = (), whose
    return candidate


def may_have_living_owner(candidate: Candidate) -> bool:
    return bool(candidate.problems) or any(
        claim.presence is not Presence.ABSENT for claim in candidate.claims
    )
