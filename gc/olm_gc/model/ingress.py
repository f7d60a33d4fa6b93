"""Ingresses, cut down to the objects that they name."""

from collections.abc import Iterator

from olm_gc.model.kind import Kind
from olm_gc.model.objects import Named, Obj, Ref, Struct

CLASS = "IngressClass"


class _Tls(Struct):
    secret_name: str | None = None


class _Backend(Struct):
    service: Named | None = None


class _Path(Struct):
    backend: _Backend | None = None


class _Http(Struct):
    paths: tuple[_Path, ...] | None = None


class _Rule(Struct):
    http: _Http | None = None


class _Spec(Struct):
    ingress_class_name: str | None = None
    default_backend: _Backend | None = None
    rules: tuple[_Rule, ...] | None = None
    tls: tuple[_Tls, ...] | None = None


class Ingress(Obj):
    spec: _Spec | None = None

    def uses(self) -> Iterator[Ref]:
        spec = self.spec or _Spec()
        if name := spec.ingress_class_name or self.annotations.get("kubernetes.io/ingress.class"):
            yield Ref(CLASS, "", name)
        yield from (
            Ref("Secret", self.namespace, tls.secret_name) for tls in spec.tls or () if tls.secret_name
        )
        paths = (path for rule in spec.rules or () if rule.http for path in rule.http.paths or ())
        for backend in (spec.default_backend, *(path.backend for path in paths)):
            if backend and backend.service and backend.service.name:
                yield Ref("Service", self.namespace, backend.service.name)


KIND = Kind("Ingress", "networking.k8s.io", "ingresses", Ingress, namespaced=True, built_in=True)
