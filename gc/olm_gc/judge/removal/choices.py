"""What the admin asked of an uninstall. No variable or configuration file can set any of it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj


class Fate(StrEnum):
    KEEP = "keep"
    DELETE = "delete"


class Address(NamedTuple):
    """KIND, KIND/NAME or KIND/NAMESPACE/NAME, as --keep and --accept take it. It has no wildcards."""

    text: str
    kind: str
    namespace: str = ""
    name: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        kind, *place = parts = text.split("/")
        if len(parts) > 3 or not all(parts):
            raise ValueError(f"{text!r} names no object; write KIND/NAME or KIND/NAMESPACE/NAME")
        return cls(text, kind.lower(), *["", "", *place][-2:])

    def names_kind(self, kind: AnyKind, scene: Scene) -> bool:
        word, _, group = self.kind.partition(".")
        return word in (kind.name.lower(), kind.short, scene.plural(kind)) and group in ("", kind.group)

    def matches(self, obj: Obj, scene: Scene) -> bool:
        placed = self.name in ("", obj.name) and self.namespace in ("", obj.namespace)
        return placed and self.names_kind(kinds.of(obj), scene)


def address_of(obj: Obj) -> str:
    return f"{obj.kind}/{obj.ref.path}"


class Choices(NamedTuple):
    package: str
    namespace: str = ""
    operands: Fate | None = None
    with_dependencies: bool = False
    data: Fate = Fate.KEEP
    keep: Sequence[Address] = ()
    accept: Sequence[Address] = ()
    include_likely: bool = False
    # For each wait, in seconds.
    timeout: float = 300

    def keeps(self, obj: Obj, scene: Scene) -> bool:
        return any(address.matches(obj, scene) for address in self.keep)
