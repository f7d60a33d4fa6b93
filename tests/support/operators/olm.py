"""A stand-in for OLM, which cannot run without a kubelet. It does what the recorded pairs show OLM doing."""

import threading
from contextlib import closing, suppress

from olm_gc.demo.client import RequestError
from tests.support import build

_ADMISSION = "admissionregistration.k8s.io/v1"
_CLEANED_UP = (
    f"{build.RBAC}/v1/clusterroles",
    f"{build.RBAC}/v1/clusterrolebindings",
    f"{_ADMISSION}/validatingwebhookconfigurations",
    f"{_ADMISSION}/mutatingwebhookconfigurations",
)
_FINALIZED = (
    f"{build.V0}/clusterserviceversions",
    "olm.operatorframework.io/v1/clusterextensions",
    "olm.operatorframework.io/v1/clusterobjectsets",
)


class Olm:
    """Acts on the finalizers of CSVs, ClusterExtensions and their revisions, unless it is `down`."""

    def __init__(self, plane):
        self.down = False
        self._plane = plane
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        with closing(self._plane.client()) as client:
            while not self._stopping.wait(0.2):
                for resource in () if self.down else _FINALIZED:
                    with suppress(RequestError):
                        for obj in client.request("GET", f"/apis/{resource}")["items"]:
                            if obj["metadata"].get("deletionTimestamp"):
                                _finalize(client, obj)


def _finalize(client, obj):
    metadata = obj["metadata"]
    if obj["kind"] == "ClusterServiceVersion":
        selector = f"olm.owner={metadata['name']},olm.owner.namespace={metadata['namespace']}"
        for resource in _CLEANED_UP:
            client.request("DELETE", f"/apis/{resource}?labelSelector={selector}")
    client.patch(obj, {"metadata": {"finalizers": None}})
