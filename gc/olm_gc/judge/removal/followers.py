"""What goes with an object although no ownerReference says so. Each function yields (that object, it)."""

from collections.abc import Iterable, Iterator, Sequence

from olm_gc.judge import marks
from olm_gc.judge.removal import owners
from olm_gc.model import kinds
from olm_gc.model.objects import Obj, account

# Of operator-sdk's operators that are built from a chart, today and before v1.
_HELM_FINALIZERS = {"helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"}


def of_finalizers(resources: Iterable[Obj], objects: Sequence[Obj]) -> Iterator[tuple[Obj, Obj]]:
    """What names a resource in operator-sdk's annotations, where an ownerReference cannot reach.

    Helm's finalizer deletes all of that. Any other may, but is taken to leave the purge its own kinds.
    """
    by_name = {
        (f"{obj.kind}.{obj.api_version.rpartition('/')[0]}".lower(), obj.namespace, obj.name): obj
        for obj in resources
        if obj.metadata.finalizers
    }
    for obj in objects:
        namespace, _, name = (obj.annotations.get(marks.SDK_RESOURCE) or "").rpartition("/")
        owner = by_name.get(((obj.annotations.get(marks.SDK_TYPE) or "").lower(), namespace, name))
        if owner and not owners.helm_keeps(obj):
            by_helm = not _HELM_FINALIZERS.isdisjoint(owner.metadata.finalizers or ())
            if by_helm or not kinds.is_leftover_kind(kinds.of(obj)):
                yield owner, obj


def of_accounts(going: Iterable[Obj], objects: Sequence[Obj]) -> Iterator[tuple[Obj, Obj]]:
    """Kubernetes deletes an account's token Secrets with it."""
    by_ref = {obj.ref: obj for obj in going}
    for secret in (obj for obj in objects if obj.kind == kinds.SECRET.name and obj.ref not in by_ref):
        if owner := by_ref.get(account(secret.namespace, secret.annotations.get(marks.TOKEN_ACCOUNT) or "")):
            yield owner, secret
