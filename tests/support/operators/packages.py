"""Installed packages, as real OLM was recorded installing `widget`, under any name."""

import json
import uuid

from tests.support import build, cases

FINALIZER = "example.com/finalizer"
# While a resource has this annotation, its finalizer does not end.
HOLD = "example.com/hold"
PASSWORD = "hunter2-correct-horse"
RECORDINGS = {
    "v0": "uninstalled",
    "helm": "v1-helm-orphan-deleted",
    "boxcutter": "v1-boxcutter-orphan-deleted",
}
_SHIPPED = ("metrics-reader", "thing-editor", "metrics-scraper", "agent", "critical")


def _is_widgets(obj):
    return "widget" in obj["metadata"]["name"] or obj["kind"] == "InstallPlan"


def platform(*recordings):
    """OLM's CRDs and namespaces, and the namespace shop for resources."""
    recorded = (obj for name in recordings or ["v0"] for obj in cases.objects(RECORDINGS[name], "before"))
    wanted = ("Namespace", "CustomResourceDefinition", "OperatorGroup")
    return [
        *(obj for obj in recorded if obj["kind"] in wanted and not _is_widgets(obj)),
        build.namespace("shop"),
    ]


class Package:
    def __init__(self, name, namespace="operators", recording="v0"):
        self.name, self.namespace, self.group = name, namespace, f"{name}.example.com"
        recorded = list(filter(_is_widgets, cases.objects(RECORDINGS[recording], "before")))
        text = json.dumps(recorded).replace('"widgets"', '"operators"')
        for obj in recorded:
            text = text.replace(obj["metadata"]["uid"], str(uuid.uuid4()))
        for old, new in (
            ("widget.operators", f"widget.{namespace}"),
            ('"operators"', f'"{namespace}"'),
            ('"install-', '"install-widget-'),
            ("widget", name),
        ):
            text = text.replace(old, new)
        # Copies of the CSV would collide with an install in another namespace.
        self.objects = [
            obj for obj in json.loads(text) if "olm.copiedFrom" not in obj["metadata"].get("labels", {})
        ]
        self.objects.append(build.namespace(namespace))
        for hook in (hook for obj in self.objects for hook in obj.get("webhooks", ())):
            hook["failurePolicy"] = "Ignore"
        self.things = self.find("CustomResourceDefinition")
        self.sites = build.crd("Site", self.group, scope="Cluster")
        marks = ("labels", "annotations", "ownerReferences")
        self.sites["metadata"] |= {
            key: value for key, value in self.things["metadata"].items() if key in marks
        }
        self.objects.append(self.sites)
        self.deployment = self.find("Deployment")
        if recording != "v0":
            self.extension = self.find("ClusterExtension")
            return
        self.subscription, self.csv = self.find("Subscription"), self.find("ClusterServiceVersion")
        self.csv["spec"]["customresourcedefinitions"]["owned"].append(
            {"name": f"sites.{self.group}", "kind": "Site", "version": "v1"}
        )
        shipped = [obj for obj in self.objects if obj["metadata"]["name"].endswith(_SHIPPED)]
        self.objects.append(build.bundle(name, [*shipped, self.things, self.sites]))

    def find(self, kind):
        return next(obj for obj in self.objects if obj["kind"] == kind)

    def thing(self, name, namespace="shop", **fields):
        return build.obj(f"{self.group}/v1", "Thing", name, namespace, spec={"password": PASSWORD}, **fields)

    def site(self, name, **fields):
        return build.obj(f"{self.group}/v1", "Site", name, **fields)

    def requires(self, *others):
        values = ({"packageName": other.name, "versionRange": ">=1.0.0"} for other in others)
        required = [{"type": "olm.package.required", "value": value} for value in values]
        # Real ones are long, like this.
        provided = [{"type": "olm.gvk", "value": {"group": self.group, "kind": "Thing", "version": "v1"}}] * 9
        properties = json.dumps({"properties": [*provided, *required]})
        self.csv["metadata"]["annotations"]["operatorframework.io/properties"] = properties
        return self

    def as_dependency(self):
        self.subscription["metadata"]["annotations"] = {"olm.generated-by": "install-abcde"}
        return self


def made_for(resource):
    """What the controller makes for a resource."""
    metadata, package = resource["metadata"], resource["apiVersion"].partition(".")[0]
    name, namespace = f"{package}-{metadata['name']}", metadata.get("namespace")
    owned = {"ownerReferences": [build.reference(resource, controller=True)]}
    if not namespace:
        return [build.role(f"{name}-site", **owned)]
    annotations = {
        "operator-sdk/primary-resource": f"{namespace}/{metadata['name']}",
        "operator-sdk/primary-resource-type": f"Thing.{package}.example.com",
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return [
        build.account(name, namespace, **owned),
        build.obj("apps/v1", "StatefulSet", name, namespace, spec=build.deployment_spec(name), **owned),
        build.obj("v1", "PersistentVolumeClaim", name, namespace, spec=claim, **owned),
        build.role(f"{name}-annotated", annotations=annotations),
        build.role(f"{name}-reader", build.READ_SECRETS),
        build.binding(f"{name}-reader", f"{name}-reader", f"{namespace}/{name}"),
    ]
