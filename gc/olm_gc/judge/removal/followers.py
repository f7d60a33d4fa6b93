"""What goes with an object although no ownerReference says so. Each pair is (that object, it)."""

from collections.abc import Iterable, Iterator, Sequence

from olm_gc.judge import marks
from olm_gc.judge.removal import owners
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref, account

# Of operator-sdk's operators that are built from a chart, today and before v1.
_HELM_FINALIZERS = {"helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"}


def _sdk_name(obj: Obj) -> Ref:
    """How operator-sdk's annotations would name it as an owner."""
    return Ref(f"{obj.kind}.{obj.api_version.rpartition('/')[0]}".lower(), obj.namespace, obj.name)


def _sdk_owner(obj: Obj) -> Ref:
    namespace, _, name = (obj.annotations.get(marks.SDK_RESOURCE) or "").rpartition("/")
    return Ref((obj.annotations.get(marks.SDK_TYPE) or "").lower(), namespace, name)


def of_finalizers(resources: Iterable[Obj], objects: Sequence[Obj]) -> Iterator[tuple[Obj, Obj]]:
    """What names a resource in operator-sdk's annotations, where an ownerReference cannot reach.

    Helm's finalizer deletes all of that. Any other may, but is taken to leave the purge its own kinds.
    """
    by_name = {_sdk_name(obj): obj for obj in resources if obj.metadata.finalizers}
    for obj in objects:
        owner = by_name.get(_sdk_owner(obj))
        if owner and not owners.helm_keeps(obj):
            by_helm = not _HELM_FINALIZERS.isdisjoint(owner.metadata.finalizers or ())
            if by_helm or not kinds.is_leftover_kind(kinds.of(obj)):
                yield owner, obj


def being_finalized(resource_kinds: Iterable[AnyKind], objects: Sequence[Obj]) -> list[Obj]:
    """What is terminating, and names in operator-sdk's annotations a resource that has gone."""
    types = {f"{kind.name}.{kind.group}".lower() for kind in resource_kinds}
    present = set(map(_sdk_name, objects))
    terminating = ((obj, _sdk_owner(obj)) for obj in objects if obj.terminating)
    return [obj for obj, owner in terminating if owner.kind in types and owner not in present]


def of_accounts(going: Iterable[Obj], objects: Sequence[Obj]) -> Iterator[tuple[Obj, Obj]]:
    """Kubernetes deletes an account's token Secrets with it."""
    by_ref = {obj.ref: obj for obj in going}
    for secret in (obj for obj in objects if obj.kind == kinds.SECRET.name and obj.ref not in by_ref):
        if owner := by_ref.get(account(secret.namespace, secret.annotations.get(marks.TOKEN_ACCOUNT) or "")):
            yield owner, secret
