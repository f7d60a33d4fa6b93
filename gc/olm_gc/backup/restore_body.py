"""The object that `restore` creates from a backup's copy. It differs only where the copy would not work."""

from collections.abc import Callable, Sequence

import msgspec

from olm_gc.backup import notes
from olm_gc.backup.backup_format import Restorable, creatable
from olm_gc.backup.restoration import Restoration
from olm_gc.judge import marks
from olm_gc.judge.marks import KEEP, TOKEN_ACCOUNT
from olm_gc.kube.wire import Document
from olm_gc.model import kinds, openshift, storage
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import DELETION_FINALIZERS

_IDENTITY = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_SECRET_LISTS = ("secrets", "imagePullSecrets")
_MOST_ANNOTATION_BYTES = 256 * 1024
_BINDING_ANNOTATIONS = ("pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller")
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def generated_secrets(account: Restorable) -> set[str]:
    names = (notes.field(entry, "name") for key in _SECRET_LISTS for entry in account.document.get(key) or ())
    return {name for name in names if name and openshift.is_generated_for(account.obj.name, str(name))}


def status_of(item: Restorable) -> object:
    """A custom resource's status can be the only record of something. Built-in kinds get theirs rebuilt."""
    status = item.document.get("status")
    if "." not in item.kind.group or item.kind.built_in or item.kind in (*kinds.OLM, *kinds.WORKLOADS):
        return None
    # The new object starts again at generation 1, which its operator has not seen.
    if isinstance(status, dict) and isinstance(status.get("observedGeneration"), int):
        return status | {"observedGeneration": 0}
    return status


def body_of(
    restoration: Restoration, references: Sequence[Document], whole: Document | None = None
) -> Document:
    """`whole` is the saved Secret for which the backup has only a stub."""
    item = restoration.item
    document = notes.without_notes(creatable(whole or item.document, *_IDENTITY, "ownerReferences"))
    document.pop("status", None)
    if (status := status_of(item)) is not None:
        document["status"] = status
    body: Document = msgspec.json.decode(msgspec.json.encode(document))
    metadata = body["metadata"]
    if references:
        metadata["ownerReferences"] = references
    labels, annotations = metadata.get("labels") or {}, notes.annotations_of(body)
    if restoration.keep:
        labels[KEEP] = "true"
    labels.pop(marks.RESTORED_FROM, None)
    annotations[marks.RESTORED_FROM] = item.obj.uid
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > _MOST_ANNOTATION_BYTES:
        labels[marks.RESTORED_FROM] = annotations.pop(marks.RESTORED_FROM)
    metadata |= {"labels": labels, "annotations": annotations}
    if item.obj.terminating:
        finalizers = item.obj.metadata.finalizers or ()
        metadata["finalizers"] = [name for name in finalizers if name not in DELETION_FINALIZERS]
    if adjust := _ADJUSTMENTS.get(item.kind):
        adjust(body, restoration)
    return body


def _service(body: Document, _: Restoration) -> None:
    """Its IPs may now belong to another Service. "None" is not an IP: it marks a headless Service."""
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


def _crd(body: Document, restoration: Restoration) -> None:
    """With one version there is nothing to convert, and OLM sets the webhook up again."""
    if restoration.installs and len(notes.field(body, "spec", "versions") or ()) == 1:
        body["spec"].pop("conversion", None)


def _token(body: Document, _: Restoration) -> None:
    """The token controller fills an empty one."""
    if TOKEN_ACCOUNT in body["metadata"]["annotations"]:
        body.setdefault("type", kinds.TOKEN_TYPE)


def _claim(body: Document, restoration: Restoration) -> None:
    """Kubernetes marks a new claim Lost if the claim says that it is already bound."""
    annotations, spec = body["metadata"]["annotations"], body.setdefault("spec", {})
    for key in _BINDING_ANNOTATIONS:
        annotations.pop(key, None)
    spec.pop("volumeName", None)
    if restoration.volume:
        spec["volumeName"] = restoration.volume
    else:
        annotations.pop("volume.kubernetes.io/selected-node", None)


def _volume(body: Document, _: Restoration) -> None:
    """With the old claim's UID it would count as released, and its reclaim policy might erase it."""
    for key in ("uid", "resourceVersion"):
        (notes.field(body, "spec", "claimRef") or {}).pop(key, None)


def _job(body: Document, _: Restoration) -> None:
    """The server generates the selector from the new UID, and refuses the old one."""
    if not (spec := body.get("spec")) or spec.get("manualSelector"):
        return
    spec.pop("selector", None)
    for labels in (body["metadata"]["labels"], notes.field(spec, "template", "metadata", "labels") or {}):
        for key in _JOB_UID_LABELS:
            labels.pop(key, None)


_ADJUSTMENTS: dict[AnyKind, Callable[[Document, Restoration], None]] = {
    kinds.SERVICE: _service,
    kinds.SERVICE_ACCOUNT: _account,
    kinds.CLUSTER_ROLE_BINDING: _cluster_binding,
    kinds.SUBSCRIPTION: _subscription,
    kinds.EXTENSION: _extension,
    kinds.CRD: _crd,
    kinds.SECRET: _token,
    storage.CLAIM: _claim,
    storage.VOLUME: _volume,
    kinds.BY_NAME["Job"]: _job,
}
