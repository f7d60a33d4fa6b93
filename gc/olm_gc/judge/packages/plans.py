"""What InstallPlans, and the ledger's memory of them, say about an object."""

from typing import NamedTuple

from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.ledger import Installer
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.olm import InstallPlan, Step

# OLM installs this CSV itself, with no InstallPlan and no bundle.
_PACKAGE_SERVER = "packageserver"


class Listed(NamedTuple):
    plan: InstallPlan
    step: Step

    @property
    def installer(self) -> Installer:
        return Installer(self.plan.namespace, self.step.resolving or "")

    @property
    def ran(self) -> bool:
        return self.plan.ran(self.step)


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
        for plan in evidence.all(kinds.INSTALL_PLAN)
        for step in plan.approved_steps
        if (resource := step.resource) and resource.name and resource.kind in kinds.WAVE
    )


def installers(obj: Obj, evidence: Evidence) -> dict[tuple[str, str], bool]:
    """By (namespace, name), each CSV that listed the object, and whether its step ran.

    A plan that still exists outranks the ledger, because the first release recorded steps that never ran.
    """
    remembered = {each[:2]: True for each in evidence.cluster.ledger.entry(obj).installers}
    listed = grouped(
        (each.installer[:2], each.ran) for each in steps(evidence).get(obj.ref, ()) if each.step.resolving
    )
    return remembered | {csv: any(ran) for csv, ran in listed.items()}


def was_created(obj: Obj, evidence: Evidence) -> bool:
    """Whether a plan created it. A step that is `Present` found an object that someone else may have made."""
    return evidence.cluster.ledger.entry(obj).created or any(
        each.step.status == "Created" and not _is_later(obj, each.plan)
        for each in steps(evidence).get(obj.ref, ())
    )


def _is_later(obj: Obj, plan: InstallPlan) -> bool:
    """Whether it was created long after the plan, and so is another object of the same name."""
    created, planned = obj.metadata.creation_timestamp, plan.metadata.creation_timestamp
    return bool(created and planned and (created - planned).days > 0)


@indexed
def planless_csvs(evidence: Evidence) -> list[Obj]:
    """The running CSVs that no InstallPlan lists the objects of."""
    plans = evidence.seen(kinds.INSTALL_PLAN)
    planned = {(plan.namespace, step.resolving) for plan in plans for step in plan.approved_steps}
    return [
        csv
        for csv in evidence.seen(kinds.CSV)
        if (csv.namespace, csv.name) not in planned and csv.name != _PACKAGE_SERVER
    ]


def forgotten_installers(obj: Obj, evidence: Evidence) -> list[Ref]:
    """Running CSVs that may share the object, where only a lost part of the ledger could have said so."""
    lost_at = evidence.cluster.ledger.lost_at
    if lost_at is None:
        return []

    def predates_loss(each: Obj) -> bool:
        created = each.metadata.creation_timestamp
        return created is None or created.timestamp() <= lost_at

    sharing = planless_csvs(evidence) if predates_loss(obj) else ()
    return [csv.ref for csv in sharing if predates_loss(csv) and obj.namespace in ("", csv.namespace)]
