"""Keeping the data in a PersistentVolume while its claim is gone, by the reclaim policy Retain."""

from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from olm_gc.backup.lookup import Lookup
from olm_gc.backup.notes import annotations_of, field
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import storage
from olm_gc.model.kept_data import OLD_POLICY, PACKAGE, RETAIN, RETAINED_AT, SAVED_FROM, SIZE, UNINSTALL
from olm_gc.model.objects import Obj

VOLUMES = Endpoint.of(storage.VOLUME)
CLAIMS = Endpoint.of(storage.CLAIM)
_POLICY = "persistentVolumeReclaimPolicy"
_ATTEMPTS = 5


def policy_of(volume: Document) -> str:
    return str(field(volume, "spec", _POLICY))


def claim_ref(volume: Document) -> Document:
    return field(volume, "spec", "claimRef") or {}


def _claim_path(volume: Document) -> str:
    return f"{claim_ref(volume).get('namespace')}/{claim_ref(volume).get('name')}"


def is_for_its_claim(volume: Document) -> bool:
    """Whether it still names the claim for which it was retained."""
    return annotations_of(volume).get(SAVED_FROM) == _claim_path(volume)


async def change(api: Api, name: str, changes_for: Callable[[Document], Document | None]) -> bool:
    """Patch only the resourceVersion that `changes_for` saw. Returns whether it asked for a change."""
    for attempt in range(1, _ATTEMPTS + 1):
        volume = await api.get(VOLUMES, "", name)
        if not volume or not (changes := changes_for(volume)):
            break
        metadata = changes.get("metadata", {}) | {"resourceVersion": volume["metadata"]["resourceVersion"]}
        try:
            await api.patch(VOLUMES, "", name, changes | {"metadata": metadata})
        except ApiError as error:
            if attempt == _ATTEMPTS or not (error.code == 409 or error.is_absent(name)):
                raise
        else:
            return True
    return False


def retaining(volume: Document, package: str, uninstall: str) -> Document | None:
    """The patch that retains it. One whose own policy is Retain needs none, and gets no marks."""
    marks, annotations = {PACKAGE: package, UNINSTALL: uninstall}, annotations_of(volume)
    if policy_of(volume) != RETAIN:
        marks |= {OLD_POLICY: policy_of(volume), RETAINED_AT: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        marks |= {SAVED_FROM: _claim_path(volume), SIZE: field(volume, "spec", "capacity", "storage") or ""}
    elif OLD_POLICY not in annotations or marks.items() <= annotations.items():
        return None
    return {"metadata": {"annotations": marks}, "spec": {_POLICY: RETAIN}}


def releasing(volume: Document) -> Document | None:
    """The patch that puts the old policy back. If the claim is gone, Kubernetes then erases the volume."""
    if not (old := annotations_of(volume).get(OLD_POLICY)):
        return None
    annotations = dict.fromkeys((OLD_POLICY, RETAINED_AT, PACKAGE, UNINSTALL, SAVED_FROM, SIZE))
    # Any policy but Retain is someone's later choice.
    spec = {_POLICY: old} if policy_of(volume) == RETAIN else {}
    return {"metadata": {"annotations": annotations}, "spec": spec}


async def retained_for(api: Api, package: str) -> list[Obj]:
    def if_retained(volume: Obj) -> Obj | None:
        return volume if volume.annotations.get(PACKAGE) == package else None

    return (await api.list(VOLUMES, Query(convert=if_retained))).items


async def by_claim_uid(api: Api) -> dict[str, str]:
    """The name of each volume, by the UID of the claim that it is or was bound to."""
    names: dict[str, str] = {}

    def note(volume: Obj, body: bytes) -> None:
        names[claim_ref(msgspec.json.decode(body)).get("uid", "")] = volume.name

    await api.list(VOLUMES, Query(inspect=note, convert=lambda _: None))
    names.pop("", None)
    return names


async def release_if_bound(lookup: Lookup, name: str) -> bool:
    """Put the old reclaim policy back if the volume's claim exists and is not being deleted.

    Returns True if the volume needs nothing more.
    """
    volume = await lookup.api.get(VOLUMES, "", name)
    if not volume or not releasing(volume):
        return True
    ref = claim_ref(volume)
    live = await lookup.api.get(CLAIMS, ref["namespace"], ref["name"]) if ref.get("uid") else None
    if not live or field(live, "spec", "volumeName") != name:
        return False
    claim = msgspec.convert(live, Obj)
    if claim.uid != ref["uid"] or await lookup.is_closed(claim.namespace) or await lookup.is_going(claim):
        return False

    def if_still_bound(current: Document) -> Document | None:
        # A provisioner erases a volume by its phase alone, which lags behind a new claimRef.
        released = field(current, "status", "phase") in ("Released", "Failed")
        return None if released or claim_ref(current).get("uid") != claim.uid else releasing(current)

    return await change(lookup.api, name, if_still_bound)
