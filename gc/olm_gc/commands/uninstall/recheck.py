"""Between the steps: is the cluster still as the plan showed it?"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from msgspec import structs

from olm_gc.commands.uninstall import reading
from olm_gc.commands.uninstall.endpoints import endpoints_of
from olm_gc.commands.uninstall.plan import Plan
from olm_gc.commands.uninstall.survey import everything_checked, refuse, survey
from olm_gc.commands.uninstall.waiting import list_unless_undefined
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal import cascade, followers, owners, refusals
from olm_gc.judge.removal.cascade import Removed
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.judge.removal.plan import can_hold_data
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Reason
from olm_gc.model.objects import Obj
from olm_gc.sources.optional import concurrently
from olm_gc.sources.reachable import ReachableSource


def _refuse_new(objects: Iterable[Obj], shown: Collection[str]) -> None:
    for obj in objects:
        if obj.uid not in shown:
            raise UserError(f"{obj.ref} has appeared since the plan was made; run this again for a new plan")


def _refuse_lost_rights(cluster: Cluster, plan: Plan) -> None:
    """Objects that can no longer be listed would look as if they had gone."""
    for resource in cluster.listing(kinds.ALL_OTHER_KINDS).refused:
        if resource not in plan.evidence.cluster.listing(kinds.ALL_OTHER_KINDS).refused:
            raise UserError(f"there is no longer a right to list {resource}; get it, and run this again")


async def whole_plan(api: Api, plan: Plan) -> None:
    """After the question or a wait, either of which can last for hours."""
    source = ReachableSource(api, plan.report.settings)
    # What follows the resources that are gone already is no longer ours to stop.
    installs = [obj.uid for install in plan.removal.installs for obj in install.objects]
    note = structs.replace(plan.note, removed=installs)
    now, cluster = await survey(source, plan.evidence.request, plan.choices, note)
    shown = {obj.uid for obj in plan.removal.at_risk}
    _refuse_new((operand.obj for operand in now.deleted_operands), shown)
    _refuse_new(filter(can_hold_data, now.at_risk), shown)
    _refuse_lost_rights(cluster, plan)


async def following(api: Api, plan: Plan, crds: Sequence[Crd]) -> tuple[list[Obj], Mapping[str, Endpoint]]:
    """What is still on its way out after these CRDs' resources, and by UID where to watch it.

    The plan cannot say: Pods are replaced, and finalizers delete some objects and release others.
    """
    source = ReachableSource(api, plan.report.settings)
    planned = {*plan.note.removed, *(obj.uid for obj in plan.removal.at_risk)}
    cluster = await source.begin()
    objects = await reading.read_dependents(cluster, source, plan.evidence.policy, planned)
    _refuse_lost_rights(cluster, plan)
    finalized = followers.being_finalized((plan.resource_endpoints[crd.name].kind for crd in crds), objects)
    also = [Removed(obj, Reason.UNINSTALLED, "a finalizer has deleted it") for obj in finalized]
    gone = planned.difference(obj.uid for obj in objects)
    found = [entry.obj for entry in cascade.dependents(gone, objects, plan.evidence, also=also)]
    return found, await endpoints_of(source, found)


async def of_install(api: Api, plan: Plan, install: Install) -> None:
    """Whether nothing has come to need the install or its CRDs, and OLM has not upgraded it."""
    source, request = ReachableSource(api, plan.report.settings), plan.evidence.request
    cluster = await reading.read_installs(source, request)
    await reading.read_specs(cluster, source, install.crds)
    evidence = Evidence(cluster, request)
    with everything_checked():
        for now in (now for now in installs(evidence) if now == install):
            refuse(refusals.of_install(now, evidence))
            _refuse_new((*now.objects, *now.crds), {obj.uid for obj in (*install.objects, *install.crds)})
            for crd in (crd for crd in now.crds if crd.name not in plan.removal.shared):
                if install == plan.removal.install and (other := owners.other_owner(crd, now, evidence)):
                    raise UserError(f"{other} has come to own {crd.ref} too; run this again for a new plan")


async def resources(api: Api, plan: Plan, crds: Sequence[Crd], shown: Collection[str] = ()) -> None:
    """Whether these CRDs hold nothing but the UIDs that were `shown`."""
    endpoints = [plan.resource_endpoints[crd.name] for crd in crds]
    listed = await concurrently(
        [partial(list_unless_undefined, api, endpoint, Query()) for endpoint in endpoints]
    )
    _refuse_new((obj for objects, _ in listed for obj in objects), shown)
