from contextlib import contextmanager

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
