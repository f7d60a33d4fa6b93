"""The demo's cluster: four invented operators, marked as OLM marks what it installs."""

import json

from olm_gc.demo.client import Document

_RBAC = "rbac.authorization.k8s.io"
_OLM = "operators.coreos.com"
_MANAGED = {"olm.managed": "true"}
_METRICS = [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]


def _object(
    version: str, kind: str, path: str, metadata: Document | None = None, **fields: object
) -> Document:
    namespace, _, name = path.rpartition("/")
    # The loader maps this stand-in UID to the real one, in ownerReferences too.
    named = {"name": name, "uid": f"{kind}/{path}"} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": named | (metadata or {}), **fields}


def _crd(kind: str, group: str, version: str, scope: str, labels: dict[str, str]) -> Document:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions}
    return _object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"{plural}.{group}",
        {"labels": labels},
        spec=spec,
    )


def _owned_by(owner: Document) -> Document:
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **named}]}


def _workload_spec(app: str, account: str) -> Document:
    pod = {"serviceAccountName": account, "containers": [{"name": "main", "image": f"example.com/{app}"}]}
    labels = {"app": app}
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}


def _role(name: str, rules: object, **metadata: object) -> Document:
    return _object(f"{_RBAC}/v1", "ClusterRole", name, {"labels": _MANAGED} | metadata, rules=rules)


class _Operator:
    """Each method gives one part of an install."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._namespace = f"{package}s"
        self._csv = f"{package}.v1.0.0"
        self._group = f"{package}.example.com"
        self._label = {f"{_OLM}/{package}.{self._namespace}": ""}
        owner = {"olm.owner": self._csv, "olm.owner.namespace": self._namespace}
        self._owned = {"labels": _MANAGED | self._label | owner | {"olm.owner.kind": "ClusterServiceVersion"}}

    def _rules(self, *verbs: str) -> list[Document]:
        return [{"apiGroups": [self._group], "resources": [self._namespace], "verbs": list(verbs)}]

    def _manifest(self) -> Document:
        spec = {"customresourcedefinitions": {"owned": [{"name": f"{self._namespace}.{self._group}"}]}}
        path = f"{self._namespace}/{self._csv}"
        return _object(f"{_OLM}/v1alpha1", "ClusterServiceVersion", path, {"labels": self._label}, spec=spec)

    def outliving(self) -> list[Document]:
        """What stays after any uninstall."""
        crd = _crd(self._package.title(), self._group, "v1", "Namespaced", _MANAGED | self._label)
        shipped = [
            _role(f"{self._package}-editor", self._rules("create", "update")),
            _role("metrics-reader", _METRICS),
        ]
        files = {
            f"{number}.json": json.dumps(manifest)
            for number, manifest in enumerate((self._manifest(), crd, *shipped))
        }
        annotations = {"operators.operatorframework.io.bundle.package.v1": self._package}
        return [
            _object("v1", "Namespace", self._namespace),
            _object(
                "v1", "ConfigMap", f"olm/{self._package}-bundle", {"annotations": annotations}, data=files
            ),
            _object(f"{_OLM}/v1", "Operator", f"{self._package}.{self._namespace}"),
            crd,
            _role(f"{crd['metadata']['name']}-v1-view", self._rules("get", "list"), **_owned_by(crd)),
            *shipped,
        ]

    def generated(self) -> list[Document]:
        """What the CSV's finalizer deletes, unless someone removes the finalizer."""
        name = f"{self._package}-manager"
        secrets = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]}]
        grant = {
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self._namespace, "name": name}],
        }
        hook = {
            "name": f"check.{self._group}",
            "clientConfig": {"service": {"namespace": self._namespace, "name": name}},
            "rules": [
                {
                    "apiGroups": [self._group],
                    "apiVersions": ["*"],
                    "resources": ["*"],
                    "operations": ["CREATE"],
                }
            ],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        admission = "admissionregistration.k8s.io/v1"
        return [
            _role(name, secrets + self._rules("*"), **self._owned),
            _object(f"{_RBAC}/v1", "ClusterRoleBinding", name, self._owned, **grant),
            _object(admission, "ValidatingWebhookConfiguration", name, self._owned, webhooks=[hook]),
        ]

    def running(self) -> list[Document]:
        name, csv = f"{self._package}-manager", self._manifest()
        path, owned = f"{self._namespace}/{name}", self._owned | _owned_by(csv)
        ports = {"selector": {"app": self._package}, "ports": [{"port": 443}]}
        return [
            csv,
            _object(f"{_OLM}/v1alpha1", "Subscription", path, spec={"name": self._package}),
            _object("v1", "ServiceAccount", path, owned),
            _object("v1", "Service", path, owned, spec=ports),
            _object("apps/v1", "Deployment", path, owned, spec=_workload_spec(self._package, name)),
        ]

    def operand(self) -> list[Document]:
        """A custom resource, and what the operator made for it."""
        resource = _object(f"{self._group}/v1", self._package.title(), "shop/orders")
        owned = _owned_by(resource)
        by_sdk = {
            "operator-sdk/primary-resource": "shop/orders",
            "operator-sdk/primary-resource-type": f"{self._package.title()}.{self._group}",
        }
        return [
            resource,
            _object("apps/v1", "StatefulSet", "shop/orders", owned, spec=_workload_spec("db", "default")),
            _role(f"{self._package}-orders", _METRICS, labels={}, annotations=by_sdk),
        ]


STORY = (
    "This cluster has had four invented operators. gauge was uninstalled cleanly, and widget by force. "
    "sprocket and turbine still run. All four ship the ClusterRole metrics-reader."
)


def objects() -> list[Document]:
    widget, gauge, sprocket, turbine = map(_Operator, ("widget", "gauge", "sprocket", "turbine"))
    olm = [
        *(
            _crd(kind, _OLM, "v1alpha1", "Namespaced", {})
            for kind in ("ClusterServiceVersion", "Subscription")
        ),
        _crd("Operator", _OLM, "v1", "Cluster", {}),
        *(_object("v1", "Namespace", name) for name in ("olm", "shop")),
    ]
    return [
        *olm,
        *gauge.outliving(),
        *(*widget.outliving(), *widget.generated()),
        *(*sprocket.outliving(), *sprocket.generated(), *sprocket.running()),
        *(*turbine.outliving(), *turbine.generated(), *turbine.running(), *turbine.operand()),
    ]
