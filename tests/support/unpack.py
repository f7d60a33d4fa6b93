"""What OLM makes to unpack a bundle."""

from tests.support import build

NAME = "ab" * 31 + "c"


def job(config_map, image="example.com/widget-bundle:v1", state="Failed", name=None, labelled=True):
    spec = {
        "restartPolicy": "Never",
        "initContainers": [{"name": "pull", "image": image}],
        "containers": [{"name": "extract", "image": "example.com/opm"}],
    }
    target = config_map["metadata"]
    return build.obj(
        "batch/v1",
        "Job",
        name or target["name"],
        target["namespace"],
        labels={"operatorframework.io/bundle-unpack-ref": target["name"]} if labelled else {},
        ownerReferences=[build.reference(config_map)],
        spec={"template": {"spec": spec}},
        status={"conditions": [{"type": state, "status": "True"}]},
    )


def empty_config_map(name=NAME, **fields):
    return build.obj("v1", "ConfigMap", name, "olm", **{"labels": build.MANAGED} | fields)


def rbac(config_map):
    name, owned = config_map["metadata"]["name"], {"ownerReferences": [build.reference(config_map)]}
    return [
        build.account(name, "olm", labels=build.MANAGED, **owned),
        build.role(name, namespace="olm", labels=build.MANAGED, **owned),
        build.binding(name, name, f"olm/{name}", namespace="olm", role_kind="Role", **owned),
    ]


def fail(cluster, made):
    """The server takes a Job's status only through its subresource, and only if it is consistent."""
    now = "2026-01-05T10:00:00Z"
    conditions = [
        {"type": name, "status": "True", "reason": "DeadlineExceeded"} for name in ("FailureTarget", "Failed")
    ]
    path = f"/apis/batch/v1/namespaces/olm/jobs/{made['metadata']['name']}/status"
    stored = cluster.client.request("GET", path)
    cluster.client.request("PUT", path, stored | {"status": {"startTime": now, "conditions": conditions}})
