"""The extra fields that an uninstall needs from an object. A sweep does not decode them."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from olm_gc.model import kinds, storage
from olm_gc.model.collectables import storage_class
from olm_gc.model.kinds import AnyKind
from olm_gc.model.named_fields import named_in, named_in_annotations, services_addressed, services_nearby
from olm_gc.model.objects import Obj, Ref, Struct, Timestamp

# A CSI node plugin mounts this folder of the kubelet's.
_PLUGIN_FOLDER = re.compile(rb'/kubelet/plugins/([-\w.]+)["/]')
UNINSTALL_MESSAGE = "operator.openshift.io/uninstall-message"


class Write(NamedTuple):
    """One entry of `managedFields`."""

    manager: str
    # Seconds from the object's creation to this manager's last write.
    delay: int
    # The length of its list of fields, apart from the metadata.
    content: int
    has_metadata: bool
    # This manager created `spec`. managedFields keeps showing that, whoever edits the object later.
    began_spec: bool = False


class Details(NamedTuple):
    writes: tuple[Write, ...] = ()
    # The objects that it refers to by name, beyond those in its typed fields.
    names: tuple[Ref, ...] = ()
    # Of a Lease.
    holder: str = ""
    # Of a claim or a volume.
    size: str = ""
    reclaim_policy: str = ""
    # Of a Deployment: whether any Pod is ready, or None if Kubernetes has not reported on it.
    ready: bool | None = None
    # Of a workload: the CSI drivers whose plugin it runs.
    drivers: tuple[str, ...] = ()
    # Of a CSV: what its author wants an admin to read before uninstalling it.
    message: str = ""


NO_DETAILS = Details()


class _ManagedFields(msgspec.Struct, gc=False):
    manager: str = ""
    subresource: str = ""
    time: Timestamp | None = None
    fields: dict[str, msgspec.Raw] | None = msgspec.field(default=None, name="fieldsV1")


class _Meta(Struct):
    managed_fields: tuple[_ManagedFields, ...] | None = None


class _Written(Struct):
    metadata: _Meta


class _WithSpec(msgspec.Struct, gc=False):
    spec: msgspec.Raw = msgspec.Raw()


_WITH_SPEC = msgspec.json.Decoder(_WithSpec)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_WRITTEN = msgspec.json.Decoder(_Written)


def has_unknown_schema(kind: AnyKind) -> bool:
    """Whether finding its references needs the whole object.

    Core kinds have none beyond their typed fields.
    """
    if kind in (kinds.CATALOG_SOURCE, storage_class.KIND):
        return True
    return kind not in kinds.JUDGED and "." in kind.group and kind.group not in kinds.OLM_VERSIONS


def _at(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _write(entry: _ManagedFields, created: datetime | None) -> Write:
    fields = entry.fields or {}
    return Write(
        entry.manager,
        int((entry.time - created).total_seconds()) if entry.time and created else 0,
        sum(len(key) + len(listed) for key, listed in fields.items() if key != "f:metadata"),
        "f:metadata" in fields,
        "f:spec" in fields and "." in _FIELDS.decode(fields["f:spec"]),
    )


def _is_ready(deployment: Mapping[str, Any]) -> bool | None:
    status = deployment.get("status")
    return bool(status.get("readyReplicas") or status.get("availableReplicas")) if status else None


@lru_cache(maxsize=1024)
def _shared(details: Details) -> Details:
    """Share one instance, since thousands of objects have equal details."""
    return details


def _container_inputs(spec: Any) -> Iterator[str]:
    """The variables' values, and the command lines, of a workload's containers."""
    spec = _at(spec, "jobTemplate", "spec") or spec
    pod = _at(spec, "template", "spec") or spec
    for container in (*(_at(pod, "initContainers") or ()), *(_at(pod, "containers") or ())):
        for variable in _at(container, "env") or ():
            yield str(_at(variable, "value") or "")
        # The first word of the command is the program.
        yield from map(str, (*(_at(container, "command") or ())[1:], *(_at(container, "args") or ())))


def _names(obj: Obj, kind: AnyKind, body: bytes) -> Iterator[Ref]:
    if has_unknown_schema(kind):
        yield from named_in(msgspec.json.decode(body), obj.namespace)
    if has_unknown_schema(kind) or kind in (*kinds.WEBHOOKS, kinds.API_SERVICE):
        yield from named_in_annotations(obj.annotations, obj.namespace)
    # Pods count too: during a rollout, they differ from their workload's template.
    if kind in kinds.WORKLOADS or kind == kinds.SERVICE:
        raw = _WITH_SPEC.decode(body).spec
        spec = msgspec.json.decode(raw) if raw else None
        yield from services_addressed(bytes(raw))
        yield from services_nearby(" ".join(_container_inputs(spec)), obj.namespace)
        if kind.name == "StatefulSet" and (name := _at(spec, "serviceName")):
            yield Ref(kinds.SERVICE.name, obj.namespace, name)


def details_of(obj: Obj, kind: AnyKind, body: bytes) -> Details:
    created = obj.metadata.creation_timestamp
    details = Details(
        tuple(
            _write(entry, created)
            for entry in _WRITTEN.decode(body).metadata.managed_fields or ()
            if not entry.subresource
        )
    )
    if kind in kinds.TOP_LEVEL:
        details = details._replace(
            drivers=tuple(name.decode() for name in _PLUGIN_FOLDER.findall(body)),
            ready=_is_ready(msgspec.json.decode(body)) if kind == kinds.DEPLOYMENT else None,
        )
    elif kind in (storage.CLAIM, storage.VOLUME):
        spec = _at(msgspec.json.decode(body), "spec")
        details = details._replace(
            size=_at(spec, "capacity", "storage") or _at(spec, "resources", "requests", "storage") or "",
            reclaim_policy=_at(spec, "persistentVolumeReclaimPolicy") or "",
        )
    elif kind == kinds.CSV:
        annotations = _at(msgspec.json.decode(body), "metadata", "annotations")
        details = details._replace(message=_at(annotations, UNINSTALL_MESSAGE) or "")
    elif kind == kinds.LEASE:
        details = details._replace(holder=_at(msgspec.json.decode(body), "spec", "holderIdentity") or "")
    return _shared(details._replace(names=tuple(sorted(set(_names(obj, kind, body))))))
