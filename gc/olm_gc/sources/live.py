"""A cluster read consistently, with as few and as small lists as the scopes allow."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api, Listed, Query
from olm_gc.kube.discovery import Discovery, Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Problem, Scopes, StoredState
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import is_label_value
from olm_gc.sources import optional
from olm_gc.sources.optional import concurrently

LoadState = Callable[[], Awaitable[StoredState]]

# One more request costs about as much as this many more objects in an answer.
_OBJECTS_PER_REQUEST = 12
# The most objects to list in finding out whether a kind has few.
FEW = 48
_VALUES_PER_SELECTOR = 50
_SCHEMAS_PER_PAGE = 25


def _queries(scopes: Scopes) -> Iterator[Query]:
    """Those by label come first: the server takes longest over them, and the others can run meanwhile."""
    # No object can carry a value that is not valid, and a selector with one would be refused.
    for key, values in grouped(
        sorted(scope.label for scope in scopes if scope.label and is_label_value(scope.label[1]))
    ).items():
        for start in range(0, len(values), _VALUES_PER_SELECTOR):
            yield Query(labels=f"{key} in ({','.join(values[start : start + _VALUES_PER_SELECTOR])})")
    for namespace, names in sorted(grouped(scope[:2] for scope in scopes if not scope.label).items()):
        if namespace:
            yield Query(namespace, name=names[0] if len(names) == 1 else "")
        else:
            yield from (Query(name=name) for name in sorted(names))


class LiveSource:
    def __init__(self, api: Api, load_state: LoadState, keep: Mapping[AnyKind, Collection[str]] = {}) -> None:
        self.api = api
        self.discovery = Discovery()
        self._load_state = load_state
        self._keep = keep
        self._sizes = api.memo.sizes
        # Off for a sweep, which a mark on any object could otherwise make list every Secret.
        self.lists_secrets = False

    async def begin(self) -> Cluster:
        found = self.discovery = await self.api.discover(kinds.JUDGED)
        ledger = await self._load_state()
        self.api.protect = ledger.protect
        return Cluster(groups=found.served_groups, ledger=ledger, resources=found.resources)

    async def locate(self, kind: AnyKind) -> Endpoint | Problem | None:
        if kind == kinds.SECRET and not self.lists_secrets:
            return Problem(kind.plural, "Secrets cannot be owners; remove the mark that names one")
        known = kind in kinds.JUDGED or self.discovery.knows(kind.group)
        return (self.discovery if known else await self.api.discover([kind])).find(kind)

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        try:
            if kind == kinds.ALL_OTHER_KINDS:
                return await optional.search_other_kinds(self.api, self.discovery)
            endpoint = await self.locate(kind)
            if not isinstance(endpoint, Endpoint):
                return Listing(served=endpoint is not None, problem=endpoint)
            return await self._read(endpoint, scopes)
        except ApiError as error:
            return Listing(problem=error.problem)

    async def _read(self, endpoint: Endpoint, scopes: Scopes | None) -> Listing[Any]:
        kind = endpoint.kind
        whole = Query(keep=self._keep.get(kind, ()))
        whole = (
            replace(whole, page=_SCHEMAS_PER_PAGE)
            if kind == kinds.CRD_SPEC or (kind == kinds.CRD and whole.keep)
            else whole
        )
        queries = (
            [whole] if scopes is None else [replace(query, keep=whole.keep) for query in _queries(scopes)]
        )
        if (
            scopes is not None
            and not kind.optional
            and (few := await self._if_few(endpoint, whole, len(queries)))
        ):
            return Listing(few.items, bodies=few.bodies)
        lister = optional.list_if_allowed if kind.optional else _list
        found = await concurrently([partial(lister, self.api, endpoint, query) for query in queries])
        if scopes is None and found[0]:
            self._sizes[kind] = len(found[0].items)
        return Listing(
            list({obj.uid: obj for listed in found if listed for obj in listed.items}.values()),
            bodies={uid: body for listed in found if listed for uid, body in listed.bodies.items()},
            scopes=None if scopes is None else frozenset(scopes),
            denied=frozenset(
                query.namespace for query, listed in zip(queries, found, strict=True) if listed is None
            ),
        )

    async def _if_few(self, endpoint: Endpoint, whole: Query, requests: int) -> Listed | None:
        """All of a kind's objects, if one list of them is cheaper than so many narrow ones."""
        kind, affordable = endpoint.kind, requests * _OBJECTS_PER_REQUEST
        if kind not in self._sizes:
            first = max(1, min(affordable, FEW))
        elif requests and self._sizes[kind] <= affordable:
            first = affordable
        else:
            return None
        listed = await self.api.list(endpoint, replace(whole, first=first))
        if not listed.partial:
            self._sizes[kind] = len(listed.items)
            return listed
        self._sizes[kind] = max(first + 1, len(listed.items) + (listed.remaining or math.inf))
        return await self._if_few(endpoint, whole, requests) if first < affordable else None


async def _list(api: Api, endpoint: Endpoint, query: Query) -> Listed | None:
    return await api.list(endpoint, query)
