"""Where objects of any kind are served."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.services import with_spec
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.sources.live import LiveSource


def _kind_of(obj: Obj) -> AnyKind:
    kind = kinds.kind_of(obj.kind, obj.api_version.rpartition("/")[0])
    return replace(kind, namespaced=bool(obj.namespace))


async def _locate(source: LiveSource, wanted: Collection[AnyKind]) -> dict[AnyKind, Endpoint]:
    known = all(kind.built_in or source.discovery.knows(kind.group) for kind in wanted)
    discovery, endpoints = source.discovery if known else await source.api.discover(wanted), {}
    for kind in wanted:
        found = discovery.find(kind)
        if not isinstance(found, Endpoint):
            cause = found.message if found else "it is no longer served; run this again"
            raise UserError(f"cannot find the API of {kind.name}: {cause}")
        endpoints[kind] = found
    return endpoints


async def endpoints_of(source: LiveSource, objects: Iterable[Obj]) -> dict[str, Endpoint]:
    """By UID."""
    by_uid = {obj.uid: _kind_of(obj) for obj in objects}
    endpoints = await _locate(source, set(by_uid.values()))
    return {uid: endpoints[kind] for uid, kind in by_uid.items()}


def _as_stored(endpoint: Endpoint, crd: Crd | None) -> Endpoint:
    """Another version may lack fields, which the backup would then lose."""
    return endpoint._replace(version=(crd and crd.stored_version) or endpoint.version)


async def resource_endpoints(
    source: LiveSource, crds: Iterable[Obj], evidence: Evidence
) -> dict[str, Endpoint]:
    """By the name of each CRD."""
    defined = [(crd, kind) for crd in crds if (kind := instance_kind(crd, evidence))]
    endpoints = await _locate(source, {kind for _, kind in defined})
    return {crd.name: _as_stored(endpoints[kind], with_spec(crd, evidence)) for crd, kind in defined}
