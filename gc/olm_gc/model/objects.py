"""Kubernetes objects, cut down to the fields that olm-gc reads.

Decoding skips every other field, which keeps large clusters small in memory and keeps container
environments out of snapshots. Any optional field may be null.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from types import MappingProxyType
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Raw

Labels = Mapping[str, str | None]
Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LONGEST_ANNOTATION = 512
_MOST_MANAGERS = 64
_MOMENT = timedelta(seconds=2)
# The finalizer that Kubernetes adds for orphan propagation.
ORPHAN_FINALIZER = "orphan"
# Those that its garbage collector adds and removes by itself.
DELETION_FINALIZERS = (ORPHAN_FINALIZER, "foregroundDeletion")
# The one under which the API server deletes a CRD's resources.
CRD_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"
_NO_LABELS: Labels = MappingProxyType({})
_NO_RULES = Raw(b"null")


@lru_cache(maxsize=8192)
def is_namespace_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text) is not None


def is_label_value(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", text, re.ASCII) is not None


class Ref(NamedTuple):
    """An object's address. The namespace is empty for a cluster-scoped object."""

    kind: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


class Struct(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Named(Struct):
    name: str | None = None
    namespace: str | None = None


class OwnerReference(Struct):
    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None
    controller: bool | None = None

    @property
    def group(self) -> str:
        return (self.api_version or "").rpartition("/")[0]

    def names(self, kind: str) -> bool:
        """In any letter case, since OLM refers to a CRD as `customresourcedefinition`."""
        return (self.kind or "").lower() == kind.lower()


class FieldManager(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    manager: str = ""
    # Decoded, and then replaced by `edited`: whether it last wrote the object well after its creation.
    time: Timestamp | None = None
    edited: bool = False


@lru_cache(maxsize=256)
def _shared(managers: tuple[tuple[str, bool], ...]) -> tuple[FieldManager, ...]:
    """Thousands of objects have the same few managers, so they share one tuple."""
    return tuple(FieldManager(name, edited=edited) for name, edited in dict.fromkeys(managers))


class Meta(Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    finalizers: tuple[str, ...] | None = None
    managed_fields: tuple[FieldManager, ...] | None = None

    def __post_init__(self) -> None:
        if self.managed_fields:
            created = self.creation_timestamp
            self.managed_fields = _shared(
                tuple(
                    (
                        entry.manager,
                        entry.time - created > _MOMENT if entry.time and created else entry.edited,
                    )
                    for entry in self.managed_fields[:_MOST_MANAGERS]
                )
            )
        # Marks are short. Long values are whole documents, of which only the key matters.
        if self.annotations:
            for key, value in self.annotations.items():
                if value and (key == LAST_APPLIED or len(value) > _LONGEST_ANNOTATION):
                    self.annotations[key] = ""


class Obj(Struct):
    metadata: Meta
    api_version: str = ""
    kind: str = ""

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or ""

    @property
    def uid(self) -> str:
        return self.metadata.uid or ""

    @property
    def version(self) -> str:
        return self.metadata.resource_version or ""

    @property
    def labels(self) -> Labels:
        return self.metadata.labels or _NO_LABELS

    @property
    def annotations(self) -> Labels:
        return self.metadata.annotations or _NO_LABELS

    @property
    def references(self) -> Sequence[OwnerReference]:
        return self.metadata.owner_references or ()

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def deleted(self) -> bool:
        """Whether it only waits for Kubernetes' garbage collector to finish a deletion."""
        return self.terminating and self.metadata.finalizers == (ORPHAN_FINALIZER,)

    @property
    def field_managers(self) -> list[str]:
        return [field_manager.manager for field_manager in self.metadata.managed_fields or ()]

    @property
    def ref(self) -> Ref:
        # This is asked of every object many times, and `Ref(...)` takes twice as long.
        return tuple.__new__(Ref, (self.kind, self.metadata.namespace or "", self.metadata.name))

    def mark(self, key: str) -> str | None:
        """The label with this key, or else the annotation."""
        return self.labels.get(key) or self.annotations.get(key)


class PolicyRule(Struct):
    verbs: tuple[str, ...] | None = None
    api_groups: tuple[str, ...] | None = None
    resources: tuple[str, ...] | None = None
    resource_names: tuple[str, ...] | None = None
    urls: tuple[str, ...] | None = msgspec.field(default=None, name="nonResourceURLs")


class Requirement(Struct):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class Selector(Struct):
    match_labels: dict[str, str | None] | None = None
    match_expressions: tuple[Requirement, ...] | None = None


class AggregationRule(Struct):
    cluster_role_selectors: tuple[Selector, ...] | None = None


_RULES: msgspec.json.Decoder[tuple[PolicyRule, ...] | None] = msgspec.json.Decoder(
    tuple[PolicyRule, ...] | None
)


class Role(Obj):
    # Rules are most of a cluster's RBAC by size, and few are ever looked at.
    raw_rules: Raw = msgspec.field(default=_NO_RULES, name="rules")
    aggregation_rule: AggregationRule | None = None

    def __post_init__(self) -> None:
        # A view would pin the whole page that it was decoded from.
        self.raw_rules = self.raw_rules.copy()

    @property
    def rules(self) -> Sequence[PolicyRule]:
        return _RULES.decode(self.raw_rules) or ()

    @property
    def selectors(self) -> Sequence[Selector]:
        return (self.aggregation_rule and self.aggregation_rule.cluster_role_selectors) or ()


class Subject(Struct):
    kind: str
    name: str
    namespace: str | None = None


class RoleRef(Struct):
    kind: str
    name: str


class Binding(Obj, kw_only=True):
    role_ref: RoleRef
    subjects: tuple[Subject, ...] | None = None

    @property
    def role(self) -> Ref:
        kind = self.role_ref.kind
        return Ref(kind, self.namespace if kind == "Role" else "", self.role_ref.name)

    @property
    def accounts(self) -> list[Ref]:
        """Without subjects whose namespace is missing or no valid name, since those match no account."""
        return [
            account(namespace, subject.name)
            for subject in self.subjects or ()
            if subject.kind == "ServiceAccount"
            and is_namespace_name(namespace := subject.namespace or self.namespace)
        ]

    @property
    def people(self) -> list[Ref]:
        return [Ref(s.kind, "", s.name) for s in self.subjects or () if s.kind != "ServiceAccount"]

    @property
    def all_accounts(self) -> list[Ref]:
        """With those that it names by their user names."""
        users = [subject.name for subject in self.subjects or () if subject.kind == "User"]
        return self.accounts + accounts_among(users) if users else self.accounts


def account(namespace: str, name: str) -> Ref:
    return tuple.__new__(Ref, ("ServiceAccount", namespace, name))


def accounts_among(users: Iterable[str]) -> list[Ref]:
    names = (user.split(":") for user in users)
    return [
        account(*parts[2:])
        for parts in names
        if len(parts) == 4 and parts[:2] == ["system", "serviceaccount"] and is_namespace_name(parts[2])
    ]


class ServiceAccount(Obj):
    secrets: tuple[Named, ...] | None = None
    image_pull_secrets: tuple[Named, ...] | None = None


class Condition(Struct):
    type: str | None = None
    status: str | None = None
    reason: str | None = None
    message: str | None = None
    last_transition_time: Timestamp | None = None


class Conditions(Struct):
    conditions: tuple[Condition, ...] | None = None


def condition(status: Conditions | None, name: str) -> Condition | None:
    return next(
        (condition for condition in (status and status.conditions) or () if condition.type == name), None
    )


class Phase(Struct):
    phase: str | None = None


class Restore(Obj):
    status: Phase | None = None

    @property
    def running(self) -> bool:
        phase = self.status.phase if self.status else None
        return phase not in ("Completed", "PartiallyFailed", "Failed", "FailedValidation")


class _PolicySpec(Struct):
    param_kind: OwnerReference | None = None


class AdmissionPolicy(Obj):
    """An admission policy. Its `paramKind` has the `apiVersion` and `kind` of a reference."""

    spec: _PolicySpec | None = None


class ConfigMap(Obj):
    data: dict[str, str] | None = None
    binary_data: dict[str, bytes] | None = None
