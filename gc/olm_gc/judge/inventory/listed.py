"""Objects that are listed under their package, but that a sweep or a purge without flags never deletes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from olm_gc.judge.guards.dependents import SEARCHED
from olm_gc.judge.inventory import left_on_others, migration, operands
from olm_gc.judge.inventory.finder import is_narrowed
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE
from olm_gc.model.findings import Lookup, Verdict
from olm_gc.model.objects import Obj

T = TypeVar("T", bound=Obj)


def _is_whole_report(evidence: Evidence) -> bool:
    request = evidence.request
    return request.inventory and request.only is None and not (request.by_worker or is_narrowed(request))


def lookups(evidence: Evidence) -> Iterator[Lookup]:
    if not (_is_whole_report(evidence) and evidence.searches_all_kinds):
        return
    yield (*kinds.TOP_LEVEL, kinds.CATALOG_SOURCE, kinds.ALL_OTHER_KINDS), EVERYWHERE
    yield from (((kinds.BUNDLE,), scope) for scope in bundles.catalog_scopes(evidence))
    with suppress(UncheckedError):
        if not all(map(packages(evidence).installs, packages(evidence).known)):
            yield (kinds.NODE,), EVERYWHERE


def _everything(evidence: Evidence) -> Iterable[Obj]:
    """The search has only metadata, so an object from its own kind's list takes that one's place."""
    among = (kinds.ALL_OTHER_KINDS, *SEARCHED, *kinds.PURGED, kinds.NAMESPACE, *kinds.CHILD_WORKLOADS)
    listed = (obj for kind in among for obj in evidence.partial_list(kind))
    return {obj.uid or obj.ref: obj for obj in listed}.values()


def _each(
    check: Callable[[T, Evidence], Candidate | None], objects: Iterable[T], evidence: Evidence
) -> Iterator[Candidate]:
    for obj in objects:
        with suppress(UncheckedError):
            if candidate := check(obj, evidence):
                yield candidate


def _searched(evidence: Evidence, others: Sequence[Candidate]) -> Iterator[Candidate]:
    for other in others:
        if other.kind == kinds.CRD and other.entry and other.entry.verdict is Verdict.REMAINS:
            yield from operands.resources_of(other)
    everything = _everything(evidence)
    yield from _each(left_on_others.stuck, (obj for obj in everything if obj.terminating), evidence)
    yield from _each(operands.operand, everything, evidence)
    yield from _each(left_on_others.marked_node, evidence.partial_list(kinds.NODE), evidence)


def beside(others: Sequence[Candidate], evidence: Evidence) -> list[Candidate]:
    """Those that are not among `others` already. An object gets the first reason that applies."""
    if not _is_whole_report(evidence):
        return []
    candidates: list[Candidate] = []
    with suppress(UncheckedError):
        candidates += migration.left(evidence)
    if evidence.searches_all_kinds:
        candidates += _searched(evidence, others)
    first = {(other.kind, other.obj.ref): other for other in others}
    return [new for new in candidates if first.setdefault((new.kind, new.obj.ref), new) is new]
