"""YAML and JSON as people save it, within stated limits."""

import codecs
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import yaml

from olm_gc.files import json_reader, yaml_reader
from olm_gc.files.json_reader import JsonObject
from olm_gc.files.limits import MAX_BYTES, MAX_DEPTH, TOO_DEEP, MalformedError
from olm_gc.model.errors import InputError

CHUNK_BYTES = 2**18
_HEAD = 4096
STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")

# YAML would read JSON too, but ten times more slowly, and not several values in a row.
_JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*["}]|\]|\[\s*\[)')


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
        raise InputError(
            f"cannot read {name}: {error.strerror}; check the path and its permissions"
        ) from None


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


def decoded(file: IO[bytes], name: str) -> Iterator[str]:
    """Its text, in chunks. A byte that is no text is escaped, and refused only if it reaches a parser."""
    chunks = iter(partial(file.read, CHUNK_BYTES), b"")
    head, size = next(chunks, b""), 0
    decoder = codecs.getincrementaldecoder(json.detect_encoding(head))("surrogateescape")
    with _explained(name):
        for chunk in chain([head], chunks):
            check_size(size := size + len(chunk), name)
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True)


def _only_text(chunks: Iterable[str]) -> Iterator[str]:
    for chunk in filter(None, chunks):
        if not chunk.isascii():
            # This raises for an escaped byte.
            chunk.encode()
        yield chunk


def read_text(path: str | Path) -> str:
    name = display_name(path)
    with opened(path) as file, _explained(name):
        if path != STDIN:
            check_size(Path(path).stat().st_size, name)
        return "".join(_only_text(decoded(file, name)))


def parse(
    text: str, name: str, json_object: JsonObject | None = None, yaml_depth: int = MAX_DEPTH
) -> list[Any]:
    """Every document that is not empty. `json_object` makes each JSON object from its keys and values."""
    return parse_chunks(
        [text], name, lambda entry: entry, json_object or partial(_with_distinct_keys, name), yaml_depth
    )


def _with_distinct_keys(name: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule, that the last one counts, would drop the first of two lists of excludes."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise InputError(f"{name}: the key {key[:60]!r} is repeated; keep one")
        values[key] = value
    return values


def parse_chunks(
    chunks: Iterable[str],
    name: str,
    pack: Callable[[Any], Any],
    json_object: JsonObject | None = None,
    yaml_depth: int = MAX_DEPTH,
) -> list[Any]:
    """As `parse`, for a large file: `pack` replaces each entry of a List or an array as it is read."""
    with _explained(name):
        text = _only_text(chunks)
        head = ""
        while len(head) < _HEAD and (chunk := next(text, "")):
            head += chunk
        text = chain([head], text)
        is_json = _JSON_START.match(head)
        documents = (
            json_reader.load_all(text, pack, json_object)
            if is_json
            else yaml_reader.load_all(text, pack, yaml_depth)
        )
        return [document for document in documents if document is not None]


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
    except MalformedError as error:
        raise _malformed(name, error) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        raise _malformed(name, MalformedError(line, column, error.problem or "not YAML")) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{name}: byte {error.position}: {error.reason}; save it as UTF-8 text") from None
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise InputError(f"{name}: is not {error.encoding} text throughout; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}; check that it is the right file") from None
    except ValueError:
        raise InputError(f"{name}: a number cannot be read; put it in quotes") from None


def _malformed(name: str, error: MalformedError) -> InputError:
    return InputError(f"{name}: {error}; fix it, or save it again if cut off")


def walk(folder: Path) -> list[Path]:
    """Every file below a folder. A folder that cannot be listed is an error, not an empty one."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; check its permissions")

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
