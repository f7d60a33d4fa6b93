"""What a CSV requires, and the labels that it provides, which OLM notes in an annotation as JSON."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from olm_gc.model.objects import Meta

_PROPERTIES = ("operatorframework.io/properties", "olm.properties")
_REQUIRING = ("olm.package.required", "olm.gvk.required", "olm.label.required", "olm.constraint")


def package_key(package: str) -> str:
    return f"package {package}"


def api_key(group: str, kind: str) -> str:
    return f"API {kind}.{group}"


def crd_key(name: str) -> str:
    return f"CRD {name}"


def label_key(label: str) -> str:
    return f"label {label}"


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
        if requiring and (label := value.get("label")):
            yield label_key(label)
        for key in value.keys() - {"not"}:
            yield from _required(value[key], requiring or value.get("type") in _REQUIRING)


def _provided(value: Any) -> Iterator[str]:
    """One annotation holds a list of properties, and the other an object around that list."""
    properties = value.get("properties") if isinstance(value, dict) else value
    for entry in properties if isinstance(properties, list) else ():
        match entry:
            case {"type": "olm.label", "value": {"label": str(label)}}:
                yield label_key(label)


class CsvMeta(Meta):
    # Taken from the annotation before that is dropped for its length.
    requires: tuple[str, ...] = ()
    provides: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        requires, provides = set(self.requires), set(self.provides)
        for key in _PROPERTIES:
            # OLM cannot read a damaged annotation either, so it requires nothing.
            with suppress(msgspec.DecodeError, RecursionError):
                properties = msgspec.json.decode((self.annotations or {}).get(key) or "null")
                requires.update(_required(properties))
                provides.update(_provided(properties))
        self.requires, self.provides = tuple(sorted(requires)), tuple(sorted(provides))
        super().__post_init__()
