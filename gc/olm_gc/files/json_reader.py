"""JSON values, parsed from a window of the text, so that a List need not fit in memory."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from olm_gc.files.limits import MAX_DEPTH, MalformedError, is_deeper

JsonObject = Callable[[list[tuple[str, Any]]], dict[str, Any]]

# Files that were joined with `cat` can each start with a byte order mark.
_SPACE = re.compile(r"[\s\ufeff]*")
# A number that ends this near the end of the window may go on beyond it.
_MARGIN = 4


class _Reader:
    def __init__(self, chunks: Iterator[str], pack: Callable[[Any], Any], json_object: JsonObject | None):
        self._chunks, self._pack = chunks, pack
        self._decode = json.JSONDecoder(object_pairs_hook=json_object).raw_decode
        self._json_object = json_object or dict
        self._window, self._at = "", 0
        # Where the window starts in the file.
        self._line = self._column = 1

    def documents(self) -> Iterator[Any]:
        """Several in a row are what `kubectl get -o json >> file` leaves."""
        while start := self._peek():
            yield self._object() if start == "{" else self._array() if start == "[" else self._value()

    def _object(self) -> dict[str, Any]:
        pairs = []
        for _ in self._members("}"):
            if self._peek() != '"':
                raise self._malformed("Expecting property name enclosed in double quotes", self._at)
            key = self._value()
            self._expect(":")
            pairs.append((key, self._array() if key == "items" and self._peek() == "[" else self._value()))
        return self._json_object(pairs)

    def _array(self) -> list[Any]:
        return [self._pack(self._value()) for _ in self._members("]")]

    def _members(self, closer: str) -> Iterator[None]:
        """Stops before each member of the array or object that opens here."""
        self._at += 1
        if self._peek() != closer:
            yield
            while self._peek() != closer:
                self._expect(",")
                yield
        self._at += 1

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._window, self._at)
            except json.JSONDecodeError as error:
                if not self._widen():
                    raise self._malformed(error.msg, error.pos) from None
                continue
            if end + _MARGIN < len(self._window) or not self._widen():
                break
        # Counting brackets is far quicker than walking, and rules most objects out.
        brackets = sum(self._window.count(bracket, self._at, end) for bracket in "{[")
        if brackets > MAX_DEPTH and is_deeper(value, MAX_DEPTH):
            raise RecursionError
        self._at = end
        return value

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._window, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._window) or not self._widen():
                return self._window[self._at : self._at + 1]

    def _expect(self, delimiter: str) -> None:
        if self._peek() != delimiter:
            raise self._malformed(f"Expecting {delimiter!r} delimiter", self._at)
        self._at += 1

    def _widen(self) -> bool:
        """Drop what is parsed, and at least double the rest. False at the end, where nothing changes."""
        added, missing = [], len(self._window) - self._at
        while missing >= 0 and (chunk := next(self._chunks, None)) is not None:
            added.append(chunk)
            missing -= len(chunk)
        if added:
            self._line, self._column = self._place(self._at)
            self._window, self._at = "".join([self._window[self._at :], *added]), 0
        return bool(added)

    def _place(self, position: int) -> tuple[int, int]:
        lines = self._window.count("\n", 0, position)
        column = position - self._window.rfind("\n", 0, position) if lines else self._column + position
        return self._line + lines, column

    def _malformed(self, cause: str, position: int) -> MalformedError:
        return MalformedError(*self._place(position), cause.removesuffix(" at").removesuffix(" starting"))


def load_all(
    chunks: Iterator[str], pack: Callable[[Any], Any], json_object: JsonObject | None
) -> Iterator[Any]:
    """Every document. `pack` replaces each entry of a top-level array or `items` as soon as it is read."""
    return _Reader(chunks, pack, json_object).documents()
