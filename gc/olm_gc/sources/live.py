"""A cluster read consistently, with nothing cached."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

import anyio

from olm_gc.judge.reads import Scopes
from olm_gc.kube.api import Api, Listed, Query
from olm_gc.kube.discovery import Discovery, Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Problem, StoredState
from olm_gc.model.kinds import AnyKind

LoadState = Callable[[], Awaitable[StoredState]]

# A kind with more objects than this is read only where the judge needs it.
FEW = 250


class LiveSource:
    def __init__(self, api: Api, load_state: LoadState, keep: Mapping[AnyKind, Collection[str]] = {}) -> None:
        self.api = api
        self.discovery = Discovery()
        self._load_state = load_state
        self._keep = keep

    async def begin(self) -> Cluster:
        self.discovery = await self.api.discover(kinds.JUDGED)
        return Cluster(groups=self.discovery.served_groups, ledger=await self._load_state())

    async def locate(self, kind: AnyKind) -> Endpoint | Problem | None:
        if kind == kinds.SECRET:
            return Problem(kind.plural, "olm-gc never reads Secrets; remove the mark that names one as owner")
        return (self.discovery if kind in kinds.JUDGED else await self.api.discover([kind])).find(kind)

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        endpoint = await self.locate(kind)
        if not isinstance(endpoint, Endpoint):
            return Listing(served=endpoint is not None, problem=endpoint)
        try:
            if scopes is None or scopes.everywhere:
                listed = await self.api.list(endpoint, Query(keep=self._keep.get(kind, ())))
            else:
                listed = await self._within(endpoint, scopes)
        except ApiError as error:
            return Listing(problem=error.problem)
        return Listing(listed.items, bodies=listed.bodies)

    async def _within(self, endpoint: Endpoint, scopes: Scopes) -> Listed:
        queries = [
            *map(Query, sorted(scopes.namespaces)),
            *(Query(labels=key) for key in sorted(scopes.labels)),
        ]
        listed = await self.api.list(endpoint, Query(first=FEW))
        if not listed.partial:
            return listed
        found: dict[str, Any] = {}
        errors: list[ApiError] = []

        async def read(query: Query) -> None:
            try:
                found.update((obj.uid, obj) for obj in (await self.api.list(endpoint, query)).items)
            except ApiError as error:
                errors.append(error)
                group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            for query in queries:
                group.start_soon(read, query)
        if errors:
            raise errors[0]
        return Listed(list(found.values()))
