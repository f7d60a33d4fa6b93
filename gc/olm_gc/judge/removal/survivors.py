"""What outlives an uninstall, and what it needs of all that the uninstall removes."""

from collections.abc import Iterator

from olm_gc.judge import marks, services, writers
from olm_gc.judge.reads.candidate import in_namespaces
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.removal import owners
from olm_gc.judge.removal.plan import Removal
from olm_gc.model import ingress, kinds, storage
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.collectables import csi_driver, storage_class
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, Ref, Role
from olm_gc.model.workloads import Workload

_USED_BY_PODS = {
    *(kind.name for kind in (kinds.SERVICE_ACCOUNT, kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM)),
    *("PriorityClass", "RuntimeClass"),
}
_CLASS, _DRIVER, _VOLUME = storage_class.KIND.name, csi_driver.KIND.name, storage.VOLUME.name
_WORKLOADS = {(kind.group, kind.name) for kind in kinds.WORKLOADS}


def _usable_by_ingresses(removal: Removal) -> set[Ref]:
    """The operator's own Services are not among them: nothing would answer there anyway."""
    owned = (obj for operand in removal.deleted_operands for obj in operand.owns)
    return {
        *(obj.ref for obj in owned if obj.kind == kinds.SERVICE.name),
        *(obj.ref for obj in removal.at_risk if obj.kind in (kinds.SECRET.name, ingress.CLASS)),
    }


def _role_users(removal: Removal, evidence: Evidence) -> Iterator[Binding]:
    """The bindings that stay, of the roles that the resources own."""
    gone = {obj.ref for obj in removal.at_risk}
    for obj in (obj for operand in removal.deleted_operands for obj in operand.owns if isinstance(obj, Role)):
        yield from (binding for binding in evidence.bindings.get(obj.ref, ()) if binding.ref not in gone)


def lookups(removal: Removal, evidence: Evidence) -> dict[AnyKind, set[Scope]]:
    """What to read first. What is in a namespace can be used only by the Pods and Ingresses there."""
    accounts = (account for binding in _role_users(removal, evidence) for account in binding.all_accounts)
    scopes = {Scope(obj.namespace) for obj in removal.at_risk if obj.kind in _USED_BY_PODS}
    scopes.update(in_namespaces(account.namespace for account in accounts))
    wanted: dict[AnyKind, set[Scope]] = {kind: set(scopes) for kind in kinds.CHILD_WORKLOADS}
    wanted[ingress.KIND] = {Scope(ref.namespace) for ref in _usable_by_ingresses(removal)}
    if any(obj.kind in (_CLASS, _DRIVER, _VOLUME, kinds.SECRET.name) for obj in removal.at_risk):
        wanted[storage.CLAIM] = wanted[storage.VOLUME] = {EVERYWHERE}
    return wanted


def _staying(removal: Removal, evidence: Evidence) -> Iterator[Workload]:
    """With their Pods, which may use what the template no longer does, or what was added to it."""
    gone = {obj.uid for obj in removal.at_risk}
    for found in (
        *evidence.complete_list(*kinds.TOP_LEVEL),
        *evidence.partial_list_or_raise(*kinds.CHILD_WORKLOADS),
    ):
        makers = [owner.uid for owner in found.references if (owner.group, owner.kind) in _WORKLOADS]
        idle = found.finished or found.terminating or (makers and found.scaled_to_zero)
        # A Pod may be newer than the list of what goes.
        if not idle and gone.isdisjoint((found.uid, *makers)):
            yield found


def own_workloads(removal: Removal, evidence: Evidence) -> list[Workload]:
    """Those that the operator made for itself, with no owner. Its finalizers may remove them, or nothing."""
    if not all(operand.deleted for operand in removal.operands):
        return []
    specs = filter(None, (found.spec for found in operator(removal)))
    names = {removal.install.package, *(name for spec in specs for name in spec.pod_programs)}
    with_install = {obj.ref for obj in removal.awaited[removal.install]} - {obj.ref for obj in removal.owned}

    def is_own(found: Workload) -> bool:
        signs = names & {*writers.writers(found), found.labels.get(marks.MANAGED_BY) or ""}
        # Many programs are called `manager`, so then it must also use something of the install's.
        telling = not all(map(writers.is_generic, signs)) or not with_install.isdisjoint(found.uses())
        # Operators also patch their users' workloads.
        others = found.references or writers.has_second_author(found)
        return bool(signs) and telling and not (others or owners.is_someone_elses(found, evidence))

    return list(filter(is_own, _staying(removal, evidence)))


def operator(removal: Removal) -> list[Workload]:
    """The workloads that go with the install itself."""
    operands = {obj.uid for obj in removal.owned}
    following = removal.awaited[removal.install]
    return [obj for obj in following if isinstance(obj, Workload) and obj.uid not in operands]


def workloads(removal: Removal, evidence: Evidence) -> list[Workload]:
    """Those that stay, and are not the operator's own."""
    own = {found.uid for found in own_workloads(removal, evidence)}
    staying = list(_staying(removal, evidence))
    # A workload comes before the Pods and Jobs that it makes.
    for found in staying:
        if any(owner.uid in own for owner in found.references):
            own.add(found.uid)
    return [found for found in staying if found.uid not in own]


def _storage_uses(gone: set[Ref], evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    volumes = {volume.name: volume for volume in evidence.complete_list(storage.VOLUME)}
    for claim in (claim for claim in evidence.complete_list(storage.CLAIM) if claim.ref not in gone):
        yield from ((claim.ref, Ref(_CLASS, "", name)) for name in claim.classes() if name)
        if volume := volumes.get(claim.bound_to):
            drivers = (Ref(_DRIVER, "", name) for name in volume.drivers() if name)
            yield from (
                (claim.ref, used) for used in (volume.ref, *drivers, *volume.secrets(claim.namespace))
            )


def _ingress_uses(removal: Removal, gone: set[Ref], evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    usable = _usable_by_ingresses(removal)
    for found in (found for found in evidence.partial_list_or_raise(ingress.KIND) if found.ref not in gone):
        yield from ((found.ref, used) for used in found.uses() if used in usable)


def _pull_secrets(used: Ref, evidence: Evidence) -> Iterator[Ref]:
    """Those that Kubernetes gives to each new Pod of an account."""
    if used.kind == kinds.SERVICE_ACCOUNT.name and (account := evidence.get(kinds.SERVICE_ACCOUNT, used)):
        for secret in account.image_pull_secrets or ():
            yield Ref(kinds.SECRET.name, account.namespace, secret.name or "")


def _uses_by_admins(removal: Removal, gone: set[Ref], evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Of the resources' Services and roles.

    The operator's own webhooks and bindings name them too, and go with its finalizer or the purge.
    """
    owned = {obj.ref: obj for operand in removal.deleted_operands for obj in operand.owns}
    proxies: list[Obj] = evidence.complete_list(*kinds.WEBHOOKS, kinds.API_SERVICE)
    uses = (
        *((user, used) for user in proxies for used in services.backends(user, evidence)),
        *((binding, binding.role) for binding in _role_users(removal, evidence)),
    )
    for user, used in uses:
        if used in owned and user.ref not in gone:
            same_author = writers.writers(user) & writers.writers(owned[used])
            if not same_author and owners.is_someone_elses(user, evidence):
                yield user.ref, used


def needs(removal: Removal, evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Each (what stays, what it uses of all that goes)."""
    wanted = lookups(removal, evidence)
    for kind, scopes in wanted.items():
        for scope in scopes:
            evidence.require(kind, scope=scope)
    gone = {obj.ref for obj in removal.at_risk}
    by_workloads = [(found.ref, used) for found in workloads(removal, evidence) for used in found.uses()]
    roles = grouped(
        (account, binding.role)
        for binding in _role_users(removal, evidence)
        for account in binding.all_accounts
    )
    uses = (
        *by_workloads,
        *((user, role) for user, account in by_workloads for role in roles.get(account, ())),
        *(_storage_uses(gone, evidence) if storage.VOLUME in wanted else ()),
        *((user, secret) for user, used in by_workloads for secret in _pull_secrets(used, evidence)),
        *_ingress_uses(removal, gone, evidence),
        *_uses_by_admins(removal, gone, evidence),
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
