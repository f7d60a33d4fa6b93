"""An object being judged, and how a rule or guard declares what it reads for one.

`judge/reads.py` derives everything else from these declarations: the scan, the recheck before a deletion,
the worker's watches, the chart's RBAC and a dump's warnings.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Problem, Scope
from olm_gc.model.findings import Advice, Claim, Lookup, Objection, Owner, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, is_namespace_name
from olm_gc.model.policy import Approval

V = TypeVar("V")

_NO_APPROVAL = Approval()


class Entry(NamedTuple):
    """Why an object is listed under `remains` or `broken`."""

    verdict: Verdict
    reason: Reason
    clause: str
    risk: Risk
    advice: Advice


@dataclass(eq=False)
class Candidate:
    obj: Obj
    evidence: Evidence
    claims: list[Claim] = field(default_factory=list)
    # What kept a rule from naming or finding its owners.
    problems: list[Problem] = field(default_factory=list)
    # Why its ownership is not proved.
    doubts: list[Objection] = field(default_factory=list)
    # Set for an object that is no leftover, but is examined for `remains` and `broken`.
    examined_with: "Sequence[Reads] | None" = None
    entry: Entry | None = None
    memo: dict[object, Any] = field(default_factory=dict)

    @property
    def kind(self) -> AnyKind:
        return kinds.kind_of(self.obj.kind, self.obj.api_version.rpartition("/")[0])

    @property
    def approval(self) -> Approval:
        return (self.evidence.request.only or {}).get(self.obj.uid, _NO_APPROVAL)

    @property
    def owners(self) -> list[Owner]:
        return list(dict.fromkeys(claim.owner for claim in self.claims))

    @property
    def installs(self) -> list[Owner]:
        return [owner for owner in self.owners if owner.kind in (kinds.CSV, kinds.EXTENSION)]


def remembered(answer: Callable[[Candidate], V]) -> Callable[[Candidate], V]:
    """Work an answer out once for each candidate, however many guards ask."""

    @wraps(answer)
    def cached(it: Candidate) -> V:
        if cached not in it.memo:
            it.memo[cached] = answer(it)
        return it.memo[cached]  # type: ignore[no-any-return]

    return cached


Where = Callable[[Candidate], Iterable[Scope]]


def everywhere(_: Candidate) -> Iterable[Scope]:
    return (EVERYWHERE,)


def own_scope(it: Candidate) -> Iterable[Scope]:
    """The object's namespace, or the whole cluster for a cluster-scoped object."""
    return (Scope(it.obj.namespace),)


def in_namespaces(names: Iterable[str]) -> list[Scope]:
    """A name from a label or a subject may be any text, and then no namespace has it."""
    return [Scope(name) for name in names if is_namespace_name(name)]


def when(applies: Callable[[Candidate], object], where: Where = everywhere) -> Where:
    return lambda it: where(it) if applies(it) else ()


@dataclass(frozen=True, eq=False)
class Reads:
    """Kinds that a rule or guard reads, and which of their objects for one candidate."""

    kinds: tuple[AnyKind, ...]
    where: Where = everywhere
    # False where a change in the moments before a deletion could not matter, as for records of the past.
    recheck: bool = True
    # True where few candidates need it. It is then neither read up front nor watched.
    rare: bool = False
    # In place of `where`, if the kind to read depends on the candidate too.
    select: Callable[[Candidate], Iterable[Lookup]] | None = None

    def lookups(self, it: Candidate) -> Iterable[Lookup]:
        try:
            return list(self.select(it)) if self.select else [(self.kinds, scope) for scope in self.where(it)]
        except UncheckedError:
            # What failed here fails in the rule or guard too, which keeps the object.
            return []


# Each is (who or what objects, a clause that says so). An approval is tied to the first.
Causes = Iterator[tuple[object, str]]


@dataclass(frozen=True, eq=False)
class Guard:
    """Why an object stays although its owners are gone."""

    reason: Reason
    check: Callable[[Candidate], Causes]
    reads: Sequence[Reads]
    # Whether each cause is an object's `Ref`, and ends if that object is deleted too.
    while_it_survives: bool = False


def guard(
    reason: Reason, *reads: Reads, while_it_survives: bool = False
) -> Callable[[Callable[[Candidate], Causes]], Guard]:
    return lambda check: Guard(reason, check, reads, while_it_survives)
