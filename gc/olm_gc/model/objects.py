"""Kubernetes objects, cut down to the fields that olm-gc reads.

Decoding skips every other field, which keeps large clusters small in memory and keeps container
environments out of snapshots. Any optional field may be null.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from types import MappingProxyType
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Raw

Labels = Mapping[str, str | None]
Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LONGEST_ANNOTATION = 512
_NO_LABELS: Labels = MappingProxyType({})
_NO_RULES = Raw(b"null")


@lru_cache(maxsize=8192)
def is_namespace_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text) is not None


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

    def __post_init__(self) -> None:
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
    def ref(self) -> Ref:
        return Ref(self.kind, self.metadata.namespace or "", self.metadata.name)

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
        return [
            account(subject.namespace or self.namespace, subject.name)
            for subject in self.subjects or ()
            if subject.kind == "ServiceAccount"
        ]

    @property
    def people(self) -> list[Ref]:
        return [Ref(s.kind, "", s.name) for s in self.subjects or () if s.kind != "ServiceAccount"]

    @property
    def all_accounts(self) -> list[Ref]:
        """With those that it names by their user names."""
        names = (each.name.split(":") for each in self.people if each.kind == "User")
        as_users = (account(*n[2:]) for n in names if len(n) == 4 and n[:2] == ["system", "serviceaccount"])
        return [*self.accounts, *as_users]


def account(namespace: str, name: str) -> Ref:
    return Ref("ServiceAccount", namespace, name)


class PodSpec(Struct):
    service_account_name: str | None = None
    service_account: str | None = None
    priority_class_name: str | None = None
    template: "Template | None" = None
    job_template: "Template | None" = None

    def uses(self, namespace: str) -> Iterator[Ref]:
        """The account and priority class of the innermost template."""
        if inner := self.job_template or self.template:
            yield from (inner.spec or PodSpec()).uses(namespace)
            return
        yield account(namespace, self.service_account_name or self.service_account or "default")
        if self.priority_class_name:
            yield Ref("PriorityClass", "", self.priority_class_name)


class Template(Struct):
    spec: PodSpec | None = None


class AccountConsumer(Obj):
    """An object that runs under ServiceAccounts or PriorityClasses, or promises to."""

    def uses(self) -> Iterator[Ref]:
        raise NotImplementedError


class Workload(AccountConsumer):
    spec: PodSpec | None = None

    def uses(self) -> Iterator[Ref]:
        return (self.spec or PodSpec()).uses(self.namespace)


class HasBackend(Obj):
    """An object that sends traffic to a backend."""

    @property
    def backends(self) -> list[Ref | None]:
        """A Service for each backend, or None for one that is no Service."""
        raise NotImplementedError


class Backend(Struct):
    service: Named | None = None
    backend: "Backend | None" = None

    @property
    def target(self) -> Ref | None:
        if self.backend:
            return self.backend.target
        if self.service is None:
            return None
        return Ref("Service", self.service.namespace or "", self.service.name or "")


class Webhook(Struct):
    client_config: Backend | None = None
    failure_policy: str | None = None

    @property
    def target(self) -> Ref | None:
        return self.client_config.target if self.client_config else None


class WebhookConfiguration(HasBackend):
    webhooks: tuple[Webhook, ...] | None = None

    @property
    def backends(self) -> list[Ref | None]:
        return [hook.target for hook in self.webhooks or ()]


class Proxied(HasBackend):
    """An APIService or a ConsolePlugin."""

    spec: Backend | None = None

    @property
    def backends(self) -> list[Ref | None]:
        target = self.spec.target if self.spec else None
        return [target] if target or self.kind == "APIService" else []


class PriorityClass(Obj):
    global_default: bool | None = None


class CrdNames(Struct):
    kind: str | None = None


class CrdSpec(Struct):
    names: CrdNames | None = None


class Crd(Obj):
    spec: CrdSpec | None = None


class Phase(Struct):
    phase: str | None = None


class Restore(Obj):
    status: Phase | None = None

    @property
    def running(self) -> bool:
        phase = self.status.phase if self.status else None
        return phase not in ("Completed", "PartiallyFailed", "Failed", "FailedValidation")


class ConfigMap(Obj):
    data: dict[str, str] | None = None
    binary_data: dict[str, bytes] | None = None
