"""Files as a cluster: kubectl's output, snapshots, must-gathers, support bundles and Velero backups."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from olm_gc.files import documents
from olm_gc.judge.guards.dependents import SEARCHED
from olm_gc.judge.needs import plan
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Problem, Scopes
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.text import counted, series
from olm_gc.sources.dump import snapshot
from olm_gc.sources.dump.coverage import TAKE_A_SNAPSHOT, Coverage
from olm_gc.sources.dump.objects import JUDGED, cut_down, newer
from olm_gc.sources.dump.reader import VIEW_SIGNS, DumpReader, Failure


class DumpSource:
    def __init__(self, paths: Sequence[str]) -> None:
        self._objects: dict[AnyKind, dict[Ref, Obj]] = {}
        self._headers: list[snapshot.Header] = []
        self._reader = DumpReader(cut_down)
        self._coverage = Coverage(self._objects, self._reader.collection)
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
        same_kind[obj.ref] = newer(twin, obj, name) if twin and kind in JUDGED else obj

    def _all(self, *among: AnyKind) -> Iterator[Obj]:
        return (obj for kind in among for obj in self._objects.get(kind, {}).values())

    def _covers(self, kind: AnyKind) -> bool:
        return self._coverage.shows(kind) or self._in_snapshot(kind)

    @cached_property
    def _read_by_snapshots(self) -> set[str]:
        return {key for header in self._headers for key in header.read}

    def _in_snapshot(self, kind: AnyKind) -> bool:
        return snapshot.key_of(kind) in self._read_by_snapshots

    def _uncovered(self, kind: AnyKind) -> Problem | None:
        if self._in_snapshot(kind) or not (cause := self._coverage.why_partial(kind)):
            return None
        missing = f"a missing {kind.served_as.name} may still exist"
        return Problem(kind.plural, f"{cause}, so {missing}; {TAKE_A_SNAPSHOT}")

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
        return notes if self._headers else [*notes, *self._lacks(), *self._coverage.warnings()]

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
            weakened = [reason for reason in Reason if any(reason in guards for guards in lacking.values())]
            yield (
                f"the dump has no {series(what)}; they count as empty, which weakens {series(weakened)}. "
                "olm-gc snapshot saves a whole dump"
            )

    def contents(self, namespaces: Collection[str]) -> list[Ref]:
        """What it holds of these namespaces."""
        real = (kind for kind in self._objects if kind.group != kinds.VIEWS and kind.name != kinds.EVENT.name)
        return sorted({obj.ref for obj in self._all(*real) if obj.namespace in namespaces})

    async def begin(self) -> Cluster:
        groups = {group for header in self._headers for group in header.groups}
        groups |= {obj.name.partition(".")[2] for obj in self._all(kinds.CRD, kinds.API_SERVICE)}
        unknown = next((header.groups_problem for header in self._headers if header.groups_problem), None)
        unknown = unknown or self._failed(kinds.API_SERVICE)
        return Cluster(
            {},
            unknown or frozenset(groups),
            snapshot.stored_state(self._headers),
            from_dump=True,
            resources=snapshot.resources(self._headers),
        )

    async def read(self, kind: AnyKind, scopes: Scopes | None) -> Listing[Any]:
        others = (other for other in self._objects if not (other in SEARCHED or other.view_of))
        items, covered = (
            list(self._all(*(others if kind == kinds.ALL_OTHER_KINDS else [kind]))),
            self._covers(kind),
        )
        if problem := self._failed(kind):
            return Listing(items, problem=problem)
        key = snapshot.key_of(kind)
        denied = frozenset(namespace for header in self._headers for namespace in header.denied.get(key, ()))
        if denied and not self._in_snapshot(kind):
            return Listing(items, denied=denied)
        uncovered = self._uncovered(kind) if covered else None
        return Listing(items, served=covered and not uncovered, uncovered=uncovered)


def _affects(failure: Failure, kind: AnyKind) -> bool:
    # Few ConfigMaps are bundles and few Secrets are tokens, so a failure says if it may have held any.
    names = (kind.name,) if kind in VIEW_SIGNS else (kind.served_as.name, kind.resource)
    if failure.affects is None or not failure.affects.isdisjoint(names):
        return True
    # The plural of any other kind may not be known, so a failure anywhere in its group counts.
    return kind not in JUDGED and any(name.endswith(f".{kind.group}") for name in failure.affects)


def _matters(failure: Failure) -> bool:
    return any(_affects(failure, kind) for kind in kinds.JUDGED if not kind.informational)
