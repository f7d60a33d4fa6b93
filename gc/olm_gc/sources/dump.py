"""Files as a cluster: kubectl's output, snapshots, must-gathers, support bundles and Velero backups."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from olm_gc.files import bundles, documents, manifests
from olm_gc.files.dumps import DumpReader, Failure
from olm_gc.judge import marks, reads
from olm_gc.judge.permissions import CLUSTER_IDENTITY
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import Cluster, Listing, Problem, Scopes
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Owner, Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import ConfigMap, Obj, Ref
from olm_gc.model.policy import Policy
from olm_gc.model.text import counted, series
from olm_gc.sources import snapshot

_TAKE_A_SNAPSHOT = "take a whole dump with: olm-gc snapshot > dump.json"
# Every cluster has it, so a dump without it left RBAC out.
_CLUSTER_ADMIN = Ref(kinds.CLUSTER_ROLE.name, "", "cluster-admin")
_OLD_GROUPS = {"extensions": "apps"}


def _bundle(configmap: dict[str, Any], name: str) -> Obj | None:
    found = None
    with suppress(InputError):
        bare = manifests.shaped({**configmap, "data": None, "binaryData": None}, ConfigMap, name)
        if bundles.is_bundle(bare):
            found = replace(bundles.unpack(bare), damage=bundles.DAMAGED)
            found = bundles.unpack(manifests.shaped(configmap, ConfigMap, name))
    return found


def _cut_down(document: dict[str, Any], name: str) -> tuple[AnyKind, Obj] | None:
    """The one place where a parsed document becomes the object that is kept."""
    group = document["apiVersion"].rpartition("/")[0]
    kind = kinds.kind_of(document["kind"], _OLD_GROUPS.get(group, group))
    if kind == kinds.CONFIG_MAP and (bundle := _bundle(document, name)):
        return kinds.BUNDLE, bundle
    if kind == kinds.SECRET and document.get("type") == kinds.TOKEN_TYPE:
        kind, document = kinds.TOKEN, document | {"apiVersion": f"{kinds.VIEWS}/v1", "kind": kinds.TOKEN.name}
    known = kind in kinds.JUDGED
    try:
        obj = manifests.shaped(document, kind.shape if known else Obj, name)
    except InputError:
        # What is left of a List that was cut off must not be dropped silently.
        if known or document["kind"].endswith("List") or "items" in document:
            raise
        # Reports and settings files look like objects, but have no name. Nothing is owned by those.
        return None
    if known and kind.namespaced and not obj.namespace:
        raise InputError(f"{name}: {obj.ref} has no namespace; add it, or save the dump with kubectl get")
    if known and not kind.namespaced:
        obj.metadata.namespace = None
    return kind, obj


class DumpSource:
    def __init__(self, paths: Sequence[str]) -> None:
        self._objects: dict[AnyKind, dict[Ref, Obj]] = {}
        self._headers: list[snapshot.Header] = []
        self._reader = DumpReader(_cut_down)
        for path in dict.fromkeys(paths):
            name = documents.display_name(path)
            try:
                self._load(path, name)
            except MemoryError:
                self._objects.clear()
                raise InputError(
                    f"{name}: does not fit in memory; allow more, or {_TAKE_A_SNAPSHOT}"
                ) from None

    def _load(self, path: str, name: str) -> None:
        reader, found = self._reader, False
        failures_before, unopened_before = len(reader.failures), len(reader.unopened)
        for file in reader.read(path):
            found = True
            for document in file.parsed:
                if isinstance(document, dict) and snapshot.HEADER_KEY in document:
                    self._headers.append(snapshot.parse_header(document[snapshot.HEADER_KEY], file.name))
            for kind, obj in file.objects:
                self._add(kind, obj, file.name)
        if found or any(map(_matters, reader.failures[failures_before:])):
            return
        if inner := reader.unopened[unopened_before:]:
            raise InputError(f"{inner[0]}: an archive within a dump is not opened; pass it to --from-file")
        raise InputError(f"{name}: holds no Kubernetes objects; save one with olm-gc snapshot")

    def _add(self, kind: AnyKind, obj: Obj, name: str) -> None:
        same_kind = self._objects.setdefault(kind, {})
        twin = same_kind.get(obj.ref)
        compared = twin and (kind in kinds.JUDGED or kind == kinds.NAMESPACE)
        same_kind[obj.ref] = _newer(twin, obj, name) if twin and compared else obj

    def _all(self, *among: AnyKind) -> Iterator[Obj]:
        return (obj for kind in among for obj in self._objects.get(kind, {}).values())

    def _covers(self, kind: AnyKind) -> bool:
        return (
            kind in self._objects
            or self._in_snapshot(kind)
            or any(_defines(crd, kind) for crd in self._all(kinds.CRD))
        )

    def _in_snapshot(self, kind: AnyKind) -> bool:
        return any(snapshot.key_of(kind) in header.read for header in self._headers)

    @cached_property
    def _occupied(self) -> set[str]:
        """The namespaces from which it holds an object."""
        return {obj.namespace for obj in self._all(*self._objects)} - {""}

    @cached_property
    def _owners(self) -> set[Owner]:
        return {owner for obj in self._all(*kinds.COLLECTED) for _, owner in marks.labelled_owners(obj)}

    @cached_property
    def _namespaces(self) -> set[str]:
        return self._occupied | {namespace.name for namespace in self._all(kinds.NAMESPACE)}

    @property
    def _of_some_namespaces(self) -> bool:
        """Whether its collector was limited to some namespaces. Every cluster has kube-system."""
        collection = self._reader.collection
        return collection.is_collected and (
            collection.chosen_by_name or CLUSTER_IDENTITY not in self._namespaces
        )

    def _uncovered(self, kind: AnyKind) -> Problem | None:
        """Why owners of this kind may exist although the dump does not hold them."""
        if self._in_snapshot(kind) or not self._covers(kind):
            return None
        # An empty name stands for an owner that may be in any namespace.
        wanted = {owner.namespace for owner in self._owners if owner.kind == kind and kind.namespaced}
        if wanted and not self._namespaces:
            return Problem(
                kind.plural, f"the dump holds no namespaced object, so no {kind.name}; {_TAKE_A_SNAPSHOT}"
            )
        skipped = self._reader.collection.skipped - self._occupied
        missed = {each for each in wanted if (each in skipped if each else skipped)}
        if self._of_some_namespaces:
            missed |= wanted - self._namespaces
        if not missed:
            return None
        where = series(sorted(missed - {""}), 3) or "another"
        cause = f"the dump is of some namespaces only, and a {kind.name} may be in {where}"
        return Problem(kind.plural, f"{cause}; {_TAKE_A_SNAPSHOT}")

    def _failed(self, kind: AnyKind) -> Problem | None:
        key = snapshot.key_of(kind)
        if problem := next((header.unread[key] for header in self._headers if key in header.unread), None):
            return problem
        failures = [failure for failure in self._reader.failures if _affects(failure, kind)]
        if not failures:
            return None
        # One that affects every kind is the same problem for all of them, so it is reported once.
        if general := next((failure for failure in failures if failure.affects is None), None):
            return Problem("dump", general.message)
        more = f" ({counted(len(failures) - 1, 'more file')} too)" if failures[1:] else ""
        return Problem(kind.plural, f"{failures[0].message}{more}")

    @property
    def warnings(self) -> list[str]:
        """What was left out, and what the dump lacks."""
        reader = self._reader
        unreadable = [failure.message for failure in reader.failures if not _matters(failure)]
        notes = [
            f"passed over {counted(len(files), noun)} {why}: {series(files, most)}"
            for files, noun, why, most in (
                (reader.without_objects, "file", "with no objects", 3),
                (unreadable, "failed read", "of no kind that olm-gc needs", 1),
                (reader.unopened, "archive", "within the dump", 3),
            )
            if files
        ]
        return notes if self._headers else [*notes, *self._lacks()]

    def _lacks(self) -> Iterator[str]:
        has_workloads = any(map(self._covers, kinds.WORKLOADS))
        lacking = {
            kind: guards
            for kind, guards in reads.weakened_by().items()
            if not (has_workloads if kind in kinds.WORKLOADS else self._covers(kind))
        }
        if lacking:
            what = sorted({"workloads" if kind in kinds.WORKLOADS else kind.plural for kind in lacking})
            weakened = [each for each in Reason if any(each in guards for guards in lacking.values())]
            yield (
                f"the dump has no {series(what)}; they count as empty, which weakens {series(weakened)}. "
                "olm-gc snapshot saves a whole dump"
            )
        if self._of_some_namespaces:
            yield "the dump is of some namespaces only, so operators and workloads in others are not seen"
        elif self._reader.collection.is_backup:
            yield "a Velero backup does not say what it excluded, so an excluded owner looks deleted"
        if _CLUSTER_ADMIN not in self._objects.get(kinds.CLUSTER_ROLE, {}):
            yield (
                "the dump holds hardly any RBAC, not even the ClusterRole cluster-admin, and most leftovers "
                f"are RBAC. A default must-gather or cluster-info dump leaves it out; {_TAKE_A_SNAPSHOT}"
            )

    async def begin(self) -> Cluster:
        groups = {group for header in self._headers for group in header.groups}
        groups |= {obj.name.partition(".")[2] for obj in self._all(kinds.CRD, kinds.API_SERVICE)}
        unknown = next((each.groups_problem for each in self._headers if each.groups_problem), None)
        unknown = unknown or self._failed(kinds.API_SERVICE)
        return Cluster(
            {},
            unknown or frozenset(groups),
            snapshot.stored_state(self._headers),
            from_dump=True,
            resources=snapshot.resources(self._headers),
        )

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        problem = self._failed(kind) or self._uncovered(kind)
        return Listing(list(self._all(kind)), self._covers(kind) or bool(problem), problem)


def _affects(failure: Failure, kind: AnyKind) -> bool:
    if failure.affects is None or not failure.affects.isdisjoint((kind.name, kind.resource)):
        return True
    # The plural of any other kind is not known, so a failure anywhere in its group counts.
    return kind not in kinds.JUDGED and any(name.endswith(f".{kind.group}") for name in failure.affects)


def _matters(failure: Failure) -> bool:
    return any(_affects(failure, kind) for kind in kinds.JUDGED if not kind.informational)


def _defines(crd: Obj, kind: AnyKind) -> bool:
    names = crd.spec.names if isinstance(crd, Crd) and crd.spec else None
    if kind in kinds.JUDGED:
        return crd.name == kind.resource
    return names is not None and (names.kind, crd.name.partition(".")[2]) == (kind.name, kind.group)


def _gist(obj: Obj) -> Any:
    """It without what a snapshot leaves out, or the order of its keys."""
    return snapshot.item(obj, Policy())


def _immaturity(obj: Obj) -> tuple[bool, bool, str]:
    version = obj.api_version.rpartition("/")[2]
    return "alpha" in version, "beta" in version, obj.api_version


def _newer(first: Obj, second: Obj, name: str) -> Obj:
    """The same object twice: the later version counts, whichever file came first."""
    if first.ref == (kinds.NAMESPACE.name, "", CLUSTER_IDENTITY) and len({first.uid, second.uid} - {""}) > 1:
        raise InputError(f"{name}: is from another cluster than an earlier dump; report on one at a time")
    if first.version.isdecimal() and second.version.isdecimal() and first.version != second.version:
        return max(first, second, key=lambda obj: (len(obj.version), obj.version))
    if first.api_version != second.api_version:
        # Velero can save an object in each version that is served.
        return min(first, second, key=_immaturity)
    if first.kind in (kinds.CRD.name, kinds.NAMESPACE.name) or _gist(first) == _gist(second):
        return first
    raise InputError(f"{name}: holds a second, different {second.ref} and neither is newer; keep one")
