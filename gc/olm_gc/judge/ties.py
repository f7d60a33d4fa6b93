"""What ties an object to another, so that deleting the other deletes it too. Every walk uses this table."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from olm_gc.judge import kept_data, marks
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.objects import Obj, OwnerReference

HELM_POLICY = "helm.sh/resource-policy"
# A CSV's finalizer deletes the objects of these kinds that carry its labels.
_CLEANED_UP = (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, *kinds.WEBHOOKS, kinds.API_SERVICE)


class Tie(Enum):
    OWNER_REFERENCE = auto()
    IN_NAMESPACE = auto()
    # A token or a generated pull Secret, to its account.
    ISSUED_FOR = auto()
    # A custom resource, to its CRD.
    DEFINED_BY = auto()
    CSV_LABELS = auto()
    # operator-sdk writes these where an ownerReference cannot reach. Only a finalizer acts on them.
    SDK_ANNOTATIONS = auto()


class Row(NamedTuple):
    """An object is tied to another when one of its `dependent` keys equals the other's `owner` key."""

    tie: Tie
    dependent: Callable[[Obj], Iterable[Hashable]]
    owner: Callable[[Obj], Hashable | None]


def identity(obj: Obj) -> str:
    """A dump that was written by hand may have no UIDs."""
    return obj.uid or str(obj.ref)


def sdk_owner(obj: Obj) -> tuple[OwnerReference, str] | None:
    """The owner in operator-sdk's annotations, which has no UID, and its namespace."""
    resource, group_kind = obj.annotations.get(marks.SDK_RESOURCE), obj.annotations.get(marks.SDK_TYPE)
    if not (resource and group_kind):
        return None
    kind, _, group = group_kind.partition(".")
    namespace, _, name = resource.rpartition("/")
    return OwnerReference(f"{group}/", kind, name), namespace


def named_owners(obj: Obj) -> list[OwnerReference]:
    """Its ownerReferences, and the owner in operator-sdk's annotations."""
    annotated = sdk_owner(obj)
    return [*obj.references, annotated[0]] if annotated else list(obj.references)


def _sdk_keys(obj: Obj) -> Iterator[Hashable]:
    if (annotated := sdk_owner(obj)) and obj.annotations.get(HELM_POLICY) != "keep":
        owner, namespace = annotated
        yield owner.group, (owner.kind or "").lower(), namespace, owner.name


def _sdk_key(obj: Obj) -> Hashable:
    return obj.api_version.rpartition("/")[0], obj.kind.lower(), obj.namespace, obj.name


def _account_keys(obj: Obj) -> Iterator[Hashable]:
    if kinds.of(obj) == kinds.SECRET and (name := kept_data.account_of(obj)):
        yield obj.namespace, name


def _csv_keys(obj: Obj) -> Iterator[Hashable]:
    if (owner := marks.full_owner(obj)) and kinds.of(obj) in _CLEANED_UP:
        yield owner.ref


def _if_a(kind: kinds.AnyKind, key: Callable[[Obj], Hashable]) -> Callable[[Obj], Hashable | None]:
    return lambda obj: key(obj) if obj.kind == kind.name and kinds.of(obj) == kind else None


TIES = (
    Row(Tie.OWNER_REFERENCE, lambda obj: (owner.uid for owner in obj.references), lambda obj: obj.uid),
    Row(Tie.CSV_LABELS, _csv_keys, _if_a(kinds.CSV, lambda csv: csv.ref)),
    Row(Tie.ISSUED_FOR, _account_keys, _if_a(kinds.SERVICE_ACCOUNT, lambda obj: (obj.namespace, obj.name))),
    Row(
        Tie.DEFINED_BY,
        lambda obj: [(obj.api_version.rpartition("/")[0], obj.kind)],
        lambda crd: (crd.group, crd.defined_kind) if isinstance(crd, Crd) else None,
    ),
    Row(Tie.IN_NAMESPACE, lambda obj: [obj.namespace], _if_a(kinds.NAMESPACE, lambda obj: obj.name)),
    Row(Tie.SDK_ANNOTATIONS, _sdk_keys, _sdk_key),
)
_MOST_OWNERS = 64


def walk_up(obj: Obj, find: Callable[[Obj, OwnerReference], Obj | None]) -> list[Obj]:
    """The object, then its owners and theirs, as far as `find` knows them."""
    chain = {identity(obj): obj}
    queue = [obj]
    for link in queue:
        for reference in named_owners(link):
            owner = find(link, reference)
            if owner and identity(owner) not in chain and len(chain) < _MOST_OWNERS:
                chain[identity(owner)] = owner
                queue.append(owner)
    return queue
