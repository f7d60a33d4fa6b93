"""A cluster shaped like a production one: many workloads, and a backlog of suspects and held objects."""

import json
import random

from tests.support import build

NAMESPACES, DEPLOYMENTS, REPLICA_SETS, PODS = 300, 3, 5, 6
NUMEROUS = NAMESPACES * DEPLOYMENTS * (REPLICA_SETS + PODS)
RUNNING, HELD, SUSPECTS = 40, 33, 200
_SIZE = 7000
_SETTINGS = ("DATABASE", "CACHE", "QUEUE", "LOG", "TRACE", "HTTP", "AUTH", "FEATURE", "RETRY", "BUCKET")


def _sized(obj, pod_spec):
    """Fills its container's environment up to the usual size, counting the managedFields that this adds."""
    pick, env = random.Random(obj["metadata"]["name"]), []
    pod_spec["containers"][0]["env"] = env
    for number in range((_SIZE - 950 - len(json.dumps(obj))) // 175):
        name = f"{pick.choice(_SETTINGS)}_{pick.choice(_SETTINGS)}_{number}"
        env.append({"name": name, "value": f"https://{pick.randbytes(20).hex()}.example.com"})
    return obj


def _application(name, namespace):
    def controlled_by(owner):
        return {"labels": {"app": "main"}, "ownerReferences": [build.reference(owner, controller=True)]}

    deployment = build.deployment(name, name, namespace)
    yield from (build.account(name, namespace), _sized(deployment, deployment["spec"]["template"]["spec"]))
    for revision in range(REPLICA_SETS):
        spec = build.deployment_spec(name, PODS if revision == REPLICA_SETS - 1 else 0)
        fields = controlled_by(deployment) | {"spec": spec}
        replica_set = build.obj("apps/v1", "ReplicaSet", f"{name}-{revision}", namespace, **fields)
        yield _sized(replica_set, spec["template"]["spec"])
    for number in range(PODS):
        pod = build.pod(f"{name}-{number}", name, namespace, **controlled_by(replica_set))
        yield _sized(pod, pod["spec"])


def _suspects():
    yield build.priority_class("suspect", labels=build.MANAGED)
    for number in range(SUSPECTS - 1):
        name, namespace = f"suspect-{number // 4}", f"ns-{100 + number // 4}"
        role = build.role(name, namespace=namespace)
        obj = [*build.grant(name, namespace=namespace), role][number % 4]
        yield obj | {"metadata": obj["metadata"] | {"labels": build.MANAGED}}


def operator(name, namespace):
    """Its CSV, and what deleting that leaves."""
    return build.csv(f"{name}.v1.0.0", namespace, account=name), build.grant(name, namespace=namespace)


def held(number):
    """An operator that is gone, and a workload that still uses its account. The 33 leave 100 objects."""
    name, namespace = f"held-{number}", f"ns-{200 + number}"
    extra = build.binding(
        f"{name}-view", "view", f"{namespace}/{name}", labels=build.owned(f"{name}.v1.0.0", namespace)
    )
    user = build.deployment(name, name, namespace) if number % 3 else build.pod(name, name, namespace)
    csv, left = operator(name, namespace)
    return csv, [*left, *([] if number else [extra])], user


def objects():
    """The owners of the held objects are still there, so that the worker can see each being deleted."""
    yield from (*build.olm_v0(), *(build.namespace(f"ns-{number}") for number in range(NAMESPACES)))
    yield from _suspects()
    for number in range(NAMESPACES * DEPLOYMENTS):
        yield from _application(f"app-{number}", f"ns-{number % NAMESPACES}")
    for number in range(RUNNING):
        csv, left = operator(f"running-{number}", f"ns-{number}")
        yield from (csv, *left)
    for csv, left, user in map(held, range(HELD)):
        yield from (csv, *left, user)
