"""What the JSON and the YAML reader both refuse."""

import sys
from typing import Any

MAX_BYTES = 2**30
MAX_DEPTH = 200
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

# The API server stores JSON up to 10,000 levels deep, and Python counts each level as a call.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 11_000))


class MalformedError(Exception):
    """It gives a position and quotes nothing, since the text there may be a token."""

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(f"line {line}, column {column}: {cause}")


def is_deeper(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in (dict, list)
        ]
        if not level:
            return False
    return True
