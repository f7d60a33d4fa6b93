from contextlib import contextmanager

from tests.support import build

DELETE, KEEP = ("--operands", "delete"), ("--operands", "keep")
ARGO = {"argocd.argoproj.io/tracking-id": "ops:operators.coreos.com/Subscription:operators/widget"}


@contextmanager
def marked(cluster, obj, **metadata):
    """With these labels or annotations, for a while."""
    cluster.client.patch(obj, {"metadata": metadata})
    yield
    cluster.client.patch(
        obj, {"metadata": {field: dict.fromkeys(marks) for field, marks in metadata.items()}}
    )


def owned_by(owner):
    return {"ownerReferences": [build.reference(owner, controller=True)]}


def claim(name, namespace, **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return build.obj("v1", "PersistentVolumeClaim", name, namespace, spec=spec, **fields)
