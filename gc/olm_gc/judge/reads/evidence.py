"""Questions about a cluster, answered from indexes.

A question whose answer would rest on a list that failed, was refused or was never made raises
`UncheckedError`, so that no caller can mistake "I could not see" for "there is none".
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, TypeVar

from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import EVERYWHERE, Cluster, Problem, Scope, not_read
from olm_gc.model.kinds import AnyKind, Kind, T_co
from olm_gc.model.objects import Binding, Ref, Role, is_namespace_name
from olm_gc.model.olm import is_copy
from olm_gc.model.request import Request
from olm_gc.model.text import series

K = TypeVar("K")
V = TypeVar("V")


class UncheckedError(Exception):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class NotReadError(UncheckedError):
    """Nobody has read that scope. It is read later if the answer can still matter."""


class RefusedError(UncheckedError):
    """There is no permission to list an optional kind."""


def refusal(resource: str, namespace: str = "") -> RefusedError:
    where = f" in {namespace}" if namespace else ""
    return RefusedError(Problem(resource, f"there is no permission to list {resource}{where}"))


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def indexed(build: Callable[["Evidence"], V]) -> Callable[["Evidence"], V]:
    """Build an index once for each `Evidence`, so that it can live beside the rule or guard that uses it."""

    @wraps(build)
    def cached(evidence: "Evidence") -> V:
        if build not in evidence.indexes:
            evidence.indexes[build] = build(evidence)
        return evidence.indexes[build]  # type: ignore[no-any-return]

    return cached


class Evidence:
    def __init__(self, cluster: Cluster, request: Request) -> None:
        self.cluster = cluster
        self.request = request
        self.policy = request.policy
        self.indexes: dict[object, Any] = {}
        # By declaration: whether its kinds were all read cluster-wide, so that no candidate needs a check.
        self.read_whole: dict[object, bool] = {}
        # By a declaration, or the kinds that it selected, and a scope: the kinds that were not read there.
        self.unread_kinds: dict[tuple[object, Scope], list[AnyKind]] = {}
        self._partial: dict[AnyKind, Sequence[Any]] = {}
        self._names: dict[AnyKind, dict[str, list[Any]]] = {}
        self._objects: dict[AnyKind, dict[Ref, Any]] = {}

    @property
    def searches_all_kinds(self) -> bool:
        """Whether every kind is listed.

        That is costly, so the worker and sweeps of a live cluster skip it.
        """
        request = self.request
        asked = request.search_all_kinds or request.of_installed or self.cluster.from_dump
        return asked and not request.by_worker

    def require(self, *needed: AnyKind, scope: Scope = EVERYWHERE) -> None:
        """Raise unless every object of these kinds in the scope was read."""
        # A namespace from a label or a subject may be any text, and then nothing is in it.
        possible = not scope.namespace or is_namespace_name(scope.namespace)
        for kind in needed:
            listing = self.cluster.listing(kind)
            if listing.problem:
                raise UncheckedError(listing.problem)
            if listing.denied and listing.refuses(scope):
                raise refusal(series(listing.refused, 3) or kind.resource, scope.namespace)
            if possible and listing.scopes is not None and not listing.covers(scope):
                raise NotReadError(not_read(kind))

    def partial_list(self, kind: Kind[T_co]) -> Sequence[T_co]:
        """The objects read so far, which may not be all. Leaves out copied CSVs and deleted objects."""
        items: Sequence[Any] | None = self._partial.get(kind)
        if items is None:
            items = self.cluster.items(kind)
            if kind == kinds.CSV:
                items = [obj for obj in items if not is_copy(obj)]
            elif kind.name in kinds.WAVE and kind not in kinds.REVISIONS:
                items = [obj for obj in items if not (obj.metadata.deletion_timestamp and obj.deleted)]
            self._partial[kind] = items
        return items

    def complete_list(self, *among: Kind[T_co]) -> list[T_co]:
        """Every object of these kinds. A kind that is not served has none."""
        self.require(*among)
        return [obj for kind in among for obj in self.partial_list(kind)]

    def partial_list_or_raise(self, *among: Kind[T_co]) -> list[T_co]:
        """Raises for a failed read. To conclude that there are no more, call `require`."""
        for kind in among:
            if problem := self.cluster.listing(kind).problem:
                raise UncheckedError(problem)
        return [obj for kind in among for obj in self.partial_list(kind)]

    def partial_by_name(self, kind: Kind[T_co], name: str) -> Sequence[T_co]:
        """The objects with this name, in any namespace, among those that were read."""
        if kind not in self._names:
            self._names[kind] = grouped((obj.name, obj) for obj in self.partial_list(kind))
        return self._names[kind].get(name, ())

    def get(self, kind: Kind[T_co], ref: Ref) -> T_co | None:
        by_ref: dict[Ref, T_co] | None = self._objects.get(kind)
        if by_ref is None:
            by_ref = self._objects[kind] = {obj.ref: obj for obj in self.partial_list_or_raise(kind)}
        if (found := by_ref.get(ref)) is None:
            self.require(kind, scope=Scope(ref.namespace, ref.name))
        return found

    def exists(self, ref: Ref) -> bool:
        return self.get(kinds.BY_NAME[ref.kind], ref) is not None

    def role(self, ref: Ref) -> Role | None:
        return self.get(kinds.ROLE if ref.namespace else kinds.CLUSTER_ROLE, ref)

    @property
    def bindings(self) -> dict[Ref, list[Binding]]:
        """The bindings that name each role and each subject."""
        return _bindings(self)

    def crds_in(self, group: str) -> Sequence[Crd]:
        return _crds(self).get(group, ())

    def serves(self, group: str) -> bool:
        if isinstance(self.cluster.groups, Problem):
            raise UncheckedError(self.cluster.groups)
        return group in self.cluster.groups

    def prove_absence(self, kind: AnyKind, scope: Scope = EVERYWHERE) -> None:
        """Raise unless an owner's absence from this kind's list means that it is gone."""
        self.require(kind, scope=scope)
        if uncovered := self.cluster.listing(kind).uncovered:
            raise UncheckedError(uncovered)
        crd = self.get(kinds.CRD, Ref(kinds.CRD.name, "", kind.resource))
        served = self.cluster.listing(kind).served
        if served and not (crd and crd.terminating):
            return
        if crd is None and kind.group in self.policy.removed:
            return
        if crd:
            cause = f"the CRD {kind.resource} is being deleted; wait for that to end"
        elif self.cluster.from_dump:
            cause = f"the dump holds no {kind.name} and not its CRD; add them, or take an olm-gc snapshot"
            cause += "" if kind in kinds.JUDGED else " with the same --marks"
        else:
            cause = f"the cluster does not serve {kind.name}.{kind.group}; install its CRD again"
        if not crd and (version := kinds.OLM_VERSIONS.get(kind.group)):
            cause += f", or pass --olm-removed={version} if OLM {version} was removed on purpose"
        raise UncheckedError(Problem(kind.plural, cause))

    def require_ledger(self) -> None:
        """An unread ledger may tie an object to any install that still exists."""
        problem = self.cluster.ledger.problem
        if problem and any(map(self.cluster.items, kinds.INSTALLS)):
            raise UncheckedError(problem)


@indexed
def _bindings(evidence: Evidence) -> dict[Ref, list[Binding]]:
    return grouped(
        (named, binding)
        for binding in evidence.complete_list(*kinds.BINDINGS)
        for named in {binding.role, *binding.all_accounts, *binding.people}
    )


@indexed
def _crds(evidence: Evidence) -> dict[str, list[Crd]]:
    return grouped((crd.group, crd) for crd in evidence.complete_list(kinds.CRD))
