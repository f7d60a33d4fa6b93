"""The marks by which Kubernetes, OpenShift and deployment tools claim an object. Each protects it."""

from typing import NamedTuple


class ManagerMark(NamedTuple):
    """A label or annotation, or a field manager. A key or manager that ends in `*` is a prefix."""

    tool: str
    key: str = ""
    value: str = ""
    field_manager: str = ""
    # Bundles often copy this mark, so it protects nothing that OLM provably created.
    often_copied: bool = False


KUBERNETES, OPENSHIFT = "Kubernetes", "OpenShift"
HELM_RELEASE = "meta.helm.sh/release-name"


def _keys(tool: str, *keys: str, often_copied: bool = False) -> list[ManagerMark]:
    return [ManagerMark(tool, *key.partition("=")[::2], often_copied=often_copied) for key in keys]


MANAGER_MARKS: tuple[ManagerMark, ...] = (
    *_keys(
        KUBERNETES,
        "kubernetes.io/bootstrapping",
        "addonmanager.kubernetes.io/mode",
        "eks.amazonaws.com/component",
        "kube-aggregator.kubernetes.io/automanaged",
    ),
    *_keys(
        OPENSHIFT,
        "include.release.openshift.io/*",
        "exclude.release.openshift.io/*",
        "release.openshift.io/*",
        "capability.openshift.io/name",
        often_copied=True,
    ),
    ManagerMark(OPENSHIFT, field_manager="cluster-version-operator"),
    *_keys("Helm", HELM_RELEASE, "helm.sh/resource-policy=keep"),
    ManagerMark("Helm", field_manager="helm"),
    *_keys("Argo CD", "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"),
    *_keys("Argo CD", "argocd.argoproj.io/*", often_copied=True),
    ManagerMark("Argo CD", field_manager="argocd*"),
    *_keys(
        "Flux", "kustomize.toolkit.fluxcd.io/*", "helm.toolkit.fluxcd.io/*", "helm.fluxcd.io/*", "fluxcd.io/*"
    ),
    *_keys(
        "Config Sync", "configmanagement.gke.io/*", "configsync.gke.io/*", "config.k8s.io/owning-inventory"
    ),
    ManagerMark("Flux", field_manager="kustomize-controller"),
    ManagerMark("Flux", field_manager="helm-controller"),
    ManagerMark("Config Sync", field_manager="configsync.gke.io*"),
    ManagerMark("kapp", field_manager="kapp"),
    ManagerMark("Fleet", field_manager="fleetagent"),
    *_keys("kapp", "kapp.k14s.io/app", "kapp.k14s.io/identity"),
    *_keys("Fleet", "objectset.rio.cattle.io/*"),
    *_keys("ACM", "apps.open-cluster-management.io/*", "policy.open-cluster-management.io/*"),
    *_keys("ACM", "operatorpolicy.policy.open-cluster-management.io/*"),
    ManagerMark("ACM", field_manager="config-policy-controller"),
    ManagerMark("ACM", field_manager="work-agent*"),
    *_keys("Hive", "hive.openshift.io/managed"),
    *_keys("an ApplySet", "applyset.kubernetes.io/part-of"),
)


def matches(pattern: str, text: str) -> bool:
    return text.startswith(pattern[:-1]) if pattern.endswith("*") else bool(pattern) and text == pattern
