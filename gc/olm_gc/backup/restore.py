"""Recreates the objects in a backup. It changes only those, their volumes, and data that OLM reset."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio

from olm_gc.backup import kept_volumes, notes
from olm_gc.backup.backup_format import INTERCEPTING, Stage, creation_order
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_body import body_of, status_of
from olm_gc.backup.restore_data import KeptData, reserve_volume
from olm_gc.backup.restore_installs import defined_kind
from olm_gc.backup.restore_owners import Owners, with_references
from olm_gc.backup.restore_risks import weigh
from olm_gc.backup.restore_shipped import ShippedData
from olm_gc.backup.restore_wait import State, wait_for_operators
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import ORPHAN_FINALIZER
from olm_gc.model.text import series

# How long to wait for a deleted object to be removed, a CRD to be served, or claims to be bound.
WAIT_SECONDS = 15.0
_COLLECTOR_SECONDS = 5.0
_POLL_SECONDS = 0.1
_REFILL_POLL_SECONDS = 0.5
_ATTEMPTS = 5
_AGAIN = "run this again once the operator is installed"


class Restorer:
    """Carries out a plan, and writes the outcomes into it. `tell` hears of each object that it creates."""

    def __init__(
        self,
        api: Api,
        plan: Sequence[Restoration],
        state_namespace: str,
        tell: Callable[[Restoration], None] = lambda _: None,
        show: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._api = api
        self._plan = plan
        self._lookup = Lookup(api)
        self._owners = Owners(self._lookup, plan)
        self._data = KeptData(self._lookup, state_namespace)
        self._shipped = ShippedData(self._lookup, self._data)
        self._to_refill = [restoration for restoration in plan if restoration.refill]
        self._tell = tell
        self._show = show
        self._total = sum(restoration.step is Step.CREATE for restoration in plan)
        self._done = 0
        # What keeps one object waiting, such as a controller that is down, usually keeps them all.
        self._stalled = False

    async def run(self, seconds: float, *, allow_wider: bool = False, whole: bool = True) -> None:
        """Restore all that we can before the operator starts, or it would create new keys and volumes.

        Without `whole`, the plan has only some of an uninstall's objects.
        """
        early = [entry for entry in self._plan if entry.step is Step.CREATE and not entry.after_operator]
        first = [entry for entry in early if creation_order(entry.item.document)[0] < Stage.INSTALLS]
        await self._create_all(first)
        await self._finish_all()
        self._hold_back_installs()
        await self._create_all(
            [entry for entry in early if entry.step is Step.CREATE and not entry.after_operator]
        )
        await self._finish_all()
        await self._wait_for_operators(seconds)
        await self._create_all(await self._ready_now(allow_wider=allow_wider))
        await self._finish_all()
        await self._refill_all()
        while self._shipped.may_be_reset_again():
            self._show("Checking that OLM leaves the restored data alone")
            await anyio.sleep(_REFILL_POLL_SECONDS)
            await self._refill_all()
        for restoration in self._plan:
            if restoration.awaits_refill:
                _end_refill(restoration)
        await self._release_survivors(whole=whole)

    def _hold_back_installs(self) -> None:
        for restoration in self._plan:
            if restoration.holds_kept_data and restoration.step in (Step.FAILED, Step.WITHHELD):
                for install in restoration.installs:
                    if install.step is Step.CREATE:
                        install.withhold(
                            f"{restoration.item.obj.ref} was not restored, and the operator might replace "
                            "it; fix that and run this again, or restore this alone with --only"
                        )

    async def _wait_for_operators(self, seconds: float) -> None:
        waiting = (entry for entry in self._plan if entry.is_waiting or entry.awaits_refill)
        needed = {id(install) for entry in waiting for install in entry.installs}
        installs = [
            entry
            for entry in self._plan
            if entry.is_install and (entry.live_uid or (entry.step is Step.EXISTS and id(entry) in needed))
        ]
        arrivals = await wait_for_operators(
            self._lookup, [entry.item for entry in installs], seconds, self._show, self._refill_all
        )
        for install, arrival in zip(installs, arrivals, strict=True):
            install.arrival = arrival

    async def _refill_all(self) -> None:
        """Runs throughout the wait: the operator should start with its data, and OLM may write twice."""
        for restoration in self._to_refill:
            if restoration.step not in (Step.RESTORED, Step.EXISTS, Step.SKIPPED):
                continue
            # Its saved copy stays, since OLM may reset the data once more.
            restoration.copies = []
            recorded = restoration.step is Step.RESTORED
            try:
                if await self._shipped.put_back(restoration) and not recorded:
                    self._tell(restoration)
            except UserError as error:
                restoration.fail(error)

    async def _ready_now(self, *, allow_wider: bool) -> list[Restoration]:
        """Of the objects that waited for their operator, those that can be created."""
        waiting = [restoration for restoration in self._plan if restoration.is_waiting]
        self._stalled = False
        for restoration in waiting:
            restoration.note = ""
        hooks = [restoration for restoration in waiting if restoration.item.kind in INTERCEPTING]
        if hooks:
            await weigh(self._api, hooks, (), operators_came=True)
        for restoration in waiting:
            if restoration.item.kind in INTERCEPTING:
                if restoration.wider and not allow_wider:
                    restoration.skip(f"unless the operator makes it again, {_AGAIN}")
            elif not (_has_operator(restoration) or await self._has_extensions_crd(restoration)):
                restoration.withhold(_AGAIN)
        return [restoration for restoration in waiting if restoration.step is Step.CREATE]

    async def _has_extensions_crd(self, restoration: Restoration) -> bool:
        """OLM v1 makes the CRDs first, so their resources need not wait for an operator that is slow."""
        by_extension = any(install.item.kind == kinds.EXTENSION for install in restoration.installs)
        self._lookup.forget(restoration.item.kind)
        return by_extension and not restoration.item.kind.built_in and await self._has_place(restoration)

    async def _create_all(self, restorations: Sequence[Restoration]) -> None:
        for restoration in restorations:
            self._show(f"Restoring: {self._done} of {self._total}")
            try:
                await self._restore(restoration)
            except UserError as error:
                if _needs_operator(restoration, error) and not restoration.after_operator:
                    restoration.after_operator = True
                    continue
                restoration.fail(error)
            finally:
                if restoration.live_uid:
                    self._tell(restoration)
            self._done += 1

    async def _restore(self, restoration: Restoration) -> None:
        item = restoration.item
        if restoration.after_operator:
            await self._patiently(partial(self._has_place, restoration))
        if not (endpoint := await self._lookup.endpoint(item)):
            raise UserError(f"the cluster does not serve {item.obj.kind}; restore its CRD and run this again")
        saved = await self._data.saved_secret(restoration) if restoration.copies else None
        if restoration.copies and not saved:
            raise UserError("its saved copy has just been deleted; run this again to see what is left")
        body = body_of(restoration, await self._references(restoration), saved and saved.document)
        seconds = _COLLECTOR_SECONDS if restoration.doomed else WAIT_SECONDS
        if not await self._patiently(partial(self._create, restoration, endpoint, body), seconds):
            await self._give_up(restoration)
        elif item.kind == kinds.CRD and not await _wait(partial(self._is_served, restoration), WAIT_SECONDS):
            raise UserError("it was created but is not served; check its conditions with kubectl describe")

    async def _patiently(self, done: Callable[[], Awaitable[bool]], seconds: float = 0) -> bool:
        succeeded = await _wait(done, 0 if self._stalled else seconds or WAIT_SECONDS)
        self._stalled |= not succeeded
        return succeeded

    async def _has_place(self, restoration: Restoration) -> bool:
        """An operator that has just started may not have made its CRDs yet."""
        if await self._lookup.served(restoration.item.kind):
            return True
        self._lookup.forget(restoration.item.kind)
        return False

    async def _give_up(self, restoration: Restoration) -> None:
        current = await self._lookup.current(restoration.item)
        if current and not current.terminating:
            restoration.exists()
            restoration.warn("its owner was deleted, so Kubernetes will delete it too; run this again then")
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
            if restoration.volume and not await self._lookup.current(item):
                await reserve_volume(self._api, restoration)
            elif restoration.volume:
                return await self._is_taken(restoration)
            created = await self._api.create(
                endpoint, item.obj.namespace, body, field_manager=item.note(notes.FIELD_MANAGER)
            )
        except ApiError as error:
            if error.code != 409:
                raise
            if not self._is_new_default_account(restoration):
                return await self._is_taken(restoration)
            created = await self._api.patch(endpoint, item.obj.namespace, item.obj.name, body)
        restoration.step, restoration.live_uid = Step.RESTORED, created["metadata"]["uid"]
        if restoration.waits:
            restoration.note = ""
        await self._put_status(restoration, endpoint, created)
        return True

    def _is_new_default_account(self, restoration: Restoration) -> bool:
        """Kubernetes creates `default` in a new namespace at once, before we can restore the saved one."""
        obj = restoration.item.obj
        return (restoration.item.kind, obj.name) == (kinds.SERVICE_ACCOUNT, "default") and any(
            entry.live_uid and (entry.item.kind, entry.item.obj.name) == (kinds.NAMESPACE, obj.namespace)
            for entry in self._plan
        )

    async def _is_taken(self, restoration: Restoration) -> bool:
        """Whether its name is taken by an object that is not being deleted."""
        current = await self._lookup.current(restoration.item)
        if (
            not current
            or current.terminating
            or (restoration.doomed and current.uid == restoration.item.obj.uid)
        ):
            return False
        had_data = restoration.copies or restoration.volume
        restoration.exists()
        if had_data:
            await self._data.compare(restoration, current)
        return True

    async def _put_status(self, restoration: Restoration, endpoint: Endpoint, live: Document) -> None:
        """Where a kind has a status subresource, the server ignores the status of a new object."""
        obj, status = restoration.item.obj, status_of(restoration.item)
        if status and live.get("status") != status:
            try:
                await self._api.patch_status(endpoint, obj.namespace, obj.name, status)
            except ApiError as error:
                # The kind has no such subresource.
                if error.code not in (404, 405):
                    raise

    async def _is_served(self, crd: Restoration) -> bool:
        """Discovery lists a CRD's kind only once the CRD is established."""
        versions = notes.field(crd.item.document, "spec", "versions") or ()
        kind = defined_kind(crd.item)
        self._lookup.forget(kind)
        return not any(version.get("served") for version in versions) or bool(await self._lookup.served(kind))

    async def _references(self, restoration: Restoration) -> list[Document]:
        """The ownerReferences that can be set now. The others are added once their owners exist."""
        references = await self._owners.of(restoration.item)
        for reference in references.gone:
            restoration.drop_reference(reference)
        for owner in references.awaited:
            if owner.step in (Step.FAILED, Step.WITHHELD) and not restoration.holds_kept_data:
                fix = "fix that and run this again, or restore it without its owner by --only"
                raise UserError(f"its owner {owner.item.obj.ref} was not restored; {fix}")
        restoration.unfinished = bool(references.awaited)
        return references.resolved

    async def _finish_all(self) -> None:
        for restoration in self._plan:
            try:
                if restoration.live_uid and restoration.unfinished:
                    await self._finish(restoration)
                if restoration.live_uid and restoration.volume:
                    await self._release_volume(restoration)
            except UserError as error:
                restoration.unfinished, restoration.volume = False, ""
                restoration.fail(error)

    async def _finish(self, restoration: Restoration) -> None:
        """Add the references whose owners have come since, and a status that an earlier run left out."""
        obj, endpoint = restoration.item.obj, await self._lookup.endpoint(restoration.item)
        references = await self._owners.of(restoration.item)
        restoration.unfinished = bool(references.awaited)
        for attempt in range(1, _ATTEMPTS + 1):
            live = endpoint and await self._api.get(endpoint, obj.namespace, obj.name)
            if not endpoint or not live or live["metadata"]["uid"] != restoration.live_uid:
                return
            try:
                if merged := with_references(live, references.resolved):
                    changes = {
                        "ownerReferences": merged,
                        "resourceVersion": live["metadata"]["resourceVersion"],
                    }
                    await self._api.patch(endpoint, obj.namespace, obj.name, {"metadata": changes})
            except ApiError as error:
                if error.code != 409 or attempt == _ATTEMPTS:
                    raise
            else:
                if not live.get("status"):
                    await self._put_status(restoration, endpoint, live)
                return

    async def _release_volume(self, claim: Restoration) -> None:
        name, claim.volume = claim.volume, ""
        self._show(f"Waiting for {claim.item.obj.ref} to be bound")
        if not await self._patiently(partial(kept_volumes.release_if_bound, self._lookup, name)):
            claim.warn(
                f"it is not bound yet, so PersistentVolume {name} keeps the reclaim policy Retain; "
                "run this again to put the old one back"
            )

    async def _release_survivors(self, *, whole: bool) -> None:
        """Put back the reclaim policy of volumes whose claims were never deleted.

        A finalizer that is still running may yet delete those claims.
        """
        at_rest = whole and not any(
            entry.waits and entry.step not in (Step.RESTORED, Step.EXISTS) for entry in self._plan
        )
        for claim in self._plan:
            if claim.step is not Step.EXISTS or not claim.volume:
                continue
            try:
                if not (at_rest and await kept_volumes.release_if_bound(self._lookup, claim.volume)):
                    claim.note = ""
                    claim.warn(
                        f"the uninstall may still take it along, so PersistentVolume {claim.volume} keeps "
                        "the reclaim policy Retain; run this again without --only once nothing is terminating"
                    )
            except UserError as error:
                claim.fail(error)


def _end_refill(restoration: Restoration) -> None:
    """For an object that OLM has not written by the end."""
    if not _has_operator(restoration):
        restoration.note = ""
        restoration.warn(f"OLM has yet to write the bundle's version. To put its data back then, {_AGAIN}")
    elif restoration.step is Step.SKIPPED:
        restoration.withhold("OLM has not created it, so its data is not back; run this again once it has")
    else:
        restoration.refill, restoration.note = False, ""


def _has_operator(restoration: Restoration) -> bool:
    return all(
        install.arrival and install.arrival.state is State.INSTALLED for install in restoration.installs
    )


def _needs_operator(restoration: Restoration, error: UserError) -> bool:
    """The server answers 500 when it cannot reach a webhook, which the operator may serve."""
    unreached = isinstance(error, ApiError) and error.code == 500 and not restoration.live_uid
    return unreached and bool(restoration.installs) and kinds.is_custom(restoration.item.obj)


async def _wait(done: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    deadline = anyio.current_time() + seconds
    while not await done():
        if anyio.current_time() >= deadline:
            return False
        await anyio.sleep(_POLL_SECONDS)
    return True
