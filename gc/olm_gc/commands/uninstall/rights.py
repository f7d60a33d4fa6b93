"""Checks every permission that an uninstall will need, before it begins."""

from collections.abc import Iterable
from functools import partial

from olm_gc.backup import kept_data
from olm_gc.commands import deletion
from olm_gc.judge.impact.walk import Deleter
from olm_gc.judge.needs.permissions import Need
from olm_gc.judge.removal.plan import Removal, volumes_of
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.reports.report import Report
from olm_gc.sources.mirror import Mirror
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


async def to_delete(mirror: Mirror, removal: Removal, report: Report) -> list[str]:
    """As in `delete roles in namespace ops`."""

    def with_kinds(objects: Iterable[Obj]) -> list[tuple[AnyKind, Obj]]:
        return [(mirror.endpoint(obj).kind, obj) for obj in objects]

    api, namespace = mirror.source.api, report.settings.state_namespace
    # OLM releases that have no finalizer on a CSV leave OLM's part to the purge.
    deleted = (going.obj for going in removal.walk if going.deleter in (Deleter.OLM_GC, Deleter.OLM))
    watched = {kind for kind, _ in with_kinds(removal.expected_gone)}
    # A CRD's resources are watched while it goes with its ClusterExtension.
    crds = (obj for obj in removal.expected_gone if isinstance(obj, Crd))
    watched.update(kinds.Kind(crd.name, crd.group, crd.plural, Obj) for crd in crds)
    missing = [
        *await deletion.missing_rights(api, with_kinds(deleted)),
        *await deletion.missing_for_leftovers(api, report.deletable),
        *await deletion.missing_rights(api, with_kinds(removal.released), "patch"),
        *await _lacking(api, [Need(kind, "watch", "") for kind in sorted(watched, key=lambda k: k.resource)]),
        # What cannot be listed may be protected, or use something that goes.
        *(f"list {resource}" for resource in mirror.refused),
    ]
    if not report.dry_run:
        missing += await _lacking(api, await uninstalls.needs(api, namespace), namespace)
    return list(dict.fromkeys(missing))


async def to_save(api: Api, removal: Removal, report: Report) -> list[str]:
    secrets = [going.obj for going in removal.walk if kinds.of(going.obj) == kinds.SECRET]
    namespace = report.settings.state_namespace
    return await kept_data.missing_rights(
        api, namespace, volumes=any(volumes_of(removal.walk, removal.scene)), secrets=secrets
    )
