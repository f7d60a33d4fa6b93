"""Live reads that olm-gc can do without: tokens, unpacked bundles, and kinds that it does not know."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import anyio

from olm_gc.files import bundles
from olm_gc.judge import marks
from olm_gc.judge.guards.dependents import SEARCHED
from olm_gc.judge.marks import is_marked_to_keep
from olm_gc.judge.needs.permissions import Need, Where
from olm_gc.judge.reads import keys
from olm_gc.judge.whose import related
from olm_gc.kube.api import Api, Listed, Query
from olm_gc.kube.discovery import Discovery, Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Listing
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import LAST_APPLIED, ConfigMap, Obj
from olm_gc.model.olm import Bundle
from olm_gc.model.policy import Policy
from olm_gc.model.stock import is_stock

T = TypeVar("T")

# An access review's answer is reused for this many seconds.
_REVIEW_LIFE = 60
# A bundle's ConfigMap holds up to 1 MiB.
_BUNDLES_PER_PAGE = 10
_CONFIG_MAP_METADATA = Endpoint.of(
    Kind(kinds.CONFIG_MAP.name, "", kinds.CONFIG_MAP.plural, Obj, namespaced=True)
)
# What these own is most of a cluster, and holds no data.
_MAKING_PODS = {"ReplicaSet", "DaemonSet", "Job", "Node", "Service"}
_MARKS = tuple(key.removesuffix("*") for key in (*keys.mark_keys(Policy()), LAST_APPLIED))
_ANY_KIND: AnyKind = Kind("*", "*", "*", Obj)


async def concurrently(calls: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Their results in order. The first failed request stops the rest, and is raised as it is."""
    if len(calls) == 1:
        return [await calls[0]()]
    results: dict[int, T] = {}

    async def run(index: int) -> None:
        results[index] = await calls[index]()

    try:
        async with anyio.create_task_group() as group:
            for index in range(len(calls)):
                group.start_soon(run, index)
    except* ApiError as errors:
        raise errors.exceptions[0] from None
    return [results[index] for index in range(len(calls))]


async def _may_list(api: Api, kind: AnyKind, namespace: str) -> bool:
    """Without `ask_first` the list is simply tried."""
    if not api.ask_first:
        return True
    if namespace and await _may_list(api, kind, ""):
        return True
    # Of all optional rights, only that to read bundles is granted namespace by namespace.
    if namespace and kind != kinds.BUNDLE:
        return False
    answers = api.memo.reviews
    now = anyio.current_time()
    for key in [key for key, (at, _) in answers.items() if now - at > _REVIEW_LIFE]:
        del answers[key]
    if (known := answers.get((kind, namespace))) is None:
        need = Need(kind.served_as, "list", "", Where.CATALOGS if namespace else Where.CLUSTER)
        known = answers[kind, namespace] = now, await api.may(need, namespace)
    return known[1]


async def list_if_allowed(api: Api, endpoint: Endpoint, query: Query) -> Listed | None:
    """None where there is no permission to."""
    if not await _may_list(api, endpoint.kind, query.namespace):
        return None
    allowed = api.memo.listed
    try:
        is_bundle = endpoint.kind == kinds.BUNDLE
        listed = (
            Listed(await _bundles_in(api, query.namespace)) if is_bundle else await api.list(endpoint, query)
        )
    except ApiError as error:
        # A command that loses a permission halfway must not continue with less evidence than its plan had.
        if error.code == 403 and (endpoint.kind, query.namespace) not in allowed:
            return None
        raise
    if not api.ask_first:
        allowed.add((endpoint.kind, query.namespace))
    return listed


async def _bundles_in(api: Api, namespace: str) -> list[Bundle]:
    """Each version of a ConfigMap is fetched and decoded once, however often this is asked."""
    by_namespace = api.memo.bundles
    known = by_namespace.get(namespace, {})

    def unpack(configmap: ConfigMap) -> Bundle | None:
        if not bundles.is_bundle(configmap):
            return None
        return known.get((configmap.uid, configmap.version)) or bundles.unpack(configmap)

    query = Query(namespace, convert=lambda configmap: configmap if bundles.is_bundle(configmap) else None)
    listed = (await api.list(_CONFIG_MAP_METADATA, query)).items
    new = [configmap.name for configmap in listed if (configmap.uid, configmap.version) not in known]
    found = [known[key] for configmap in listed if (key := (configmap.uid, configmap.version)) in known]
    if len(new) * _BUNDLES_PER_PAGE > len(listed):
        found, new = [], [""]
    for name in new:
        query = Query(namespace, name=name, page=_BUNDLES_PER_PAGE, convert=unpack)
        found += (await api.list(Endpoint.of(kinds.CONFIG_MAP), query)).items
    by_namespace.pop(namespace, None)
    if found:
        by_namespace[namespace] = {(bundle.uid, bundle.version): bundle for bundle in found}
    return found


def _is_tied(obj: Obj) -> bool:
    """Whether it could go along with what olm-gc deletes, keeps an Operator object, or is an operator's."""
    if any(marks.packages_in_labels(obj)) or is_marked_to_keep(obj) or obj.terminating:
        return True
    if obj.references:
        return any(reference.kind not in _MAKING_PODS for reference in obj.references)
    return bool(related.programs_of(obj)) or not marks.has_no_marks(obj)


def _is_mark(key: str) -> bool:
    return key.startswith(_MARKS)


async def search_other_kinds(
    api: Api,
    discovery: Discovery,
    wanted: Callable[[Obj], bool] = _is_tied,
    annotations: Callable[[str], bool] = _is_mark,
) -> Listing[Any]:
    """One list of metadata for each served kind that the judge does not read anyway, where allowed.

    `annotations` says by key which of those to keep.
    """
    if not await _may_list(api, _ANY_KIND, ""):
        return Listing(denied=frozenset({""}))
    core: AnyKind = Kind("", "", "", Obj)
    unknown = [Kind("", group, "", Obj) for group in discovery.groups if not discovery.knows(group)]
    discovery = await api.discover([core, *unknown])
    if discovery.error:
        raise discovery.error

    refused: list[str] = []
    sampled: set[tuple[str, str, str, bool]] = set()

    def keep(obj: Obj) -> Obj | None:
        # A Secret's annotations can hold its data.
        obj.metadata.annotations = {key: text for key, text in obj.annotations.items() if annotations(key)}
        if wanted(obj):
            return obj
        # One other object of each kind shows what a namespace holds. What all of them have shows nothing.
        place = obj.api_version, obj.kind, obj.namespace, is_stock(obj)
        is_first = bool(obj.namespace) and place not in sampled
        sampled.add(place)
        return obj if is_first else None

    async def search(endpoint: Endpoint, *other_versions: Endpoint) -> list[Obj]:
        try:
            return (await api.list(endpoint, Query(convert=keep))).items
        except ApiError as error:
            if error.code == 403:
                refused.append(endpoint.kind.resource)
            if error.code in (403, 404, 405):
                return []
            # With a dead conversion webhook, the version in which they are stored can still be listed.
            if other_versions and (error.code == 429 or error.code >= 500):
                return await search(*other_versions)
            raise

    # The worker never lists every Pod for this: it sees those in the backend's namespace.
    skipped = {kind.name for kind in (kinds.EVENT, *(kinds.CHILD_WORKLOADS if api.ask_first else ()))}
    searched = [
        v for kind, v in discovery.listable().items() if kind not in SEARCHED and kind.name not in skipped
    ]
    found = await concurrently([partial(search, *versions) for versions in searched])
    items = [obj for objects in found for obj in objects]
    return Listing(items, denied=frozenset({""} if refused else ()), refused=tuple(sorted(refused)))
