"""An object being judged, and how a rule or guard declares what it reads for one.

`plan.py` and `permissions.py` derive everything else from these declarations: the scan, the recheck
before a deletion, the worker's watches, the chart's RBAC and a dump's warnings.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Problem, Scope
from olm_gc.model.findings import Advice, Attribution, Claim, Lookup, Objection, Owner, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref, is_namespace_name
from olm_gc.model.policy import Approval

V = TypeVar("V")

_NO_APPROVAL = Approval()


class Entry(NamedTuple):
    """Why an object is listed under `remains` or `broken`."""

    verdict: Verdict
    reason: Reason
    clause: str
    risk: Risk
    # Called last, once all that it needs has been read.
    advise: "Callable[[Candidate], Advice]"
    # The guards whose objections the advice is the answer to. Any other objection withholds a command.
    despite: "Sequence[Guard]" = ()
    # In place of the guards of its kind.
    guards: "tuple[Guard, ...] | None" = None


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
    # Set where a package's operator made it.
    made: Attribution | None = None
    # For a custom resource: its CRD.
    crd: Obj | None = None
    memo: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def kind(self) -> AnyKind:
        return kinds.of(self.obj)

    @property
    def approval(self) -> Approval:
        return (self.evidence.request.only or {}).get(self.obj.uid, _NO_APPROVAL)

    @property
    def owners(self) -> list[Owner]:
        claims = self.claims
        return [claims[0].owner] if len(claims) == 1 else list(dict.fromkeys(claim.owner for claim in claims))

    @property
    def installs(self) -> list[Owner]:
        return [owner for owner in self.owners if owner.kind in (kinds.CSV, kinds.EXTENSION)]


def remembered(answer: Callable[[Candidate], V]) -> Callable[[Candidate], V]:
    """Work an answer out once for each candidate, however many guards ask."""

    @wraps(answer)
    def cached(candidate: Candidate) -> V:
        if cached not in candidate.memo:
            candidate.memo[cached] = answer(candidate)
        return candidate.memo[cached]  # type: ignore[no-any-return]

    return cached


Where = Callable[[Candidate], Iterable[Scope]]


def everywhere(_: Candidate) -> Iterable[Scope]:
    return (EVERYWHERE,)


def own_scope(candidate: Candidate) -> Iterable[Scope]:
    """The object's namespace, or the whole cluster for a cluster-scoped object."""
    return (Scope(candidate.obj.namespace),)


def in_namespaces(names: Iterable[str]) -> list[Scope]:
    """A name from a label or a subject may be any text, and then no namespace has it."""
    return [Scope(name) for name in names if is_namespace_name(name)]


def when(applies: Callable[[Candidate], object], where: Where = everywhere) -> Where:
    return lambda candidate: where(candidate) if applies(candidate) else ()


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

    def lookups(self, candidate: Candidate) -> Iterable[Lookup]:
        try:
            return (
                list(self.select(candidate))
                if self.select
                else [(self.kinds, scope) for scope in self.where(candidate)]
            )
        except UncheckedError:
            # What failed here fails in the rule or guard too, which keeps the object.
            return []


class Holder(NamedTuple):
    """An object that keeps the candidate only for as long as it survives itself."""

    ref: Ref


# Each is (who or what objects, a clause that says so). An approval is tied to the first.
Causes = Iterator[tuple[Ref | Holder | str, str]]


@dataclass(frozen=True, eq=False)
class Guard:
    """Why an object stays although its owners are gone."""

    reason: Reason
    check: Callable[[Candidate], Causes]
    reads: Sequence[Reads]


def guard(reason: Reason, *reads: Reads) -> Callable[[Callable[[Candidate], Causes]], Guard]:
    return lambda check: Guard(reason, check, reads)
