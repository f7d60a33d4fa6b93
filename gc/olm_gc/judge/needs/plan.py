"""What to read of a cluster, derived from what the rules, guards and checks declare."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from olm_gc.judge import declarations, inventory, marks, verdicts
from olm_gc.judge.guards import GUARDS
from olm_gc.judge.inventory import listed, operators, unpacking
from olm_gc.judge.packages import bundles
from olm_gc.judge.reads.candidate import Reads
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.rules import ownership
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope, Scopes
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Policy
from olm_gc.model.request import PodReads, Request

Wanted = dict[AnyKind, set[Scope]]

# Every namespace has some of these, so the reading before a deletion lists them only where it must.
_PLENTIFUL = (kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.SERVICE)


def _kinds_in(declared: Iterable[Reads]) -> tuple[AnyKind, ...]:
    return tuple(dict.fromkeys(kind for reads in declared for kind in reads.kinds))


def every_kind(policy: Policy) -> tuple[AnyKind, ...]:
    """All that a report may read, but for the kinds that only the cluster's own objects name."""
    examined = inventory.examined_kinds(Request(policy, inventory=True))
    checks = (
        reads for finder in inventory.FINDERS if set(finder.among) & set(examined) for reads in finder.reads
    )
    judging = (reads for kind in (*policy.kinds, *examined) for reads in declarations.reads_of(kind))
    declared = (*policy.kinds, *examined, *_kinds_in((*judging, *checks)))
    return tuple(kind for kind in kinds.JUDGED if kind in declared)


def watched_kinds(judged: Sequence[AnyKind]) -> tuple[AnyKind, ...]:
    """The kinds that are listed whole before anything is judged. The worker keeps them in its cache."""
    return _watched_kinds(tuple(judged))


@lru_cache(maxsize=64)
def _watched_kinds(judged: tuple[AnyKind, ...]) -> tuple[AnyKind, ...]:
    declared = _kinds_in(reads for kind in judged for reads in declarations.reads_of(kind) if not reads.rare)
    needed = (kind for kind in declared if not (kind.optional or kind in kinds.WORKLOADS))
    return tuple(kind for kind in dict.fromkeys((*needed, *judged)) if not kind.optional)


def weakened_by() -> dict[AnyKind, list[Reason]]:
    """For each kind that a dump may lack, the guards that would then miss a reason to keep an object."""
    weakened: dict[AnyKind, list[Reason]] = defaultdict(list)
    # Where owners are missing, their objects are unknown, so no guard is needed.
    owners = (*kinds.OWNERS, *kinds.REVISIONS, kinds.CRD)
    for guard in dict.fromkeys(guard for kind in kinds.COLLECTED for guard in GUARDS[kind]):
        for kind in _kinds_in(reads for reads in guard.reads if reads.recheck and not reads.rare):
            if not (kind.optional or kind in owners or guard.reason in weakened[kind]):
                weakened[kind].append(guard.reason)
    return dict(weakened)


class ReadPlan:
    """What to read next. What one read shows can call for another, so it is asked until it wants nothing."""

    def __init__(self, request: Request, nominees: Mapping[AnyKind, Scopes] | None = None) -> None:
        """With `nominees`, only those objects are to be judged."""
        self._request = request
        self._nominees = nominees
        self._leftovers: list[Obj] | None = None
        self._examined: inventory.ByKind | None = None

    def first(self) -> Wanted:
        examined = inventory.examined_kinds(self._request)
        whole = (
            *watched_kinds(self._request.kinds),
            *examined,
            *([kinds.CRD_SPEC] if kinds.CRD in examined else []),
        )
        wanted = {kind: {EVERYWHERE} for kind in whole}
        if self._nominees is not None:
            wanted |= {kind: set(self._nominees.get(kind, ())) for kind in _PLENTIFUL}
            wanted = {kind: scopes for kind, scopes in wanted.items() if kind not in kinds.UNPACKING}
        return wanted

    def next(self, evidence: Evidence) -> Wanted:
        cluster, wanted = evidence.cluster, defaultdict[AnyKind, set[Scope]](set)
        if self._leftovers is None:
            # Workloads are asked for even with no scope, so that a missing right shows on a clean cluster.
            wanted |= {
                kind: set() for kind in kinds.WORKLOADS if not cluster.listing(kind).covers(EVERYWHERE)
            }
        # Further reads can show that an object has an owner, but never make a leftover of another.
        leftovers = ownership.leftovers(
            ownership.selectable(evidence) if self._leftovers is None else self._leftovers, evidence
        )
        self._leftovers = [candidate.obj for candidate in leftovers]
        # Likewise, the first reads decide what is worth a look.
        examined = inventory.examine(evidence, self._examined) if self._request.inventory else []
        if self._examined is None:
            distinct = {found.obj.ref: found.obj for found in examined if not found.crd}
            self._examined = grouped((obj.kind, obj) for obj in distinct.values())
        candidates = [*leftovers, *examined]
        put_off = False
        for candidate in candidates:
            for kind, scope in declarations.unread(candidate, declarations.declared(candidate)):
                if scope in wanted.get(kind, ()):
                    continue
                if self._is_costly(kind, scope) and not (candidate.examined_with and candidate.entry is None):
                    put_off = True
                else:
                    wanted[kind].add(scope)
        for kind, scope in self._for_the_whole_report(evidence):
            wanted[kind].add(scope)
        if put_off and not wanted:
            for candidate in verdicts.deletable_once_read(
                [candidate for candidate in candidates if candidate.entry or candidate.examined_with is None]
            ):
                for kind, scope in declarations.unread(candidate, declarations.declared(candidate)):
                    wanted[kind].add(scope)
        return dict(wanted)

    def _is_costly(self, kind: AnyKind, scope: Scope) -> bool:
        """Whether to read it only for objects that nothing else keeps."""
        if self._request.by_worker:
            return kind in kinds.CHILD_WORKLOADS or kind.view_of == kinds.SECRET
        return (
            kind in kinds.CHILD_WORKLOADS
            and scope == EVERYWHERE
            and self._request.pods is PodReads.IN_NAMESPACES
        )

    def _for_the_whole_report(self, evidence: Evidence) -> Iterator[tuple[AnyKind, Scope]]:
        request, by_worker = self._request, self._request.by_worker
        lookups = (
            list(operators.lookups(evidence))
            if request.inventory and not by_worker and request.only is None
            else []
        )
        lookups += (*listed.lookups(evidence), *unpacking.lookups(evidence))
        if by_worker and any(map(_may_be_in_a_bundle, ownership.selectable(evidence))):
            # The worker records what running operators ship, while their bundles are still there.
            lookups.append(((kinds.CATALOG_SOURCE,), EVERYWHERE))
            lookups += (((kinds.BUNDLE,), scope) for scope in bundles.catalog_scopes(evidence))
        listing = evidence.cluster.listing
        return (
            (kind, scope) for among, scope in lookups for kind in among if not listing(kind).covers(scope)
        )


def _may_be_in_a_bundle(obj: Obj) -> bool:
    return bundles.could_prove(obj) and marks.full_owner(obj) is None
