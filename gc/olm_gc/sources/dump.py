"""Files as a cluster: kubectl's output, must-gather folders and snapshots."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from olm_gc.files import documents, manifests
from olm_gc.judge.permissions import CLUSTER_IDENTITY
from olm_gc.judge.reads import Scopes
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Crd, Obj, Ref
from olm_gc.model.policy import Policy
from olm_gc.model.text import counted, series
from olm_gc.sources import snapshot

_LOOKS_LIKE_OBJECTS = re.compile(r'(^[ -]*|")apiVersion"?\s*:', re.MULTILINE)
_OLD_GROUPS = {"extensions": "apps"}
_GUARDS_FED: Sequence[tuple[Sequence[AnyKind], Sequence[Reason]]] = (
    (kinds.WORKLOADS, (Reason.WORKLOAD_RUNNING, Reason.IN_USE)),
    ((kinds.CLUSTER_ROLE_BINDING,), (Reason.IN_USE,)),
    ((kinds.ROLE_BINDING,), (Reason.IN_USE,)),
    ((kinds.SERVICE,), (Reason.IN_USE,)),
    ((kinds.CLUSTER_ROLE,), (Reason.AGGREGATED,)),
    ((kinds.SUBSCRIPTION,), (Reason.INSTALL_PENDING,)),
    ((kinds.INSTALL_PLAN,), (Reason.INSTALL_PENDING,)),
    ((kinds.RESTORE,), (Reason.INSTALL_PENDING,)),
)


class DumpSource:
    def __init__(self, paths: Sequence[str]) -> None:
        self._objects: dict[AnyKind, dict[Ref, Obj]] = {}
        self._headers: list[snapshot.Header] = []
        self._passed_over: list[str] = []
        for path in dict.fromkeys(paths):
            if path != documents.STDIN and Path(path).is_dir():
                found = sum(self._load(file, lenient=True) for file in documents.files_in(Path(path)))
            else:
                found = self._load(path, lenient=False)
            if not found:
                name = documents.display_name(path)
                raise InputError(f"{name}: holds no Kubernetes objects; save one with olm-gc snapshot")

    def _load(self, path: str | Path, *, lenient: bool) -> int:
        """Returns how many documents it took. In a folder, what is no dump at all is passed over."""
        name = documents.display_name(path)
        parsed = _parse_if_dump(path) if lenient else documents.parse(documents.read_text(path), name)
        if lenient and not any(map(_has_objects, parsed)):
            self._passed_over.append(name)
            return 0
        for document in parsed:
            if isinstance(document, dict) and snapshot.HEADER_KEY in document:
                self._headers.append(snapshot.parse_header(document[snapshot.HEADER_KEY], name))
        for document in manifests.objects_in(parsed, name):
            self._add(document, name)
        return len(parsed)

    def _add(self, document: dict[str, Any], name: str) -> None:
        group = document["apiVersion"].rpartition("/")[0]
        kind = kinds.kind_of(document["kind"], _OLD_GROUPS.get(group, group))
        known = kind in kinds.JUDGED
        try:
            obj = manifests.shaped(document, kind.shape if known else Obj, name)
        except InputError:
            if known or document["kind"].endswith("List"):
                raise
            # Reports and settings files look like objects, but have no name. Nothing is owned by those.
            return
        if known and kind.namespaced and not obj.namespace:
            raise InputError(f"{name}: {obj.ref} has no namespace; add it, or save the dump with kubectl get")
        if known and not kind.namespaced:
            obj.metadata.namespace = None
        same_kind = self._objects.setdefault(kind, {})
        twin = same_kind.get(obj.ref)
        same_kind[obj.ref] = _newer(twin, obj, name) if twin and (known or kind == kinds.NAMESPACE) else obj

    def _covers(self, kind: AnyKind) -> bool:
        return (
            kind in self._objects
            or any(snapshot.key_of(kind) in header.read for header in self._headers)
            or any(_defines(crd, kind) for crd in self._objects.get(kinds.CRD, {}).values())
        )

    @property
    def warnings(self) -> list[str]:
        """What the dump lacks, and which guards that weakens."""
        files = f"{counted(len(self._passed_over), 'file')} with no objects: {series(self._passed_over, 3)}"
        notes = [f"passed over {files}"] if self._passed_over else []
        lacking = [(among, fed) for among, fed in _GUARDS_FED if not any(map(self._covers, among))]
        if lacking and not self._headers:
            what = ["workloads" if len(among) > 1 else among[0].plural for among, _ in lacking]
            weakened = dict.fromkeys(reason for _, fed in lacking for reason in fed)
            notes.append(
                f"the dump has no {series(what)}; they count as empty, which weakens {series(weakened)}. "
                "olm-gc snapshot saves a whole dump"
            )
        return notes

    async def begin(self) -> Cluster:
        groups = {group for header in self._headers for group in header.groups}
        for kind in (kinds.CRD, kinds.API_SERVICE):
            groups |= {ref.name.partition(".")[2] for ref in self._objects.get(kind, ())}
        unknown = next((each.groups_problem for each in self._headers if each.groups_problem), None)
        return Cluster({}, unknown or frozenset(groups), snapshot.stored_state(self._headers), from_dump=True)

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        key = snapshot.key_of(kind)
        problem = next((header.unread[key] for header in self._headers if key in header.unread), None)
        return Listing(
            list(self._objects.get(kind, {}).values()), self._covers(kind) or bool(problem), problem
        )


def _parse_if_dump(path: str | Path) -> list[Any]:
    """A file that cannot be parsed is an error if it shows any sign of holding objects."""
    try:
        text = documents.read_text(path)
    except documents.NotTextError as error:
        if _LOOKS_LIKE_OBJECTS.search(error.legible):
            raise
        return []
    try:
        return documents.parse(text, str(path))
    except InputError:
        if _LOOKS_LIKE_OBJECTS.search(text):
            raise
        return []


def _has_objects(document: Any) -> bool:
    return any(map(_has_objects, document)) if isinstance(document, list) else manifests.is_object(document)


def _defines(crd: Obj, kind: AnyKind) -> bool:
    names = crd.spec.names if isinstance(crd, Crd) and crd.spec else None
    if kind in kinds.JUDGED:
        return crd.name == kind.resource
    return names is not None and (names.kind, crd.name.partition(".")[2]) == (kind.name, kind.group)


def _gist(obj: Obj) -> Any:
    """It without what a snapshot leaves out, or the order of its keys."""
    return snapshot.item(obj, Policy())


def _newer(first: Obj, second: Obj, name: str) -> Obj:
    """The same object twice: the later version counts, whichever file came first."""
    if first.ref == (kinds.NAMESPACE.name, "", CLUSTER_IDENTITY) and len({first.uid, second.uid} - {""}) > 1:
        raise InputError(f"{name}: is from another cluster than an earlier dump; report on one at a time")
    if first.version.isdecimal() and second.version.isdecimal() and first.version != second.version:
        return max(first, second, key=lambda obj: (len(obj.version), obj.version))
    if first.kind in (kinds.CRD.name, kinds.NAMESPACE.name) or _gist(first) == _gist(second):
        return first
    raise InputError(f"{name}: holds a second, different {second.ref} and neither is newer; keep one")
