"""A backup: a comment that names the format, then YAML documents that `kubectl create -f` accepts."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from olm_gc.files import documents, manifests
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Obj

FORMAT_VERSION = 1
_HEADER = re.compile(r"# olm-gc backup, format (\d{1,9})(?:, cluster (\S+))?")
_END = "# end of backup"
_SERVER_SET = ("resourceVersion", "managedFields", "generation", "selfLink")


class Saved(NamedTuple):
    """An object about to be deleted, and its JSON as it was judged."""

    finding: Finding
    body: bytes


class Restorable(NamedTuple):
    obj: Obj
    document: Document
    # The UID of the kube-system that it came from, if the backup says.
    cluster: str | None


def creatable(document: Document, *also: str) -> Document:
    metadata = {key: value for key, value in document["metadata"].items() if key not in (*_SERVER_SET, *also)}
    return {key: value for key, value in document.items() if key != "status"} | {"metadata": metadata}


def document_of(saved: Saved) -> Document:
    obj = saved.finding.obj
    return creatable({"apiVersion": obj.api_version, "kind": obj.kind} | msgspec.json.decode(saved.body))


def render(objects: Iterable[Document], cluster: str = "") -> str:
    """In the reverse of the order of deletion, so that each object finds what it names."""
    text = documents.to_yaml(sorted(objects, key=lambda each: -kinds.WAVE[each["kind"]]))
    return f"# olm-gc backup, format {FORMAT_VERSION}{cluster and f', cluster {cluster}'}\n{text}{_END}\n"


def parse(text: str, name: str) -> list[Restorable]:
    if (header := _HEADER.search(text)) and int(header[1]) > FORMAT_VERSION:
        raise InputError(f"{name}: was written by a later olm-gc (format {header[1]}); upgrade this one")
    # A role that is cut before its resourceNames is still valid, and grants more.
    if header and _END not in text:
        raise InputError(f"{name}: is cut off, as it lacks the line {_END!r}; find a whole copy")
    found = []
    for document in manifests.objects_in(documents.parse(text, name), name):
        obj = manifests.shaped(document, Obj, name)
        kind = kinds.kind_of(obj.kind, obj.api_version.rpartition("/")[0])
        if kind.name not in kinds.WAVE or kind != kinds.BY_NAME[kind.name]:
            raise InputError(
                f"{name}: holds {obj.ref}, which olm-gc never deletes; check that it is a backup"
            )
        if kind.namespaced != bool(obj.namespace):
            raise InputError(f"{name}: {obj.ref} {'needs a' if kind.namespaced else 'can have no'} namespace")
        manifests.shaped(document, kind.shape, name)
        found.append(Restorable(obj, document, header[2] if header else None))
    if not found:
        raise InputError(f"{name}: holds no objects; check that it is a backup")
    return found
