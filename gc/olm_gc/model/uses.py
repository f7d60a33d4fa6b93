"""How Secrets, ConfigMaps, Services, claims, volumes and classes are used: who names them, and where."""

from collections.abc import Callable, Iterator

from olm_gc.model import kinds, storage
from olm_gc.model.collectables import csi_driver, storage_class
from olm_gc.model.details import Details
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref, ServiceAccount
from olm_gc.model.workloads import AccountConsumer

# An object, by its kind, namespace and name.
Find = Callable[[AnyKind, str, str], Obj | None]
# Matched by API group too, since a custom kind can have the same name as one of these.
_NAMED = {
    *(kinds.SECRET, kinds.CONFIG_MAP, kinds.SERVICE, kinds.SERVICE_ACCOUNT, kinds.CONSOLE_PLUGIN),
    *(storage.CLAIM, storage.VOLUME, storage_class.KIND, csi_driver.KIND),
    kinds.kind_of("PriorityClass", "scheduling.k8s.io"),
    kinds.kind_of("RuntimeClass", "node.k8s.io"),
    kinds.kind_of("IngressClass", "networking.k8s.io"),
    kinds.kind_of("GatewayClass", "gateway.networking.k8s.io"),
}


def can_be_named(kind: AnyKind) -> bool:
    return kind in _NAMED


def stateful_sets_of(claim: Obj, find: Find) -> Iterator[Obj]:
    """The StatefulSets whose templates may have created it.

    Such a claim is named TEMPLATE-STATEFULSET-ORDINAL.
    """
    stem, _, ordinal = claim.name.rpartition("-")
    names = (stem[at + 1 :] for at, char in enumerate(stem) if char == "-" and ordinal.isdecimal())
    return filter(None, (find(kinds.BY_NAME["StatefulSet"], claim.namespace, name) for name in names))


def _pull_secrets(account: Obj | None) -> Iterator[Ref]:
    """Kubernetes gives these to each new Pod of the account."""
    if isinstance(account, ServiceAccount):
        for secret in account.image_pull_secrets or ():
            yield Ref(kinds.SECRET.name, account.namespace, secret.name or "")


def _by_pods(consumer: AccountConsumer, find: Find) -> Iterator[Ref]:
    for used in consumer.uses():
        yield used
        if used.kind == kinds.SERVICE_ACCOUNT.name:
            yield from _pull_secrets(find(kinds.SERVICE_ACCOUNT, *used[1:]))


def _by_claim(claim: storage.Volume, find: Find) -> Iterator[Ref]:
    yield from (Ref(storage_class.KIND.name, "", name) for name in claim.classes() if name)
    volume = find(storage.VOLUME, "", claim.bound_to)
    if isinstance(volume, storage.Volume):
        yield volume.ref
        yield from volume.secrets(claim.namespace)
        yield from (Ref(csi_driver.KIND.name, "", name) for name in volume.drivers() if name)


def named_by(obj: Obj, details: Details, find: Find) -> Iterator[Ref]:
    """Every object that this one refers to by name and needs."""
    if isinstance(obj, AccountConsumer):
        yield from _by_pods(obj, find)
    elif isinstance(obj, storage.Volume) and obj.namespace:
        yield from _by_claim(obj, find)
    yield from _pull_secrets(obj)
    yield from details.names
