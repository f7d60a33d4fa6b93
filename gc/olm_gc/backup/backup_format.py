"""A backup: a comment that names the format, then YAML documents that `kubectl create -f` accepts."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntEnum, auto
from typing import Literal, NamedTuple

import msgspec

from olm_gc.backup import notes
from olm_gc.files import documents, limits, manifests
from olm_gc.judge.kept_data import ACCOUNT_KEYS, is_olm_certificate
from olm_gc.kube.wire import Document
from olm_gc.model import kinds, storage
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Finding
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, PolicyRule, Ref
from olm_gc.model.text import counted

FORMAT_VERSION = 1
_HEADER = re.compile(r"# olm-gc backup, format (\d{1,9})(?:, cluster (\S+))?")
_CHECKED = "# Each object has a checksum. Restore one that you edit with --allow-changed."
_END = "# end of backup"
_LAST_LINE = re.compile(rf"(?<![^\r\n]){_END}(?:, (\d{{1,9}}) objects?)?")
_SERVER_SET = ("resourceVersion", "managedFields", "generation", "selfLink")
_STUB_METADATA = ("name", "namespace", "uid", "creationTimestamp", "labels", "ownerReferences")
# The kinds that have the API server call a Service.
INTERCEPTING = (*kinds.WEBHOOKS, kinds.API_SERVICE)
# A field that is nested more deeply is stored as JSON text, since YAML's indentation grows with the square.
_DEEPEST_YAML = 100
# Earlier releases wrote any depth as YAML, up to what Python could.
_DEEPEST_STORED = 500


class Stage(IntEnum):
    """Data is restored before anything that would generate it anew, and webhooks after their operator."""

    DEFINITIONS = auto()
    LEFTOVERS = auto()
    DATA = auto()
    RESOURCES = auto()
    WORKLOADS = auto()
    INSTALLS = auto()
    WEBHOOKS = auto()


_STAGES: dict[Stage, tuple[AnyKind, ...]] = {
    Stage.DEFINITIONS: (kinds.NAMESPACE, kinds.CRD),
    Stage.DATA: (kinds.SECRET, kinds.CONFIG_MAP, storage.VOLUME, storage.CLAIM),
    Stage.WORKLOADS: kinds.WORKLOADS,
    Stage.INSTALLS: kinds.INSTALLS,
    Stage.WEBHOOKS: INTERCEPTING,
}


class Saved(NamedTuple):
    """An object about to be deleted, and its whole JSON as it was judged."""

    finding: Finding
    body: bytes
    # For a binding: the rules of its role, if they were read. A role that does not exist has none.
    role_rules: Sequence[PolicyRule] | None = None
    # For a ClusterRole: the names of the roles that aggregate it, if they were read.
    aggregators: Sequence[str] | None = None
    # The same for all that one uninstall saved, however many runs it took.
    uninstall: str = ""
    # Who recreates it after a restore, if it holds no data and only OLM or the operator wrote it.
    remade_by: Literal["", "OLM", "operator"] = ""


class Restorable(NamedTuple):
    obj: Obj
    document: Document
    # The UID of the kube-system that it came from, if the backup says.
    cluster: str | None
    # The file or ConfigMap that holds it, and when that was written, if known.
    backup: str
    saved_at: datetime | None
    # It no longer fits its checksum.
    changed: bool
    # How many whole objects its backup has lost, if that states a count.
    missing: int = 0

    @property
    def kind(self) -> AnyKind:
        return kinds.of(self.obj)

    @property
    def address(self) -> tuple[AnyKind, Ref]:
        """Custom resources of two API groups can have the same kind and name."""
        return self.kind, self.obj.ref

    def note(self, key: str) -> str | None:
        return notes.annotations_of(self.document).get(key)


def kind_of(document: Document) -> AnyKind:
    return kinds.kind_of(document["kind"], document["apiVersion"].rpartition("/")[0])


def creatable(document: Document, *also: str) -> Document:
    metadata = {key: value for key, value in document["metadata"].items() if key not in (*_SERVER_SET, *also)}
    kind = kind_of(document)
    # Drop the status of these kinds: it is large, and Kubernetes or OLM rebuilds it.
    dropped = "status" if kind in kinds.OLM or kinds.is_leftover_kind(kind) else ""
    return {key: value for key, value in document.items() if key != dropped} | {"metadata": metadata}


def document_of(saved: Saved) -> Document:
    obj = saved.finding.obj
    live = msgspec.json.decode(saved.body)
    # The items of a list name no kind, or PartialObjectMetadata.
    if live.get("kind") in (None, "PartialObjectMetadata"):
        live = {"apiVersion": "", "kind": ""} | live | {"apiVersion": obj.api_version, "kind": obj.kind}
    if kinds.SECRET in (kinds.of(obj).served_as, kind_of(live)):
        document = _stub(live, obj)
    else:
        # An object that kubectl made from a backup still has that backup's notes.
        document = notes.without_notes(creatable(live))
    noted = notes.annotations_of(document) | notes.of_live(saved.finding, live, saved.role_rules)
    noted |= {
        key: value
        for key, value in ((notes.UNINSTALL, saved.uninstall), (notes.REMADE_BY, saved.remade_by))
        if value
    }
    if saved.aggregators is not None:
        noted[notes.AGGREGATORS] = " ".join(sorted(map(notes.name_fingerprint, saved.aggregators)))
    checksum = notes.checksum(notes.with_annotations(document, noted))
    return notes.with_annotations(document, noted | {notes.CHECKSUM: checksum})


def _stub(secret: Document, obj: Obj) -> Document:
    """Just enough of a Secret to find its saved copy.

    Most annotations are dropped: they may repeat the data.
    """
    metadata = {key: value for key, value in secret["metadata"].items() if key in _STUB_METADATA}
    # The server refuses to create this, so `kubectl create -f` makes no empty Secret in the real one's place.
    metadata["resourceVersion"] = "1"
    annotations = {key: value for key, value in notes.annotations_of(secret).items() if key in ACCOUNT_KEYS}
    if is_olm_certificate(obj):
        annotations[notes.REMADE_BY] = "OLM"
    stub = {"apiVersion": "v1", "kind": kinds.SECRET.name, "metadata": metadata}
    return notes.with_annotations(stub | ({"type": secret["type"]} if "type" in secret else {}), annotations)


def creation_order(document: Document) -> tuple[Stage, int]:
    """Leftovers are created in reverse order of deletion, so that whatever each refers to already exists."""
    kind = kind_of(document)
    for stage, members in _STAGES.items():
        if kind in members:
            return stage, members.index(kind)
    if kinds.is_leftover_kind(kind):
        return Stage.LEFTOVERS, -kinds.WAVE[kind.name]
    return Stage.RESOURCES, "namespace" in document["metadata"]


def render(objects: Iterable[Document], cluster: str = "") -> str:
    ordered = sorted(objects, key=creation_order)
    header = [f"# olm-gc backup, format {FORMAT_VERSION}{cluster and f', cluster {cluster}'}"]
    if any(map(_has_checksum, ordered)):
        header.append(_CHECKED)
    return "\n".join(
        [
            *header,
            f"{documents.to_yaml(map(_flattened, ordered))}{_END}, {counted(len(ordered), 'object')}",
            "",
        ]
    )


def _flattened(document: Document) -> Document:
    deep = [key for key, value in document.items() if limits.is_deeper(value, _DEEPEST_YAML)]
    if not deep:
        return document
    texts = {key: msgspec.json.encode(document[key]).decode() for key in deep}
    noted = notes.annotations_of(document) | {notes.JSON_FIELDS: msgspec.json.encode(deep).decode()}
    return notes.with_annotations(document | texts, noted)


def _unflattened(document: Document, name: str) -> Document:
    if not (listed := notes.field(document, "metadata", "annotations", notes.JSON_FIELDS)):
        return document
    annotations = notes.annotations_of(document)
    del annotations[notes.JSON_FIELDS]
    try:
        values = {
            key: msgspec.json.decode(document[key]) for key in msgspec.json.decode(listed, type=list[str])
        }
    except (msgspec.MsgspecError, KeyError, TypeError, RecursionError):
        raise InputError(f"{name}: a {document['kind']} holds damaged JSON; find a whole copy") from None
    return notes.with_annotations(document, annotations) | values


def _has_checksum(document: Document) -> bool:
    return notes.CHECKSUM in notes.annotations_of(document)


def parse(text: str, name: str, saved_at: datetime | None = None) -> list[Restorable]:
    if (header := _HEADER.search(text)) and int(header[1]) > FORMAT_VERSION:
        raise InputError(f"{name}: was written by a later olm-gc (format {header[1]}); upgrade this one")
    # A role that is truncated before its resourceNames is still valid, and grants more.
    counts = _LAST_LINE.findall(text)
    if (header or _CHECKED in text) and not counts:
        raise InputError(f"{name}: is cut off, as it lacks the line {_END!r}; find a whole copy")
    found = [
        (manifests.shaped(document, Obj, name), _unflattened(document, name))
        for document in manifests.objects_in(documents.parse(text, name, yaml_depth=_DEEPEST_STORED), name)
    ]
    if not found:
        raise InputError(f"{name}: holds no objects; check that it is a backup")
    # Either sign is enough, so that losing one line never turns the check off.
    checked = _CHECKED in text or any(_has_checksum(document) for _, document in found)
    items, missing = [], max(0, sum(int(count or 0) for count in counts) - len(found))
    for obj, document in found:
        _check_kind(obj, document, name, checked=checked)
        changed = checked and notes.annotations_of(document).get(notes.CHECKSUM) != notes.checksum(document)
        items.append(
            Restorable(obj, document, header[2] if header else None, name, saved_at, changed, missing)
        )
    return items


def _check_kind(obj: Obj, document: Document, name: str, *, checked: bool) -> None:
    kind = kinds.of(obj)
    if kinds.is_leftover_kind(kind):
        if kind.namespaced != bool(obj.namespace):
            raise InputError(f"{name}: {obj.ref} {'needs a' if kind.namespaced else 'can have no'} namespace")
        manifests.shaped(document, kind.shape, name)
    # Only an uninstall saves any other kind, and its backups have always had checksums.
    elif not checked:
        raise InputError(f"{name}: holds {obj.ref}, which olm-gc never deletes; check that it is a backup")
