"""JSON, which scripts read and every other format is made from."""

import json
from typing import Any


def render(data: dict[str, Any]) -> str:
    # A saved YAML report can hold values that JSON has no type for.
    return json.dumps(data, indent=2, default=str) + "\n"
