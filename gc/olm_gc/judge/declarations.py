"""Everything that is declared for one candidate, and whether it has been read."""

from collections.abc import Iterator
from functools import cache

from olm_gc.judge import risk
from olm_gc.judge.guards import GUARDS, RESOURCE_GUARDS
from olm_gc.judge.reads.candidate import Candidate, Guard, Reads
from olm_gc.judge.rules import claims
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Lookup
from olm_gc.model.kinds import AnyKind


@cache
def reads_of(kind: AnyKind) -> tuple[Reads, ...]:
    """What judging an object of this kind may read."""
    guarding = (reads for guard in GUARDS.get(kind, ()) for reads in guard.reads)
    return tuple(dict.fromkeys((*claims.READS, *guarding, *risk.READS)))


def guards_of(candidate: Candidate) -> tuple[Guard, ...]:
    """The worker only counts remains and broken objects, so it runs no guards on them."""
    if candidate.entry and candidate.evidence.request.by_worker:
        return ()
    if candidate.entry and candidate.entry.guards is not None:
        return candidate.entry.guards
    return RESOURCE_GUARDS if candidate.crd else GUARDS.get(candidate.kind, ())


def declared(candidate: Candidate) -> tuple[Reads, ...]:
    """An object that a check looked at and passed needs its owners looked up, but no guard."""
    if candidate.examined_with is None:
        return reads_of(candidate.kind)
    if candidate.entry is None:
        return (*claims.READS, *candidate.examined_with)
    if candidate.entry.guards is not None:
        return (*(reads for guard in guards_of(candidate) for reads in guard.reads), *candidate.examined_with)
    judging = reads_of(candidate.kind) if guards_of(candidate) else (*claims.READS, *risk.READS)
    return (*judging, *candidate.examined_with)


def unread(candidate: Candidate, among: tuple[Reads, ...]) -> Iterator[tuple[AnyKind, Scope]]:
    evidence = candidate.evidence
    listing = evidence.cluster.listing
    for reads in among:
        if reads.select is None:
            if reads not in evidence.read_whole:
                evidence.read_whole[reads] = all(listing(kind).scopes is None for kind in reads.kinds)
            if evidence.read_whole[reads]:
                continue
        for wanted, scope in reads.lookups(candidate):
            key = wanted if reads.select else reads, scope
            if (missing := evidence.unread_kinds.get(key)) is None:
                missing = [kind for kind in wanted if not listing(kind).covers(scope)]
                evidence.unread_kinds[key] = missing
            for kind in missing:
                yield kind, scope


def rechecked(candidate: Candidate) -> tuple[Lookup, ...]:
    return tuple(
        lookup for reads in declared(candidate) if reads.recheck for lookup in reads.lookups(candidate)
    )
