"""The object that `restore` creates from a backup's copy. It differs only where the copy would not work."""

import copy
from collections.abc import Callable, Sequence

from olm_gc.backup import notes
from olm_gc.backup.backup_format import Restorable, creatable
from olm_gc.backup.restoration import Restoration
from olm_gc.judge.marks import KEEP
from olm_gc.kube.wire import Document
from olm_gc.model import kinds, openshift
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import DELETION_FINALIZERS, OwnerReference

_IDENTITY = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_SECRET_LISTS = ("secrets", "imagePullSecrets")


def references_of(item: Restorable) -> list[tuple[OwnerReference, Document]]:
    """A CRD is created before its ClusterExtension, and OLM adds that reference when it installs."""
    written = item.document["metadata"].get("ownerReferences") or ()
    return [
        (reference, document)
        for reference, document in zip(item.obj.references, written, strict=True)
        if not (item.kind == kinds.CRD and reference.group == kinds.OLM_V1)
    ]


def generated_secrets(account: Restorable) -> set[str]:
    names = (notes.field(entry, "name") for key in _SECRET_LISTS for entry in account.document.get(key) or ())
    return {name for name in names if name and openshift.is_generated_for(account.obj.name, str(name))}


def body_of(restoration: Restoration, references: Sequence[Document]) -> Document:
    item = restoration.item
    body = copy.deepcopy(notes.without_notes(creatable(item.document, *_IDENTITY, "ownerReferences")))
    metadata = body["metadata"]
    if references:
        metadata["ownerReferences"] = references
    if restoration.keep:
        metadata["labels"] = {**item.obj.labels, KEEP: "true"}
    else:
        metadata["annotations"] = notes.annotations_of(body) | {notes.RESTORED_FROM: item.obj.uid}
    if item.obj.terminating:
        finalizers = item.obj.metadata.finalizers or ()
        metadata["finalizers"] = [name for name in finalizers if name not in DELETION_FINALIZERS]
    if adjust := _ADJUSTMENTS.get(item.kind):
        adjust(body, restoration)
    return body


def _service(body: Document, _: Restoration) -> None:
    """Its addresses may have been given to another. "None" is no address: it makes it headless."""
    spec = body.get("spec")
    if isinstance(spec, dict) and spec.get("clusterIP") != "None":
        body["spec"] = {key: value for key, value in spec.items() if key not in ("clusterIP", "clusterIPs")}


def _account(body: Document, restoration: Restoration) -> None:
    """Up to 4.15, OpenShift makes no pull Secret for an account that names one, even one that is gone."""
    for key in _SECRET_LISTS:
        entries = body.pop(key, None) or ()
        if kept := [entry for entry in entries if notes.field(entry, "name") not in restoration.dead_secrets]:
            body[key] = kept


def _cluster_binding(body: Document, _: Restoration) -> None:
    """An account with no namespace matches nobody here, and the server now refuses it."""
    if subjects := body.get("subjects"):
        body["subjects"] = [
            subject for subject in subjects if subject["kind"] != "ServiceAccount" or subject.get("namespace")
        ]


def _subscription(body: Document, restoration: Restoration) -> None:
    # It names an InstallPlan that is gone, which OLM would wait for.
    body["metadata"]["annotations"].pop("olm.generated-by", None)
    if (installed := restoration.item.note(notes.INSTALLED)) and isinstance(body.get("spec"), dict):
        body["spec"]["startingCSV"] = installed


def _extension(body: Document, restoration: Restoration) -> None:
    catalog = notes.field(body, "spec", "source", "catalog")
    if (installed := restoration.item.note(notes.INSTALLED)) and isinstance(catalog, dict):
        catalog["version"] = installed


_ADJUSTMENTS: dict[AnyKind, Callable[[Document, Restoration], None]] = {
    kinds.SERVICE: _service,
    kinds.SERVICE_ACCOUNT: _account,
    kinds.CLUSTER_ROLE_BINDING: _cluster_binding,
    kinds.SUBSCRIPTION: _subscription,
    kinds.EXTENSION: _extension,
}
