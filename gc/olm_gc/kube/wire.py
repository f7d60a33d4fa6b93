"""What the API server's answers must look like. Anything else is a failure, whatever its status."""

from typing import Any

import msgspec

from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.transport import Request, Status, refusal
from olm_gc.model.objects import Meta, Struct

Document = dict[str, Any]


class ListMeta(Struct):
    resource_version: str = ""
    token: str | None = msgspec.field(default=None, name="continue")
    remaining_item_count: int | None = None


class _Page(msgspec.Struct):
    kind: str
    metadata: ListMeta
    items: list[msgspec.Raw] | None

    def __post_init__(self) -> None:
        if not self.kind.endswith("List"):
            raise ValueError("not a list")


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Bookmark(msgspec.Struct):
    metadata: ListMeta


class Deleted(msgspec.Struct):
    kind: str
    status: Any = None
    metadata: dict[str, Any] = {}


class _Allowed(msgspec.Struct):
    allowed: bool


class Review(msgspec.Struct):
    status: _Allowed


class _UserInfo(Struct):
    username: str


class _SelfReviewStatus(Struct):
    user_info: _UserInfo


class SelfReview(Struct):
    status: _SelfReviewStatus


class _Stored(msgspec.Struct):
    metadata: Meta


def page(body: bytes) -> _Page:
    return msgspec.json.decode(body, type=_Page)


def document(body: bytes) -> Document:
    """A whole object. Decoding it as one first keeps any other 200 from passing for success."""
    msgspec.json.decode(body, type=_Stored)
    return msgspec.json.decode(body, type=Document)


def item(raw: msgspec.Raw, endpoint: Endpoint) -> Any:
    """List items name no kind, or PartialObjectMetadata."""
    obj = msgspec.json.decode(raw, type=endpoint.kind.shape)
    obj.kind, obj.api_version = endpoint.kind.name, endpoint.api_version
    return obj


def event_body(line: bytes) -> bytes:
    return bytes(msgspec.json.decode(line, type=_Event).object)


def event(line: bytes, endpoint: Endpoint, request: Request) -> tuple[str, Any, str]:
    seen = msgspec.json.decode(line, type=_Event)
    if seen.type == "ERROR":
        status = msgspec.json.decode(seen.object, type=Status)
        raise refusal(request, status.code, status)
    if seen.type == "BOOKMARK":
        return seen.type, None, msgspec.json.decode(seen.object, type=_Bookmark).metadata.resource_version
    obj = item(seen.object, endpoint)
    return seen.type, obj, obj.version
