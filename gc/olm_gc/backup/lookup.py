"""Finding in the cluster, whatever their kind, the objects that a backup names."""

from contextlib import suppress
from dataclasses import replace

import msgspec

from olm_gc.backup.backup_format import Restorable
from olm_gc.judge import marks
from olm_gc.judge.marks import KEEP
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, OwnerReference


def is_or_restores(live: Obj, uid: str | None) -> bool:
    """Whether it is the object with this UID, or `restore` made it, as either mark shows."""
    return uid in (live.uid, live.mark(marks.RESTORED_FROM) or live.uid) or KEEP in live.labels


class Lookup:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._endpoints: dict[AnyKind, Endpoint | None] = {}

    def forget(self, kind: AnyKind) -> None:
        """Forget what discovery said about a kind, because its CRD has just been created."""
        self._endpoints.pop(kind, None)

    async def served(self, kind: AnyKind) -> Endpoint | None:
        """Where the kind's metadata can be listed, or None if the kind is not served."""
        if kind not in self._endpoints:
            self._endpoints[kind] = await self._discover(replace(kind, shape=Obj, selector=""))
        return self._endpoints[kind]

    async def _discover(self, kind: AnyKind) -> Endpoint | None:
        if kind.built_in:
            return Endpoint.of(kind)
        discovery = await self.api.discover([kind])
        found = discovery.find(kind)
        if isinstance(found, Problem):
            raise UserError(found.message)
        if not found:
            return None
        scopes = (discovery.resources or {}).get(kind.group) or {}
        namespaced = scopes.get(f"{found.version}/{kind.name}".lower(), kind.namespaced)
        return found._replace(kind=replace(found.kind, namespaced=namespaced))

    async def endpoint(self, item: Restorable) -> Endpoint | None:
        """In the version that the backup has."""
        found = await self.served(item.kind)
        return found and found._replace(version=item.obj.api_version.rpartition("/")[2])

    async def current(self, item: Restorable) -> Obj | None:
        """The object that has its name now."""
        endpoint = await self.endpoint(item)
        found = endpoint and await self.api.get(endpoint, item.obj.namespace, item.obj.name)
        return msgspec.convert(found, Obj) if found else None

    async def listed(self, kind: AnyKind, namespace: str, name: str = "") -> list[Obj]:
        endpoint = await self.served(kind)
        return (await self.api.list(endpoint, Query(namespace, name=name))).items if endpoint else []

    async def owner_uid(self, dependent: Obj, reference: OwnerReference) -> str | None:
        """The UID that a restored object's reference must have, or None if its owner is gone."""
        kind = kinds.kind_of(reference.kind or "", reference.group)
        endpoint = await self.served(kind)
        namespaced = (endpoint.kind if endpoint else kind).namespaced
        # Kubernetes cannot follow such a reference, so it does no harm if it leads nowhere.
        unfollowed = namespaced and not dependent.namespace
        if not reference.name:
            return None
        try:
            owners = await self.listed(kind, dependent.namespace if namespaced else "", reference.name)
        except ApiError as error:
            if not (unfollowed and error.code == 403):
                raise
            owners = []
        for owner in owners:
            if is_or_restores(owner, reference.uid) and not owner.terminating:
                return owner.uid
        return reference.uid if unfollowed else None

    async def is_going(self, obj: Obj, seen: frozenset[str] = frozenset()) -> bool:
        """Whether it is terminating, or the garbage collector may be about to delete it with its owners."""
        if obj.terminating or obj.uid in seen:
            return obj.terminating
        for reference in obj.references:
            kind = kinds.kind_of(reference.kind or "", reference.group)
            with suppress(UserError):
                endpoint = await self.served(kind)
                namespace = obj.namespace if endpoint and endpoint.kind.namespaced else ""
                for owner in await self.listed(kind, namespace, reference.name or ""):
                    if owner.uid == reference.uid and not await self.is_going(owner, seen | {obj.uid}):
                        return False
        return bool(obj.references)

    async def is_closed(self, namespace: str) -> bool:
        """Whether nothing can be created in the namespace. If it may not be read, the create will show."""
        try:
            found = await self.api.get(Endpoint.of(kinds.NAMESPACE), "", namespace)
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        return not found or msgspec.convert(found, Obj).terminating
