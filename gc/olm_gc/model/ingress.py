"""Ingresses, cut down to the Secrets that hold their certificates."""

from olm_gc.model.kind import Kind
from olm_gc.model.objects import Obj, Struct


class _Tls(Struct):
    secret_name: str | None = None


class _Spec(Struct):
    tls: tuple[_Tls, ...] | None = None


class Ingress(Obj):
    spec: _Spec | None = None

    def secrets(self) -> list[str]:
        return [tls.secret_name for tls in (self.spec and self.spec.tls) or () if tls.secret_name]


KIND = Kind("Ingress", "networking.k8s.io", "ingresses", Ingress, namespaced=True, built_in=True)
