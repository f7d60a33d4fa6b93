"""Creating again what a backup holds. It only ever creates, so nothing is overwritten."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio

from olm_gc.backup.backup_format import creatable
from olm_gc.backup.restore_plan import Restoration, Step, owner_uid
from olm_gc.judge.marks import KEEP
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import ORPHAN_FINALIZER
from olm_gc.model.text import series

# How long to wait for a deleted object to be removed, or for a CRD to be established.
WAIT_SECONDS = 15.0
_COLLECTOR_SECONDS = 5.0
_POLL_SECONDS = 0.1
_IDENTITY = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")


async def restore(api: Api, plan: Sequence[Restoration]) -> None:
    """Takes the objects to create, in the plan's order, and writes the outcomes into them."""
    restorer = _Restorer(api)
    for each in plan:
        try:
            await restorer.restore(each)
        except UserError as error:
            each.fail(error)


class _Restorer:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By the UID in the backup: what was tried so far, and the new UIDs of what was created.
        self._tried: dict[str, Restoration] = {}
        self._new_uids: dict[str, str] = {}
        # What keeps one deleted object, such as a controller that is down, usually keeps them all.
        self._stalled = False

    async def restore(self, each: Restoration) -> None:
        obj = each.item.obj
        each.note = ""
        self._tried[obj.uid] = each
        body = _body(each)
        if references := await self._references(each):
            body["metadata"]["ownerReferences"] = references
        patience = 0 if self._stalled else _COLLECTOR_SECONDS if each.doomed else WAIT_SECONDS
        if not await _wait(partial(self._create, each, body), patience):
            self._stalled = True
            current = await each.in_cluster(self._api)
            if current and not current.terminating:
                each.step = Step.EXISTS
                each.warnings = [
                    "its owner was deleted, so Kubernetes will delete it too; run this again then"
                ]
                return
            kept_by = series(current.metadata.finalizers or ()) if current else ""
            cause = f"the deleted object is still terminating{kept_by and f', kept by {kept_by}'}"
            if kept_by == ORPHAN_FINALIZER:
                cause += ", which Kubernetes' garbage collector removes; check kube-controller-manager's log"
            raise UserError(f"{cause}; run this again once it is gone")
        is_new_crd = each.step is Step.RESTORED and obj.kind == kinds.CRD.name
        if is_new_crd and not await _wait(partial(self._established, each), WAIT_SECONDS):
            raise UserError(
                "it was created but is not established; check its conditions with kubectl describe"
            )

    async def _create(self, each: Restoration, body: Document) -> bool:
        """Returns False while the deleted object still has the name."""
        try:
            created = await self._api.create(each.endpoint, each.item.obj.namespace, body)
        except ApiError as error:
            if error.code != 409:
                raise
            current = await each.in_cluster(self._api)
            if current is None or current.terminating or (each.doomed and current.uid == each.item.obj.uid):
                return False
            each.step, each.warnings = Step.EXISTS, []
        else:
            each.step = Step.RESTORED
            self._new_uids[each.item.obj.uid] = created["metadata"]["uid"]
        return True

    async def _established(self, each: Restoration) -> bool:
        crd = await self._api.get(each.endpoint, "", each.item.obj.name) or {}
        conditions = (crd.get("status") or {}).get("conditions") or ()
        return any((c.get("type"), c.get("status")) == ("Established", "True") for c in conditions)

    async def _references(self, each: Restoration) -> list[Document]:
        """Kubernetes deletes an object at once if no owner has the UID that its references name."""
        obj, kept = each.item.obj, []
        written = each.item.document["metadata"].get("ownerReferences") or ()
        for reference, document in zip(obj.references, written, strict=True):
            old = reference.uid or ""
            if uid := self._new_uids.get(old) or await owner_uid(self._api, obj, reference):
                kept.append(document | {"uid": uid})
            elif (owner := self._tried.get(old)) and owner.step is Step.FAILED:
                fix = "fix that and run this again, or restore it without its owner by --only"
                raise UserError(f"its owner {owner.item.obj.ref} could not be restored; {fix}")
            else:
                each.drop_reference(reference)
        return kept


async def _wait(done: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    deadline = anyio.current_time() + seconds
    while not await done():
        if anyio.current_time() >= deadline:
            return False
        await anyio.sleep(_POLL_SECONDS)
    return True


def _body(each: Restoration) -> Document:
    obj = each.item.obj
    body = creatable(each.item.document, *_IDENTITY, "ownerReferences")
    body["metadata"]["labels"] = {**obj.labels, KEEP: "true"}
    spec = body.get("spec")
    # A Service's addresses may have been given to another. "None" is no address: it makes it headless.
    if obj.kind == kinds.SERVICE.name and isinstance(spec, dict) and spec.get("clusterIP") != "None":
        body["spec"] = {key: value for key, value in spec.items() if key not in ("clusterIP", "clusterIPs")}
    return body
