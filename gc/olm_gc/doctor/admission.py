"""Whether the admission policy that limits what the worker's account can delete is in force."""

from enum import StrEnum
from typing import Any

from olm_gc.judge.needs.permissions import Need
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.kinds import Kind
from olm_gc.model.objects import Obj, Struct

# On the policy and its binding: the namespace of the account that they limit.
LABEL = "olm-gc/limits-namespace"
_GROUP = "admissionregistration.k8s.io"


class _PolicySpec(Struct):
    failure_policy: str | None = None
    validations: list[Any] | None = None


class _Policy(Obj):
    spec: _PolicySpec | None = None


class _BindingSpec(Struct):
    policy_name: str | None = None
    validation_actions: list[str] | None = None
    match_resources: dict[str, Any] | None = None


class _Binding(Obj):
    spec: _BindingSpec | None = None


_KINDS = (
    Kind("ValidatingAdmissionPolicy", _GROUP, "validatingadmissionpolicies", _Policy),
    Kind("ValidatingAdmissionPolicyBinding", _GROUP, "validatingadmissionpolicybindings", _Binding),
)
NEEDS = tuple(
    Need(kind, "list", "see whether its admission policy is in force", optional=True) for kind in _KINDS
)


class Enforcement(StrEnum):
    IN_FORCE = "in-force"
    NOT_IN_FORCE = "not-in-force"
    NOT_SERVED = "not-served"
    UNKNOWN = "unknown"


_UNLIMITED = "only RBAC limits what the worker's account can delete"
MEANING = {
    Enforcement.IN_FORCE: "in force: the worker's account can delete only objects with OLM's marks",
    Enforcement.NOT_IN_FORCE: f"not in force, so {_UNLIMITED}",
    Enforcement.NOT_SERVED: f"not in force, as it needs Kubernetes 1.30, so {_UNLIMITED}",
    Enforcement.UNKNOWN: "not checked, as admission policies and their bindings could not be listed",
}
FIX = {
    Enforcement.NOT_IN_FORCE: "Apply deploy/reap again, or set the chart's admissionPolicy.enabled=auto.",
    Enforcement.NOT_SERVED: "Narrow that with the chart's reapKinds.",
    Enforcement.UNKNOWN: "Run this as a cluster admin.",
}


async def enforcement(api: Api, namespace: str) -> Enforcement:
    query = Query(labels=f"{LABEL}={namespace}")
    try:
        policies, bindings = [(await api.list(Endpoint.of(kind), query)).items for kind in _KINDS]
    except ApiError as error:
        return Enforcement.NOT_SERVED if error.code == 404 else Enforcement.UNKNOWN
    strict = {
        policy.name
        for policy in policies
        if policy.spec and policy.spec.validations and policy.spec.failure_policy != "Ignore"
    }
    denying = {
        spec.policy_name
        for binding in bindings
        if (spec := binding.spec) and "Deny" in (spec.validation_actions or ()) and not spec.match_resources
    }
    return Enforcement.IN_FORCE if strict & denying else Enforcement.NOT_IN_FORCE
