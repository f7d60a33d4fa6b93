"""What restoring a backup would do. Nothing here writes."""

from collections.abc import Sequence
from contextlib import suppress

from olm_gc.backup import notes, restore_installs
from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.lookup import Lookup, is_or_restores
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_body import generated_secrets, status_of
from olm_gc.backup.restore_data import KeptData
from olm_gc.backup.restore_order import choose_copies, in_order
from olm_gc.backup.restore_owners import Owners, with_references
from olm_gc.backup.restore_shipped import PROMISE, ShippedData
from olm_gc.judge import marks
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds, storage
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.patterns import parse_pattern_among
from olm_gc.model.text import counted, series

_CHANGED = (
    "it has changed since it was backed up, as it no longer fits its checksum. Find a whole copy, or read it "
    "in {} and pass --allow-changed"
)


async def from_this_cluster(api: Api, items: Sequence[Restorable]) -> list[Restorable]:
    """One folder holds the backups of every cluster that was swept from a machine."""
    uid = await api.cluster_uid() if any(item.cluster for item in items) else None
    if own := [item for item in items if item.cluster in (None, uid)]:
        return own
    raise UserError(
        f"the backup is from another cluster than {api.server}; pass its --context, "
        "or use kubectl create -f if this cluster replaces it"
    )


def matching(items: Sequence[Restorable], only: Sequence[str], packages: Sequence[str]) -> list[Restorable]:
    fix = "list its objects with --dry-run alone"
    for package in packages:
        if all(item.note(notes.PACKAGE) != package for item in items):
            raise InputError(f"--operator {package} matches nothing in the backup; {fix}")
    patterns = [parse_pattern_among(text, (item.obj for item in items)) for text in only]
    for pattern in patterns:
        if not any(pattern.matches(item.obj.ref) for item in items):
            raise InputError(f"--only {pattern.text} matches nothing in the backup; {fix}")
    return [
        item
        for item in items
        if (not packages or item.note(notes.PACKAGE) in packages)
        and (not only or any(pattern.matches(item.obj.ref) for pattern in patterns))
    ]


def refuse_incomplete(items: Sequence[Restorable]) -> None:
    if damaged := next((item for item in items if item.missing), None):
        raise InputError(
            f"{damaged.backup}: has lost {counted(damaged.missing, 'object')} since it was written; find a "
            "whole copy, or pass --allow-changed to restore the rest"
        )


async def plan_restore(
    api: Api, items: Sequence[Restorable], state_namespace: str, *, allow_changed: bool = False
) -> list[Restoration]:
    plan = in_order(choose_copies(items))
    restore_installs.leave_to_operators(plan)
    planner = _Planner(Lookup(api), state_namespace)
    for restoration in plan:
        try:
            await planner.plan(restoration, allow_changed=allow_changed)
        except UserError as error:
            restoration.fail(error)
        if restoration.item.changed and restoration.step is not Step.WITHHELD:
            restoration.warn("its copy has changed since it was backed up")
    owners = Owners(planner.lookup, plan)
    for restoration in plan:
        try:
            await _check_references(planner.lookup, owners, restoration)
        except UserError as error:
            restoration.fail(error)
    return plan


class _Planner:
    """It is given the objects in the order of their creation, and remembers what will exist by then."""

    def __init__(self, lookup: Lookup, state_namespace: str) -> None:
        self.lookup = lookup
        self._data = KeptData(lookup, state_namespace)
        self._shipped = ShippedData(lookup, self._data)
        self._closed: dict[str, bool] = {}
        self._kinds: set[AnyKind] = set()
        self._volumes: set[str] = set()
        self._grouped_namespaces: set[str] = set()

    async def plan(self, restoration: Restoration, *, allow_changed: bool) -> None:
        item, lookup = restoration.item, self.lookup
        current = await lookup.current(item)
        shipped = restore_installs.is_shipped_data(restoration)
        refused = item.changed and not allow_changed
        if current and not await _frees_its_name(lookup, restoration, current):
            await self._plan_existing(restoration, current, shipped=shipped and not refused)
        elif restoration.left_to and shipped and refused:
            restoration.withhold(_CHANGED.format(item.backup))
        elif restoration.left_to and shipped:
            restoration.skip("OLM creates it again")
            await self._data.prepare(restoration, self._volumes)
            _expect_refill(restoration)
        elif restoration.left_to:
            restoration.skip(f"{restoration.left_to} creates it again")
        elif _has_finished(item):
            restoration.skip("it had finished, and would run again")
        # Known now, so that a binding's risk does not count on an account that cannot come back.
        elif not restoration.after_operator and await self._is_closed(item.obj.namespace):
            restoration.fail_for_namespace()
        elif refused:
            restoration.withhold(_CHANGED.format(item.backup))
        else:
            await self._plan_creation(restoration)
            if shipped:
                _expect_refill(restoration)

    async def _is_closed(self, namespace: str) -> bool:
        if namespace and namespace not in self._closed:
            self._closed[namespace] = await self.lookup.is_closed(namespace)
        return self._closed.get(namespace, False)

    async def _plan_existing(self, restoration: Restoration, current: Obj, *, shipped: bool) -> None:
        restoration.step = Step.EXISTS
        if current.mark(marks.RESTORED_FROM) in restoration.old_uids - {""}:
            restoration.live_uid = current.uid
        elif not (restoration.left_to or is_or_restores(current, restoration.item.obj.uid)):
            restoration.note = "a newer object has this name, and may differ from the backup"
        if shipped and current.uid not in restoration.old_uids:
            await self._shipped.prepare(restoration)
        elif not restoration.left_to:
            await self._data.compare(restoration, current)

    async def _plan_creation(self, restoration: Restoration) -> None:
        item = restoration.item
        if not (
            restoration.after_operator or item.kind in self._kinds or await self.lookup.served(item.kind)
        ):
            if not restoration.installs or not kinds.is_custom(item.obj):
                raise UserError(f"the cluster does not serve {item.obj.kind}; restore its CRD first")
            restoration.after_operator = True
        if restoration.after_operator:
            restoration.note = "it is created once its operator is installed"
        await self._data.prepare(restoration, self._volumes)
        await _prepare(self.lookup, restoration)
        group_comes = item.obj.namespace in self._grouped_namespaces
        await restore_installs.advise(self.lookup, restoration, group_comes=group_comes)
        if item.kind == kinds.CRD:
            self._kinds.add(restore_installs.defined_kind(item))
        elif item.kind == kinds.NAMESPACE:
            self._closed[item.obj.name] = False
        elif item.kind == storage.VOLUME:
            self._volumes.add(item.obj.name)
        elif item.kind == kinds.OPERATOR_GROUP:
            self._grouped_namespaces.add(item.obj.namespace)


def _expect_refill(restoration: Restoration) -> None:
    if restoration.copies or restoration.item.kind == kinds.CONFIG_MAP:
        restoration.refill, restoration.note = True, PROMISE


def _has_finished(item: Restorable) -> bool:
    if item.kind not in kinds.CHILD_WORKLOADS:
        return False
    status = item.document.get("status") or {}
    ended = (entry.get("type") for entry in status.get("conditions") or () if entry.get("status") == "True")
    return not {"Complete", "Succeeded", "Failed"}.isdisjoint({status.get("phase"), *ended})


async def _check_references(lookup: Lookup, owners: Owners, restoration: Restoration) -> None:
    item = restoration.item
    if restoration.step is Step.CREATE:
        for reference in (await owners.of(item)).gone:
            restoration.drop_reference(reference)
    elif restoration.live_uid and (item.obj.references or status_of(item)):
        # An earlier restore may have stopped, or have ended before the owner came.
        endpoint, references = await lookup.endpoint(item), await owners.of(item)
        live = (endpoint and await lookup.api.get(endpoint, item.obj.namespace, item.obj.name)) or {}
        restoration.unfinished |= bool(
            with_references(live, references.resolved)
            or any(owner.step is Step.CREATE for owner in references.awaited)
            or (status_of(item) and not live.get("status"))
        )


async def _frees_its_name(lookup: Lookup, restoration: Restoration, current: Obj) -> bool:
    """Whether the object that now has this name is being deleted."""
    uid = restoration.item.obj.uid
    if current.terminating:
        restoration.waits = True
        restoration.note = "the deleted object is still terminating, and is waited for"
        return True
    owners = current.references if current.uid == uid else ()
    if owners and all([await lookup.owner_uid(current, owner) != owner.uid for owner in owners]):
        restoration.waits = restoration.doomed = True
        restoration.note = "Kubernetes is about to delete it with its owner, and that is waited for"
    return restoration.doomed


async def _prepare(lookup: Lookup, restoration: Restoration) -> None:
    item = restoration.item
    if item.kind == kinds.SERVICE_ACCOUNT:
        names = sorted(generated_secrets(item))
        restoration.dead_secrets = [name for name in names if not await _is_hand_made(lookup, item, name)]
        if restoration.dead_secrets:
            restoration.note = (
                f"it no longer names {series(restoration.dead_secrets)}, so that new ones can be generated"
            )
    elif item.kind == kinds.CLUSTER_ROLE_BINDING:
        for subject in item.document.get("subjects") or ():
            if subject["kind"] == kinds.SERVICE_ACCOUNT.name and not subject.get("namespace"):
                restoration.warn(
                    f"its subject ServiceAccount {subject['name']} has no namespace, so it granted nothing "
                    "and is left out"
                )


async def _is_hand_made(lookup: Lookup, account: Restorable, name: str) -> bool:
    """Whether a Secret only has a name like a generated one's. Those name their account in an annotation."""
    with suppress(ApiError):
        for secret in await lookup.listed(kinds.SECRET, account.obj.namespace, name):
            return account.obj.name not in secret.annotations.values() and not secret.references
    return False
