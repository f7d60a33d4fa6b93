"""Files as a cluster: kubectl's output, snapshots, must-gathers, support bundles and Velero backups."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from olm_gc.files import documents
from olm_gc.judge import marks
from olm_gc.judge.reads import plan
from olm_gc.judge.reads.permissions import CLUSTER_IDENTITY
from olm_gc.model import kinds
from olm_gc.model.backends import Crd, HasBackend
from olm_gc.model.cluster import Cluster, Listing, Problem, Scopes
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, Ref
from olm_gc.model.text import counted, series
from olm_gc.sources.dump import snapshot
from olm_gc.sources.dump.objects import cut_down, newer
from olm_gc.sources.dump.reader import VIEW_SIGNS, DumpReader, Failure

_TAKE_A_SNAPSHOT = "take a whole dump with: olm-gc snapshot > dump.json"
# Every cluster has it, so a dump without it left RBAC out.
_CLUSTER_ADMIN = Ref(kinds.CLUSTER_ROLE.name, "", "cluster-admin")
# A default must-gather holds only those of these that OpenShift's own components name.
_SAMPLED = (*kinds.ROLES, kinds.SERVICE_ACCOUNT, kinds.SERVICE)
# The namespace of an owner that may be in any.
_ANYWHERE = ""


class DumpSource:
    def __init__(self, paths: Sequence[str]) -> None:
        self._objects: dict[AnyKind, dict[Ref, Obj]] = {}
        self._headers: list[snapshot.Header] = []
        self._reader = DumpReader(cut_down)
        for path in dict.fromkeys(paths):
            name = documents.display_name(path)
            try:
                self._load(path, name)
            except MemoryError:
                self._objects.clear()
                raise InputError(
                    f"{name}: does not fit in memory; allow more, or use the smaller olm-gc snapshot"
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
        same_kind[obj.ref] = newer(twin, obj, name) if twin and kind in kinds.JUDGED else obj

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
    def _namespaces(self) -> set[str]:
        return self._occupied | {namespace.name for namespace in self._all(kinds.NAMESPACE)}

    @property
    def _of_some_namespaces(self) -> bool:
        """Whether its collector was limited to some namespaces. Every cluster has kube-system."""
        collection = self._reader.collection
        return collection.is_collected and (
            collection.chosen_by_name or CLUSTER_IDENTITY not in self._namespaces
        )

    @cached_property
    def _skipped(self) -> set[str]:
        return self._reader.collection.skipped - self._occupied

    @cached_property
    def _named(self) -> set[str]:
        """The namespaces that its objects point to."""
        return {each for obj in self._all(*kinds.COLLECTED, kinds.CRD) for each in _namespaces_named(obj)}

    @cached_property
    def _missed(self) -> set[str]:
        """The namespaces that its objects point to, but that its collector left out."""
        left_out = self._named - self._namespaces if self._of_some_namespaces else set()
        return left_out | (self._named & {*self._skipped, _ANYWHERE})

    def _is_namespaced(self, kind: AnyKind) -> bool:
        if kinds.BY_NAME.get(kind.name) == kind:
            return kind.namespaced
        specs = (crd.spec for crd in self._all(kinds.CRD) if isinstance(crd, Crd) and _defines(crd, kind))
        return not any(spec and spec.scope == "Cluster" for spec in specs)

    @property
    def _lacks_rbac(self) -> bool:
        return _CLUSTER_ADMIN not in self._objects.get(kinds.CLUSTER_ROLE, {})

    def _why_partial(self, kind: AnyKind) -> str | None:
        """Why it may hold only some of a kind's objects."""
        if kind in _SAMPLED and self._reader.collection.is_must_gather and self._lacks_rbac:
            return f"a must-gather holds only some {kind.plural}"
        limited = self._of_some_namespaces or self._skipped
        if (self._occupied and not limited) or not self._is_namespaced(kind):
            return None
        if not self._occupied:
            return "the dump holds no namespaced object"
        # An owner of any other kind is named by a configured mark, which may point to any namespace.
        if self._missed or kind not in kinds.JUDGED:
            where = series(sorted(self._missed - {_ANYWHERE}), 3) or "the others"
            return f"the dump is of some namespaces only and lacks {where}"
        return None

    def _uncovered(self, kind: AnyKind) -> Problem | None:
        if self._in_snapshot(kind) or not (cause := self._why_partial(kind)):
            return None
        missing = f"a missing {kind.served_as.name} may still exist"
        return Problem(kind.plural, f"{cause}, so {missing}; {_TAKE_A_SNAPSHOT}")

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
            f"skipped {counted(len(files), noun)} {why}: {series(files, most)}"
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
            for kind, guards in plan.weakened_by().items()
            if not (has_workloads if kind in kinds.WORKLOADS else self._covers(kind))
        }
        # Most clusters have no Velero, which a dump shows by holding CRDs but not Velero's.
        if self._covers(kinds.CRD):
            lacking.pop(kinds.RESTORE, None)
        if lacking:
            what = sorted({"workloads" if kind in kinds.WORKLOADS else kind.plural for kind in lacking})
            weakened = [each for each in Reason if any(each in guards for guards in lacking.values())]
            yield (
                f"the dump has no {series(what)}; they count as empty, which weakens {series(weakened)}. "
                "olm-gc snapshot saves a whole dump"
            )
        if self._of_some_namespaces or self._skipped:
            yield "the dump is of some namespaces only, so operators and workloads in others are not seen"
        elif self._reader.collection.is_backup:
            yield "a Velero backup does not say what it excluded, so an excluded owner looks deleted"
        elif self._reader.collection.is_must_gather and (
            absent := sorted(self._named - self._namespaces - {_ANYWHERE})
        ):
            yield (
                f"the must-gather lacks {counted(len(absent), 'namespace')} that its objects point to "
                f"({series(absent, 3)}); if it left them out, their running operators look uninstalled"
            )
        if self._lacks_rbac:
            yield (
                "the dump holds hardly any RBAC, not even the ClusterRole cluster-admin, and most leftovers "
                f"are RBAC. A default must-gather or cluster-info dump leaves it out; {_TAKE_A_SNAPSHOT}"
            )

    def contents(self, namespaces: Collection[str]) -> list[Ref]:
        """What it holds of these namespaces."""
        real = (kind for kind in self._objects if kind.group != kinds.VIEWS and kind.name != kinds.EVENT.name)
        return sorted({obj.ref for obj in self._all(*real) if obj.namespace in namespaces})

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
        items, covered = list(self._all(kind)), self._covers(kind)
        if problem := self._failed(kind):
            return Listing(items, problem=problem)
        uncovered = self._uncovered(kind) if covered else None
        return Listing(items, served=covered and not uncovered, uncovered=uncovered)


def _namespaces_named(obj: Obj) -> Iterator[str]:
    """Where its owners, backends and operator would be."""
    yield from (owner.namespace for _, owner in marks.labelled_owners(obj) if owner.kind.namespaced)
    yield from (namespace for namespace, _ in marks.homes_in_labels(obj))
    if not obj.namespace and any(map(marks.names_csv, obj.references)):
        yield _ANYWHERE
    if isinstance(obj, Binding) and marks.is_managed(obj):
        yield from (account.namespace for account in obj.accounts)
    if isinstance(obj, HasBackend):
        yield from (backend.namespace for backend in obj.backends if backend)


def _affects(failure: Failure, kind: AnyKind) -> bool:
    # Few ConfigMaps are bundles and few Secrets are tokens, so a failure says if it may have held any.
    names = (kind.name,) if kind in VIEW_SIGNS else (kind.served_as.name, kind.resource)
    if failure.affects is None or not failure.affects.isdisjoint(names):
        return True
    # The plural of any other kind may not be known, so a failure anywhere in its group counts.
    return kind not in kinds.JUDGED and any(name.endswith(f".{kind.group}") for name in failure.affects)


def _matters(failure: Failure) -> bool:
    return any(_affects(failure, kind) for kind in kinds.JUDGED if not kind.informational)


def _defines(crd: Obj, kind: AnyKind) -> bool:
    names = crd.spec.names if isinstance(crd, Crd) and crd.spec else None
    if kind in kinds.JUDGED:
        return crd.name == kind.resource
    return names is not None and (names.kind, crd.name.partition(".")[2]) == (kind.name, kind.group)
