"""`remains` and `broken`: what a report lists beside its findings. They are deleted only on request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from olm_gc.judge.guards.definitions import instances, sharers
from olm_gc.judge.inventory import broken, kept_for_undo, remains, unpacking
from olm_gc.judge.inventory.finder import Finder, is_narrowed
from olm_gc.judge.inventory.operator_made import operator_made
from olm_gc.judge.inventory.scc_grants import stale_entries
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, NotReadError, UncheckedError, grouped, indexed
from olm_gc.judge.rules import ownership
from olm_gc.model import kinds
from olm_gc.model.findings import Reason, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request
from olm_gc.model.text import series

ByKind = Mapping[str, Sequence[Obj]]

FINDERS = (*remains.FINDERS, *broken.FINDERS, stale_entries, operator_made)


def examined_kinds(request: Request) -> list[AnyKind]:
    """--kinds can name only collected kinds, so the others are examined unless it narrows the report."""
    narrowed = is_narrowed(request)
    among = dict.fromkeys(kind for finder in FINDERS for kind in finder.among)
    examined = [
        kind
        for kind in among
        if request.inventory and (kind in request.kinds or not narrowed)
        if not (request.by_worker and kind.commands_only)
    ]
    return [*examined, *kept_for_undo.kinds_to_read(request)]


def _look(finder: Finder, obj: Obj, evidence: Evidence) -> Candidate | None:
    try:
        worth_a_look = bool(finder.worth_a_look(obj, evidence))
        if not worth_a_look:
            return None
    except NotReadError:
        # Return a candidate with no entry, so that the data the finder needs gets read.
        worth_a_look = False
    if kinds.BY_NAME[obj.kind] in kinds.COLLECTED and ownership.leftover(obj, evidence):
        return None
    candidate = ownership.trace(obj, evidence, every_rule=True)
    candidate.doubts, candidate.examined_with = [], finder.reads
    with suppress(UncheckedError):
        candidate.entry = finder.check(candidate) if worth_a_look else None
    return candidate


@indexed
def _examined_kinds(evidence: Evidence) -> set[AnyKind]:
    return set(examined_kinds(evidence.request))


def _looked_at(finder: Finder, evidence: Evidence, again: ByKind | None) -> Iterator[Candidate]:
    only, examined = evidence.request.only, _examined_kinds(evidence)
    with suppress(UncheckedError):
        for kind in (kind for kind in finder.among if kind in examined):
            for obj in evidence.partial_list(kind) if again is None else again.get(kind.name, ()):
                if (only is None or obj.uid in only) and (candidate := _look(finder, obj, evidence)):
                    yield candidate


def _merged(examined: list[Candidate]) -> Iterator[Candidate]:
    """What an operator made and is broken keeps that reason, and gains its package."""
    others = grouped((found.obj.ref, found) for found in examined if found.entry and not found.made)
    for candidate in examined:
        made = candidate.entry is not None and candidate.entry.reason is Reason.OPERATOR_MADE
        # It was approved as the operator's, and may have become broken through an earlier step.
        approved = candidate.approval.made and candidate.approval.listed is Reason.OPERATOR_MADE
        listed = others.get(candidate.obj.ref, ()) if made and not approved else ()
        for other in listed:
            other.made = candidate.made
            other.examined_with = (*(other.examined_with or ()), *(candidate.examined_with or ()))
        # A broken CRD is listed twice, since a purge takes it for being left over.
        if not listed or candidate.kind == kinds.CRD:
            yield candidate


def examine(evidence: Evidence, again: ByKind | None = None) -> list[Candidate]:
    """Each object that a check looked at. Those that it found have an `entry`, and one may have two.

    With `again`, it looks at only those objects.
    """
    examined = [candidate for finder in FINDERS for candidate in _looked_at(finder, evidence, again)]
    crds = [
        candidate
        for candidate in examined
        if candidate.entry and candidate.entry.verdict is Verdict.REMAINS and candidate.kind == kinds.CRD
    ]
    stuck = (resource for crd in crds for resource in _stuck_resources(crd))
    return [*_merged(examined), *stuck, *unpacking.examine(evidence), *kept_for_undo.candidates(evidence)]


def _stuck_resources(crd: Candidate) -> list[Candidate]:
    with suppress(UncheckedError):
        if not any(sharers(crd.obj, crd.evidence)) and crd.evidence.request.only is None:
            found = (
                broken.stuck_on_finalizer(instance, crd) for instance in instances(crd.obj, crd.evidence)
            )
            return list(filter(None, found))
    return []


def warnings(evidence: Evidence) -> Iterator[str]:
    listings = {kind: listing for kind, listing in evidence.cluster.listings.items() if kind.informational}
    consequence = "so remains and broken may be incomplete"
    if denied := sorted({kind.resource for kind, listing in listings.items() if listing.denied}):
        yield f"there is no permission to list {series(denied, 5)}, {consequence}"
    for problem in dict.fromkeys(listing.problem for listing in listings.values() if listing.problem):
        yield f"{problem.message}; {consequence}"
