"""Workloads, cut down to what their Pods refer to. No environment variable's value is ever decoded."""

from collections.abc import Iterator

from olm_gc.model.objects import Labels, Named, Obj, Ref, Struct, account


class _SecretSource(Struct):
    name: str | None = None
    secret_name: str | None = None


class _SecretUse(Struct):
    """A container, a volume or any part of one that can lead to a Secret's name."""

    secret: _SecretSource | None = None
    secret_ref: _SecretSource | None = None
    secret_key_ref: _SecretSource | None = None
    node_publish_secret_ref: _SecretSource | None = None
    projected: "_SecretUse | None" = None
    csi: "_SecretUse | None" = None
    flex_volume: "_SecretUse | None" = None
    cephfs: "_SecretUse | None" = None
    cinder: "_SecretUse | None" = None
    iscsi: "_SecretUse | None" = None
    rbd: "_SecretUse | None" = None
    storageos: "_SecretUse | None" = None
    azure_file: _SecretSource | None = None
    value_from: "_SecretUse | None" = None
    sources: "tuple[_SecretUse, ...] | None" = None
    env: "tuple[_SecretUse, ...] | None" = None
    env_from: "tuple[_SecretUse, ...] | None" = None

    def names(self) -> Iterator[str | None]:
        named = self.secret or self.secret_ref or self.secret_key_ref
        if source := named or self.node_publish_secret_ref or self.azure_file:
            yield source.secret_name or source.name
        plugin = self.flex_volume or self.cephfs or self.cinder or self.iscsi or self.rbd or self.storageos
        if inner := self.projected or self.csi or self.value_from or plugin:
            yield from inner.names()
        for part in (*(self.sources or ()), *(self.env or ()), *(self.env_from or ())):
            # Most parts are plain variables, and comparing is far quicker than looking into each.
            if part != _NO_SECRET:
                yield from part.names()


_NO_SECRET = _SecretUse()


class PodSpec(Struct):
    """A Pod's spec, or that of a workload with a template inside."""

    service_account_name: str | None = None
    service_account: str | None = None
    priority_class_name: str | None = None
    replicas: int | None = None
    template: "Template | None" = None
    job_template: "Template | None" = None
    # These five are decoded, and then replaced by `secret_names`.
    volumes: tuple[_SecretUse, ...] | None = None
    containers: tuple[_SecretUse, ...] | None = None
    init_containers: tuple[_SecretUse, ...] | None = None
    ephemeral_containers: tuple[_SecretUse, ...] | None = None
    image_pull_secrets: tuple[Named, ...] | None = None
    secret_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        parts = (self.volumes, self.containers, self.init_containers, self.ephemeral_containers)
        names = {name for part in parts for each in part or () for name in each.names()}
        names.update(self.secret_names, (each.name for each in self.image_pull_secrets or ()))
        self.secret_names = tuple(sorted(filter(None, names)))
        self.volumes = self.containers = self.init_containers = self.ephemeral_containers = None
        self.image_pull_secrets = None

    @property
    def pod_template(self) -> "Template | None":
        if self.job_template:
            return self.job_template.spec.pod_template if self.job_template.spec else self.job_template
        return self.template

    def uses(self, namespace: str) -> Iterator[Ref]:
        """The account, priority class and Secrets of its Pods."""
        if template := self.pod_template:
            yield from (template.spec or PodSpec()).uses(namespace)
            return
        yield account(namespace, self.service_account_name or self.service_account or "default")
        if self.priority_class_name:
            yield Ref("PriorityClass", "", self.priority_class_name)
        yield from (Ref("Secret", namespace, name) for name in self.secret_names)


class TemplateMeta(Struct):
    labels: dict[str, str | None] | None = None


class Template(Struct):
    metadata: TemplateMeta | None = None
    spec: PodSpec | None = None


class AccountConsumer(Obj):
    """An object that runs Pods, or promises to."""

    def uses(self) -> Iterator[Ref]:
        raise NotImplementedError


class Workload(AccountConsumer):
    spec: PodSpec | None = None

    def uses(self) -> Iterator[Ref]:
        return (self.spec or PodSpec()).uses(self.namespace)

    @property
    def pod_labels(self) -> Labels:
        template = self.spec and self.spec.pod_template
        return ((template.metadata and template.metadata.labels) or {}) if template else self.labels

    @property
    def scaled_to_zero(self) -> bool:
        return self.spec is not None and self.spec.replicas == 0
