"""The JSON's fields, as YAML."""

import msgspec

from olm_gc.files.documents import to_yaml


def render(data: object) -> str:
    return to_yaml([msgspec.to_builtins(data)])
