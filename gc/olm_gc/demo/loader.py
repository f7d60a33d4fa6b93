"""Loading a recorded cluster into a real API server."""

import time
from collections.abc import Iterable
from itertools import groupby

from olm_gc.demo.client import Client, Document, RequestError

_FIRST = (
    "Namespace",
    "CustomResourceDefinition",
    "CatalogSource",
    "Subscription",
    "ClusterServiceVersion",
    "ClusterExtension",
    "ClusterObjectSet",
    # Unpacked bundles must be no newer than what they ship.
    "ConfigMap",
    "PriorityClass",
    "ServiceAccount",
)
_LAST = ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_KEPT = ("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences")
_CRD_TIMEOUT = 30
_LONG_AGO = "2020-01-01T00:00:00Z"


def _order(obj: Document) -> int:
    """Owners first, and last whatever could stand in the way of a request."""
    kind = obj["kind"]
    return _FIRST.index(kind) if kind in _FIRST else len(_FIRST) + (kind in _LAST)


def creatable(obj: Document, uids: dict[str, str]) -> Document:
    """Without what the server sets. `uids` maps recorded UIDs to those that the server gave."""
    metadata = {key: value for key, value in obj["metadata"].items() if key in _KEPT}
    if references := metadata.get("ownerReferences"):
        metadata["ownerReferences"] = [
            reference | {"uid": uids.get(reference["uid"], reference["uid"])} for reference in references
        ]
    fresh = obj | {"metadata": metadata}
    if obj["kind"] == "Service":
        fresh["spec"] = {key: value for key, value in obj["spec"].items() if not key.startswith("clusterIP")}
    return fresh


def _create(client: Client, obj: Document) -> Document:
    deadline = time.monotonic() + _CRD_TIMEOUT
    while True:
        try:
            return dict(client.create(obj))
        except RequestError as error:
            if error.code == 409:
                return dict(client.get(obj))
            # A new CRD is served a moment after it is stored, and a new account is seen as late.
            if error.code not in (403, 404, 405, 500) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def load(client: Client, objects: Iterable[Document], uids: dict[str, str] | None = None) -> dict[str, str]:
    """Create each object that does not exist yet. Returns the map of UIDs."""
    uids = {} if uids is None else uids
    ordered = sorted(objects, key=_order)
    for kind, alike in groupby(ordered, key=lambda obj: obj["kind"]):
        batch = list(alike)
        for obj in batch:
            uid = _create(client, creatable(obj, uids))["metadata"]["uid"]
            uids[obj["metadata"].get("uid", uid)] = uid
        if kind == "CustomResourceDefinition":
            _establish(client, batch)
    for obj in ordered:
        if obj["metadata"].get("deletionTimestamp"):
            client.delete(obj)
    return uids


def _establish(client: Client, crds: list[Document]) -> None:
    """Wait until they are served, and backdate that: in a CRD's first 5 s, each create is delayed by 2 s."""
    deadline = time.monotonic() + _CRD_TIMEOUT
    changed = False
    for crd in crds:
        while not _is_served(client, crd["spec"]) and time.monotonic() < deadline:
            time.sleep(0.02)
        stored = client.get(crd)
        conditions = (stored and stored["status"]["conditions"]) or []
        if any(condition["lastTransitionTime"] != _LONG_AGO for condition in conditions):
            status = {
                "conditions": [condition | {"lastTransitionTime": _LONG_AGO} for condition in conditions]
            }
            # Under the server's own name, so that the CRD gains no field manager.
            client.request(
                "PATCH", f"{client.path(crd)}/status?fieldManager=kube-apiserver", {"status": status}
            )
            changed = True
    if changed:
        # The server's cache of CRDs lags a moment. If this is too short, it only costs that delay.
        time.sleep(0.02)


def _is_served(client: Client, spec: Document) -> bool:
    try:
        served = client.request("GET", f"/apis/{spec['group']}/{spec['versions'][0]['name']}")["resources"]
    except RequestError:
        return False
    return any(resource["name"] == spec["names"]["plural"] for resource in served)
