"""Nodes, cut down to their taints and to who wrote each label."""

from msgspec import field

from olm_gc.model.kind import Kind, commands_only
from olm_gc.model.objects import FieldManager, Meta, Obj, Struct


class _MetaFields(Struct):
    labels: dict[str, Struct] | None = field(default=None, name="f:labels")


class _Fields(Struct):
    metadata: _MetaFields | None = field(default=None, name="f:metadata")


class _LabelManager(FieldManager, frozen=True):
    fields: _Fields | None = field(default=None, name="fieldsV1")


class _NodeMeta(Meta):
    managed_fields: tuple[_LabelManager, ...] | None = None
    # By a label's key, its field manager. Taken from `managed_fields` before those are cut down.
    label_managers: dict[str, str] = {}

    def __post_init__(self) -> None:
        for entry in self.managed_fields or ():
            labels = entry.fields and entry.fields.metadata and entry.fields.metadata.labels
            self.label_managers |= {key[2:]: entry.manager for key in labels or () if key.startswith("f:")}
        super().__post_init__()


class _Taint(Struct):
    key: str = ""


class _Spec(Struct):
    taints: tuple[_Taint, ...] | None = None


class Node(Obj):
    metadata: _NodeMeta
    spec: _Spec | None = None

    @property
    def taint_keys(self) -> list[str]:
        return sorted({taint.key for taint in (self.spec and self.spec.taints) or ()})


NODE = commands_only(Kind("Node", "", "nodes", Node, short="no", built_in=True))
