"""The packages and APIs that a CSV requires, which OLM notes in an annotation as JSON."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from olm_gc.model.objects import Meta

_PROPERTIES = ("operatorframework.io/properties", "olm.properties")
_REQUIRING = ("olm.package.required", "olm.gvk.required", "olm.constraint")


def package_key(package: str) -> str:
    return f"package {package}"


def api_key(group: str, kind: str) -> str:
    return f"API {kind}.{group}"


def crd_key(name: str) -> str:
    return f"CRD {name}"


def _required(value: Any, requiring: bool = False) -> Iterator[str]:
    """A constraint nests under `all`, `any` and `not`. Each choice under `any` counts as required."""
    if isinstance(value, list):
        for item in value:
            yield from _required(item, requiring)
    elif isinstance(value, dict):
        if requiring and (package := value.get("packageName") or value.get("name")):
            yield package_key(package)
        if requiring and "kind" in value:
            yield api_key(value.get("group", ""), value["kind"])
        for key in value.keys() - {"not"}:
            yield from _required(value[key], requiring or value.get("type") in _REQUIRING)


class CsvMeta(Meta):
    # Taken from the annotation before that is dropped for its length.
    requires: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        found = set(self.requires)
        for key in _PROPERTIES:
            # OLM cannot read a damaged annotation either, so it requires nothing.
            with suppress(msgspec.DecodeError, RecursionError):
                found.update(_required(msgspec.json.decode((self.annotations or {}).get(key) or "null")))
        self.requires = tuple(sorted(found))
        super().__post_init__()
