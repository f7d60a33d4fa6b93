"""Workloads, cut down to what their Pods refer to. No environment variable's value is ever decoded."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import field

from olm_gc.model.objects import Condition, Labels, Named, Obj, Ref, Struct, account
from olm_gc.model.storage import CLASS_ANNOTATION

# The SCC that a Pod was admitted under, and the one that it or a template asks for.
SCC_ANNOTATIONS = ("openshift.io/scc", "openshift.io/required-scc")
_SCC = "SecurityContextConstraints"


class _Source(Struct):
    name: str | None = None
    secret_name: str | None = None


class _Input(Struct):
    """A container, a volume or any part of one that can lead to the name of a Secret or a ConfigMap."""

    secret: _Source | None = None
    secret_ref: _Source | None = None
    secret_key_ref: _Source | None = None
    node_publish_secret_ref: _Source | None = None
    azure_file: _Source | None = None
    config_map: _Source | None = None
    config_map_ref: _Source | None = None
    config_map_key_ref: _Source | None = None
    projected: "_Input | None" = None
    csi: "_Input | None" = None
    flex_volume: "_Input | None" = None
    cephfs: "_Input | None" = None
    cinder: "_Input | None" = None
    iscsi: "_Input | None" = None
    rbd: "_Input | None" = None
    storageos: "_Input | None" = None
    value_from: "_Input | None" = None
    sources: "tuple[_Input, ...] | None" = None
    env: "tuple[_Input, ...] | None" = None
    env_from: "tuple[_Input, ...] | None" = None

    def add_names(self, secrets: set[str | None], config_maps: set[str | None]) -> None:
        named = self.secret or self.secret_ref or self.secret_key_ref
        if source := named or self.node_publish_secret_ref or self.azure_file:
            secrets.add(source.secret_name or source.name)
        if source := self.config_map or self.config_map_ref or self.config_map_key_ref:
            config_maps.add(source.name)
        plugin = self.flex_volume or self.cephfs or self.cinder or self.iscsi or self.rbd or self.storageos
        if inner := self.projected or self.csi or self.value_from or plugin:
            inner.add_names(secrets, config_maps)
        for part in (*(self.sources or ()), *(self.env or ()), *(self.env_from or ())):
            # Most parts are plain variables, and comparing is far quicker than looking into each.
            if part != _NO_INPUT:
                part.add_names(secrets, config_maps)


_NO_INPUT = _Input()


class _Container(_Input):
    image: str | None = None
    command: tuple[str, ...] | None = None

    def aliases(self) -> Iterator[str]:
        yield _program("", self.image or "")
        command = self.command or ()
        if "--" in command[:2] and len(command) > 2:
            yield _program(command[2], "")


class _InitContainer(_Input):
    name: str | None = None
    image: str | None = None


def image_name(image: str) -> str:
    return _program("", image)


@lru_cache(maxsize=1024)
def _program(command: str, image: str) -> str:
    """The file name of the command, or else the last part of the image's name. Never an argument."""
    name = command.partition(" ")[0].rpartition("/")[2] or re.split("[:@]", image.rpartition("/")[2])[0]
    return name if re.fullmatch(r"[-\w.]{1,128}", name) else ""


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, names))))


class _ClaimSpec(Struct):
    storage_class_name: str | None = None


class _ClaimTemplate(Struct):
    metadata: "TemplateMeta | None" = None
    spec: _ClaimSpec | None = None

    def classes(self) -> tuple[str | None, ...]:
        annotations = (self.metadata and self.metadata.annotations) or _TemplateAnnotations()
        return (self.spec or _ClaimSpec()).storage_class_name, annotations.storage_class


class _Ephemeral(Struct):
    volume_claim_template: _ClaimTemplate | None = None


class _Csi(_Input):
    driver: str | None = None


class _ClaimUse(Struct):
    claim_name: str | None = None


class _Volume(_Input):
    persistent_volume_claim: _ClaimUse | None = None
    csi: _Csi | None = None
    ephemeral: _Ephemeral | None = None


class PodSpec(Struct):
    """A Pod's spec, or that of a workload with a template inside."""

    service_account_name: str | None = None
    service_account: str | None = None
    priority_class_name: str | None = None
    runtime_class_name: str | None = None
    replicas: int | None = None
    template: "Template | None" = None
    job_template: "Template | None" = None
    # These are decoded, and then replaced by the names below.
    volumes: tuple[_Volume, ...] | None = None
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_InitContainer, ...] | None = None
    ephemeral_containers: tuple[_Input, ...] | None = None
    image_pull_secrets: tuple[Named, ...] | None = None
    volume_claim_templates: tuple[_ClaimTemplate, ...] | None = None
    secret_names: tuple[str, ...] = ()
    config_map_names: tuple[str, ...] = ()
    storage_classes: tuple[str, ...] = ()
    csi_drivers: tuple[str, ...] = ()
    claim_names: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    # The names of its images, and of programs that a wrapper such as tini starts, unless in `programs`.
    aliases: tuple[str, ...] = ()
    # The name of the image of the init container `pull`. In OLM's unpack Job, that is the bundle.
    pulled: str = ""

    def __post_init__(self) -> None:
        if self.volumes or self.volume_claim_templates:
            self._name_storage()
        secrets = {*self.secret_names, *(secret.name for secret in self.image_pull_secrets or ())}
        config_maps: set[str | None] = set(self.config_map_names)
        for part in (self.volumes, self.containers, self.init_containers, self.ephemeral_containers):
            for found in part or ():
                found.add_names(secrets, config_maps)
        self.secret_names, self.config_map_names = _distinct(secrets), _distinct(config_maps)
        if self.containers:
            self.programs = _distinct(
                _program(container.command[0] if container.command else "", container.image or "")
                for container in self.containers
            )
            aliases = {name for container in self.containers for name in container.aliases()}
            self.aliases = _distinct(aliases.difference(self.programs))
        for init in self.init_containers or ():
            if init.name == "pull":
                self.pulled = image_name(init.image or "")
        self.volumes = self.containers = self.init_containers = self.ephemeral_containers = None
        self.image_pull_secrets = self.volume_claim_templates = None

    def _name_storage(self) -> None:
        volumes = self.volumes or ()
        ephemeral = (volume.ephemeral.volume_claim_template for volume in volumes if volume.ephemeral)
        claims = filter(None, (*(self.volume_claim_templates or ()), *ephemeral))
        self.storage_classes = _distinct(name for claim in claims for name in claim.classes())
        mounted = filter(None, (volume.persistent_volume_claim for volume in volumes))
        self.claim_names = _distinct(claim.claim_name for claim in mounted)
        self.csi_drivers = _distinct(volume.csi.driver for volume in volumes if volume.csi)

    @property
    def pod_programs(self) -> tuple[str, ...]:
        """What its containers run. A Go client's field manager is its program's name by default."""
        template = self.pod_template
        return template.spec.pod_programs if template and template.spec else self.programs

    @property
    def pod_aliases(self) -> tuple[str, ...]:
        """Every name under which its containers may write."""
        template = self.pod_template
        return template.spec.pod_aliases if template and template.spec else (*self.programs, *self.aliases)

    @property
    def pod_template(self) -> "Template | None":
        if self.job_template:
            return self.job_template.spec.pod_template if self.job_template.spec else self.job_template
        return self.template

    def uses(self, namespace: str) -> Iterator[Ref]:
        """The account, Secrets, ConfigMaps, claims, classes, drivers and SCC of its Pods."""
        for name in self.storage_classes:
            yield Ref("StorageClass", "", name)
        for name in self.csi_drivers:
            yield Ref("CSIDriver", "", name)
        if template := self.pod_template:
            if (meta := template.metadata) and meta.annotations and meta.annotations.required_scc:
                yield Ref(_SCC, "", meta.annotations.required_scc)
            yield from (template.spec or PodSpec()).uses(namespace)
            return
        yield account(namespace, self.service_account_name or self.service_account or "default")
        if self.priority_class_name:
            yield Ref("PriorityClass", "", self.priority_class_name)
        if self.runtime_class_name:
            yield Ref("RuntimeClass", "", self.runtime_class_name)
        yield from (Ref("Secret", namespace, name) for name in self.secret_names)
        yield from (Ref("ConfigMap", namespace, name) for name in self.config_map_names)
        yield from (Ref("PersistentVolumeClaim", namespace, name) for name in self.claim_names)


class _TemplateAnnotations(Struct):
    required_scc: str | None = field(default=None, name=SCC_ANNOTATIONS[1])
    storage_class: str | None = field(default=None, name=CLASS_ANNOTATION)


class TemplateMeta(Struct):
    labels: dict[str, str | None] | None = None
    annotations: _TemplateAnnotations | None = None


class Template(Struct):
    metadata: TemplateMeta | None = None
    spec: PodSpec | None = None


class AccountConsumer(Obj):
    """An object that runs Pods, or promises to."""

    def uses(self) -> Iterator[Ref]:
        raise NotImplementedError


class _Progress(Struct):
    phase: str | None = None


class Workload(AccountConsumer):
    spec: PodSpec | None = None
    status: _Progress | None = None

    def uses(self) -> Iterator[Ref]:
        yield from (self.spec or PodSpec()).uses(self.namespace)
        if annotations := self.metadata.annotations:
            yield from (Ref(_SCC, "", name) for key in SCC_ANNOTATIONS if (name := annotations.get(key)))

    @property
    def pod_labels(self) -> Labels:
        template = self.spec and self.spec.pod_template
        return ((template.metadata and template.metadata.labels) or {}) if template else self.labels

    @property
    def scaled_to_zero(self) -> bool:
        return self.spec is not None and self.spec.replicas == 0

    @property
    def finished(self) -> bool:
        return self.status is not None and self.status.phase in ("Succeeded", "Failed")


class _JobProgress(_Progress):
    conditions: tuple[Condition, ...] | None = None


class Job(Workload):
    """Other workloads leave their conditions undecoded, which saves memory among many Pods."""

    status: _JobProgress | None = None

    @property
    def bundle_image(self) -> str:
        template = self.spec and self.spec.pod_template
        return template.spec.pulled if template and template.spec else ""

    @property
    def failed(self) -> bool:
        conditions = (self.status and self.status.conditions) or ()
        return any(state.type == "Failed" and state.status == "True" for state in conditions)

    @property
    def finished(self) -> bool:
        conditions = (self.status and self.status.conditions) or ()
        return any(found.type in ("Complete", "Failed") and found.status == "True" for found in conditions)
