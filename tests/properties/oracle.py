"""Who may do what in a list of plain objects, by trying every request. It imports nothing of olm-gc."""

import gzip
from base64 import b64decode
from itertools import product

import yaml

_NAMESPACES = ("ops", "dev", "kube-system", None)
_REQUESTS = list(
    product(
        ("get", "list", "delete"),
        (("", "pods"), ("", "secrets"), ("", "nodes"), ("example.com", "widgets")),
        ("one", "two"),
    )
)


def _labels(obj):
    return obj["metadata"].get("labels", {})


def _of(objects, *kinds):
    return [obj for obj in objects if obj["kind"] in kinds]


def _selects(selector, labels):
    for expression in selector.get("matchExpressions", ()):
        value = labels.get(expression["key"])
        if value is None if expression["operator"] == "Exists" else value in expression["values"]:
            return False
    return selector.get("matchLabels", {}).items() <= labels.items()


def _rules(role, objects, seen=()):
    """As the aggregation controller would fill them in."""
    if "aggregationRule" not in role:
        return role["rules"]
    selectors = role["aggregationRule"]["clusterRoleSelectors"]
    return [
        rule
        for part in _of(objects, "ClusterRole")
        if part is not role and part not in seen and any(_selects(s, _labels(part)) for s in selectors)
        for rule in _rules(part, objects, (*seen, role))
    ]


def _role_of(binding, objects):
    wanted = binding["roleRef"]
    namespace = binding["metadata"].get("namespace") if wanted["kind"] == "Role" else None
    for role in _of(objects, wanted["kind"]):
        if (role["metadata"].get("namespace"), role["metadata"]["name"]) == (namespace, wanted["name"]):
            return role
    return None


def _pod_spec(obj):
    spec = obj.get("spec", {})
    spec = spec.get("jobTemplate", {}).get("spec", spec)
    return spec if obj["kind"] == "Pod" else spec.get("template", {}).get("spec")


def _running(objects):
    return [(o["metadata"]["namespace"], spec) for o in objects if (spec := _pod_spec(o)) is not None]


def _accounts(objects):
    return {
        (namespace, spec.get("serviceAccountName") or spec.get("serviceAccount") or "default")
        for namespace, spec in _running(objects)
    }


def bindings(objects):
    return _of(objects, "RoleBinding", "ClusterRoleBinding")


def beneficiaries(binding, objects):
    """Its Users and Groups, and those of its accounts under which a workload runs."""
    running = _accounts(objects)
    return {
        (subject["kind"], subject.get("namespace"), subject["name"])
        for subject in binding["subjects"]
        if subject["kind"] != "ServiceAccount" or (subject["namespace"], subject["name"]) in running
    }


def rights(objects):
    """Every (who, where, verb, resource, name) that is allowed, on the APIs that exist."""
    served = {"", *(crd["spec"]["group"] for crd in _of(objects, "CustomResourceDefinition"))}
    allowed = set()
    for binding in bindings(objects):
        role, whom = _role_of(binding, objects), beneficiaries(binding, objects)
        places = [binding["metadata"]["namespace"]] if binding["kind"] == "RoleBinding" else _NAMESPACES
        for rule, (verb, (group, resource), name) in product(
            _rules(role, objects) if role and whom else (), _REQUESTS
        ):
            if (
                group in served
                and {verb, "*"} & set(rule["verbs"])
                and {group, "*"} & set(rule["apiGroups"])
                and {resource, "*"} & set(rule["resources"])
                and name in rule.get("resourceNames", [name])
            ):
                allowed |= {(who, where, verb, resource, name) for who in whom for where in places}
    return allowed


def needed_by_workloads(objects):
    """The names of the accounts and priority classes without which a Pod could not start."""
    return {
        *(f"ServiceAccount/{namespace}/{name}" for namespace, name in _accounts(objects)),
        *(f"PriorityClass/{spec.get('priorityClassName')}" for _, spec in _running(objects)),
    }


def _is_copy(csv):
    home = csv["metadata"].get("annotations", {}).get("olm.operatorNamespace", csv["metadata"]["namespace"])
    marked = "olm.copiedFrom" in _labels(csv) or csv.get("status", {}).get("reason") == "Copied"
    return marked or home != csv["metadata"]["namespace"]


def _originals(objects):
    return [csv["metadata"] for csv in _of(objects, "ClusterServiceVersion") if not _is_copy(csv)]


def has_successor(obj, objects, package_of):
    """Whether it is labelled for a CSV beside which another of the same package is installed."""
    labels = _labels(obj)
    return any(
        csv["namespace"] == labels.get("olm.owner.namespace")
        and csv["name"] != labels.get("olm.owner")
        and package_of[csv["name"]] == package_of.get(labels.get("olm.owner"))
        for csv in _originals(objects)
    )


def shipped_by_running_operators(objects):
    """The (kind, name, namespace) that each running CSV's bundle ships. The namespace is the CSV's."""
    shipped = set()
    for bundle in _of(objects, "ConfigMap"):
        files = (gzip.decompress(b64decode(b64decode(payload))) for payload in bundle["binaryData"].values())
        csv, *manifests = (yaml.load(file, yaml.CSafeLoader) for file in files)
        homes = [
            original["namespace"]
            for original in _originals(objects)
            if original["name"] == csv["metadata"]["name"]
        ]
        shipped |= {(obj["kind"], obj["metadata"]["name"], home) for obj in manifests for home in homes}
    return shipped


def has_live_owner(obj, objects):
    """Whether its labels or its references name an owner that exists."""
    labels, csvs = _labels(obj), _originals(objects)
    named = (
        [obj["metadata"] for obj in _of(objects, "OperatorGroup")]
        if labels.get("olm.owner.kind") == "OperatorGroup"
        else csvs
    )
    extensions = {obj["metadata"]["name"] for obj in _of(objects, "ClusterExtension")}
    referenced = {reference["uid"] for reference in obj["metadata"].get("ownerReferences", ())}
    return (
        any(
            reference["name"] == labels.get("olm.owner")
            and labels.get("olm.owner.namespace") in (None, reference["namespace"])
            for reference in named
        )
        or labels.get("olm.operatorframework.io/owner-name") in extensions
        or any(csv["uid"] in referenced for csv in csvs)
    )
