"""kubectl's names for the built-in kinds, most of which olm-gc meets only in backups and in the history."""

from collections.abc import Iterator

from olm_gc.model.kind import AnyKind, Kind
from olm_gc.model.objects import Obj

# By API group. Each is a kind, and its short name if it has one.
_NAMESPACED = {
    "": (
        "ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits PersistentVolumeClaim:pvc Pod:po PodTemplate "
        "ReplicationController:rc ResourceQuota:quota Secret Service:svc ServiceAccount:sa"
    ),
    "apps": "ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts",
    "autoscaling": "HorizontalPodAutoscaler:hpa",
    "batch": "CronJob:cj Job",
    "coordination.k8s.io": "Lease",
    "discovery.k8s.io": "EndpointSlice",
    "networking.k8s.io": "Ingress:ing NetworkPolicy:netpol",
    "operators.coreos.com": "CatalogSource:catsrc InstallPlan:ip OperatorCondition OperatorGroup:og",
    "policy": "PodDisruptionBudget:pdb",
    "resource.k8s.io": "ResourceClaim ResourceClaimTemplate",
    "storage.k8s.io": "CSIStorageCapacity",
}
_CLUSTER_SCOPED = {
    "": "Namespace:ns Node:no PersistentVolume:pv",
    "admissionregistration.k8s.io": (
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingAdmissionPolicy "
        "ValidatingAdmissionPolicyBinding"
    ),
    "certificates.k8s.io": "CertificateSigningRequest:csr",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IngressClass IPAddress:ip ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "resource.k8s.io": "DeviceClass ResourceSlice",
    "storage.k8s.io": "CSIDriver CSINode StorageClass:sc VolumeAttachment VolumeAttributesClass:vac",
}


def usual_plural(kind: str) -> str:
    """The plural that Kubernetes' code generators give a kind."""
    name = kind.lower()
    if name == "endpoints":
        return name
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return f"{name}es"
    return f"{name[:-1]}ies" if name.endswith("y") and name[-2:-1] not in "aeiou" else f"{name}s"


def _kinds(table: dict[str, str], *, namespaced: bool) -> Iterator[AnyKind]:
    for group, entries in table.items():
        for name, _, short in (entry.partition(":") for entry in entries.split()):
            yield Kind(name, group, usual_plural(name), Obj, namespaced=namespaced, short=short)


BUILT_IN = (*_kinds(_NAMESPACED, namespaced=True), *_kinds(_CLUSTER_SCOPED, namespaced=False))
