"""Random clusters around one operator, and a second opinion on what they use, from the plain objects."""

from tests.support import build
from tests.uninstall.marking import claim

KINDS = ("Secret", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim", "Service")


def _used(kind, name):
    if kind == "PersistentVolumeClaim":
        return claim(name, "shop")
    fields = {"Secret": {"data": {"key": "c2VjcmV0"}}, "ConfigMap": {"data": {"name": name}}}.get(kind, {})
    return build.service(name, "shop") if kind == "Service" else build.obj("v1", kind, name, "shop", **fields)


def _user(name, kind, used):
    if kind == "Service":
        backend = {"service": {"name": used, "port": {"number": 443}}}
        return build.obj("networking.k8s.io/v1", "Ingress", name, "shop", spec={"defaultBackend": backend})
    sources = {
        "Secret": {"secret": {"secretName": used}},
        "ConfigMap": {"configMap": {"name": used}},
        "PersistentVolumeClaim": {"persistentVolumeClaim": {"claimName": used}},
    }
    volumes = [{"name": "v", **sources[kind]}] if kind in sources else []
    spec = build.deployment_spec(used if kind == "ServiceAccount" else "default", volumes=volumes)
    return build.obj("apps/v1", "Deployment", name, "shop", spec=spec)


def around(roots, random, size=8):
    """Objects that these roots or each other may own, and each (user, what it uses)."""
    objects, uses = [], []

    def add(obj):
        owners = random.sample([*roots, *objects], random.choice([0, 1, 1, 1, 2]) if len(roots) > 1 else 1)
        if owners:
            obj["metadata"]["ownerReferences"] = list(map(build.reference, owners))
        objects.append(obj)
        return obj

    for number in range(size):
        kind = random.choice(KINDS)
        used = add(_used(kind, f"used-{number}"))
        if random.random() < 0.4:
            uses.append((add(_user(f"user-{number}", kind, f"used-{number}")), used))
    return objects, uses


def collected(deleted, objects):
    """The UIDs that are gone once Kubernetes' garbage collector has dealt with these."""
    gone = {obj["metadata"]["uid"] for obj in deleted}
    # Each object comes after its owners.
    for metadata in (obj["metadata"] for obj in objects):
        owners = {owner["uid"] for owner in metadata.get("ownerReferences", ())}
        if owners and owners <= gone:
            gone.add(metadata["uid"])
    return gone
