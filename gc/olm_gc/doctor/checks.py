"""`doctor`'s findings, and its checks that apply to both versions of OLM."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from olm_gc.judge import marks
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.objects import Obj, PolicyRule, Ref, condition
from olm_gc.model.text import series

STUCK_AFTER = timedelta(minutes=5)
_LONGEST_QUOTE = 600
_IF_REMOVED = {
    "operators.coreos.com/csv-cleanup": (
        "OLM skips its clean-up, and the CSV's ClusterRoles, bindings and webhooks stay for olm-gc"
    ),
    "olm.operatorframework.io/cleanup-unpack-cache": "its unpacked bundle stays in OLM's cache",
    "olm.operatorframework.io/cleanup-contentmanager-cache": (
        "operator-controller keeps watching the extension's objects until it restarts"
    ),
    "olm.operatorframework.io/teardown": (
        "operator-controller skips its own clean-up, and Kubernetes deletes what the revision still owns"
    ),
    "foregroundDeletion": "it is deleted first, and Kubernetes then deletes its dependents in the background",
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
    fix: str = ""

    def to_json(self) -> dict[str, str]:
        said = {"subject": self.subject, "message": self.message, "mend": self.fix}
        return {"check": self.check, "severity": str(self.severity)} | said


def error_if(certain: object) -> Severity:
    """A state that may still pass by itself is only a warning."""
    return Severity.ERROR if certain else Severity.WARNING


def quoted(message: str | None) -> str:
    """A controller's message, on one line and of a readable length."""
    text = " ".join((message or "no message").split()).rstrip(".")
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]} [cut]"


def rules_of(account: Ref, evidence: Evidence, *namespaces: str) -> list[PolicyRule]:
    """What RBAC gives an account cluster-wide and in these namespaces, through its groups too."""
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    return [
        rule
        for subject in (account, *(Ref("Group", "", group) for group in groups))
        for binding in evidence.bindings.get(subject, ())
        if binding.namespace in ("", *namespaces) and (role := evidence.role(binding.role))
        for rule in role.rules
    ]


def stuck_owners(cluster: Cluster, now: datetime, after: timedelta = STUCK_AFTER) -> list[Obj]:
    return [
        obj
        for kind in kinds.RUNNING_INSTALLS
        for obj in cluster.items(kind)
        if (since := obj.metadata.deletion_timestamp) and now - since >= after
    ]


def terminating(check: str, obj: Obj, now: datetime) -> Check:
    age = max(now - (obj.metadata.deletion_timestamp or now), timedelta())
    finalizers = obj.metadata.finalizers or ()
    effects = [
        f"Without {finalizer}, {_IF_REMOVED.get(finalizer, 'whatever its controller would clean up stays')}."
        for finalizer in finalizers
    ]
    return Check(
        check,
        error_if(age >= STUCK_AFTER),
        str(obj.ref),
        f"Terminating for {timedelta(seconds=age // timedelta(seconds=1))}, "
        f"waiting on {series(finalizers) or 'no finalizer'}. It still owns its objects.",
        " ".join(["Get the finalizers' controllers running; olm-gc does not remove these.", *effects]),
    )


def terminating_owners(evidence: Evidence, now: datetime) -> Iterator[Check]:
    for obj in stuck_owners(evidence.cluster, now, timedelta.min):
        yield terminating("stuck-owner", obj, now)


def _existing_owners(obj: Obj, evidence: Evidence) -> Iterator[Obj]:
    for _, owner in marks.labelled_owners(obj):
        evidence.require(owner.kind)
        namesakes = evidence.partial_by_name(owner.kind, owner.name)
        yield from (namesake for namesake in namesakes if owner.namespace in ("", namesake.namespace))
    uids = {reference.uid for reference in obj.references}
    yield from (
        owner for kind in kinds.RUNNING_INSTALLS for owner in evidence.partial_list(kind) if owner.uid in uids
    )


def unavailable_api_services(evidence: Evidence, now: datetime) -> Iterator[Check]:
    """Those of installed operators. A sweep reports the others."""
    for api in evidence.complete_list(kinds.API_SERVICE):
        available, target = condition(api.status, "Available"), api.backends[0]
        if not (target and available) or available.status == "True":
            continue
        # An operator that registers its API by itself puts no marks on it, but its Service has them.
        service = evidence.get(kinds.SERVICE, target)
        owners = (owner for obj in (api, service) if obj for owner in _existing_owners(obj, evidence))
        if not (owner := next(owners, None)):
            continue
        fix = (
            f"Get the Pods behind {target} ready, and check that the API server can reach them."
            if service
            else f"Get OLM running, so that it creates {target} again, or reinstall the operator."
        )
        yield Check(
            "unavailable-apiservice",
            error_if(not service or now - (available.last_transition_time or now) >= STUCK_AFTER),
            str(api.ref),
            f"Unavailable ({available.reason}): {quoted(available.message)}. Until that ends, API discovery "
            "is incomplete and namespaces cannot finish deleting. It is not a leftover, because "
            f"{owner.ref} exists.",
            f"{fix} If the operator is no longer wanted, uninstall it.",
        )
