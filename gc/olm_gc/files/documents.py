"""YAML and JSON as people save it, within stated limits."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import yaml
from msgspec import Raw

from olm_gc.files import yaml_reader
from olm_gc.files.yaml_reader import MAX_DEPTH, TOO_DEEP
from olm_gc.model.errors import InputError

MAX_BYTES = 2**30
CHUNK_BYTES = 2**20
STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")

JsonObject = Callable[[list[tuple[str, Any]]], dict[str, Any]]

_JSON_START = re.compile(rb'\s*(\[\s*)*(\{\s*["}]|\]|\[\s*\[)')
_SPACE = re.compile(r"[\s\ufeff]*")
_TOP_LEVEL: msgspec.json.Decoder[dict[str, Raw] | list[Raw]] = msgspec.json.Decoder(
    dict[str, Raw] | list[Raw]
)


class _Dumper(yaml.CSafeDumper):
    """Also quotes what only kubectl would take for a boolean or a number, such as `y` and `1e3`."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"([yYnN]|[-+]?\.?\d[\w.+-]*)$"), list("yYnN+-.0123456789")
)


def to_yaml(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=4096)


def display_name(path: str | Path) -> str:
    return "standard input" if path == STDIN else str(path)


@contextmanager
def opened(path: str | Path) -> Iterator[IO[bytes]]:
    try:
        if path == STDIN:
            yield sys.stdin.buffer
        else:
            with Path(path).open("rb") as file:
                yield file
    except OSError as error:
        name = display_name(path)
        raise InputError(f"cannot read {name}: {error.strerror}; check the path and its rights") from None


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_BYTES >> 30} GiB; split it into files")


def read_rest(file: IO[bytes], name: str, head: bytes = b"") -> bytes:
    """In chunks, since one `read(MAX_BYTES)` reserves that much memory however small the file is."""
    data = io.BytesIO()
    data.write(head)
    while chunk := file.read(CHUNK_BYTES):
        data.write(chunk)
        check_size(data.tell(), name)
    return data.getvalue()


def read_text(path: str | Path) -> str:
    name = display_name(path)
    with opened(path) as file:
        if path != STDIN:
            check_size(Path(path).stat().st_size, name)
        data = read_rest(file, name)
    with _explained(name):
        return data.decode(json.detect_encoding(data))


def as_utf8(data: bytes, name: str, errors: str = "strict") -> bytes:
    """UTF-8 is left for the parsers to check: decoded, one emoji makes a whole file four times as large."""
    encoding = json.detect_encoding(data)
    with _explained(name):
        return data if encoding == "utf-8" else data.decode(encoding, errors).encode()


def parse(text: str, name: str, json_object: JsonObject | None = None) -> list[Any]:
    """Every document that is not empty. `json_object` makes each JSON object from its keys and values."""
    with _explained(name):
        data = text.encode(errors="surrogatepass")
        documents = list(
            _json_values(text, json_object) if _JSON_START.match(data) else yaml_reader.load_all(data)
        )
        _check_depth(documents)
    return [document for document in documents if document is not None]


def parse_packed(data: bytes, name: str) -> list[Any]:
    """As `parse`, for large UTF-8 files: each entry of a List or an array stays JSON until `unpack`."""
    if _JSON_START.match(data):
        # The standard library is slower, but it tells the line of an error, and accepts a little more.
        with suppress(msgspec.MsgspecError, ValueError, RecursionError):
            return [_with_packed_items(document, name) for document in _TOP_LEVEL.decode_lines(data)]
        with _explained(name):
            return parse(data.decode(), name)
    with _explained(name):
        return [document for document in yaml_reader.load_all(data, _pack) if document is not None]


def _pack(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))


def _with_packed_items(document: dict[str, Raw] | list[Raw], name: str) -> Any:
    if isinstance(document, list):
        return document
    return {
        key: _TOP_LEVEL.decode(value) if key == "items" and _is_array(value) else unpack(value, name)
        for key, value in document.items()
    }


def _is_array(value: Raw) -> bool:
    return memoryview(value)[0] == ord("[")


def unpack(entry: Any, name: str) -> Any:
    if not isinstance(entry, Raw):
        return entry
    data = bytes(entry)
    with _explained(name):
        value = msgspec.json.decode(data)
        # Counting brackets is far quicker than walking, and rules most objects out.
        if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
            _check_depth([value])
    return value


def read_mapping(path: str | Path, what: str) -> dict[str, Any]:
    """The one mapping that a file holds. An empty file is an empty mapping."""
    name = display_name(path)
    return only_mapping(parse(read_text(path), name), name, what)


def only_mapping(documents: list[Any], name: str, what: str) -> dict[str, Any]:
    documents = documents or [{}]
    if len(documents) > 1:
        raise InputError(f"{name}: holds {len(documents)} documents, and {what} is one; merge them")
    if not isinstance(documents[0], dict):
        raise InputError(f"{name}: is not {what}, which has keys and values; check that it is the right file")
    return documents[0]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns a parser's error into one line, which gives a position and quotes nothing: it may be a token."""
    try:
        yield
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise _malformed(name, error.lineno, error.colno, cause) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        raise _malformed(name, line, column, error.problem or "not YAML") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{name}: byte {error.position}: {error.reason}; save it as UTF-8 text") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: is not {error.encoding} text throughout; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}; check that it is the right file") from None
    except (ValueError, msgspec.MsgspecError):
        raise InputError(f"{name}: a number cannot be read; put it in quotes") from None


def _malformed(name: str, line: int, column: int, cause: str) -> InputError:
    return InputError(f"{name}: line {line}, column {column}: {cause}; fix it, or save it again if cut off")


def _json_values(text: str, json_object: JsonObject | None) -> Iterator[Any]:
    """Several values in a row are what `kubectl get -o json >> file` leaves."""
    decoder, position = json.JSONDecoder(object_pairs_hook=json_object), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise RecursionError


def walk(folder: Path) -> list[Path]:
    """Every file below a folder. A folder that cannot be listed is an error, not an empty one."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; check its rights")

    found: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        # Links can lead to one folder twice, or in a circle.
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        found += (path for name in names if not (path := Path(parent, name)).is_fifo())
    return sorted(found)


def files_in(folder: Path) -> list[Path]:
    """Every YAML and JSON file below a folder."""
    return [path for path in walk(folder) if path.suffix.lower() in SUFFIXES]
