"""What `doctor` looks for in OLM's own objects."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from olm_gc.judge import rbac
from olm_gc.judge.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, PolicyRule, Ref
from olm_gc.model.text import series

STUCK_AFTER = timedelta(minutes=5)
INSTALLS: tuple[AnyKind, ...] = (kinds.CSV, kinds.EXTENSION)
_SHIPPED: tuple[AnyKind, ...] = (
    kinds.BY_NAME["Deployment"],
    kinds.SERVICE_ACCOUNT,
    kinds.SERVICE,
    *kinds.ROLES,
    *kinds.BINDINGS,
    kinds.CRD,
)
_IF_REMOVED = {
    "operators.coreos.com/csv-cleanup": (
        "OLM skips its clean-up, and the CSV's ClusterRoles, bindings and webhooks stay for olm-gc"
    ),
    "olm.operatorframework.io/cleanup-unpack-cache": "its unpacked bundle stays in OLM's cache",
    "olm.operatorframework.io/cleanup-contentmanager-cache": (
        "operator-controller keeps watching the extension's objects until it restarts"
    ),
    "foregroundDeletion": "it goes before its dependents, which Kubernetes then deletes in the background",
    "orphan": "Kubernetes deletes the dependents that were meant to stay, the running operator among them",
}


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    OK = "ok"


class Check(NamedTuple):
    check: str
    severity: Severity
    subject: str
    message: str
    mend: str = ""


def stuck_owners(cluster: Cluster, now: datetime, after: timedelta = STUCK_AFTER) -> list[Obj]:
    return [
        obj
        for kind in INSTALLS
        for obj in cluster.items(kind)
        if (since := obj.metadata.deletion_timestamp) and now - since >= after
    ]


def terminating_owners(evidence: Evidence, now: datetime) -> Iterator[Check]:
    for obj in stuck_owners(evidence.cluster, now, timedelta.min):
        age = max(now - (obj.metadata.deletion_timestamp or now), timedelta())
        finalizers = obj.metadata.finalizers or ()
        effects = [
            f"Without {each}, {_IF_REMOVED.get(each, 'whatever its controller would clean up stays')}."
            for each in finalizers
        ]
        yield Check(
            "stuck-owner",
            Severity.ERROR if age >= STUCK_AFTER else Severity.WARNING,
            str(obj.ref),
            f"Terminating for {timedelta(seconds=age // timedelta(seconds=1))}, "
            f"waiting on {series(finalizers) or 'no finalizer'}. It still owns its objects.",
            " ".join(["Get the finalizers' controllers running; olm-gc never removes one.", *effects]),
        )


def _rules_of(account: Ref, evidence: Evidence, *namespaces: str) -> list[PolicyRule]:
    """What RBAC gives an account cluster-wide and in these namespaces, through its groups too."""
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    return [
        rule
        for subject in (account, *(Ref("Group", "", group) for group in groups))
        for binding in evidence.bindings.get(subject, ())
        if binding.namespace in ("", *namespaces) and (role := evidence.role(binding.role))
        for rule in role.rules
    ]


def weak_installers(evidence: Evidence) -> Iterator[Check]:
    needed = [rbac.Right(verb, kind.group, kind.plural) for kind in _SHIPPED for verb in ("list", "watch")]
    for extension in evidence.all(kinds.EXTENSION):
        for account in extension.uses():
            rules = _rules_of(account, evidence)
            if lacking := [right for right in needed if not rbac.grants(rules, right)]:
                yield Check(
                    "installer-permissions",
                    Severity.ERROR,
                    str(extension.ref),
                    f"Its installer {account} lacks cluster-wide {series(rbac.describe(lacking))}. "
                    "Older OLM v1 then shows no status and cannot finish a deletion.",
                    "Grant those to the account through a ClusterRoleBinding.",
                )


def missing_finalizer_rights(evidence: Evidence) -> Iterator[Check]:
    for csv in evidence.all(kinds.CSV):
        accounts = sorted({ref for ref in csv.uses() if ref.kind == kinds.SERVICE_ACCOUNT.name})
        rules = [rule for account in accounts for rule in _rules_of(account, evidence, csv.namespace)]
        needed = [
            rbac.Right("update", group, f"{plural}/finalizers")
            for plural, _, group in (crd.partition(".") for crd in csv.owned_crds)
        ]
        if accounts and (lacking := [right for right in needed if not rbac.grants(rules, right)]):
            yield Check(
                "finalizer-permissions",
                Severity.WARNING,
                str(csv.ref),
                f"None of its accounts ({series(each.path for each in accounts)}) can update "
                f"{series(f'{right.resource} in {right.group}' for right in lacking)}. "
                'On OpenShift it will be refused with "cannot set blockOwnerDeletion".',
                "Have the operator's bundle ask for that right, or grant it to the account.",
            )
