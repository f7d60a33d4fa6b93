"""The requests that olm-gc makes."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import anyio
import msgspec

from olm_gc.judge.needs.permissions import CLUSTER_IDENTITY, Need, Where
from olm_gc.judge.reads import keys
from olm_gc.kube import wire
from olm_gc.kube.client import open_client
from olm_gc.kube.credentials import Credentials
from olm_gc.kube.discovery import Discovery, Endpoint, discover
from olm_gc.kube.errors import ApiError, TooLargeError
from olm_gc.kube.kubeconfig import Context, Kubeconfig
from olm_gc.kube.memo import Memo
from olm_gc.kube.transport import Observer, Request, Transport
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.manager_marks import ManagerMark
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings

PAGE = 500
# The server limits a page only by its number of objects. An oversized page is dropped, and requested again in
# smaller parts.
PAGE_BYTES = 8 * 2**20
_CONCURRENT_LISTS = 8
_RELISTS = 2
# A watch lasts this many request timeouts, so that silence and a withdrawn permission are both noticed.
_WATCH_LIFE = 3
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
_ACCESS_REVIEW = Endpoint.of(
    kinds.Kind("SelfSubjectAccessReview", "authorization.k8s.io", "selfsubjectaccessreviews", Obj)
)
_SELF_REVIEW = Endpoint.of(
    kinds.Kind("SelfSubjectReview", "authentication.k8s.io", "selfsubjectreviews", Obj)
)


@dataclass(frozen=True)
class Query:
    namespace: str = ""
    labels: str = ""
    name: str = ""
    # Fetch whole objects, and keep the JSON of those with these UIDs.
    keep: Collection[str] = ()
    # Stop after one page of this size.
    first: int = 0
    page: int = PAGE
    # Replaces each object as its page arrives, or drops it by returning None.
    convert: Callable[[Any], Obj | None] | None = None
    # A list calls it with each object and its JSON, before trimming. A list that restarts calls it again.
    inspect: Callable[[Any, bytes], None] | None = None
    # Fetch whole objects, even of a kind whose metadata is all that is decoded.
    whole: bool = False
    # Take one page from the server's cache, which may be stale. Nothing may be decided on that alone.
    cached: bool = False

    def metadata_only(self, kind: kinds.AnyKind) -> bool:
        return kind.metadata_only and not (self.whole or self.keep)

    def parameters(self, kind: kinds.AnyKind) -> dict[str, str | int]:
        name = self.name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
        found = {
            "labelSelector": ",".join(filter(None, (kind.selector, self.labels))),
            "fieldSelector": ",".join(filter(None, (kind.fields, name and f"metadata.name={name}"))),
            "resourceVersion": "0" if self.cached else "",
        }
        return {key: value for key, value in found.items() if value}


@dataclass
class Listed:
    items: list[Any] = field(default_factory=list)
    bodies: dict[str, bytes] = field(default_factory=dict)
    version: str = ""
    # `Query.first` cut it short.
    partial: bool = False
    # How many more objects a partial list has, if the server says.
    remaining: int | None = None


class Api:
    def __init__(self, transport: Transport, context: Context) -> None:
        self._transport = transport
        self._lists = anyio.CapacityLimiter(_CONCURRENT_LISTS)
        # To search all namespaces by label, the server reads every object of the kind. Such lists take the
        # longest, so they have a queue of their own and start without waiting for the quick ones.
        self._searches = anyio.CapacityLimiter(_CONCURRENT_LISTS)
        # A cache can swap a listed object for its own copy of that very version, to hold only one in memory.
        self.share: Callable[[Obj], Obj] = lambda obj: obj
        # Drops what the judge does not read of an object that would take much memory.
        self.trim: Callable[[Obj, Sequence[ManagerMark]], None] = lambda *_: None
        # The marks that the worker's settings protect, which trimming keeps too.
        self.protect: Sequence[ManagerMark] = ()
        # Whether to ask before an optional read, as a long-running process should, rather than be refused.
        self.ask_first = False
        self.memo = Memo()
        self.context = context.name
        url = urlsplit(context.cluster["server"])
        self.server = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()

    async def discover(self, wanted: Collection[kinds.AnyKind]) -> Discovery:
        return await discover(self._transport, wanted)

    async def list(self, endpoint: Endpoint, query: Query) -> Listed:
        """Unless the query is `cached`, it names no resourceVersion, so no stale cache answers it."""
        is_search = (query.labels or endpoint.kind.selector) and not query.namespace
        async with self._searches if is_search else self._lists:
            for _ in range(_RELISTS):
                try:
                    return await self._pages(endpoint, query)
                except ApiError as error:
                    if error.code != 410:
                        raise
            return await self._pages(endpoint, query)

    async def _pages(self, endpoint: Endpoint, query: Query) -> Listed:
        kind, listed, token = endpoint.kind, Listed(), ""
        accept = _METADATA.format("List") if query.metadata_only(kind) else "application/json"

        size = largest = query.first or query.page

        def decode(body: bytes) -> tuple[wire.ListMeta, int]:
            page, items = wire.page(body), []
            # One at a time, since an object can take ten times its JSON in memory until it is trimmed.
            for raw in page.items or ():
                obj = wire.item(raw, endpoint)
                if obj.uid in query.keep:
                    listed.bodies[obj.uid] = bytes(raw)
                if query.inspect:
                    query.inspect(obj, bytes(raw))
                items.append((query.convert or self._kept)(obj))
            listed.items += filter(None, items)
            return page.metadata, len(body)

        while True:
            parameters = query.parameters(kind) | {"limit": size} | ({"continue": token} if token else {})
            request = Request("list", kind.resource, endpoint.path(query.namespace), parameters, accept)
            try:
                bounded = replace(request, most_bytes=PAGE_BYTES if size > 1 else 0)
                meta, length = await self._transport.send(bounded, decode)
            except TooLargeError:
                # The cache ignores a limit, so a smaller page would be as large.
                if query.cached:
                    raise
                size = max(1, size // 8)
                continue
            if meta.token and meta.token == token:
                raise ApiError(
                    "list",
                    kind.resource,
                    "the server returned the same page twice; check any proxy in between",
                )
            listed.version, token = meta.resource_version, meta.token or ""
            if not token or query.first or query.cached:
                listed.partial, listed.remaining = bool(token), meta.remaining_item_count
                return listed
            if length < PAGE_BYTES / 4:
                size = min(largest, size * 2)

    def _kept(self, obj: Obj) -> Obj:
        self.trim(obj, self.protect)
        return self.share(obj)

    async def watch(
        self,
        endpoint: Endpoint,
        query: Query,
        version: str,
        tell: Callable[[str, Any, str], None],
        keep: Callable[[Any, bytes], None] | None = None,
        *,
        inspect: Callable[[Any, bytes], None] | None = None,
    ) -> None:
        """Call `tell(type, object, version)` for each event, with OPENED first, until the server ends it.

        With `keep`, whole objects are fetched, and it is given each with its JSON. `inspect` is given the
        same before trimming, but does not change what is fetched.
        """
        kind, timeout = endpoint.kind, self._transport.timeout
        life = max(1, round(timeout * _WATCH_LIFE))
        options = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        request = Request(
            "watch",
            kind.resource,
            endpoint.path(query.namespace),
            query.parameters(kind) | options | {"timeoutSeconds": life},
            _METADATA.format("") if query.metadata_only(kind) and not keep else "application/json",
        )
        async with self._transport.open(request, life + timeout, life + timeout) as response:
            if response.content_type != "application/json":
                raise ValueError("not a watch")
            tell("OPENED", None, version)

            def read(line: bytes) -> None:
                event, obj, seen = wire.event(line, endpoint, request)
                if obj and inspect:
                    inspect(obj, wire.event_body(line))
                if obj:
                    self.trim(obj, self.protect)
                if obj and keep:
                    keep(obj, wire.event_body(line))
                tell(event, obj, seen)

            pending = b""
            # aiohttp's own line reader fails on large objects.
            async for chunk in response.content.iter_any():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    read(line)
            if pending.strip():
                read(pending)

    async def get(self, endpoint: Endpoint, namespace: str, name: str) -> Document | None:
        """The object, or None where the server says that this very object does not exist."""
        try:
            request = Request("get", endpoint.kind.resource, endpoint.path(namespace, name))
            return await self._transport.send(request, wire.document)
        except ApiError as error:
            if error.is_absent(name):
                return None
            raise

    async def create(
        self, endpoint: Endpoint, namespace: str, body: Document, *, field_manager: str | None = None
    ) -> Document:
        query = {"fieldManager": field_manager} if field_manager else {}
        request = Request("create", endpoint.kind.resource, endpoint.path(namespace), query, body=body)
        return await self._transport.send(request, wire.document)

    async def write(self, endpoint: Endpoint, namespace: str, body: Document) -> Document:
        """Create it or, if it has a resourceVersion, replace exactly that version."""
        if not body["metadata"].get("resourceVersion"):
            return await self.create(endpoint, namespace, body)
        path = endpoint.path(namespace, body["metadata"]["name"])
        return await self._transport.send(
            Request("update", endpoint.kind.resource, path, body=body), wire.document
        )

    async def patch(self, endpoint: Endpoint, namespace: str, name: str, changes: Document) -> Document:
        request = Request("patch", endpoint.kind.resource, endpoint.path(namespace, name), body=changes)
        return await self._transport.send(request, wire.document)

    async def patch_status(self, endpoint: Endpoint, namespace: str, name: str, status: object) -> Document:
        path = f"{endpoint.path(namespace, name)}/status"
        request = Request("patch", f"{endpoint.kind.resource}/status", path, body={"status": status})
        return await self._transport.send(request, wire.document)

    async def delete(
        self, endpoint: Endpoint, obj: Obj, propagation: str = "Background", *, dry_run: bool = False
    ) -> Sequence[str]:
        """Delete exactly this version of this object. Returns the finalizers that still keep it."""
        resource = endpoint.kind.resource
        # The server ignores a precondition that is null, and deletes regardless.
        if not (obj.uid and obj.version) or bool(obj.namespace) != endpoint.kind.namespaced:
            raise ApiError("delete", resource, f"{obj.ref} lacks a UID, version or namespace", 400)
        options: Document = {
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": propagation,
            "preconditions": {"uid": obj.uid, "resourceVersion": obj.version},
        }
        if dry_run:
            # The server ignores query parameters when a DELETE has a body, and would really delete.
            options["dryRun"] = ["All"]

        def decode(body: bytes) -> Sequence[str]:
            answer = msgspec.json.decode(body, type=wire.Deleted)
            if answer.status != "Success" and answer.metadata.get("uid") != obj.uid:
                raise ValueError("not a deletion")
            return answer.metadata.get("finalizers") or ()

        request = Request("delete", resource, endpoint.path(obj.namespace, obj.name), body=options)
        return await self._transport.send(request, decode)

    async def may(self, need: Need, namespace: str) -> bool:
        """Whether these credentials have a permission. `namespace` counts unless it is cluster-wide."""
        asked = {"verb": need.verb, "group": need.kind.group, "resource": need.kind.plural, "name": need.name}
        asked["namespace"] = "" if need.where is Where.CLUSTER else namespace
        body = {
            "apiVersion": _ACCESS_REVIEW.api_version,
            "kind": _ACCESS_REVIEW.kind.name,
            "spec": {"resourceAttributes": asked},
        }
        request = Request("create", _ACCESS_REVIEW.kind.resource, _ACCESS_REVIEW.path(), body=body)
        return (await self._transport.send(request, msgspec.json.Decoder(wire.Review).decode)).status.allowed

    async def user(self) -> str | None:
        """The username of these credentials, according to the server. The request changes nothing."""
        body = {"apiVersion": _SELF_REVIEW.api_version, "kind": _SELF_REVIEW.kind.name}
        request = Request("create", _SELF_REVIEW.kind.resource, _SELF_REVIEW.path(), body=body)
        try:
            answer = await self._transport.send(request, msgspec.json.Decoder(wire.SelfReview).decode)
        except ApiError:
            # Servers before 1.28 do not say.
            return None
        return answer.status.user_info.username

    async def server_time(self) -> datetime:
        timeout = self._transport.timeout
        async with self._transport.open(Request("get", "version", "/version"), timeout, timeout) as response:
            await response.read()
            return parsedate_to_datetime(response.headers.get("Date", ""))

    async def cluster_uid(self) -> str:
        namespace = await self.get(Endpoint.of(kinds.NAMESPACE), "", CLUSTER_IDENTITY)
        return str(namespace["metadata"].get("uid", "")) if namespace else ""


@asynccontextmanager
async def connect(
    settings: Settings, observe: Observer = lambda *_: None, kubeconfig: Kubeconfig | None = None
) -> AsyncIterator[Api]:
    context = (kubeconfig or Kubeconfig(settings.kubeconfig)).select(next(iter(settings.context), None))
    credentials = Credentials(context)
    # Sign in now, so that a plugin's prompt comes before any other output.
    await credentials.current()
    acting = {"as": settings.as_, "as-groups": settings.as_group} if settings.as_ else context.user
    client = await open_client(context, acting)
    try:
        api = Api(Transport(client, credentials, settings.request_timeout, observe), context)
        policy = settings.policy
        api.trim = lambda obj, protect: keys.trim(obj, policy, protect)
        yield api
    finally:
        with anyio.move_on_after(1, shield=True):
            await client.close()
