"""What outlives an uninstall, and what it needs of all that the uninstall removes."""

from collections.abc import Iterator

from olm_gc.judge import services, writers
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal import owners
from olm_gc.judge.removal.plan import Removal
from olm_gc.model import kinds, storage
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.collectables import csi_driver, storage_class
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.workloads import Workload

_USED_BY_PODS = {kind.name for kind in (kinds.SERVICE_ACCOUNT, kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM)}
_CLASS, _DRIVER, _VOLUME = storage_class.KIND.name, csi_driver.KIND.name, storage.VOLUME.name
_WORKLOADS = {(kind.group, kind.name) for kind in kinds.WORKLOADS}


def _takes_storage(removal: Removal) -> bool:
    return any(obj.kind in (_CLASS, _DRIVER, _VOLUME) for obj in removal.at_risk)


def lookups(removal: Removal) -> dict[AnyKind, set[Scope]]:
    """What to read first. A Pod can use only what is in its own namespace."""
    namespaces = {Scope(obj.namespace) for obj in removal.at_risk if obj.kind in _USED_BY_PODS}
    volumes = (storage.CLAIM, storage.VOLUME) if _takes_storage(removal) else ()
    return {**dict.fromkeys(kinds.NUMEROUS, namespaces), **{kind: {EVERYWHERE} for kind in volumes}}


def workloads(removal: Removal, evidence: Evidence) -> Iterator[Workload]:
    """A workload stands for the Pods and Jobs that it made."""
    gone = {obj.ref for obj in removal.at_risk}
    for found in (*evidence.all(*kinds.TOP_LEVEL), *evidence.so_far(*kinds.NUMEROUS)):
        made = any((owner.group, owner.kind) in _WORKLOADS for owner in found.references)
        if not (made or found.terminating or found.ref in gone):
            yield found


def _storage_uses(gone: set[Ref], evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    volumes = {volume.name: volume for volume in evidence.all(storage.VOLUME)}
    for claim in (claim for claim in evidence.all(storage.CLAIM) if claim.ref not in gone):
        volume = volumes.get(claim.bound_to)
        yield claim.ref, Ref(_VOLUME, "", claim.bound_to)
        yield from ((claim.ref, Ref(_CLASS, "", name)) for name in claim.classes() if name)
        yield from (
            (claim.ref, Ref(_DRIVER, "", name)) for name in (volume.drivers() if volume else ()) if name
        )


def _uses_by_others(removal: Removal, gone: set[Ref], evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Of the resources' Services and roles.

    The operator's own webhooks and bindings name them too, and go with its finalizer or the purge.
    """
    owned = {obj.ref: obj for operand in removal.deleted_operands for obj in operand.owns}
    proxies: list[Obj] = evidence.all(*kinds.WEBHOOKS, kinds.API_SERVICE)
    uses = (
        *((user, used) for user in proxies for used in services.backends(user, evidence)),
        *((binding, binding.role) for binding in evidence.all(*kinds.BINDINGS)),
    )
    for user, used in uses:
        if used in owned and user.ref not in gone:
            same_author = writers.writers(user) & writers.writers(owned[used])
            if not same_author and owners.is_someone_elses(user, evidence):
                yield user.ref, used


def needs(removal: Removal, evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Each (what stays, what it uses of all that goes)."""
    for kind, scopes in lookups(removal).items():
        for scope in scopes:
            evidence.require(kind, scope=scope)
    gone = {obj.ref for obj in removal.at_risk}
    uses = (
        *((workload.ref, used) for workload in workloads(removal, evidence) for used in workload.uses()),
        *(_storage_uses(gone, evidence) if _takes_storage(removal) else ()),
        *_uses_by_others(removal, gone, evidence),
    )
    return ((user, used) for user, used in uses if used in gone)


def losing_rights(removal: Removal, evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Each (workload of a kept resource, binding of its account that goes with the operator)."""
    gone = {obj.ref for obj in removal.objects}
    kept = {operand.obj.uid for operand in removal.operands if not operand.deleted}
    for workload in workloads(removal, evidence):
        if any(owner.uid in kept for owner in workload.references):
            bindings = (binding for used in workload.uses() for binding in evidence.bindings.get(used, ()))
            yield from ((workload.ref, found.ref) for found in bindings if found.ref in gone)
