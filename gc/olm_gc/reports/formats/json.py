"""JSON, for scripts."""

import json
import re

import msgspec

_BEYOND_ASCII = re.compile(r"[\x7f-\U0010ffff]+")


def render(data: object) -> str:
    # json's own indenting is ten times slower. A file's name may hold bytes that are no text.
    compact = json.dumps(msgspec.to_builtins(data), ensure_ascii=False).encode(errors="replace")
    text = msgspec.json.format(compact).decode()
    # As escapes, no character from a cluster can act on a terminal.
    return _BEYOND_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text) + "\n"
