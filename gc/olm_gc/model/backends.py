"""Services, and the objects that send traffic to them."""

from olm_gc.model.objects import Conditions, Named, Obj, Ref, Struct


class ServiceSpec(Struct):
    type: str | None = None
    selector: dict[str, str | None] | None = None


class Service(Obj):
    spec: ServiceSpec | None = None

    @property
    def selector(self) -> dict[str, str | None]:
        """Empty where something other than Kubernetes decides what is behind it."""
        return {} if self.external else (self.spec and self.spec.selector) or {}

    @property
    def external(self) -> bool:
        return self.spec is not None and self.spec.type == "ExternalName"


class EndpointSlice(Obj):
    # Only their number matters.
    endpoints: tuple[Struct, ...] | None = None


class HasBackend(Obj):
    """An object that sends traffic to a backend."""

    @property
    def backends(self) -> list[Ref | None]:
        """A Service for each backend, or None for one that is no Service."""
        raise NotImplementedError


class Backend(Struct):
    service: Named | None = None
    backend: "Backend | None" = None

    @property
    def target(self) -> Ref | None:
        if self.backend:
            return self.backend.target
        if self.service is None:
            return None
        return Ref("Service", self.service.namespace or "", self.service.name or "")


class Webhook(Struct):
    client_config: Backend | None = None
    failure_policy: str | None = None

    @property
    def target(self) -> Ref | None:
        return self.client_config.target if self.client_config else None


class WebhookConfiguration(HasBackend):
    webhooks: tuple[Webhook, ...] | None = None

    @property
    def backends(self) -> list[Ref | None]:
        return [hook.target for hook in self.webhooks or ()]


class Proxied(HasBackend):
    """An APIService or a ConsolePlugin."""

    spec: Backend | None = None
    status: Conditions | None = None

    @property
    def backends(self) -> list[Ref | None]:
        target = self.spec.target if self.spec else None
        return [target] if target or self.kind == "APIService" else []


class CrdNames(Struct):
    kind: str | None = None


class Conversion(Struct):
    webhook: Webhook | None = None


class CrdVersion(Struct):
    name: str | None = None
    served: bool | None = None
    storage: bool | None = None


class CrdSpec(Struct):
    versions: tuple[CrdVersion, ...] | None = None
    names: CrdNames | None = None
    scope: str | None = None
    conversion: Conversion | None = None


class Crd(HasBackend):
    """`spec` is None where only the metadata was listed."""

    spec: CrdSpec | None = None

    @property
    def plural(self) -> str:
        return self.name.partition(".")[0]

    @property
    def group(self) -> str:
        return self.name.partition(".")[2]

    @property
    def defined_kind(self) -> str:
        return (self.spec and self.spec.names and self.spec.names.kind) or ""

    @property
    def stored_version(self) -> str | None:
        """If that is served."""
        versions = (self.spec and self.spec.versions) or ()
        return next((version.name for version in versions if version.storage and version.served), None)

    @property
    def served_versions(self) -> list[str | None]:
        return [version.name for version in (self.spec and self.spec.versions) or () if version.served]

    @property
    def namespaced(self) -> bool:
        return self.spec is not None and self.spec.scope == "Namespaced"

    @property
    def backends(self) -> list[Ref | None]:
        hook = self.spec and self.spec.conversion and self.spec.conversion.webhook
        return [hook.target] if hook else []
