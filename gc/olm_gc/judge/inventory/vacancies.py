"""The namespaces and OperatorGroups that uninstalled operators left empty."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from olm_gc.judge import marks, users
from olm_gc.judge.inventory.advice import purge_with
from olm_gc.judge.managers import manager_of
from olm_gc.judge.packages.index import by_namespace
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.judge.step_flags import NAMESPACES
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Advice, Attribution, Finding, Level, Reason, Risk, Verdict
from olm_gc.model.objects import Obj, Ref, is_label_value
from olm_gc.model.text import series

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
    """Treat it as in use if anything could not be read."""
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


def entries(homes: Mapping[str, Sequence[str]], evidence: Evidence) -> Iterator[Finding]:
    """For the namespaces that these packages have vacated, and the OperatorGroups in them."""
    left_by = grouped((name, package) for package in sorted(homes) for name in homes[package])
    with suppress(UncheckedError):
        empty = left_by.keys() & vacated(evidence)
        for obj in (*evidence.partial_list(kinds.OPERATOR_GROUP), *evidence.partial_list(kinds.NAMESPACE)):
            if (name := obj.namespace or obj.name) not in empty or obj.terminating:
                continue
            first, *others = left_by[name]
            yield Finding(
                obj,
                Verdict.REMAINS,
                Reason.UNUSED,
                f"Package {series(left_by[name], 3)} is uninstalled, and no operator is installed there.",
                claims=(),
                objections=(),
                problems=(),
                risk=Risk(Level.LOW, "it grants no rights"),
                deletable=False,
                waiting=False,
                attribution=Attribution(first, True, "that package was installed there", tuple(others)),
                advice=Advice(
                    f"{purge_with(first, NAMESPACES)} deletes it, unless something still needs it."
                ),
            )
