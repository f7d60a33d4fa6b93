"""Finding Kubernetes objects in parsed documents."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from olm_gc.model.errors import InputError
from olm_gc.model.objects import Obj, Role

T = TypeVar("T", bound=Obj)

# Stands in a List for an object that the caller has dealt with while it was parsing.
TAKEN = object()
_SAVE_AGAIN = "fix it, or save it again if cut off"


def _is_discovery(document: dict[str, Any]) -> bool:
    """The API server's lists of groups and resources have a kind, but are no objects and hold none."""
    return document.get("kind") in ("APIResourceList", "APIGroupList", "APIGroup", "APIVersions")


def is_object(document: Any) -> bool:
    """Whether it is one object, which needs no kind or apiVersion from the List that it is in."""
    if not isinstance(document, dict) or "items" in document or _is_discovery(document):
        return False
    return isinstance(document.get("kind"), str) and isinstance(document.get("apiVersion"), str)


def packed(document: Any) -> msgspec.Raw:
    """As JSON, it takes a tenth of the memory. The functions here unpack it when they come to it."""
    return msgspec.Raw(msgspec.json.encode(document))


def _unpacked(document: Any) -> Any:
    return msgspec.json.decode(document) if isinstance(document, msgspec.Raw) else document


def has_objects(documents: Iterable[Any]) -> bool:
    """Whether anything in these documents is meant as a Kubernetes object or a List."""
    for document in map(_unpacked, documents):
        if document is TAKEN or (isinstance(document, list) and has_objects(document)):
            return True
        if isinstance(document, dict) and not _is_discovery(document):
            if "apiVersion" in document and ("kind" in document or "items" in document):
                return True
            if "kind" in document and "metadata" in document:
                return True
    return False


def objects_in(
    documents: Iterable[Any], name: str, inherited: Mapping[str, Any] = {}
) -> Iterator[dict[str, Any]]:
    """The Kubernetes objects in documents, Lists, typed Lists and arrays.

    `inherited` holds the kind and apiVersion of those that have none of their own.
    """
    for number, document in enumerate(map(_unpacked, documents), 1):
        if document is TAKEN:
            continue
        if isinstance(document, list):
            yield from objects_in(document, name, inherited)
            continue
        whole = {**inherited, **document} if isinstance(document, dict) else {}
        if _is_discovery(whole):
            continue
        if inherited and "items" in whole and "kind" not in document:
            whole["kind"] += "List"
        kind, version, metadata = whole.get("kind"), whole.get("apiVersion"), whole.get("metadata")
        if not (isinstance(kind, str) and isinstance(version, str)):
            raise InputError(f"{name}: entry {number} has no kind or apiVersion; {_SAVE_AGAIN}")
        if not (kind.endswith("List") and "items" in whole):
            yield whole
        elif isinstance(metadata, dict) and metadata.get("continue"):
            raise InputError(
                f"{name}: its {kind} is only one page of a longer list; save it again with kubectl get"
            )
        elif not isinstance(whole["items"], list | None):
            raise InputError(f"{name}: the items of its {kind} are not a list; {_SAVE_AGAIN}")
        else:
            typed = {"kind": kind.removesuffix("List"), "apiVersion": version}
            yield from objects_in(whole["items"] or (), name, inherited if kind == "List" else typed)


def shaped(document: dict[str, Any], shape: type[T], name: str) -> T:
    try:
        obj = msgspec.json.decode(msgspec.json.encode(document), type=shape)
        if isinstance(obj, Role):
            _ = obj.rules
    except (msgspec.MsgspecError, TypeError, ValueError) as error:
        metadata = document.get("metadata")
        called = metadata.get("name") if isinstance(metadata, dict) else None
        raise InputError(
            f"{name}: {document['kind']} {called or 'with no name'}: {error}; {_SAVE_AGAIN}"
        ) from None
    return obj
