"""Small Kubernetes objects. Keywords other than the metadata's become top-level fields."""

import base64
import gzip
import hashlib
import json
import uuid
from functools import cache

import yaml

from tests.support import cases

RBAC = "rbac.authorization.k8s.io"
V0 = "operators.coreos.com/v1alpha1"
CREATED = "2026-01-05T10:00:00Z"
READ_SECRETS = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]}]
READ_PODS = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
MANAGED = {"olm.managed": "true"}
_METADATA = (
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
    "creationTimestamp",
    "deletionTimestamp",
    "uid",
    "managedFields",
)


def obj(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name, "uid": str(uuid.uuid4()), "resourceVersion": "1", "creationTimestamp": CREATED}
    metadata |= {"namespace": namespace} if namespace else {}
    metadata |= {key: fields.pop(key) for key in _METADATA if key in fields}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def owned(csv="gone.v1.0.0", namespace="ops", kind="ClusterServiceVersion"):
    return MANAGED | {"olm.owner": csv, "olm.owner.namespace": namespace, "olm.owner.kind": kind}


def written_by(*managers, at=CREATED):
    return [{"manager": manager, "operation": "Update", "time": at} for manager in managers]


def extension_owned(name):
    return {
        "olm.operatorframework.io/owner-kind": "ClusterExtension",
        "olm.operatorframework.io/owner-name": name,
    }


def reference(owner, **more):
    metadata = owner["metadata"]
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        **more,
    }


def crd(kind, group, version="v1", scope="Namespaced", plural=None):
    plural = plural or f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


@cache
def _olm_v0():
    recorded = cases.objects("finalizer-removed")
    return json.dumps([obj for obj in recorded if obj["metadata"]["name"].endswith(".operators.coreos.com")])


def olm_v0():
    return json.loads(_olm_v0())


def olm_v1():
    return [crd("ClusterExtension", "olm.operatorframework.io", scope="Cluster")]


def base(*namespaces):
    """OLM v0's CRDs and the namespace ops."""
    return [*olm_v0(), *map(namespace, ("ops", *namespaces))]


def namespace(name):
    return obj("v1", "Namespace", name)


def account(name, namespace="ops", **fields):
    return obj("v1", "ServiceAccount", name, namespace, **fields)


def role(name, rules=READ_PODS, namespace=None, **fields):
    return obj(f"{RBAC}/v1", "Role" if namespace else "ClusterRole", name, namespace, rules=rules, **fields)


def subject(text):
    """`User:alice`, `Group:admins`, or an account as `namespace/name`."""
    if text.startswith(("User:", "Group:")):
        kind, _, name = text.partition(":")
        return {"kind": kind, "apiGroup": RBAC, "name": name}
    namespace, _, name = text.partition("/")
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def binding(name, role, *subjects, namespace=None, role_kind="ClusterRole", **fields):
    kind = "RoleBinding" if namespace else "ClusterRoleBinding"
    role_ref = {"apiGroup": RBAC, "kind": role_kind, "name": role}
    return obj(
        f"{RBAC}/v1", kind, name, namespace, roleRef=role_ref, subjects=list(map(subject, subjects)), **fields
    )


def grant(name, csv=None, namespace="ops", rules=READ_PODS):
    """An operator's role, binding and account, all labelled for its CSV."""
    labels = owned(csv or f"{name}.v1.0.0", namespace)
    return [
        role(name, rules, labels=labels),
        binding(name, name, f"{namespace}/{name}", labels=labels),
        account(name, namespace, labels=labels),
    ]


def pod_spec(account, **more):
    return {
        "serviceAccountName": account,
        "containers": [{"name": "main", "image": "example.com/main"}],
        **more,
    }


def deployment_spec(account, replicas=1, **more):
    labels = {"app": "main"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(account, **more)}
    return {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}


def deployment(name, account, namespace="ops", **fields):
    return obj("apps/v1", "Deployment", name, namespace, spec=deployment_spec(account), **fields)


def pod(name, account, namespace="ops", **fields):
    return obj("v1", "Pod", name, namespace, spec=pod_spec(account), **fields)


def service(name, namespace="ops", **fields):
    return obj("v1", "Service", name, namespace, spec={"ports": [{"port": 443}]}, **fields)


def webhook(name, service="hook", policy="Fail", **fields):
    hook = {
        "name": "hook.example.com",
        "clientConfig": {"service": {"namespace": "ops", "name": service}},
        "failurePolicy": policy,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return obj(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, webhooks=[hook], **fields
    )


def priority_class(name, **fields):
    return obj("scheduling.k8s.io/v1", "PriorityClass", name, value=10, **fields)


def csv(name, namespace="ops", account=None, spec=None, **fields):
    deployments = [{"name": "controller", "spec": deployment_spec(account)}] if account else []
    spec = {"install": {"strategy": "deployment", "spec": {"deployments": deployments}}, **(spec or {})}
    return obj(V0, "ClusterServiceVersion", name, namespace, spec=spec, **fields)


def subscription(package, namespace="ops", installed=None):
    status = {"installedCSV": installed, "currentCSV": installed} if installed else {}
    return obj(V0, "Subscription", package, namespace, spec={"name": package}, status=status)


def install_plan(csv, listed, namespace="ops", approved=True, phase="Complete", step="Created"):
    steps = [
        {"resolving": csv, "resource": {"kind": o["kind"], "name": o["metadata"]["name"]}, "status": step}
        for o in listed
    ]
    status = {"phase": phase, "plan": steps}
    return obj(V0, "InstallPlan", f"install-{csv}", namespace, spec={"approved": approved}, status=status)


def extension(name, account="installer", **fields):
    spec = {
        "namespace": "ops",
        "serviceAccount": {"name": account},
        "source": {"catalog": {"packageName": name}},
    }
    return obj("olm.operatorframework.io/v1", "ClusterExtension", name, spec=spec, **fields)


def bundle(package, shipped=(), version="v1.0.0", namespace="olm", **fields):
    """The ConfigMap into which OLM unpacks a bundle. Each of `shipped` is an object, or a file's text."""

    def text(obj):
        if isinstance(obj, str):
            return obj
        metadata = {k: v for k, v in obj["metadata"].items() if k in ("name", "labels", "annotations")}
        return yaml.safe_dump(obj | {"metadata": metadata})

    csv_name, own = fields.pop("csv", f"{package}.{version}"), csv("")
    if container := fields.pop("container", None):
        spec = deployment_spec(package, containers=[container])
        own["spec"]["install"]["spec"]["deployments"] = [{"name": "controller", "spec": spec}]
    files = map(text, (own | {"metadata": {"name": csv_name}}, *shipped))
    packed = (base64.b64encode(base64.b64encode(gzip.compress(file.encode(), mtime=0))) for file in files)
    annotations = {
        "operators.operatorframework.io.bundle.package.v1": package,
        "olm.contentEncoding": "gzip+base64",
    }
    name = hashlib.sha256(f"{package}:{csv_name}".encode()).hexdigest()[:63]
    content = {f"{number}.yaml": payload.decode() for number, payload in enumerate(packed)}
    return obj("v1", "ConfigMap", name, namespace, annotations=annotations, binaryData=content, **fields)


def package_crd(kind, package, namespace="ops", group=None):
    """A CRD as OLM labels it."""
    made = crd(kind, group or f"{package}.example.com")
    made["metadata"]["labels"] = MANAGED | {f"operators.coreos.com/{package}.{namespace}": ""}
    return made


def token(name, account, namespace="ops", last_used=None, **fields):
    fields["labels"] = fields.get("labels", {}) | (
        {"kubernetes.io/legacy-token-last-used": last_used} if last_used else {}
    )
    annotations = {"kubernetes.io/service-account.name": account}
    return obj(
        "v1",
        "Secret",
        name,
        namespace,
        type="kubernetes.io/service-account-token",
        annotations=annotations,
        **fields,
    )


def names(objects):
    return set(map(cases.name_of, objects))
