"""What olm-gc knows about one kind of object."""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from olm_gc.model.objects import Obj

T_co = TypeVar("T_co", bound=Obj, covariant=True)


@dataclass(frozen=True, eq=False)
class Kind(Generic[T_co]):
    name: str
    group: str
    plural: str
    shape: type[T_co]
    namespaced: bool = False
    short: str = ""
    # Every cluster serves it as v1, so it needs no discovery.
    built_in: bool = False
    # Label and field selectors, applied on the server to every list and watch.
    selector: str = ""
    fields: str = ""
    # olm-gc works without the right to list it.
    optional: bool = False
    # Most reports can do without it, so a failure to list it is only a warning.
    informational: bool = False
    # It affects nothing that the worker deletes, so the worker neither reads it nor has permission to.
    commands_only: bool = False
    # For a kind of olm-gc's own making: the real kind that it is a view of.
    view_of: "Kind[Any] | None" = None

    def __eq__(self, other: object) -> bool:
        """By name and group alone."""
        return isinstance(other, Kind) and self.name == other.name and self.group == other.group

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def served_as(self) -> "Kind[Any]":
        return self.view_of or self

    @property
    def resource(self) -> str:
        """The name in kubectl's full spelling, which is also its CRD's name."""
        group = self.served_as.group
        return f"{self.plural}.{group}" if group else self.plural

    @property
    def metadata_only(self) -> bool:
        """A CRD's spec comes with its schemas, so it is listed apart, as the view `kinds.CRD_SPEC`."""
        return self.shape is Obj or self.name == "CustomResourceDefinition"


AnyKind = Kind[Any]


def informational(kind: Kind[T_co]) -> Kind[T_co]:
    return replace(kind, optional=True, informational=True)


def commands_only(kind: Kind[T_co]) -> Kind[T_co]:
    return replace(informational(kind), commands_only=True)
