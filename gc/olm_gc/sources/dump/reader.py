"""The objects in a dump's files, and a record of whatever could not be read."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any, Generic, NamedTuple, TypeVar

from olm_gc.files import bundles, documents, manifests
from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.sources.dump import archives, damage, layouts
from olm_gc.sources.dump.archives import Member
from olm_gc.sources.dump.pod_logs import without_logs

T = TypeVar("T")

# The text that shows a ConfigMap to be a bundle, or a Secret to be a token.
VIEW_SIGNS = {
    kinds.BUNDLE: bundles.PACKAGE.encode(),
    kinds.TOKEN: kinds.TOKEN_TYPE.encode(),
    kinds.PULL_SECRET: kinds.PULL_SECRET_TYPE.encode(),
}
# Files with these suffixes are read only if they start as kubectl's output does.
_MAYBE_SUFFIXES = ("", ".txt", ".out", ".dump")
_OBJECT_START = re.compile(r'\s*((\[\s*)?\{\s*"(kind|apiVersion)"|(---\s+)?apiVersion:)')


class Failure(NamedTuple):
    """A file that could not be read, or a list that the dump's collector could not get."""

    # Kinds' or resources' names. None if it may be any.
    affects: frozenset[str] | None
    message: str


class File(NamedTuple, Generic[T]):
    name: str
    # The documents at its top level.
    parsed: list[Any]
    objects: list[T]


class DumpReader(Generic[T]):
    """Reads files one at a time. `cut_down` turns each object into what is kept of it."""

    def __init__(self, cut_down: Callable[[dict[str, Any], str], Iterable[T]]) -> None:
        self._cut_down = cut_down
        self.failures: list[Failure] = []
        self.without_objects: list[str] = []
        self.unopened: list[str] = []
        self.collection = layouts.Collection()

    def read(self, path: str) -> Iterator[File[T]]:
        """A file given by name must be readable. One in a folder or an archive becomes a failure if not."""
        failed_twins: dict[str, Failure] = {}
        read_twins: set[str | None] = set()
        for member in archives.members(path):
            if not member.path:
                documents.check_size(member.size, member.name)
                with member.open() as stream:
                    yield from filter(None, [self._parse(member, stream)])
                continue
            twin = layouts.twin_key(member.path)
            if (twin and twin in read_twins) or (data := self._content(member)) is None:
                continue
            try:
                file = self._parse(member, io.BytesIO(data))
            except InputError as error:
                failure = Failure(_affected(member, data), str(error))
                if twin:
                    failed_twins[twin] = failure
                else:
                    self.failures.append(failure)
                continue
            read_twins.add(twin)
            if file:
                yield file
        self.failures += (failure for twin, failure in failed_twins.items() if twin not in read_twins)

    def _content(self, member: Member) -> bytes | None:
        """None for a file that is no part of a dump, such as a log. Held whole, in case it does not parse."""
        place = PurePosixPath(member.path.lower())
        # macOS adds a `._` file to an archive for each real one.
        if place.name.startswith("._"):
            return None
        if place.suffix in archives.SUFFIXES:
            self._skip_archive(member, place)
            return None
        certain = place.suffix in documents.SUFFIXES or layouts.resource_at(member.path)
        if not (certain or (place.suffix in _MAYBE_SUFFIXES and member.size)):
            return None
        with member.open() as stream:
            head = stream.read(512)
            if not (certain or _OBJECT_START.match(_roughly(head))):
                return None
            documents.check_size(member.size, member.name)
            return documents.read_rest(stream, member.name, head)

    def _skip_archive(self, member: Member, place: PurePosixPath) -> None:
        """Those inside a must-gather hold logs, and anonymised copies that would contradict its objects."""
        if ".log" in place.suffixes:
            return
        if resource := layouts.resource_named(member.path):
            message = f"{member.name}: an archive within a dump is not opened; unpack it"
            self.failures.append(Failure(frozenset([resource]), message))
        else:
            self.unopened.append(member.name)

    def _parse(self, member: Member, stream: IO[bytes]) -> File[T] | None:
        name, path = member.name, member.path
        kept: list[T] = []
        by_rancher = layouts.is_ranchers(path)

        def cut_down(document: dict[str, Any]) -> Iterable[T]:
            return self._cut_down(layouts.without_null_strings(document) if by_rancher else document, name)

        def take(entry: Any) -> Any:
            if not manifests.is_object(entry):
                return manifests.packed(entry)
            kept.extend(cut_down(entry))
            return manifests.TAKEN

        parsed = documents.parse_chunks(without_logs(documents.decoded(stream, name), name), name, take)
        if layouts.is_error_log(path):
            message = (
                f"{name}: says that a list failed; fix the cause that it gives, and collect the bundle again"
            )
            if failed := frozenset(layouts.failed_lists(path, next(iter(parsed), None))):
                self.failures.append(Failure(failed, message))
            return None
        for document in parsed:
            match document:
                case {"metadata": {"continue": layouts.RANCHER_EMPTY}}:
                    del document["metadata"]["continue"]
        self.collection.note(path, parsed)
        inherited = layouts.type_at(path)
        if path and not (parsed and inherited) and not manifests.has_objects(parsed):
            # A failed `kubectl get csv > csv.yaml` leaves an empty file, or one with only the error.
            stream.seek(0)
            text = _roughly(stream.read(512)).strip().lower()
            if _named(path) and text != "null" and (not parsed or text.startswith("error")):
                raise InputError(f"{name}: holds no list, as after a failed export; save it again")
            self.without_objects.append(name)
            return None
        found = manifests.objects_in(parsed, name, inherited)
        kept += (obj for document in found for obj in cut_down(document))
        return File(name, parsed, kept) if parsed else None


def _named(path: str) -> str | None:
    return layouts.resource_at(path) or layouts.resource_named(path)


def _affected(member: Member, data: bytes) -> frozenset[str] | None:
    path, text = member.path, _roughly(data).encode()
    if layouts.is_error_log(path):
        return frozenset(layouts.failed_lists(path, ["unreadable"]))
    resource = layouts.resource_at(path)
    held = {resource} if resource else damage.kinds_in(text, path)
    if held is None:
        return None
    held = held or set(filter(None, [layouts.resource_named(path)]))
    for view, sign in VIEW_SIGNS.items():
        if held & {view.served_as.name, view.resource} and (sign in text or damage.is_cut_list(text)):
            held.add(view.name)
    return frozenset(held)


def _roughly(data: bytes) -> str:
    """The text of a file that may be damaged, or of its start."""
    return data.decode(json.detect_encoding(data), "replace")
