"""What is kept of each object in a dump, and of one that appears twice."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from olm_gc.files import bundles, manifests
from olm_gc.judge.needs.permissions import CLUSTER_IDENTITY
from olm_gc.kube.discovery import is_mirror
from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import ConfigMap, Obj
from olm_gc.model.olm import Bundle, Csv
from olm_gc.model.policy import Policy
from olm_gc.sources.dump import snapshot

JUDGED = frozenset(kinds.JUDGED)
_KEPT_ANNOTATIONS = snapshot.annotation_keys(Policy())
_SECRET_VIEWS = {kinds.TOKEN_TYPE: kinds.TOKEN, kinds.PULL_SECRET_TYPE: kinds.PULL_SECRET}
_OLD_GROUPS = {"extensions": "apps"}


def cut_down(document: dict[str, Any], name: str) -> Iterator[tuple[AnyKind, Obj]]:
    """The one place where a parsed document becomes what is kept. No Secret's or ConfigMap's data is."""
    group = document["apiVersion"].rpartition("/")[0]
    kind = kinds.kind_of(document["kind"], _OLD_GROUPS.get(group, group))
    if is_mirror(kind):
        return
    known = kind in JUDGED
    try:
        obj = manifests.shaped(document, kind.shape if known else Obj, name)
    except InputError:
        # What is left of a List that was cut off must not be dropped silently.
        if known or document["kind"].endswith("List") or "items" in document:
            raise
        # Reports and settings files look like objects, but have no name. Nothing is owned by those.
        return
    if known and kind.namespaced and not obj.namespace:
        raise InputError(f"{name}: {obj.ref} has no namespace; add it, or save the dump with kubectl get")
    if known and not kind.namespaced:
        obj.metadata.namespace = None
    obj.kind = kind.name
    # A dump can hold thousands of copies, and no rule reads a copy's spec.
    if isinstance(obj, Csv) and obj.copied:
        obj.spec = None
    yield kind, obj
    if kind == kinds.CONFIG_MAP and bundles.is_bundle(obj):
        yield kinds.BUNDLE, _unpacked(obj, document, name)
    if kind == kinds.SECRET and (view := _SECRET_VIEWS.get(str(document.get("type")))):
        yield view, Obj(obj.metadata, f"{kinds.VIEWS}/v1", view.name)


def _unpacked(obj: Obj, document: dict[str, Any], name: str) -> Bundle:
    with suppress(InputError):
        return bundles.unpack(manifests.shaped(document, ConfigMap, name))
    return replace(bundles.unpack(ConfigMap(obj.metadata)), damage=bundles.DAMAGED)


def _gist(obj: Obj) -> Any:
    """The object for comparison: ignores key order, and the fields that a snapshot leaves out."""
    return snapshot.item(obj, _KEPT_ANNOTATIONS)


def _immaturity(obj: Obj) -> tuple[bool, bool, str]:
    version = obj.api_version.rpartition("/")[2]
    return "alpha" in version, "beta" in version, obj.api_version


def newer(first: Obj, second: Obj, name: str) -> Obj:
    """The same object twice: the later version counts, whichever file came first."""
    if first.ref == (kinds.NAMESPACE.name, "", CLUSTER_IDENTITY) and len({first.uid, second.uid} - {""}) > 1:
        raise InputError(f"{name}: is from another cluster than an earlier dump; report on one at a time")
    if first.version.isdecimal() and second.version.isdecimal() and first.version != second.version:
        return max(first, second, key=lambda obj: (len(obj.version), obj.version))
    if first.api_version != second.api_version:
        # Velero can save an object in each version that is served.
        return min(first, second, key=_immaturity)
    if isinstance(first, Bundle):
        # Redaction can damage one copy and not the other.
        return second if first.damage else first
    kind = kinds.BY_NAME[first.kind]
    if kind == kinds.CRD or kind.informational or _gist(first) == _gist(second):
        return first
    raise InputError(f"{name}: holds a second, different {second.ref} and neither is newer; keep one")
