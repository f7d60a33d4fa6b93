"""The one reading interface, and gathering through it what the judge has declared."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

import anyio

from olm_gc.judge.needs.plan import ReadPlan
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Cluster, Listing, Problem, Scope, Scopes
from olm_gc.model.kinds import AnyKind
from olm_gc.model.request import Request
from olm_gc.sources import vanishing


class Source(Protocol):
    """Never raises for a failed read: it becomes the listing's problem."""

    async def begin(self) -> Cluster:
        """A cluster with no listings yet."""

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        """Every object of a kind, or at least those in the scopes."""


async def read_all(source: Source, wanted: Mapping[AnyKind, Scopes]) -> dict[AnyKind, Listing[Any]]:
    """Concurrently. The result is in the order of `wanted`, whichever read ends first."""
    listings: dict[AnyKind, Listing[Any]] = {}

    async def read(kind: AnyKind, scopes: Scopes) -> None:
        listings[kind] = await source.read(kind, None if EVERYWHERE in scopes else scopes)

    async with anyio.create_task_group() as group:
        for kind, scopes in wanted.items():
            group.start_soon(read, kind, scopes)
    return {kind: listings[kind] for kind in wanted}


async def read_more(cluster: Cluster, source: Source, wanted: Mapping[AnyKind, Scopes]) -> None:
    for kind, listing in (await read_all(source, wanted)).items():
        earlier = cluster.listings.get(kind)
        cluster.listings[kind] = earlier.updated(listing) if earlier else listing
    distrust_unserved(cluster)


async def read_into(cluster: Cluster, source: Source, wanted: Collection[AnyKind]) -> None:
    """Read these kinds whole, unless they have been."""
    missing = (kind for kind in wanted if not cluster.listing(kind).covers(EVERYWHERE))
    await read_more(cluster, source, dict.fromkeys(missing, (EVERYWHERE,)))


def distrust_unserved(cluster: Cluster) -> None:
    """A server that has just started leaves CRDs out of discovery, which must not read as no objects."""
    defined = {crd.name for crd in cluster.items(kinds.CRD)}
    for kind, listing in cluster.listings.items():
        if not (listing.served or listing.uncovered) and kind.resource in defined:
            cause = (
                f"cannot list {kind.resource}: its CRD exists but is not served; check the CRD's conditions"
            )
            cluster.listings[kind] = Listing(problem=Problem(kind.plural, cause))


async def read_cluster(source: Source, request: Request, *, every_workload: bool = False) -> Cluster:
    return (await read_evidence(source, request, every_workload=every_workload)).cluster


async def read_evidence(
    source: Source,
    request: Request,
    *,
    every_workload: bool = False,
    nominees: Mapping[AnyKind, Scopes] | None = None,
) -> Evidence:
    """Read what the judge needs. The evidence keeps the indexes built meanwhile, for the judge to reuse.

    With `nominees`, it reads only what judging those objects takes.
    """
    cluster, plan = await source.begin(), ReadPlan(request, nominees)
    wanted = plan.first() | {kind: {EVERYWHERE} for kind in kinds.WORKLOADS if every_workload}
    evidence = Evidence(cluster, request)
    while wanted:
        await read_more(cluster, source, wanted)
        evidence = Evidence(cluster, request)
        wanted = plan.next(evidence)
    if cluster.from_dump or not request.inventory:
        return evidence
    if gone := await _deleted_crds(cluster, source) | vanishing.about_to_go(cluster):
        vanishing.forget_crds(cluster, gone)
        return Evidence(cluster, request)
    return evidence


async def _deleted_crds(cluster: Cluster, source: Source) -> set[str]:
    """Listing a CRD's resources gives a 404 if the CRD is deleted after we listed it. That is no failure."""
    doubtful = {crd.name for crd in vanishing.doubtful_crds(cluster)}
    if not doubtful:
        return set()
    now = await source.read(kinds.CRD, {Scope(name=name) for name in doubtful})
    return set() if now.problem else doubtful - {crd.name for crd in now.items}
