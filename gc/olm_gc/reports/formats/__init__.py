"""One renderer for each format. A file here with `render(data) -> str` is the `-o` value of its name."""

import importlib
import pkgutil
from typing import Any

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def render(name: str, data: dict[str, Any]) -> str:
    """`data` is the JSON of a report, on one cluster or on a fleet."""
    return str(importlib.import_module(f"{__name__}.{name}").render(data))
