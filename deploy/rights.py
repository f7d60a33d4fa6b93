"""What the chart takes from the code: the RBAC rules, the collected kinds, and the marks of ownership."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import yaml

from olm_gc.doctor import admission
from olm_gc.judge import marks, writers
from olm_gc.judge.needs import permissions
from olm_gc.judge.needs.permissions import Need
from olm_gc.model import kinds
from olm_gc.model.policy import CATALOG_NAMESPACES, OPERATOR_SDK

_HEADER = "# Written by `make manifests` from gc/olm_gc/judge/. Change the code, not this file.\n"


def _rules(needs: Iterable[Need]) -> list[dict[str, list[str]]]:
    """One rule for the resources of an API group that need the same verbs."""
    verbs = defaultdict[tuple[str, str, str], set[str]](set)
    for need in needs:
        verbs[need.kind.group, need.name, need.kind.plural].add(need.verb)
    resources = defaultdict[tuple[str, str, tuple[str, ...]], list[str]](list)
    for (group, name, plural), own in sorted(verbs.items()):
        resources[group, name, tuple(sorted(own))].append(plural)
    return [
        {"apiGroups": [group], "resources": plurals, "verbs": list(own)}
        | ({"resourceNames": [name]} if name else {})
        for (group, name, own), plurals in resources.items()
    ]


def render() -> str:
    deleted = [need.kind for need in permissions.TO_REAP if need not in permissions.TO_REPORT]
    data: dict[str, Any] = {
        "rules": {
            "cluster": _rules(need for need in permissions.TO_REPORT if not need.in_state_namespace),
            "state": _rules(need for need in permissions.TO_REPORT if need.in_state_namespace),
            "secrets": _rules([permissions.FOR_TOKENS]),
            "catalog": _rules([permissions.FOR_BUNDLES]),
            "admission": _rules(admission.NEEDS),
        },
        "catalogNamespaces": list(CATALOG_NAMESPACES),
        "policyLabel": admission.LABEL,
        "collected": {
            kind.name: {
                "group": kind.group,
                "resource": kind.plural,
                "spellings": list(kinds.spellings([kind])),
            }
            for kind in deleted
        },
        "marks": {
            "keep": marks.KEEP,
            "labels": [marks.MANAGED, marks.OWNER, marks.EXTENSION_NAME],
            "labelPrefix": marks.API_ROLE_PREFIX,
            "fieldManager": writers.CATALOG,
            "ownerKind": kinds.CSV.name,
            "builtIn": {OPERATOR_SDK: marks.SDK_RESOURCE},
        },
    }
    return _HEADER + yaml.safe_dump(data, default_flow_style=None, sort_keys=False, width=110)
