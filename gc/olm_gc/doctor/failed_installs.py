"""`doctor`'s checks of the installs that OLM v0 has given up on. Each names what is in the way."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from olm_gc.doctor.checks import Check, Severity, quoted
from olm_gc.judge.packages import unpack_jobs
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.model import kinds
from olm_gc.model.objects import Obj, Ref, condition
from olm_gc.model.olm import InstallPlan, Subscription
from olm_gc.model.text import series
from olm_gc.model.workloads import Job


def _current_failed_plans(evidence: Evidence) -> Iterator[tuple[InstallPlan, list[Subscription]]]:
    """With the Subscriptions that wait for each. OLM also keeps those that a later plan has replaced."""
    subscriptions = grouped((obj.namespace, obj) for obj in evidence.complete_list(kinds.SUBSCRIPTION))
    by_namespace = grouped((plan.namespace, plan) for plan in evidence.complete_list(kinds.INSTALL_PLAN))
    for namespace, plans in by_namespace.items():
        beside = subscriptions.get(namespace, [])
        times = [created for plan in plans if (created := plan.metadata.creation_timestamp)]
        newest, any_named = max(times, default=None), any(obj.plan_name for obj in beside)
        for plan in (plan for plan in plans if plan.failure is not None and not plan.terminating):
            waiting = [subscription for subscription in beside if subscription.plan_name == plan.name]
            if waiting or (not any_named and plan.metadata.creation_timestamp == newest):
                yield plan, waiting


def _is_about_unpacking(plan: InstallPlan) -> bool:
    return "bundle unpacking failed" in (plan.failure or "").lower()


def unpack_failures(evidence: Evidence) -> Iterator[tuple[Subscription, str | None]]:
    """Each Subscription whose bundle could not be unpacked, with OLM's message."""
    # Older OLM says so only on the InstallPlan.
    by_plan = {
        subscription.ref: plan.failure
        for plan, waiting in _current_failed_plans(evidence)
        if _is_about_unpacking(plan)
        for subscription in waiting
    }
    for subscription in evidence.complete_list(kinds.SUBSCRIPTION):
        failed = condition(subscription.status, "BundleUnpackFailed")
        if failed and failed.status == "True":
            yield subscription, failed.message
        elif subscription.ref in by_plan:
            yield subscription, by_plan[subscription.ref]


def _failed_jobs(subscription: Subscription, evidence: Evidence) -> dict[Ref, list[Job]]:
    """Those in its catalog's namespace. Only the image's name tells which package a Job was for."""
    catalog, package = subscription.spec and subscription.spec.catalog_namespace, subscription.package or ""
    with suppress(UncheckedError):
        near = {
            ref: jobs
            for ref, jobs in unpack_jobs.failed(evidence).items()
            if catalog in (None, ref.namespace)
        }
        stem = package.removesuffix("-operator")
        return {ref: jobs for ref, jobs in near.items() if stem in jobs[0].bundle_image} or near
    return {}


def _delete(namespace: str, *names: str) -> str:
    return shlex.join(["kubectl", "delete", *names, "-n", namespace])


def failed_unpacks(evidence: Evidence) -> Iterator[Check]:
    for subscription, message in unpack_failures(evidence):
        by_target = _failed_jobs(subscription, evidence)
        jobs = series((str(job.ref) for failed in by_target.values() for job in failed), 5)
        commands = "; ".join(
            _delete(target.namespace, *(f"job/{job.name}" for job in failed), f"configmap/{target.name}")
            for target, failed in by_target.items()
        )
        yield Check(
            "bundle-unpack-failed",
            Severity.ERROR,
            str(subscription.ref),
            f"OLM could not unpack its bundle: {quoted(message)}."
            + (f" Every new attempt fails too until you delete {jobs}." if jobs else ""),
            f"Check that the bundle's image can be pulled, then delete the Job and its ConfigMap: {commands}"
            if jobs
            else "No failed unpack Job was found in its catalog's namespace. Check that the bundle's image "
            "can be pulled, then delete the Subscription and subscribe again.",
        )


def _failed_at(plan: InstallPlan) -> str | None:
    """The object that the message names, or else the first that the plan did not get to."""
    steps = [step for step in (plan.status and plan.status.plan) or () if step.resource]
    pending = [step.resource for step in steps if step.resource and not plan.ran(step)]
    crds = (step.resource for step in steps if step.resource and step.resource.kind == kinds.CRD.name)
    named = [crd for crd in crds if crd.name and crd.name in (plan.failure or "")]
    longest_first = sorted(named, key=lambda crd: -len(crd.name or ""))
    return next((f"{resource.kind} {resource.name}" for resource in (*longest_first, *pending)), None)


def failed_plans(evidence: Evidence) -> Iterator[Check]:
    for plan, waiting in _current_failed_plans(evidence):
        if waiting and _is_about_unpacking(plan):
            continue
        at = _failed_at(plan)
        blocks = f" That blocks {series((str(obj.ref) for obj in waiting), 5)}." if waiting else ""
        cause = (
            "If an earlier install left that CRD, migrate or delete its resources, or run olm-gc purge."
            if at and at.startswith(kinds.CRD.name)
            else "Fix what the message names."
        )
        again = (
            "Then delete the Subscription and the CSV that it was installing, and subscribe again."
            if plan.finished
            else "OLM then tries the plan again."
        )
        message = f"Failed{f' at {at}' if at else ''}: {quoted(plan.failure)}.{blocks}"
        yield Check("failed-install-plan", Severity.ERROR, str(plan.ref), message, f"{cause} {again}")


def too_many_groups(evidence: Evidence) -> Iterator[Check]:
    """A CSV fails with TooManyOperatorGroups, and a new Subscription never gets as far as a CSV."""
    listed: list[Obj] = evidence.complete_list(kinds.CSV, kinds.SUBSCRIPTION)
    installs = grouped((install.namespace, install) for install in listed)
    groups = grouped((group.namespace, group.name) for group in evidence.complete_list(kinds.OPERATOR_GROUP))
    for namespace, names in groups.items():
        if names[1:] and namespace in installs:
            blocked = series((str(install.ref) for install in installs[namespace][1:]), 5)
            yield Check(
                "too-many-operator-groups",
                Severity.ERROR,
                str(installs[namespace][0].ref),
                f"TooManyOperatorGroups: namespace {namespace} has the OperatorGroups "
                f"{series(sorted(names))}, and OLM needs exactly one."
                + (f" That also blocks {blocked}." if blocked else ""),
                f"Keep the one with the right target namespaces, and delete the others: "
                f"{_delete(namespace, 'operatorgroup', 'NAME')}",
            )
