"""YAML values, built straight from the parser's events.

PyYAML's own loader first builds a tree of the whole document, which takes about 30 times the file's size.
Here the entries of a List can be packed one at a time, and limits are enforced before they cost anything.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import yaml

from olm_gc.files.limits import MAX_DEPTH, TOO_DEEP

MAX_ALIASED_NODES = 100_000

_TAG = "tag:yaml.org,2002:"
# Kubernetes reads dates, a bare `=` and a bare `<<` as text.
_TEXT_TAGS = {f"{_TAG}{name}" for name in ("str", "timestamp", "value", "merge")}
_CONVERTED_TAGS = {f"{_TAG}{name}" for name in ("null", "bool", "int", "float", "binary")}
_COLLECTION_TAGS = (None, "!", f"{_TAG}map", f"{_TAG}seq")
_SCALARS = yaml.SafeLoader("")


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


@lru_cache(maxsize=4096)
def _scalar(text: str, tag: str | None) -> Any:
    tag = tag or _SCALARS.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if tag in _TEXT_TAGS:
        return text
    if tag not in _CONVERTED_TAGS:
        raise KeyError(tag)
    return _SCALARS.yaml_constructors[tag](_SCALARS, yaml.ScalarNode(tag, text))


class _Reader:
    def __init__(self, chunks: Iterator[str], pack: Callable[[Any], Any], max_depth: int) -> None:
        stream: Any = SimpleNamespace(read=lambda _: next(chunks, ""))
        self._next: Callable[[], Any] = yaml.CSafeLoader(stream).get_event
        self._pack = pack
        self._max_depth = max_depth
        # Each anchor's value, and the number of values that an alias to it adds.
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0

    def documents(self) -> Iterator[Any]:
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield self._value(self._next(), 0, is_list=True)

    def _value(self, event: Any, depth: int, *, is_list: bool = False) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event)
        size_before = self._size
        self._size += 1
        if type(event) is yaml.ScalarEvent:
            value = self._scalar(event)
        elif depth >= self._max_depth:
            raise _refusal(event, TOO_DEEP)
        elif event.tag not in _COLLECTION_TAGS:
            raise _refusal(event, "Kubernetes knows no such tag")
        else:
            if event.anchor:
                # Until the collection ends, an alias to it is a cycle.
                self._anchors[event.anchor] = (None, MAX_ALIASED_NODES + 1)
            is_mapping = type(event) is yaml.MappingStartEvent
            value = self._mapping(depth) if is_mapping else self._sequence(depth, is_list)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before)
        return value

    def _scalar(self, event: Any) -> Any:
        self._size += len(event.value) // 64
        if event.tag == "!" or (event.style and not event.tag):
            return event.value
        try:
            return _scalar(event.value, event.tag)
        except (ValueError, LookupError, yaml.YAMLError):
            raise _refusal(event, "a number or tagged value cannot be read (text needs quotes)") from None

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal(event, "found an undefined alias (text that starts with * needs quotes)")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_NODES:
            raise _refusal(event, f"aliases expand past the limit of {MAX_ALIASED_NODES:,} values")
        return value

    def _sequence(self, depth: int, is_list: bool) -> list[Any]:
        values = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            value = self._value(event, depth + 1)
            values.append(self._pack(value) if is_list else value)
        return values

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event)
            if key in own:
                raise _refusal(event, "a key is repeated (appended documents need a --- between them)")
            value = self._value(self._next(), depth + 1, is_list=depth == 0 and key == "items")
            if key != "<<" or getattr(event, "style", None):
                own[key] = value
                continue
            for source in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(source, dict):
                    raise _refusal(event, "only mappings can be merged with <<")
                merged |= source
        return merged | own if merged else own

    def _key(self, event: Any) -> str:
        """Keys are text, as in JSON, even where they look like numbers."""
        if type(event) is yaml.AliasEvent and isinstance(key := self._alias(event), str):
            return key
        if type(event) is not yaml.ScalarEvent:
            raise _refusal(event, "a key is not text")
        self._size += 1 + len(event.value) // 64
        if event.anchor:
            self._anchors[event.anchor] = (event.value, 1 + len(event.value) // 64)
        return str(event.value)


def load_all(chunks: Iterator[str], pack: Callable[[Any], Any], max_depth: int = MAX_DEPTH) -> Iterator[Any]:
    """Every document. `pack` replaces each entry of a top-level array or `items` as soon as it is read."""
    return _Reader(chunks, pack, max_depth).documents()
