"""Every right that an uninstall will need, asked for before it begins."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

from olm_gc.commands import deletion
from olm_gc.judge.reads.permissions import Need
from olm_gc.judge.removal.plan import Removal
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.findings import Reason
from olm_gc.model.objects import Obj
from olm_gc.reports.report import Report
from olm_gc.sources.optional import concurrently
from olm_gc.state import uninstalls


async def _lacking(api: Api, needs: list[Need], namespace: str = "") -> list[str]:
    allowed = await concurrently([partial(api.may, need, namespace) for need in needs])
    where = f" in namespace {namespace}" if namespace else ""
    return [
        f"{need.verb} {need.kind.resource}{where}"
        for need, may in zip(needs, allowed, strict=True)
        if not may
    ]


async def missing(api: Api, removal: Removal, endpoints: Mapping[str, Endpoint], report: Report) -> list[str]:
    """As in `delete roles in namespace ops`. The lists that it needs have been made by now."""
    # OLM releases that have no finalizer on a CSV leave these to the purge.
    by_olm = [entry.obj for entry in removal.removed if entry.reason is Reason.DELETED_BY_OLM]
    deleted = [(endpoints[obj.uid].kind, obj) for obj in (*removal.requested, *by_olm)]
    awaited = {
        endpoints[obj.uid].kind for obj in chain(removal.requested, removal.owned, *removal.awaited.values())
    }
    # A CRD's resources are watched while it goes with its ClusterExtension.
    defined = {
        kinds.Kind(crd.name, crd.group, crd.plural, Obj) for crd in removal.objects if isinstance(crd, Crd)
    }
    watched = sorted(awaited | defined, key=lambda kind: kind.resource)
    namespace = report.settings.state_namespace
    found = [
        *await deletion.missing_rights(api, deleted),
        *await deletion.missing_for_leftovers(api, report.deletable),
        *await _lacking(api, [Need(kind, "watch", "") for kind in watched]),
    ]
    if not report.dry_run:
        found += await _lacking(api, await uninstalls.needs(api, namespace), namespace)
    return list(dict.fromkeys(found))
