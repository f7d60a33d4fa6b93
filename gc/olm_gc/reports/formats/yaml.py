"""The JSON's fields, as YAML."""

from typing import Any

from olm_gc.files.documents import to_yaml


def render(data: dict[str, Any]) -> str:
    return to_yaml([data])
