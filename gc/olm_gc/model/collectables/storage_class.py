"""A StorageClass is in use while a volume, a claim or a claim template names it, or it is the default."""

from collections.abc import Iterator

from olm_gc.model import storage
from olm_gc.model.collectable import Collectable, Use, Wave, used_by_pods
from olm_gc.model.kind import Kind, commands_only
from olm_gc.model.objects import Obj

_DEFAULT = tuple(f"storageclass{beta}.kubernetes.io/is-default-class" for beta in ("", ".beta"))


class StorageClass(Obj):
    provisioner: str | None = None


def _is_default(storage_class: StorageClass) -> Iterator[tuple[str, str]]:
    if any(storage_class.annotations.get(key) == "true" for key in _DEFAULT):
        yield "default", "it is the default for every claim that names no other"


KIND = commands_only(
    Kind("StorageClass", storage.GROUP, "storageclasses", StorageClass, short="sc", built_in=True)
)
_USES = [*(Use(kind, storage.Volume.classes) for kind in (storage.VOLUME, storage.CLAIM)), used_by_pods(KIND)]
COLLECTABLES = [
    Collectable(
        KIND, Wave.PURGED_EARLY, _USES, _is_default, annotations=(*_DEFAULT, storage.CLASS_ANNOTATION)
    )
]
