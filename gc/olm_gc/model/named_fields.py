"""The conventional fields by which an object of any kind names a Secret, a ConfigMap, a Service and so on.

One table serves Ingresses, Routes, Gateways and other operators' resources, whose schemas we do not know.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from olm_gc.model.objects import Ref

# By kind, the lower-case suffixes of fields that refer to it. The value is a name, or has a `name`.
_ENDINGS = {
    "Secret": ("secret", "secretkey", "secrettarget", "certificate", "credential"),
    # An admission policy's paramRef has no kind, and a ConfigMap is the usual one.
    "ConfigMap": ("configmap", "configmapkey", "configmaptarget", "param"),
    "Service": ("service", "backend"),
    "ServiceAccount": ("serviceaccount",),
    "PersistentVolumeClaim": ("claim",),
    "IngressClass": ("ingressclass",),
    "GatewayClass": ("gatewayclass",),
    "StorageClass": ("storageclass",),
    "RuntimeClass": ("runtimeclass",),
    "PriorityClass": ("priorityclass",),
    "ConsolePlugin": ("plugin",),
}
_SPELLED = {kind.lower(): kind for kind in _ENDINGS}
_CLUSTER_SCOPED = {kind for kind in _ENDINGS if kind.endswith(("Class", "Plugin"))}
# A status lists what a controller has observed, which does not count as a use.
_SKIPPED = ("metadata", "status")
_LONGEST_NAME = 253
_SERVICE_HOST = re.compile(rb"(?<![-a-z0-9])([a-z][-a-z0-9]{0,62})\.([a-z0-9][-a-z0-9]{0,62})\.svc\b")
# A whole word of up to three DNS labels, but no part of a path, and no scheme such as redis://.
_SHORT_HOST = re.compile(
    r"(?<![-\w.])(?<![^/]/)(?<!^/)"
    r"([a-z][-a-z0-9]{0,62}(?:\.[a-z0-9][-a-z0-9]{0,62}){0,2})(?![-\w]|\.\w|://)"
)
# Kubernetes gives each Pod these variables for every Service in its namespace.
_SERVICE_VARIABLE = re.compile(r"\$[({]?([A-Z][A-Z0-9_]{0,62})_SERVICE_(?:HOST|PORT)")


@lru_cache(maxsize=4096)
def _kind_for(key: str) -> str | None:
    """The kind that a field refers to: `Secret` for secretName, tlsSecretRef or certificateRefs."""
    word = key.lower().replace("-", "").replace("_", "").replace(".", "")
    stems = (word.removesuffix("s").removesuffix("ref").removesuffix("name"), word, word.removesuffix("name"))
    return next((kind for kind, ends in _ENDINGS.items() if any(s.endswith(ends) for s in stems)), None)


def _ref(spelled: object, namespace: object, name: object) -> Iterator[Ref]:
    kind = _SPELLED.get(spelled.lower()) if isinstance(spelled, str) else None
    if kind and isinstance(name, str) and len(name) <= _LONGEST_NAME:
        if kind in _CLUSTER_SCOPED:
            yield Ref(kind, "", name)
        elif namespace and isinstance(namespace, str):
            yield Ref(kind, namespace, name)


def named_in_annotations(annotations: Mapping[str, str | None], namespace: str) -> Iterator[Ref]:
    """References in annotations, such as auth-secret or inject-ca-from-secret: NAME or NAMESPACE/NAME."""
    for key, value in annotations.items():
        if value and (kind := _kind_for(key.rpartition("/")[2])) in ("Secret", "ConfigMap", "IngressClass"):
            place, _, name = value.rpartition("/")
            yield from _ref(kind, place or namespace, name)


def services_addressed(text: bytes) -> Iterator[Ref]:
    """The Services whose DNS name, NAME.NAMESPACE.svc, appears anywhere: in a variable, a flag or a URL."""
    for name, namespace in _SERVICE_HOST.findall(text) if b".svc" in text else ():
        yield Ref("Service", namespace.decode(), name.decode())


@lru_cache(maxsize=256)
def services_nearby(text: str, namespace: str) -> frozenset[Ref]:
    """The Services that a Pod in this namespace could reach by a word of this text.

    Programs take an address in too many forms to list. A needless match only keeps a Service.
    """
    places = {(namespace, name.lower().replace("_", "-")) for name in _SERVICE_VARIABLE.findall(text)}
    for host in _SHORT_HOST.findall(text):
        first, _, rest = host.partition(".")
        addresses = [host]
        # A StatefulSet's Pod is addressed as POD-0.SERVICE.
        if rest and first[-1].isdigit():
            addresses.append(rest)
        for address in addresses:
            name, _, place = address.partition(".")
            if "." not in place:
                places.add((place or namespace, name))
    return frozenset(Ref("Service", *place) for place in places)


def named_in(document: dict[str, Any], namespace: str) -> set[Ref]:
    """What an object in this namespace names. A `namespace` beside a name overrides that."""
    named: set[Ref] = set()
    # Each is a value, the kind that its field suggests, and the namespace in which names are looked up.
    stack: list[tuple[Any, str | None, object]] = [
        (value, _kind_for(key), namespace) for key, value in document.items() if key not in _SKIPPED
    ]
    while stack:
        value, kind, place = stack.pop()
        if isinstance(value, list):
            stack += ((item, kind, place) for item in value)
        elif isinstance(value, dict):
            place = value.get("namespace") or namespace
            named.update(_ref(value.get("kind") or kind, place, value.get("name")))
            # For example, secretNamespace gives the namespace for secretName.
            stack += (
                (inner, _kind_for(key), value.get(f"{key}space") or place) for key, inner in value.items()
            )
        elif kind:
            # Beside `secretName`, a `namespace` may well be about something else.
            named.update(_ref(kind, place, value), _ref(kind, namespace, value))
    return named
