"""Finding the object that `explain` names, and reading what its verdict takes."""

from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import InputError, suggest
from olm_gc.model.request import Request
from olm_gc.sources.base import Source, read_cluster, read_into


async def read_for(source: Source, request: Request, spelling: str) -> tuple[Cluster, kinds.AnyKind]:
    """The cluster, and the kind that is spelt so: one that the judge knows, or a leftover CRD's."""
    cluster = await read_cluster(source, request, every_workload=True)
    known = kinds.spellings((*cluster.listings, *kinds.JUDGED))
    if (kind := known.get(spelling.lower())) is None:
        names = sorted({each.name.lower() for each in known.values()})
        raise InputError(f"{spelling!r} is not a kind that olm-gc reads; {suggest(spelling.lower(), names)}")
    await read_into(cluster, source, [kind])
    return cluster, kind
