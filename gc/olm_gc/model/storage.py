"""Volumes and claims, cut down to the objects that they name."""

from collections.abc import Iterator

from msgspec import structs

from olm_gc.model.kind import Kind, commands_only
from olm_gc.model.objects import Named, Obj, Ref, Struct

GROUP = "storage.k8s.io"
# Older volumes and claims name their class here, and Kubernetes still honours that.
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class _Csi(Struct):
    driver: str | None = None
    controller_publish_secret_ref: Named | None = None
    controller_expand_secret_ref: Named | None = None
    node_stage_secret_ref: Named | None = None
    node_publish_secret_ref: Named | None = None
    node_expand_secret_ref: Named | None = None


class _Plugin(Struct):
    secret_ref: Named | None = None
    # An azureFile volume has these instead of a secretRef.
    secret_name: str | None = None
    secret_namespace: str | None = None


class _Spec(Struct):
    storage_class_name: str | None = None
    volume_name: str | None = None
    csi: _Csi | None = None
    azure_file: _Plugin | None = None
    cephfs: _Plugin | None = None
    cinder: _Plugin | None = None
    flex_volume: _Plugin | None = None
    iscsi: _Plugin | None = None
    rbd: _Plugin | None = None
    storageos: _Plugin | None = None


class Volume(Obj):
    """A PersistentVolume or a PersistentVolumeClaim."""

    spec: _Spec | None = None

    def classes(self) -> list[str | None]:
        return [(self.spec or _Spec()).storage_class_name, self.annotations.get(CLASS_ANNOTATION)]

    @property
    def bound_to(self) -> str:
        """A claim's PersistentVolume."""
        return (self.spec and self.spec.volume_name) or ""

    def secrets(self, claim_namespace: str) -> Iterator[Ref]:
        """The Secrets that its driver uses to access the storage."""
        spec = self.spec or _Spec()
        plugins = (part for part in structs.astuple(spec) if isinstance(part, _Plugin))
        for named in (
            *structs.astuple(spec.csi or _Csi()),
            *(plugin.secret_ref or Named(plugin.secret_name, plugin.secret_namespace) for plugin in plugins),
        ):
            if isinstance(named, Named) and named.name:
                yield Ref("Secret", named.namespace or claim_namespace, named.name)

    def drivers(self) -> list[str | None]:
        return [self.spec.csi.driver] if self.spec and self.spec.csi else []


VOLUME = commands_only(Kind("PersistentVolume", "", "persistentvolumes", Volume, short="pv", built_in=True))
CLAIM = commands_only(
    Kind("PersistentVolumeClaim", "", "persistentvolumeclaims", Volume, True, "pvc", built_in=True)
)
