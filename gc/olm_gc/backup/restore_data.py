"""Giving a Secret its saved data back, and a claim its old volume."""

from contextlib import suppress

from olm_gc.backup import kept_volumes, notes, saved_secrets
from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.kept_volumes import VOLUMES, claim_ref
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.saved_secrets import SECRETS, SavedSecret
from olm_gc.judge.kept_data import account_of
from olm_gc.kube.api import Api, Query
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kept_data, kinds, openshift, storage
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj
from olm_gc.model.text import series

_NO_COPY = (
    "its data cannot be brought back: no copy was saved, as with --data delete, or the copy has been purged"
)


def _is_issued(stub: Restorable) -> bool:
    """Whether it is a token or a generated pull Secret. Its type is missing if only metadata was read."""
    secret_type = stub.document.get("type")
    if secret_type == kinds.PULL_SECRET_TYPE:
        owned = any(reference.names(kinds.SERVICE_ACCOUNT.name) for reference in stub.obj.references)
        return bool(account_of(stub.obj)) or owned
    return secret_type in (kinds.TOKEN_TYPE, None) and bool(account_of(stub.obj))


class KeptData:
    def __init__(self, lookup: Lookup, state_namespace: str) -> None:
        self._api = lookup.api
        self._state_namespace = state_namespace
        self._volumes_by_claim_uid: dict[str, str] | None = None
        self._copy_names: list[str] | None = None

    async def prepare(self, restoration: Restoration, coming_volumes: set[str]) -> None:
        """For an object that is to be created."""
        if restoration.item.kind == kinds.SECRET:
            await self._prepare_secret(restoration)
        elif restoration.item.kind == storage.CLAIM:
            await self._prepare_claim(restoration, coming_volumes)

    async def compare(self, restoration: Restoration, current: Obj) -> None:
        """For an object that exists: what is still kept for it."""
        item = restoration.item
        with suppress(ApiError):
            if item.kind == kinds.SECRET and (saved := await self.saved_secret(restoration)):
                live = await self._api.get(SECRETS, item.obj.namespace, item.obj.name) or {}
                if (live.get("data") or {}) == saved.document["data"]:
                    restoration.copies = saved.parts
                    restoration.unfinished = bool(restoration.live_uid) or restoration.unfinished
                else:
                    restoration.warn(
                        f"its data differs from the saved copy, {saved.parts[0].ref}. To get that back, "
                        "delete it and run this again"
                    )
            elif item.kind == storage.CLAIM and (name := await self._volume_of(restoration)):
                volume = await self._api.get(VOLUMES, "", name)
                if volume and kept_volumes.releasing(volume):
                    if restoration.live_uid:
                        restoration.volume, restoration.unfinished = name, True
                    elif current.uid == claim_ref(volume).get("uid"):
                        _prepare_survivor(restoration, volume)
                    else:
                        restoration.warn(
                            f"its old data is in PersistentVolume {name}. To get that back, delete the "
                            "newer claim and run this again"
                        )

    async def saved_secret(self, restoration: Restoration) -> SavedSecret | None:
        """The Secret's earliest copy. Warns of any later copies, which this restore does not delete."""
        stub, namespace = restoration.item, self._state_namespace
        if not (uninstall := stub.note(notes.UNINSTALL)):
            return None
        if self._copy_names is None:
            self._copy_names = await saved_secrets.all_names(self._api, namespace)
        if not (names := saved_secrets.copies_among(self._copy_names, stub.obj, uninstall)):
            return None
        if later := [f"Secret {namespace}/{name}" for name in names[1:]]:
            restoration.warn(
                "it changed during the uninstall, and only its first copy is restored. Its later data stays "
                f"in {series(later)} until you purge that"
            )
        return await saved_secrets.load(self._api, namespace, stub.obj, names[0])

    async def _prepare_secret(self, restoration: Restoration) -> None:
        stub = restoration.item
        if saved := await self.saved_secret(restoration):
            restoration.copies = saved.parts
        elif _is_issued(stub):
            generated = openshift.is_generated_for(account_of(stub.obj) or "", stub.obj.name)
            if generated or stub.document.get("type") == kinds.PULL_SECRET_TYPE:
                restoration.skip("it was generated for its ServiceAccount, and a new one is issued")
            else:
                restoration.note = "a new token is issued into it, and the old one stays invalid"
        elif elsewhere := await self._copy_elsewhere(stub):
            raise UserError(
                f"its saved copy is not in namespace {self._state_namespace}, but {elsewhere.namespace} has "
                "one; if the uninstall used that, pass it as --state-namespace"
            )
        else:
            restoration.step, restoration.note = Step.LOST, _NO_COPY

    async def _copy_elsewhere(self, stub: Restorable) -> Obj | None:
        """Such a copy is never used automatically, since anyone could have created it."""
        with suppress(ApiError):
            if uninstall := stub.note(notes.UNINSTALL):
                query = Query(name=saved_secrets.copy_name(stub.obj, uninstall))
                return next(iter((await self._api.list(SECRETS, query)).items), None)
        return None

    async def _volume_of(self, claim: Restoration) -> str:
        """A claim that was saved while it was pending may have been bound before it went."""
        if name := notes.field(claim.item.document, "spec", "volumeName"):
            return str(name)
        if self._volumes_by_claim_uid is None:
            self._volumes_by_claim_uid = await kept_volumes.by_claim_uid(self._api)
        return next(filter(None, map(self._volumes_by_claim_uid.get, claim.old_uids)), "")

    async def _prepare_claim(self, restoration: Restoration, coming_volumes: set[str]) -> None:
        if not (name := await self._volume_of(restoration)):
            return
        volume = await self._api.get(VOLUMES, "", name)
        if volume and not volume["metadata"].get("deletionTimestamp"):
            _check_claim(volume, restoration.item.obj)
            if kept_volumes.policy_of(volume) != kept_data.RETAIN and not restoration.waits:
                restoration.warn(
                    f"PersistentVolume {name} was not retained, so its data may have been erased"
                )
        elif name not in coming_volumes:
            restoration.data_lost = True
            restoration.warn(
                f"its data cannot be brought back, since PersistentVolume {name} is gone; it gets a new one"
            )
            return
        restoration.volume = name
        restoration.note = restoration.note or f"it is bound to its old PersistentVolume {name}"


def _prepare_survivor(claim: Restoration, volume: Document) -> None:
    """An uninstall that stopped has left its volume retained."""
    name = volume["metadata"]["name"]
    if notes.annotations_of(volume).get(kept_data.UNINSTALL) == claim.item.note(notes.UNINSTALL):
        claim.volume, claim.unfinished = name, True
        claim.note = f"its PersistentVolume {name} gets its old reclaim policy back"
    else:
        claim.warn(f"PersistentVolume {name} keeps the reclaim policy Retain, which another uninstall set")


def _check_claim(volume: Document, claim: Obj) -> None:
    ref = claim_ref(volume)
    if ref and (ref.get("namespace"), ref.get("name")) != (claim.namespace, claim.name):
        raise UserError(
            f"its PersistentVolume {volume['metadata']['name']} now belongs to the claim "
            f"{ref.get('namespace')}/{ref.get('name')}; check which of them should have it"
        )


async def reserve_volume(api: Api, restoration: Restoration) -> None:
    """Call it once the old claim is gone. A claimRef with no UID holds the volume for that name alone."""
    item = restoration.item

    def reserving(volume: Document) -> Document:
        _check_claim(volume, item.obj)
        package, uninstall = item.note(notes.PACKAGE) or "", item.note(notes.UNINSTALL) or ""
        changes = kept_volumes.retaining(volume, package, uninstall) or {"spec": {}}
        changes["spec"]["claimRef"] = {
            "apiVersion": "v1",
            "kind": storage.CLAIM.name,
            "namespace": item.obj.namespace,
            "name": item.obj.name,
            "uid": None,
            "resourceVersion": None,
        }
        return changes

    if not await kept_volumes.change(api, restoration.volume, reserving):
        raise UserError(f"its PersistentVolume {restoration.volume} is gone; run this again for a new volume")
