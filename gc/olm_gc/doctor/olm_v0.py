"""`doctor`'s checks of OLM v0's CSVs and Subscriptions."""

import re
import shlex
from collections.abc import Iterator

from olm_gc.doctor.checks import Check, Severity, error_if, rules_of
from olm_gc.judge import marks, rbac
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.model import kinds
from olm_gc.model.objects import Ref, condition
from olm_gc.model.olm import Csv, Subscription
from olm_gc.model.text import series

# The words of OLM's resolver, which must keep such a CSV and so cannot install its package again.
_UNREFERENCED = re.compile(r"clusterserviceversion (\S+) exists and is not referenced by a subscription")


def _accounts(csv: Csv) -> list[Ref]:
    return sorted({ref for ref in csv.uses() if ref.kind == kinds.SERVICE_ACCOUNT.name})


def _blames(subscription: Subscription, csv: Csv) -> bool:
    failed = condition(subscription.status, "ResolutionFailed")
    return bool(
        failed and failed.status == "True" and csv.name in _UNREFERENCED.findall(failed.message or "")
    )


def _recorded(subscription: Subscription) -> set[str]:
    status = subscription.status
    return set(filter(None, (status.installed, status.current))) if status else set()


def blocked_subscriptions(evidence: Evidence) -> Iterator[Check]:
    by_namespace = grouped(
        (subscription.namespace, subscription) for subscription in evidence.complete_list(kinds.SUBSCRIPTION)
    )
    for csv in evidence.complete_list(kinds.CSV):
        subscriptions = by_namespace.get(csv.namespace, [])
        if csv.terminating or any(csv.name in _recorded(subscription) for subscription in subscriptions):
            continue
        packages = set(marks.packages_in_labels(csv)) or {marks.package_in_name(csv.name)}
        own = [subscription for subscription in subscriptions if subscription.package in packages]
        # OLM resolves a namespace as a whole, so it reports the failure on every Subscription there.
        blaming = [subscription for subscription in subscriptions if _blames(subscription, csv)]
        # Older releases set no condition. The Subscription then just never names a CSV.
        blocked = blaming or [subscription for subscription in own if not _recorded(subscription)]
        if not blocked:
            continue
        own_first = sorted(blocked, key=lambda subscription: subscription not in own)
        delete = shlex.join(["kubectl", "delete", "csv", csv.name, "-n", csv.namespace])
        yield Check(
            "blocked-subscription",
            error_if(blaming),
            str(csv.ref),
            "No Subscription refers to it, so OLM will neither upgrade nor replace it. That blocks "
            f"{series((str(subscription.ref) for subscription in own_first), 5)}.",
            "Delete the CSV, and its Subscription installs the operator again. The operator is down "
            f"meanwhile, and its custom resources stay: {delete}",
        )


def _is_planned(account: Ref, evidence: Evidence) -> bool:
    """A plan creates the CSV before its accounts, so they are missing for a moment in every install."""
    return any(
        step.resource and (step.resource.kind, step.resource.name) == (account.kind, account.name)
        for plan in evidence.complete_list(kinds.INSTALL_PLAN)
        if plan.namespace == account.namespace and not plan.finished
        for step in plan.approved_steps
    )


def pending_without_account(evidence: Evidence) -> Iterator[Check]:
    for csv in evidence.complete_list(kinds.CSV):
        if csv.terminating or not csv.status or csv.status.phase != "Pending":
            continue
        if missing := [account for account in _accounts(csv) if not evidence.exists(account)]:
            planned = all(_is_planned(account, evidence) for account in missing)
            yield Check(
                "missing-account",
                error_if(not planned),
                str(csv.ref),
                f"Pending, and waiting for the missing {series(map(str, missing))}.",
                "An InstallPlan has yet to create it. If this lasts, read that plan's conditions."
                if planned
                else "OLM does not create it again. Create or restore it with its bindings, "
                "or delete the CSV and its Subscription and subscribe again.",
            )


def missing_finalizer_rights(evidence: Evidence) -> Iterator[Check]:
    for csv in evidence.complete_list(kinds.CSV):
        accounts = _accounts(csv)
        rules = [rule for account in accounts for rule in rules_of(account, evidence, csv.namespace)]
        needed = [
            rbac.Right("update", group, f"{plural}/finalizers")
            for plural, _, group in (crd.partition(".") for crd in csv.owned_crds)
        ]
        if accounts and (lacking := [right for right in needed if not rbac.grants(rules, right)]):
            yield Check(
                "finalizer-permissions",
                Severity.WARNING,
                str(csv.ref),
                f"None of its accounts ({series(account.path for account in accounts)}) can update "
                f"{series(f'{right.resource} in {right.group}' for right in lacking)}. "
                'On OpenShift it will be refused with "cannot set blockOwnerDeletion".',
                "Have the operator's bundle request that permission, or grant it to the account.",
            )
