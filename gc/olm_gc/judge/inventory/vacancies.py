"""The namespaces and OperatorGroups that uninstalled operators left empty."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from olm_gc.judge import marks, users
from olm_gc.judge.managers import manager_of
from olm_gc.judge.packages.index import by_namespace
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import ONLY_LISTED, Finding, Reason
from olm_gc.model.objects import Binding, Obj, Ref, is_label_value
from olm_gc.model.stock import is_stock

_RBAC = (kinds.ROLE.name, kinds.ROLE_BINDING.name)
# One of these, unless every namespace has it, shows that someone may still use the namespace.
_SIGNS_OF_USE = (*_RBAC, "ServiceAccount", "Secret", "ConfigMap", "Service", "Ingress", "VolumeSnapshot")
NEVER_UNUSED = (
    "default",
    "kube-system",
    "kube-public",
    "kube-node-lease",
    "operators",
    "openshift-operators",
)


@indexed
def places(evidence: Evidence) -> dict[str, list[str]]:
    """By namespace, the packages that are or were installed there, by OLM's marks or a purge's note."""
    found = {(namespace, package) for namespace, known in by_namespace(evidence).items() for package in known}
    for obj in (*evidence.partial_list(kinds.NAMESPACE), *evidence.partial_list(kinds.OPERATOR_GROUP)):
        noted = (obj.annotations.get(marks.LEFT_BY) or "").split(",")
        found.update((obj.namespace or obj.name, package) for package in filter(is_label_value, noted))
    return grouped(sorted(found))


def vacated(evidence: Evidence) -> list[str]:
    """The namespaces that had an operator, and have none now."""
    installs: list[Obj] = evidence.complete_list(*kinds.INSTALLS)
    occupied = set(map(marks.install_namespace, installs))
    return [name for name in places(evidence) if name not in occupied and name not in NEVER_UNUSED]


@indexed
def _holding_something(evidence: Evidence) -> set[str]:
    """The namespaces in which a claim, a custom resource, a catalog or a kept object was seen."""
    data = (
        kinds.CLAIM,
        kinds.CATALOG_SOURCE,
        *(kind for kind in evidence.cluster.listings if kind not in (*kinds.JUDGED, kinds.CONFIG_MAP)),
    )
    kept = (
        obj
        for kind in kinds.COLLECTED
        if kind.namespaced
        for obj in evidence.partial_list(kind)
        if marks.is_marked_to_keep(obj)
    )
    return {
        obj.namespace
        for obj in (
            *kept,
            *(obj for kind in data if kind != kinds.ALL_OTHER_KINDS for obj in evidence.partial_list(kind)),
        )
    }


def _is_unused(obj: Obj, evidence: Evidence) -> bool:
    """Deleting it is advised, so it is held to the guards, and what could not be seen counts as a use."""
    with suppress(UncheckedError):
        if obj.terminating or manager_of(obj, evidence):
            return False
        if obj.kind == kinds.OPERATOR_GROUP.name:
            return True
        evidence.require(kinds.CLAIM, scope=Scope(obj.name))
        return obj.name not in _holding_something(evidence) and not any(
            users.workloads_in(obj.name, evidence)
        )
    return False


def unused(evidence: Evidence) -> dict[str, list[Ref]]:
    """By namespace."""
    with suppress(UncheckedError):
        empty = set(vacated(evidence))
        placed = (
            (obj.namespace or obj.name, obj)
            for obj in (*evidence.partial_list(kinds.OPERATOR_GROUP), *evidence.partial_list(kinds.NAMESPACE))
        )
        return grouped((name, obj.ref) for name, obj in placed if name in empty and _is_unused(obj, evidence))
    return {}


def doubtful(namespaces: Collection[str], findings: Sequence[Finding], evidence: Evidence) -> set[str]:
    """The namespaces with something that stays or is someone else's. Without a search, that may be any."""
    if not namespaces:
        return set()
    try:
        evidence.require(kinds.ALL_OTHER_KINDS)
    except UncheckedError:
        return set(namespaces)
    findings = [finding for finding in findings if finding.reason not in ONLY_LISTED]
    spare = {
        finding.obj.ref
        for finding in findings
        if all(objection.reason is Reason.GRACE for objection in finding.objections)
    }
    listed = {finding.obj.ref for finding in findings}
    staying = [
        obj
        for listing in evidence.cluster.listings.values()
        for obj in listing.items
        if not obj.terminating and obj.ref not in spare
    ]
    holding = {
        obj.namespace
        for obj in staying
        if obj.namespace in namespaces and (obj.ref in listed or _is_someones(obj))
    }
    # An outside system may hold a token for a stock account that someone has given rights.
    bindings = (obj for obj in staying if isinstance(obj, Binding) and not is_stock(obj))
    granted = (ref for binding in bindings for ref in binding.all_accounts if ref.namespace in namespaces)
    return holding | {
        ref.namespace
        for ref in granted
        if any(found.ref == ref for found in evidence.partial_by_name(kinds.SERVICE_ACCOUNT, ref.name))
        and ref not in spare
    }


def _is_someones(obj: Obj) -> bool:
    if marks.is_marked_to_keep(obj):
        return True
    # OLM gives the operators that serve all namespaces their roles in each.
    if is_stock(obj) or (obj.kind in _RBAC and any(map(marks.names_csv, obj.references))):
        return False
    return obj.kind in _SIGNS_OF_USE or kinds.is_custom(obj)
