"""Cutting an unpacked bundle's ConfigMap down to its package, its CSV and the objects that it ships."""

import base64
import json
import re
import textwrap
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from olm_gc.files import documents
from olm_gc.judge.packages.bundles import content_digest, mark_digest
from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.model.manager_marks import MANAGER_MARKS, matches
from olm_gc.model.objects import ConfigMap, Meta, Obj
from olm_gc.model.olm import Bundle, Manifest, Strategy

PACKAGE = "operators.operatorframework.io.bundle.package.v1"
MAX_UNZIPPED = 32 * 2**20
# A manifest's kind and metadata come first. The rest, mostly a CRD's schema, need not be unzipped.
_HEAD = 16 * 2**10
_DEEPEST = 200
_RBAC = {kind.name: kind for kind in (*kinds.ROLES, *kinds.BINDINGS)}
_LATER_DOCUMENTS = re.compile(r"^---(\s|$)", re.MULTILINE)
# The key, and the lines below it that are blank, indented further, or items of its list.
_DEPLOYMENTS = re.compile(r"^( +)deployments: *\r?\n(?:(?:\1[- ].*| *\r?)\n)+", re.MULTILINE)
_UNACCOUNTED = "so olm-gc cannot tell what its CSV ships"
DAMAGED = f"is damaged and was skipped, {_UNACCOUNTED}"

# Gives up to that many of a file's first bytes, as text.
_File = Callable[[int], str]


class _TooLargeError(Exception):
    pass


@dataclass
class _Head:
    kind: str = ""
    name: str = ""
    marks: list[str] = field(default_factory=list)
    # Whether the text reached past the kind and the metadata, so that neither can be cut short.
    whole: bool = False

    def note(self, path: list[str | None], value: str) -> None:
        match path:
            case ["kind"]:
                self.kind = value
            case ["metadata", "name"]:
                self.name = value
            case ["metadata", "labels" | "annotations", str(key)]:
                if any(matches(mark.key, key) for mark in MANAGER_MARKS):
                    self.marks.append(mark_digest(key, value))


def _scan(text: str) -> _Head:
    """Read the first document's events only as far as its kind and metadata."""
    head = _Head()
    # For each open collection: the key whose value comes next, None before a key, or "" in a sequence.
    path: list[str | None] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.DocumentEndEvent) or len(path) > _DEEPEST:
            break
        if isinstance(event, yaml.CollectionStartEvent):
            path.append(None if isinstance(event, yaml.MappingStartEvent) else "")
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            path.pop()
        elif isinstance(event, yaml.ScalarEvent) and path[-1:] == [None]:
            path[-1] = event.value or " "
            if len(path) == 1 and head.kind and head.name:
                head.whole = True
                break
            continue
        elif isinstance(event, yaml.ScalarEvent):
            head.note(path, event.value)
        if path and path[-1]:
            path[-1] = None
    return head


def _first_document(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return json.JSONDecoder().raw_decode(text.lstrip())[0]
    found = (documents.parse(part, "a manifest") for part in _LATER_DOCUMENTS.split(text))
    return next(filter(None, found), [])[0]


def _whole_head(text: str) -> _Head:
    with suppress(yaml.YAMLError):
        if (head := _scan(text)).kind and head.name:
            return head
    if not text.strip():
        return _Head()
    # An alias, a merge key or an escape that only JSON has takes a real parse.
    try:
        document = _first_document(text)
        return _Head(str(document["kind"]), str(document["metadata"]["name"]))
    except (InputError, ValueError, LookupError, TypeError, RecursionError):
        raise yaml.YAMLError from None


def _manifest(file: _File) -> Manifest:
    head = _Head()
    with suppress(yaml.YAMLError):
        head = _scan(file(_HEAD))
    if not head.whole:
        head = _whole_head(file(MAX_UNZIPPED))
    digest = ""
    if kind := _RBAC.get(head.kind):
        # If its content cannot be read, it still ships the name, and equals no object.
        digest = "unreadable"
        with suppress(InputError, ValueError, LookupError, TypeError, RecursionError, msgspec.MsgspecError):
            document = _first_document(file(MAX_UNZIPPED)) | {"metadata": {"name": head.name}}
            digest = content_digest(msgspec.json.decode(msgspec.json.encode(document), type=kind.shape))
    return Manifest(head.kind, head.name, digest, tuple(head.marks))


def _strategy(file: _File) -> Strategy:
    """A CSV is mostly descriptions and rules, so only its deployments are parsed, if they can be cut out."""
    text = file(MAX_UNZIPPED)
    with suppress(InputError, ValueError, LookupError, TypeError, RecursionError, msgspec.MsgspecError):
        blocks = [found[0] for found in _DEPLOYMENTS.finditer(text)]
        if len(blocks) == 1:
            strategy = _first_document(textwrap.dedent(blocks[0]))
        else:
            strategy = _first_document(text)["spec"]["install"]["spec"]
        return msgspec.json.decode(msgspec.json.encode(strategy), type=Strategy)
    return Strategy()


def _zipped_files(contents: list[bytes]) -> list[_File]:
    zipped = [base64.b64decode(content) for content in contents]
    # gzip ends with the unzipped size. That may lie, so what is really unzipped is counted too.
    if sum(int.from_bytes(payload[-4:], "little") for payload in zipped) > MAX_UNZIPPED:
        raise _TooLargeError
    left = 2 * MAX_UNZIPPED

    def opened(data: bytes) -> _File:
        def read(size: int) -> str:
            nonlocal left
            unzipper = zlib.decompressobj(wbits=31)
            text = unzipper.decompress(data, size)
            left -= len(text)
            if left < 0 or not (unzipper.eof or len(text) == size < MAX_UNZIPPED):
                raise _TooLargeError
            return text.decode("utf-8-sig", "ignore")

        return read

    return list(map(opened, zipped))


def _plain_file(text: str) -> _File:
    return lambda size: text[:size]


def is_bundle(configmap: Obj) -> bool:
    return bool(configmap.annotations.get(PACKAGE))


def unpack(configmap: ConfigMap) -> Bundle:
    """Never raises: what cannot be read becomes the bundle's `damage`."""
    old = configmap.metadata
    metadata = Meta(old.name, old.namespace, old.uid, old.resource_version, old.creation_timestamp)
    bundle = Bundle(
        metadata, f"{kinds.VIEWS}/v1", kinds.BUNDLE.name, configmap.annotations.get(PACKAGE) or ""
    )
    found = []
    try:
        zipped = _zipped_files(list((configmap.binary_data or {}).values()))
        for file in (*zipped, *map(_plain_file, (configmap.data or {}).values())):
            try:
                found.append(_manifest(file))
                if found[-1].kind == kinds.CSV.name and not bundle.programs:
                    strategy = _strategy(file)
                    bundle.programs, bundle.aliases = tuple(strategy.programs), tuple(strategy.aliases)
            except yaml.YAMLError:
                # OLM skips such a file too, but its parser may accept what this one does not.
                bundle.damage = f"has a file that cannot be parsed, {_UNACCOUNTED}"
    except _TooLargeError:
        limit = f"the limit of {MAX_UNZIPPED >> 20} MiB"
        return replace(bundle, damage=f"is cut off, or unzips past {limit}, and was skipped, {_UNACCOUNTED}")
    except (ValueError, zlib.error):
        return replace(bundle, damage=DAMAGED)
    bundle.csv = next((manifest.name for manifest in found if manifest.kind == kinds.CSV.name), "")
    if found and not bundle.csv:
        bundle.damage = f"has no CSV and was skipped, {_UNACCOUNTED}"
    bundle.manifests = tuple(
        manifest for manifest in found if bundle.csv and manifest.name and manifest.kind in kinds.WAVE
    )
    return bundle
