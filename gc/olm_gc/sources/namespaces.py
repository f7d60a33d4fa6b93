"""Everything that some namespaces hold, of every served kind."""

from collections.abc import Collection
from functools import partial

from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Discovery, Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.text import series
from olm_gc.sources.optional import concurrently

# For more namespaces than this, one cluster-wide list of each kind costs less.
_FEW = 3


async def contents(api: Api, known: Discovery, namespaces: Collection[str]) -> tuple[list[Ref], list[str]]:
    """Their objects, and why there may be more. Only metadata is fetched, and only names are kept."""
    groups: list[AnyKind] = [Kind("", group, "", Obj) for group in ("", *known.groups)]
    discovery = await api.discover(groups)
    if discovery.error:
        return [], [discovery.error.problem.message]
    unlisted = {
        f"the kinds of {group}" for group, served in (discovery.resources or {}).items() if served is None
    }

    def wanted(obj: Obj) -> Obj | None:
        return obj if obj.namespace in namespaces else None

    async def read(endpoint: Endpoint, namespace: str) -> list[Ref]:
        try:
            return [obj.ref for obj in (await api.list(endpoint, Query(namespace, convert=wanted))).items]
        except ApiError:
            unlisted.add(endpoint.kind.resource)
            return []

    found = await concurrently(
        [
            partial(read, preferred, namespace)
            for kind, (preferred, *_) in discovery.listable().items()
            if kind.namespaced and kind.name != kinds.EVENT.name
            for namespace in (namespaces if len(namespaces) <= _FEW else [""])
        ]
    )
    gaps = [f"{series(sorted(unlisted), 5)} could not be listed"] if unlisted else []
    return sorted({ref for refs in found for ref in refs}), gaps
