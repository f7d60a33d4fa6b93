"""Tells from the listings what an uninstall removed, left, and should not have touched."""

from collections import Counter
from typing import NamedTuple

from tests.e2e.cluster import uid

STATE_NAMESPACE = "olm-gc"


class Outcome(NamedTuple):
    came: set  # With the operator, or while it was being uninstalled.
    left: set
    lost: set  # There before the check, and now gone or replaced.
    uncounted: Counter


def unpacked(objects, namespace):
    """The ConfigMaps into which OLM unpacks bundles, and all that they own: a Job, its Pod and its RBAC."""
    there = {key: obj["metadata"] for key, obj in objects.items() if key.namespace == namespace}
    found = set()
    more = {
        k for k, m in there.items() if k.kind == "ConfigMap" and "olm.sourceImage" in m.get("annotations", {})
    }
    while more:
        found |= more
        owners = {there[key]["uid"] for key in more}
        more = {
            k for k, m in there.items() if owners & {o["uid"] for o in m.get("ownerReferences", [])}
        } - found
    return found


def compare(before, prepared, installed, after, catalog_namespace):
    seen = prepared | installed | after
    bundles = unpacked(seen, catalog_namespace)

    def excuse(key):
        if key.kind == "Event":
            return "Events"
        if key in prepared:
            return f"made for the check's namespace and OperatorGroup{'' if key in after else ', now gone'}"
        if key in bundles:
            return "of OLM's unpacked bundle"
        if (key.name if key.kind == "Namespace" else key.namespace) == STATE_NAMESPACE:
            return "in olm-gc's state namespace"
        return None

    excuses = {key: excuse(key) for key in seen.keys() - before.keys()}
    came = {key for key, reason in excuses.items() if not reason}
    remaining = set(map(uid, after.values()))
    lost = {key for key, obj in before.items() if key.kind != "Event" and uid(obj) not in remaining}
    return Outcome(came, came & after.keys(), lost, Counter(filter(None, excuses.values())))
