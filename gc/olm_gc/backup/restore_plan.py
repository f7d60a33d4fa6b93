"""What restoring a backup would do. Nothing here writes."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from olm_gc.backup import notes, restore_installs
from olm_gc.backup.backup_format import Restorable, creation_order
from olm_gc.backup.lookup import Lookup, is_or_restores
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_body import generated_secrets, references_of
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.patterns import parse_pattern_among
from olm_gc.model.text import series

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


def defined_kind(crd: Restorable) -> AnyKind:
    spec = crd.document.get("spec")
    return kinds.kind_of(str(notes.field(spec, "names", "kind")), str(notes.field(spec, "group")))


def _in_order(items: Iterable[Restorable]) -> list[Restorable]:
    """As `creation_order` has it, but each owner before what it owns."""
    waves = sorted(items, key=lambda item: creation_order(item.document))
    by_uid = {item.obj.uid: item for item in waves}
    ordered, seen = [], set()
    for first in waves:
        stack = [(first, False)]
        while stack:
            item, owners_placed = stack.pop()
            if owners_placed:
                ordered.append(item)
            elif item.address not in seen:
                seen.add(item.address)
                stack.append((item, True))
                owners = (by_uid.get(reference.uid) for reference, _ in references_of(item) if reference.uid)
                stack += ((owner, False) for owner in owners if owner)
    return ordered


async def plan_restore(
    api: Api, items: Iterable[Restorable], *, allow_changed: bool = False
) -> list[Restoration]:
    """Of an object that was saved twice, the later copy counts."""
    plan = [Restoration(item) for item in _in_order({item.address: item for item in items}.values())]
    restore_installs.leave_to_olm(plan)
    lookup = Lookup(api)
    namespaces = {restoration.item.obj.namespace for restoration in plan} - {""}
    closed = {namespace for namespace in namespaces if await lookup.is_closed(namespace)}
    coming_uids: set[str] = set()
    coming_kinds: set[AnyKind] = set()
    for restoration in (restoration for restoration in plan if restoration.step is Step.CREATE):
        item = restoration.item
        try:
            # Known now, so that a binding's risk does not count on an account that cannot come back.
            if item.obj.namespace in closed:
                restoration.fail_for_namespace()
            elif item.kind not in coming_kinds and not await lookup.served(item.kind):
                raise UserError(f"the cluster does not serve {item.obj.kind}; restore its CRD first")
            elif not await _name_is_free(lookup, restoration):
                restoration.step = Step.EXISTS
            elif item.changed and not allow_changed:
                restoration.withhold(_CHANGED.format(item.backup))
            else:
                await _prepare(lookup, restoration, coming_uids)
                coming_uids.add(item.obj.uid)
                if item.kind == kinds.CRD:
                    coming_kinds.add(defined_kind(item))
        except UserError as error:
            restoration.fail(error)
        if item.changed and restoration.step is not Step.WITHHELD:
            restoration.warn("its copy has changed since it was backed up")
    return plan


async def _name_is_free(lookup: Lookup, restoration: Restoration) -> bool:
    """Or soon will be."""
    current, uid = await lookup.current(restoration.item), restoration.item.obj.uid
    if not current:
        return True
    if current.terminating:
        restoration.waits = True
        restoration.note = "the deleted object is still terminating, and is waited for"
        return True
    owners = current.references if current.uid == uid else ()
    if owners and all([await lookup.owner_uid(current, owner) != owner.uid for owner in owners]):
        restoration.waits = restoration.doomed = True
        restoration.note = "Kubernetes is about to delete it with its owner, and that is waited for"
    elif not is_or_restores(current, uid):
        restoration.note = "a newer object has this name, and may differ from the backup"
    return restoration.doomed


async def _prepare(lookup: Lookup, restoration: Restoration, coming_uids: Collection[str]) -> None:
    item = restoration.item
    for reference, _ in references_of(item):
        if reference.uid not in coming_uids and not await lookup.owner_uid(item.obj, reference):
            restoration.drop_reference(reference)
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
    await restore_installs.advise(lookup, restoration)


async def _is_hand_made(lookup: Lookup, account: Restorable, name: str) -> bool:
    """Whether a Secret only has a name like a generated one's. Those name their account in an annotation."""
    with suppress(ApiError):
        for secret in await lookup.listed(kinds.SECRET, account.obj.namespace, name):
            return account.obj.name not in secret.annotations.values() and not secret.references
    return False
