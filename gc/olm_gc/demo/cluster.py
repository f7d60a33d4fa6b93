"""The demo's cluster: three invented operators, marked as OLM marks what it installs."""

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


def _role(name: str, rules: object, **metadata: object) -> Document:
    return _object(f"{_RBAC}/v1", "ClusterRole", name, {"labels": _MANAGED} | metadata, rules=rules)


class _Operator:
    """Each method gives one part of an install."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._home = f"{package}s"
        self._csv = f"{package}.v1.0.0"
        self._group = f"{package}.example.com"
        self._label = {f"{_OLM}/{package}.{self._home}": ""}
        owner = {"olm.owner": self._csv, "olm.owner.namespace": self._home}
        self._owned = {"labels": _MANAGED | self._label | owner | {"olm.owner.kind": "ClusterServiceVersion"}}

    def _rules(self, *verbs: str) -> list[Document]:
        return [{"apiGroups": [self._group], "resources": [self._home], "verbs": list(verbs)}]

    def _manifest(self) -> Document:
        spec = {"customresourcedefinitions": {"owned": [{"name": f"{self._home}.{self._group}"}]}}
        path = f"{self._home}/{self._csv}"
        return _object(f"{_OLM}/v1alpha1", "ClusterServiceVersion", path, {"labels": self._label}, spec=spec)

    def outliving(self) -> list[Document]:
        """What stays after any uninstall."""
        crd = _crd(self._package.title(), self._group, "v1", "Namespaced", _MANAGED | self._label)
        owner = {key: crd[key] for key in ("apiVersion", "kind")} | {
            k: crd["metadata"][k] for k in ("name", "uid")
        }
        shipped = [
            _role(f"{self._package}-editor", self._rules("create", "update")),
            _role("metrics-reader", _METRICS),
        ]
        files = {
            f"{number}.json": json.dumps(each)
            for number, each in enumerate((self._manifest(), crd, *shipped))
        }
        annotations = {"operators.operatorframework.io.bundle.package.v1": self._package}
        return [
            _object("v1", "Namespace", self._home),
            _object(
                "v1", "ConfigMap", f"olm/{self._package}-bundle", {"annotations": annotations}, data=files
            ),
            _object(f"{_OLM}/v1", "Operator", f"{self._package}.{self._home}"),
            crd,
            _role(f"{owner['name']}-v1-view", self._rules("get", "list"), ownerReferences=[owner]),
            *shipped,
        ]

    def generated(self) -> list[Document]:
        """What the CSV's finalizer deletes, unless someone removes the finalizer."""
        name = f"{self._package}-manager"
        secrets = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]}]
        grant = {
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self._home, "name": name}],
        }
        hook = {
            "name": f"check.{self._group}",
            "clientConfig": {"service": {"namespace": self._home, "name": name}},
            "rules": [
                {"apiGroups": [self._group], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}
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
        name, labels = f"{self._package}-manager", {"app": self._package}
        pod = {"serviceAccountName": name, "containers": [{"name": "main", "image": "example.com/operator"}]}
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        path = f"{self._home}/{name}"
        return [
            self._manifest(),
            _object(f"{_OLM}/v1alpha1", "Subscription", path, spec={"name": self._package}),
            _object("v1", "ServiceAccount", path, self._owned),
            _object("v1", "Service", path, self._owned, spec={"selector": labels, "ports": [{"port": 443}]}),
            _object("apps/v1", "Deployment", path, self._owned, spec=spec),
        ]


STORY = (
    "This cluster had three invented operators. sprocket still runs. gauge was uninstalled cleanly, and "
    "widget by force. All three ship the ClusterRole metrics-reader."
)


def objects() -> list[Document]:
    widget, gauge, sprocket = map(_Operator, ("widget", "gauge", "sprocket"))
    olm = [
        *(
            _crd(kind, _OLM, "v1alpha1", "Namespaced", {})
            for kind in ("ClusterServiceVersion", "Subscription")
        ),
        _crd("Operator", _OLM, "v1", "Cluster", {}),
        _object("v1", "Namespace", "olm"),
    ]
    return [
        *olm,
        *gauge.outliving(),
        *(*widget.outliving(), *widget.generated()),
        *(*sprocket.outliving(), *sprocket.generated(), *sprocket.running()),
    ]
