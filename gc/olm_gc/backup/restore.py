"""Creating again what a backup holds. It only ever creates, so nothing is overwritten."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio

from olm_gc.backup import notes
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_body import body_of, references_of
from olm_gc.backup.restore_plan import defined_kind
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import ORPHAN_FINALIZER
from olm_gc.model.text import series

# How long to wait for a deleted object to be removed, or for a CRD to be served.
WAIT_SECONDS = 15.0
_COLLECTOR_SECONDS = 5.0
_POLL_SECONDS = 0.1


async def restore(
    api: Api, plan: Sequence[Restoration], tell: Callable[[Restoration], None] = lambda _: None
) -> None:
    """Creates what the plan has to create, in its order, and writes the outcomes into it."""
    restorer = _Restorer(Lookup(api), {restoration.item.obj.uid: restoration for restoration in plan})
    for restoration in plan:
        if restoration.step is Step.CREATE:
            try:
                await restorer.restore(restoration)
            except UserError as error:
                restoration.fail(error)
            finally:
                if restoration.new_uid:
                    tell(restoration)


class _Restorer:
    def __init__(self, lookup: Lookup, by_old_uid: dict[str, Restoration]) -> None:
        self._lookup = lookup
        self._by_old_uid = by_old_uid
        # What keeps one deleted object, such as a controller that is down, usually keeps them all.
        self._stalled = False

    async def restore(self, restoration: Restoration) -> None:
        item = restoration.item
        if not (endpoint := await self._lookup.endpoint(item)):
            raise UserError(f"the cluster does not serve {item.obj.kind}; restore its CRD and run this again")
        body = body_of(restoration, await self._references(restoration))
        patience = 0 if self._stalled else _COLLECTOR_SECONDS if restoration.doomed else WAIT_SECONDS
        if not await _wait(partial(self._create, restoration, endpoint, body), patience):
            self._stalled = True
            await self._give_up(restoration)
        elif item.kind == kinds.CRD and not await _wait(partial(self._is_served, restoration), WAIT_SECONDS):
            raise UserError("it was created but is not served; check its conditions with kubectl describe")

    async def _give_up(self, restoration: Restoration) -> None:
        current = await self._lookup.current(restoration.item)
        if current and not current.terminating:
            restoration.step, restoration.note = Step.EXISTS, ""
            restoration.warnings = [
                "its owner was deleted, so Kubernetes will delete it too; run this again then"
            ]
            return
        kept_by = series(current.metadata.finalizers or ()) if current else ""
        cause = f"the deleted object is still terminating{kept_by and f', kept by {kept_by}'}"
        if kept_by == ORPHAN_FINALIZER:
            cause += ", which Kubernetes' garbage collector removes; check kube-controller-manager's log"
        raise UserError(f"{cause}; run this again once it is gone")

    async def _create(self, restoration: Restoration, endpoint: Endpoint, body: Document) -> bool:
        """Returns False while the deleted object still has the name."""
        item = restoration.item
        try:
            created = await self._lookup.api.create(
                endpoint, item.obj.namespace, body, field_manager=item.note(notes.FIELD_MANAGER)
            )
        except ApiError as error:
            if error.code != 409:
                raise
            current = await self._lookup.current(item)
            if current is None or current.terminating or (restoration.doomed and current.uid == item.obj.uid):
                return False
            restoration.step, restoration.note, restoration.warnings = Step.EXISTS, "", []
        else:
            restoration.step, restoration.new_uid = Step.RESTORED, created["metadata"]["uid"]
            if restoration.waits:
                restoration.note = ""
        return True

    async def _is_served(self, crd: Restoration) -> bool:
        """Discovery lists a CRD's kind only once the CRD is established."""
        versions = notes.field(crd.item.document, "spec", "versions") or ()
        kind = defined_kind(crd.item)
        self._lookup.forget(kind)
        return not any(version.get("served") for version in versions) or bool(await self._lookup.served(kind))

    async def _references(self, restoration: Restoration) -> list[Document]:
        """Kubernetes deletes an object at once if no owner has the UID that its references name."""
        kept = []
        for reference, document in references_of(restoration.item):
            owner = self._by_old_uid.get(reference.uid or "")
            if uid := (owner and owner.new_uid) or await self._lookup.owner_uid(
                restoration.item.obj, reference
            ):
                kept.append(document | {"uid": uid})
            elif owner and owner.step in (Step.FAILED, Step.WITHHELD):
                fix = "fix that and run this again, or restore it without its owner by --only"
                raise UserError(f"its owner {owner.item.obj.ref} was not restored; {fix}")
            else:
                restoration.drop_reference(reference)
        return kept


async def _wait(done: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    deadline = anyio.current_time() + seconds
    while not await done():
        if anyio.current_time() >= deadline:
            return False
        await anyio.sleep(_POLL_SECONDS)
    return True
