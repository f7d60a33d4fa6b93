"""A CSIDriver is in use while a volume, an attachment, a node, a Pod or a StorageClass names it."""

from olm_gc.model import storage
from olm_gc.model.collectable import Collectable, Use, Wave, used_by_pods
from olm_gc.model.collectables import storage_class
from olm_gc.model.kind import Kind, commands_only
from olm_gc.model.objects import Named, Obj, Struct


class _Spec(Struct):
    attacher: str | None = None
    drivers: tuple[Named, ...] | None = None


class DriverUser(Obj):
    """A VolumeAttachment or a CSINode."""

    spec: _Spec | None = None

    def drivers(self) -> list[str | None]:
        spec = self.spec or _Spec()
        return [spec.attacher, *(driver.name for driver in spec.drivers or ())]


KIND = commands_only(Kind("CSIDriver", storage.GROUP, "csidrivers", Obj, built_in=True))
_USERS = [
    commands_only(Kind(name, storage.GROUP, f"{name.lower()}s", DriverUser, built_in=True))
    for name in ("VolumeAttachment", "CSINode")
]
_USES = [
    Use(storage.VOLUME, storage.Volume.drivers),
    *(Use(kind, DriverUser.drivers) for kind in _USERS),
    Use(storage_class.KIND, lambda user: [user.provisioner]),
    used_by_pods(KIND),
]
COLLECTABLES = [Collectable(KIND, Wave.PURGED_LATE, _USES)]
