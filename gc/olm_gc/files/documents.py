"""YAML and JSON as people save it, within stated limits."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from olm_gc.model.errors import InputError

MAX_BYTES = 2**30
MAX_DEPTH = 200
MAX_ALIASED_NODES = 100_000
STDIN = "-"

_JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*["}]|\]|\[\s*\[)')
_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which no Kubernetes object is"


class NotTextError(InputError):
    def __init__(self, message: str, legible: str) -> None:
        super().__init__(message)
        self.legible = legible


class _Loader(yaml.CSafeLoader):
    """Reads dates and a bare `=` as text, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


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


def read_text(path: str | Path) -> str:
    name = display_name(path)
    too_large = InputError(f"{name}: larger than the limit of {MAX_BYTES >> 30} GiB; split it into files")
    try:
        if path == STDIN:
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        elif Path(path).stat().st_size > MAX_BYTES:
            raise too_large
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise too_large
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path and its rights") from None
    except UnicodeDecodeError as error:
        raise NotTextError(
            f"{name}: byte {error.start} is not {error.encoding} text; unpack the file or save it as UTF-8",
            error.object.decode(error.encoding, "replace"),
        ) from None


def parse(text: str, name: str) -> list[Any]:
    """Every document that is not empty. Errors give a position and quote nothing, since it may be a token."""
    try:
        if _JSON_START.match(text):
            documents = list(_json_values(text))
        else:
            _check_yaml(text)
            documents = list(yaml.load_all(text, _Loader))
        _check_depth(documents)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise _malformed(name, error.lineno, error.colno, cause) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        raise _malformed(name, line, column, error.problem or "not YAML") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{name}: byte {error.position}: {error.reason}; save it as text") from None
    except RecursionError:
        raise InputError(f"{name}: {_TOO_DEEP}; check that it is the right file") from None
    except (ValueError, KeyError):
        raise InputError(f"{name}: a number or tagged value cannot be read; put it in quotes") from None
    return [document for document in documents if document is not None]


def read_mapping(path: str | Path, what: str) -> dict[str, Any]:
    """The one mapping that a file holds. An empty file is an empty mapping."""
    name = display_name(path)
    documents = parse(read_text(path), name) or [{}]
    if len(documents) > 1:
        raise InputError(f"{name}: holds {len(documents)} documents, and {what} is one; merge them")
    if not isinstance(documents[0], dict):
        raise InputError(f"{name}: is not {what}, which has keys and values; check that it is the right file")
    return documents[0]


def _malformed(name: str, line: int, column: int, cause: str) -> InputError:
    return InputError(f"{name}: line {line}, column {column}: {cause}; fix it, or save it again if cut off")


def _json_values(text: str) -> Iterator[Any]:
    """Several values in a row are what `kubectl get -o json >> file` leaves."""
    decoder, position = json.JSONDecoder(), 0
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
    if level:
        raise RecursionError


@dataclass
class _Open:
    """A collection whose end the parser has not reached."""

    anchor: str | None = None
    keys: set[str] | None = None
    children: int = 0
    size: int = 1


def _check_yaml(text: str) -> None:
    """Refuse deep nesting, alias bombs and repeated keys from the event stream, before anything is built."""
    stack, sizes, aliased = [_Open()], dict[str | None, int](), 0
    for event in yaml.parse(text, _Loader):
        parent, size = stack[-1], 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 64
            if parent.keys is not None and parent.children % 2 == 0:
                if event.value in parent.keys and event.value != "<<":
                    raise _refusal(event, "a key is repeated (appended documents need a --- between them)")
                parent.keys.add(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(event.anchor, set() if isinstance(event, yaml.MappingStartEvent) else None))
            # Until it ends, an alias to it is a cycle.
            sizes[event.anchor] = MAX_ALIASED_NODES + 1
            if len(stack) > MAX_DEPTH + 1:
                raise _refusal(event, _TOO_DEEP)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            size = sizes[parent.anchor] = stack.pop().size
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 1)
            aliased += size
            if aliased > MAX_ALIASED_NODES:
                raise _refusal(event, f"aliases expand past the limit of {MAX_ALIASED_NODES:,} values")
        stack[-1].children += 1
        stack[-1].size += size


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def files_in(folder: Path) -> list[Path]:
    """Every YAML and JSON file below a folder. One that cannot be listed is an error, not an empty one."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; check its rights")

    return sorted(
        path
        for parent, _, names in os.walk(folder, onerror=refuse)
        for name in names
        if (path := Path(parent, name)).suffix.lower() in (".yaml", ".yml", ".json") and not path.is_fifo()
    )
