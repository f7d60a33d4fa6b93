"""What InstallPlans, and the ledger's memory of them, say about an object."""

from datetime import timedelta
from typing import NamedTuple

from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.ledger import InstallingCsv
from olm_gc.model.objects import Obj, Ref, condition
from olm_gc.model.olm import InstallPlan, Step

# OLM installs this CSV itself, with no InstallPlan and no bundle.
_PACKAGE_SERVER = "packageserver"
_CLOCK_SKEW = timedelta(seconds=2)
# For a plan that does not say when it ended.
_LONGEST_INSTALL = timedelta(minutes=10)


class Listed(NamedTuple):
    plan: InstallPlan
    step: Step

    @property
    def installer(self) -> InstallingCsv:
        return InstallingCsv(self.plan.namespace, self.step.resolving or "")

    @property
    def ran(self) -> bool:
        return self.plan.ran(self.step)

    def predates(self, obj: Obj) -> bool:
        """Whether the plan had ended before the object was created, so it listed an earlier object of that
        name.
        """
        created, planned = obj.metadata.creation_timestamp, self.plan.metadata.creation_timestamp
        if not (created and planned):
            return False
        installed = condition(self.plan.status, "Installed")
        ended = installed.last_transition_time if installed and self.plan.finished else None
        return created > (ended + _CLOCK_SKEW if ended and ended >= planned else planned + _LONGEST_INSTALL)

    def created(self, obj: Obj) -> bool:
        """A step that is `Present` found an object that someone else may have made."""
        return self.step.status == "Created" and not self.predates(obj)

    def vouches_for(self, obj: Obj) -> bool:
        """Whether the object is this plan's work. A step that is tried again finds what it created itself."""
        if self.step.status != "Present":
            return self.ran and not self.predates(obj)
        created, planned = obj.metadata.creation_timestamp, self.plan.metadata.creation_timestamp
        # An admin may well make an account while the plan waits for approval.
        since = bool(created and planned and created >= planned) and obj.kind != kinds.SERVICE_ACCOUNT.name
        return since and not self.predates(obj)


@indexed
def steps(evidence: Evidence) -> dict[Ref, list[Listed]]:
    """The steps of approved plans, by the object that each names."""
    return grouped(
        (
            Ref(
                resource.kind,
                plan.namespace if kinds.BY_NAME[resource.kind].namespaced else "",
                resource.name,
            ),
            Listed(plan, step),
        )
        for plan in evidence.complete_list(kinds.INSTALL_PLAN)
        for step in plan.approved_steps
        if (resource := step.resource) and resource.name and resource.kind in kinds.WAVE
    )


def installers(obj: Obj, evidence: Evidence) -> dict[tuple[str, str], bool]:
    """By (namespace, name), each CSV that listed the object, and whether its step ran.

    A plan that still exists outranks the ledger, because an older ledger may hold steps that never ran.
    """
    remembered = {installer[:2]: True for installer in evidence.cluster.ledger.entry(obj).installers}
    listed = grouped(
        (listed.installer[:2], listed.ran)
        for listed in steps(evidence).get(obj.ref, ())
        if listed.step.resolving
    )
    return remembered | {csv: any(ran) for csv, ran in listed.items()}


def was_created(obj: Obj, evidence: Evidence) -> bool:
    """Whether a plan created it, rather than found it."""
    listing = steps(evidence).get(obj.ref, ())
    return evidence.cluster.ledger.entry(obj).created or any(listed.created(obj) for listed in listing)


def why_not_its_work(obj: Obj, evidence: Evidence) -> str | None:
    """For an object that a plan listed: None if a plan also made it."""
    ran = [listed for listed in steps(evidence).get(obj.ref, ()) if listed.ran]
    if was_created(obj, evidence) or any(listed.vouches_for(obj) for listed in ran):
        return None
    if not ran:
        # The ledger alone remembers the plan. OLM overwrites a role that it finds, but adopts an account.
        return (
            "no InstallPlan is known to have created it" if obj.kind == kinds.SERVICE_ACCOUNT.name else None
        )
    if all(listed.predates(obj) for listed in ran):
        return f"it was created after {ran[-1].plan.ref} had ended"
    return f"{ran[-1].plan.ref} found that it already existed"


@indexed
def planless_csvs(evidence: Evidence) -> list[Obj]:
    """The running CSVs that no InstallPlan lists the objects of."""
    plans = evidence.partial_list(kinds.INSTALL_PLAN)
    planned = {(plan.namespace, step.resolving) for plan in plans for step in plan.approved_steps}
    return [
        csv
        for csv in evidence.partial_list(kinds.CSV)
        if (csv.namespace, csv.name) not in planned and csv.name != _PACKAGE_SERVER
    ]


def forgotten_installers(obj: Obj, evidence: Evidence) -> list[Ref]:
    """Running CSVs that may share the object, where only a lost part of the ledger could have said so."""
    lost_at = evidence.cluster.ledger.lost_at
    if lost_at is None:
        return []

    def predates_loss(obj: Obj) -> bool:
        created = obj.metadata.creation_timestamp
        return created is None or created.timestamp() <= lost_at

    sharing = planless_csvs(evidence) if predates_loss(obj) else ()
    return [csv.ref for csv in sharing if predates_loss(csv) and obj.namespace in ("", csv.namespace)]
