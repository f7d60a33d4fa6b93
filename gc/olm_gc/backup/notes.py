"""What a backup notes on an object, as annotations, because `restore` needs to know it."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Obj, PolicyRule

# A restored object has none of these.
PREFIX = "backup.olm-gc/"
CHECKSUM = f"{PREFIX}sha256"
PACKAGE = f"{PREFIX}package"
# What a Subscription's or a ClusterExtension's status said was installed.
INSTALLED = f"{PREFIX}installed"
# On a binding: a fingerprint of each rule that its role had.
ROLE_RULES = f"{PREFIX}role-rules"
# On a ClusterRole: a fingerprint of the name of each role that aggregated it.
AGGREGATORS = f"{PREFIX}aggregators"
# Who wrote the object, where that was one program. The judge attributes objects by it.
FIELD_MANAGER = f"{PREFIX}field-manager"
# See the fields of `Saved` that have these names.
UNINSTALL = f"{PREFIX}uninstall"
REMADE_BY = f"{PREFIX}remade-by"
# Only in the file: the fields that are stored as JSON text.
JSON_FIELDS = f"{PREFIX}json-fields"

_KUBERNETES = ("kube-controller-manager", "kube-apiserver", "clusterrole-aggregation-controller")


def field(document: Any, *path: str) -> Any:
    """The value at this path, or None."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def annotations_of(document: Document) -> dict[str, str]:
    return dict(document["metadata"].get("annotations") or {})


def with_annotations(document: Document, annotations: dict[str, str]) -> Document:
    metadata = document["metadata"] | {"annotations": annotations}
    if not annotations:
        del metadata["annotations"]
    return document | {"metadata": metadata}


def without_notes(document: Document) -> Document:
    own = {key: value for key, value in annotations_of(document).items() if not key.startswith(PREFIX)}
    return with_annotations(document, own)


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def checksum(document: Document) -> str:
    """A checksum of its values, which does not depend on encoding, layout or key order."""
    others = {key: value for key, value in annotations_of(document).items() if key != CHECKSUM}
    return _digest(with_annotations(document, others))


def fingerprint(rule: PolicyRule) -> str:
    """A digest of what it grants. The rules themselves can be too large for an annotation."""
    return _digest([sorted(part or ()) for part in msgspec.structs.astuple(rule)])[:16]


def name_fingerprint(name: str) -> str:
    """A role's name can hold spaces."""
    return _digest(name)[:16]


def of_live(finding: Finding, live: Document, role_rules: Iterable[PolicyRule] | None) -> dict[str, str]:
    """The notes on an object, from the parts of it that a backup leaves out."""
    notes = {PACKAGE: finding.package} if finding.package else {}
    if installed := _installed(finding.obj, live):
        notes[INSTALLED] = str(installed)
    if role_rules is not None:
        notes[ROLE_RULES] = " ".join(sorted(set(map(fingerprint, role_rules))))
    writes = (entry for entry in live["metadata"].get("managedFields") or () if not entry.get("subresource"))
    managers = {entry.get("manager") or "" for entry in writes}.difference(_KUBERNETES)
    if len(managers) == 1:
        notes[FIELD_MANAGER] = managers.pop()
    return notes


def _installed(obj: Obj, live: Document) -> Any:
    kind = kinds.of(obj)
    if kind == kinds.SUBSCRIPTION:
        return field(live, "status", "installedCSV")
    return field(live, "status", "install", "bundle", "version") if kind == kinds.EXTENSION else None
