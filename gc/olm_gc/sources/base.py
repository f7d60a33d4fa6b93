"""The one reading interface, and the survey that gathers what the judge needs through it."""

from collections.abc import Collection
from typing import Any, Protocol

import anyio

from olm_gc.judge import rules
from olm_gc.judge.evidence import Evidence
from olm_gc.judge.reads import Scopes, reach_of
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Problem
from olm_gc.model.kinds import AnyKind
from olm_gc.model.policy import Policy


class Source(Protocol):
    """Never raises for a failed read: it becomes the listing's problem."""

    async def begin(self) -> Cluster:
        """A cluster with no listings yet."""

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        """Every object of a kind, or at least those within reach."""


async def read_into(
    cluster: Cluster, source: Source, wanted: Collection[AnyKind], scopes: Scopes | None = None
) -> None:
    async def read(kind: AnyKind) -> None:
        cluster.listings[kind] = await source.read(kind, scopes if kind in kinds.NUMEROUS else None)

    missing = [kind for kind in dict.fromkeys(wanted) if kind not in cluster.listings]
    # Reserving the places keeps problems in one order, whichever read ends first.
    cluster.listings |= {kind: cluster.listing(kind) for kind in missing}
    async with anyio.create_task_group() as group:
        for kind in missing:
            group.start_soon(read, kind)
    distrust_unserved(cluster)


def distrust_unserved(cluster: Cluster) -> None:
    """A server that has just started leaves CRDs out of discovery, which must not read as no objects."""
    defined = {crd.name for crd in cluster.items(kinds.CRD)}
    for kind, listing in cluster.listings.items():
        if not listing.served and kind.resource in defined:
            cause = (
                f"cannot list {kind.resource}: its CRD exists but is not served; check the CRD's conditions"
            )
            cluster.listings[kind] = Listing(problem=Problem(kind.plural, cause))


async def read_cluster(source: Source, policy: Policy, *, every_workload: bool = False) -> Cluster:
    cluster = await source.begin()
    await read_into(cluster, source, (*kinds.CONTEXT, *policy.kinds))
    await read_into(cluster, source, rules.other_owner_kinds(Evidence(cluster, policy)))
    # Last, so that who uses an object is the freshest thing known about it.
    scopes = None if every_workload else reach_of(Evidence(cluster, policy))
    await read_into(cluster, source, kinds.WORKLOADS, scopes)
    return cluster
