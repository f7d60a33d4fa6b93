"""What an object's field managers and annotations say about who wrote it."""

from functools import lru_cache

from olm_gc.model import kinds
from olm_gc.model.manager_marks import matches
from olm_gc.model.objects import LAST_APPLIED, FieldManager, Obj

CATALOG = "catalog"
_OLM = (CATALOG, "olm")
# These fill in fields of other people's objects.
_PLATFORM = (
    *("kube-apiserver", "kube-controller-manager", "clusterrole-aggregation-controller", "k3s"),
    *("openshift-controller-manager", "openshift.io/*", "service-ca", "service-ca-operator"),
)
# What people create objects with. The managers of mere edits, such as kubectl-label, are not among them.
_BY_HAND = (
    *("kubectl", "kubectl-create", "kubectl-client-side-apply", "kubectl-replace", "kubectl-last-applied"),
    *("oc", "Mozilla", "Terraform", "HashiCorp", "terraform-provider-*", "pulumi*", "eksctl"),
)
# What the scaffolding of operators calls their programs.
SCAFFOLDED = (
    "manager",
    "main",
    "operator",
    "controller",
    "controller-manager",
    "helm-operator",
    "ansible-operator",
)
# Names that many programs have, and those that client libraries give to a program that sets none.
_GENERIC = (
    *(*_OLM, *_PLATFORM, *_BY_HAND, "kubectl-*", "helm", "olm-gc", "before-first-apply", "unknown"),
    *(*SCAFFOLDED, "app", "server", "run", "start"),
    *("kube-rbac-proxy", "entrypoint*", "sh", "bash", "env", "tini"),
    *("java", "node", "python*", "Python*", "aiohttp", "kopf", "pykube*", "kubernetes", "curl", "okhttp"),
    *(
        "OpenAPI-Generator",
        "Swagger-Codegen",
        "Go-http-client",
        "fabric8*",
        "Kubernetes Java Client",
        "Apache-*",
    ),
)
# An admin ties an account to an identity outside the cluster with one of these.
CLOUD_IDENTITIES = (
    "eks.amazonaws.com/role-arn",
    "iam.gke.io/gcp-service-account",
    "azure.workload.identity/client-id",
    "pod-identity.alibabacloud.com/role-name",
)


@lru_cache(maxsize=1024)
def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(matches(pattern, name) for pattern in patterns)


def is_generic(name: str) -> bool:
    return not name or _is_among(name, _GENERIC)


@lru_cache(maxsize=1024)
def _writers(managers: tuple[FieldManager, ...]) -> frozenset[str]:
    return frozenset(entry.manager for entry in managers if not _is_among(entry.manager, _PLATFORM))


def writers(obj: Obj) -> frozenset[str]:
    """Its field managers, apart from Kubernetes' and OpenShift's own controllers."""
    return _writers(obj.metadata.managed_fields or ())


def sole_writer(obj: Obj) -> str | None:
    found = writers(obj)
    return next(iter(found)) if len(found) == 1 else None


def person(obj: Obj) -> str | None:
    """The field manager of a tool with which a person created it."""
    return next((name for name in sorted(writers(obj)) if _is_among(name, _BY_HAND)), None)


def authors(obj: Obj) -> list[str]:
    """Its writers, apart from kubectl's mere edits."""
    return [name for name in writers(obj) if name in _BY_HAND or not name.startswith("kubectl-")]


def has_second_author(obj: Obj, *, by_hand: bool = False) -> bool:
    """Whether two tools wrote it. With `by_hand`, one must be a person's."""
    return len(authors(obj)) > 1 and (not by_hand or person(obj) is not None)


def is_written_by_catalog(obj: Obj) -> bool:
    for entry in obj.metadata.managed_fields or ():
        if entry.manager == CATALOG:
            return not person(obj)
    return False


def why_an_admins(obj: Obj) -> str | None:
    """The sign that an admin made it, if there is one. OLM adopts an account that it finds in place."""
    tool, is_account = person(obj), kinds.of(obj) == kinds.SERVICE_ACCOUNT
    if is_account and (key := next((key for key in CLOUD_IDENTITIES if key in obj.annotations), None)):
        return f"it has a cloud identity ({key})"
    if tool and (is_account or writers(obj).isdisjoint(_OLM)):
        return f"it was written by {tool}"
    return "it was applied with kubectl" if is_account and LAST_APPLIED in obj.annotations else None


def is_olms_work(obj: Obj) -> bool:
    """False where its field managers show that someone else created it."""
    found = writers(obj)
    return CATALOG in found or found <= set(_OLM)


def was_only_edited(obj: Obj) -> bool:
    """Whether no field manager shows that it wrote the object at its creation."""
    return all(entry.edited for entry in obj.metadata.managed_fields or () if entry.manager in writers(obj))
