"""What real operators do, each as a small loop or an admission policy that a test can add."""

import threading
from contextlib import closing, contextmanager, suppress

from olm_gc.demo import loader
from olm_gc.demo.client import RequestError
from tests.support import build
from tests.support.cluster import wait_for

ADMISSION = "admissionregistration.k8s.io/v1"


def create_as(client, manager, obj):
    fresh = loader.creatable(
        obj, {owner["uid"]: owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())}
    )
    return client.request("POST", f"{client.path(obj, named=False)}?fieldManager={manager}", fresh)


@contextmanager
def acting(cluster, package, *habits):
    """Each habit is called with a client, again and again while the operator's Deployment exists."""
    stopping = threading.Event()

    def run():
        with closing(cluster.plane.client()) as client:
            while not stopping.wait(0.05) and client.get(package.deployment):
                for habit in habits:
                    with suppress(RequestError):
                        habit(client)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def finalizes(obj, *, only_if=lambda client: True, deleting=()):
    def habit(client):
        live = client.get(obj)
        if live and live["metadata"].get("deletionTimestamp") and only_if(client):
            for other in filter(client.get, deleting):
                client.request("DELETE", client.path(other))
            client.patch(obj, {"metadata": {"finalizers": None}})

    return habit


def keeps_making(manager, *objects):
    def habit(client):
        for obj in objects:
            if not client.get(obj):
                create_as(client, manager, obj)

    return habit


def refuse_deleting(cluster, obj, plural, message="no"):
    """Returns the policy's binding, whose deletion ends that."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural]}
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": message}],
    }
    binding = {"policyName": "never", "validationActions": ["Deny"]}
    cluster.add(build.obj(ADMISSION, "ValidatingAdmissionPolicy", "never", spec=spec))
    cluster.add(binding := build.obj(ADMISSION, "ValidatingAdmissionPolicyBinding", "never", spec=binding))
    wait_for(lambda: not may_delete(cluster.client, obj))
    return binding


def may_delete(client, obj):
    with suppress(RequestError):
        return bool(client.request("DELETE", f"{client.path(obj)}?dryRun=All"))
    return False
