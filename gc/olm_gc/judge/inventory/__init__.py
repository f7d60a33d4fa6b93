"""`remains` and `broken`: what a report lists beside its findings. Nothing deletes them unasked."""

from collections.abc import Iterator
from contextlib import suppress

from olm_gc.judge.guards.definitions import instances, sharers
from olm_gc.judge.inventory import broken, remains
from olm_gc.judge.inventory.finder import Finder
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.rules import ownership
from olm_gc.model import kinds
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request
from olm_gc.model.text import series

FINDERS = (*remains.FINDERS, *broken.FINDERS)


def examined_kinds(request: Request) -> list[AnyKind]:
    """--kinds can name only collected kinds, so the others are examined unless it narrows the report."""
    narrowed = not set(kinds.COLLECTED) <= set(request.kinds)
    among = dict.fromkeys(kind for each in FINDERS for kind in each.among)
    return [kind for kind in among if request.inventory and (kind in request.kinds or not narrowed)]


def _worth_a_look(finder: Finder, evidence: Evidence) -> Iterator[Obj]:
    only, examined = evidence.request.only, examined_kinds(evidence.request)
    with suppress(UncheckedError):
        for kind in (kind for kind in finder.among if kind in examined):
            for obj in evidence.seen(kind):
                selected = (only is None or obj.uid in only) and finder.worth_a_look(obj, evidence)
                if selected and not (kind in kinds.COLLECTED and ownership.leftover(obj, evidence)):
                    yield obj


def examine(evidence: Evidence) -> list[Candidate]:
    """Each object that a check looked at. Those that it found have an `entry`, and one may have two."""
    examined = []
    for finder in FINDERS:
        for obj in _worth_a_look(finder, evidence):
            it = ownership.trace(obj, evidence, every_rule=True)
            it.doubts, it.examined_with = [], finder.reads
            with suppress(UncheckedError):
                it.entry = finder.check(it)
            examined.append(it)
    left = [it for it in examined if it.entry and it.entry.reason is Reason.CRD_LEFT]
    return examined + [stuck for crd in left for stuck in _stuck_resources(crd)]


def _stuck_resources(crd: Candidate) -> list[Candidate]:
    with suppress(UncheckedError):
        if not any(sharers(crd.obj, crd.evidence)) and crd.evidence.request.only is None:
            found = (broken.stuck_on_finalizer(each, crd) for each in instances(crd.obj, crd.evidence))
            return list(filter(None, found))
    return []


def warnings(evidence: Evidence) -> Iterator[str]:
    listings = {kind: each for kind, each in evidence.cluster.listings.items() if kind.informational}
    consequence = "so remains and broken may be incomplete"
    if denied := sorted({kind.resource for kind, each in listings.items() if each.denied}):
        yield f"there is no right to list {series(denied, 5)}, {consequence}"
    for problem in dict.fromkeys(each.problem for each in listings.values() if each.problem):
        yield f"{problem.message}; {consequence}"
