"""Every kind that olm-gc reads. To collect another, add it here and to `COLLECTED`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from olm_gc.model import objects, olm
from olm_gc.model.errors import suggest
from olm_gc.model.objects import Obj

T_co = TypeVar("T_co", bound=Obj, covariant=True)


@dataclass(frozen=True)
class Kind(Generic[T_co]):
    name: str
    group: str
    plural: str = field(compare=False)
    shape: type[T_co] = field(compare=False)
    namespaced: bool = field(default=False, compare=False)
    short: str = field(default="", compare=False)
    # Applied on the server to every list and watch.
    selector: str = field(default="", compare=False)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def resource(self) -> str:
        """The name in kubectl's full spelling, which is also its CRD's name."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def built_in(self) -> bool:
        """Whether every cluster serves it, as v1."""
        return self.group in _BUILT_IN_GROUPS and BY_NAME.get(self.name) == self

    @property
    def metadata_only(self) -> bool:
        return self.shape in (Obj, objects.Crd)


AnyKind = Kind[Any]

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
_BUILT_IN_GROUPS = (
    "",
    "apps",
    "batch",
    _RBAC,
    _ADMISSION,
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "scheduling.k8s.io",
)
_CONSOLE = "console.openshift.io"
OLM_V0 = "operators.coreos.com"
OLM_V1 = "olm.operatorframework.io"
OLM_VERSIONS = {OLM_V0: "v0", OLM_V1: "v1"}

CLUSTER_ROLE = Kind("ClusterRole", _RBAC, "clusterroles", objects.Role)
CLUSTER_ROLE_BINDING = Kind("ClusterRoleBinding", _RBAC, "clusterrolebindings", objects.Binding, short="crb")
ROLE = Kind("Role", _RBAC, "roles", objects.Role, namespaced=True)
ROLE_BINDING = Kind("RoleBinding", _RBAC, "rolebindings", objects.Binding, namespaced=True, short="rb")
SERVICE_ACCOUNT = Kind("ServiceAccount", "", "serviceaccounts", Obj, namespaced=True, short="sa")
API_SERVICE = Kind("APIService", "apiregistration.k8s.io", "apiservices", objects.Proxied)
PRIORITY_CLASS = Kind(
    "PriorityClass", "scheduling.k8s.io", "priorityclasses", objects.PriorityClass, short="pc"
)
WEBHOOKS = tuple(
    Kind(name, _ADMISSION, f"{name.lower()}s", objects.WebhookConfiguration)
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
CONSOLE: tuple[AnyKind, ...] = (
    Kind("ConsolePlugin", _CONSOLE, "consoleplugins", objects.Proxied),
    Kind("ConsoleLink", _CONSOLE, "consolelinks", Obj),
    Kind("ConsoleCLIDownload", _CONSOLE, "consoleclidownloads", Obj),
    Kind("ConsoleQuickStart", _CONSOLE, "consolequickstarts", Obj),
    Kind("ConsoleYAMLSample", _CONSOLE, "consoleyamlsamples", Obj),
)
BINDINGS = (CLUSTER_ROLE_BINDING, ROLE_BINDING)
ROLES = (CLUSTER_ROLE, ROLE)

# The order of deletion. Each wave is gone before the next begins.
WAVES: tuple[tuple[AnyKind, ...], ...] = (
    (*WEBHOOKS, API_SERVICE),
    BINDINGS,
    ROLES,
    (SERVICE_ACCOUNT, PRIORITY_CLASS, *CONSOLE),
)
COLLECTED = tuple(kind for wave in WAVES for kind in wave)
WAVE = {kind.name: number for number, wave in enumerate(WAVES) for kind in wave}

CSV = Kind(
    "ClusterServiceVersion",
    OLM_V0,
    "clusterserviceversions",
    olm.Csv,
    namespaced=True,
    short="csv",
    selector=f"!{olm.COPIED_FROM}",
)
OPERATOR_GROUP = Kind(
    "OperatorGroup", OLM_V0, "operatorgroups", olm.OperatorGroup, namespaced=True, short="og"
)
SUBSCRIPTION = Kind("Subscription", OLM_V0, "subscriptions", olm.Subscription, namespaced=True, short="sub")
INSTALL_PLAN = Kind("InstallPlan", OLM_V0, "installplans", olm.InstallPlan, namespaced=True, short="ip")
EXTENSION = Kind("ClusterExtension", OLM_V1, "clusterextensions", olm.Extension)
REVISIONS = (
    Kind("ClusterObjectSet", OLM_V1, "clusterobjectsets", Obj),
    Kind("ClusterExtensionRevision", OLM_V1, "clusterextensionrevisions", Obj),
)
OWNERS: tuple[AnyKind, ...] = (CSV, OPERATOR_GROUP, EXTENSION)
OLM: tuple[AnyKind, ...] = (*OWNERS, SUBSCRIPTION, INSTALL_PLAN, *REVISIONS)

CRD = Kind(
    "CustomResourceDefinition", "apiextensions.k8s.io", "customresourcedefinitions", objects.Crd, short="crd"
)
SERVICE = Kind("Service", "", "services", Obj, namespaced=True, short="svc")
RESTORE = Kind("Restore", "velero.io", "restores", objects.Restore, namespaced=True)
WORKLOADS = tuple(
    Kind(name, group, f"{name.lower()}s", objects.Workload, namespaced=True, short=short)
    for name, group, short in (
        ("Deployment", "apps", "deploy"),
        ("StatefulSet", "apps", "sts"),
        ("DaemonSet", "apps", "ds"),
        ("CronJob", "batch", "cj"),
        ("DeploymentConfig", "apps.openshift.io", "dc"),
        ("ReplicaSet", "apps", "rs"),
        ("ReplicationController", "", "rc"),
        ("Job", "batch", ""),
        ("Pod", "", "po"),
    )
)

DEPLOYMENT, CRON_JOB = WORKLOADS[0], WORKLOADS[3]
# Controllers make these by the thousand, so they are read only where it matters.
NUMEROUS = WORKLOADS[-4:]

# What the judge reads whichever kinds are being collected, workloads apart.
CONTEXT: tuple[AnyKind, ...] = (*OLM, *ROLES, *BINDINGS, SERVICE_ACCOUNT, CRD, SERVICE, RESTORE)
WATCHED = tuple(dict.fromkeys((*CONTEXT, *COLLECTED)))
JUDGED = (*WATCHED, *WORKLOADS)

NAMESPACE = Kind("Namespace", "", "namespaces", Obj, short="ns")
CONFIG_MAP = Kind("ConfigMap", "", "configmaps", objects.ConfigMap, namespaced=True, short="cm")
LEASE = Kind("Lease", "coordination.k8s.io", "leases", Obj, namespaced=True)
EVENT = Kind("Event", "", "events", Obj, namespaced=True, short="ev")
SECRET = Kind("Secret", "", "secrets", Obj, namespaced=True)

BY_NAME: dict[str, AnyKind] = {kind.name: kind for kind in (*JUDGED, NAMESPACE, CONFIG_MAP, SECRET)}


def kind_of(name: str, group: str) -> AnyKind:
    """The kind with this name and group. Discovery supplies the plural of one that is not listed here."""
    known = BY_NAME.get(name)
    return known if known and known.group == group else Kind(name, group, name.lower(), Obj)


def spellings(kinds: Iterable[AnyKind]) -> dict[str, AnyKind]:
    """Every lower-case way in which kubectl lets one name these kinds."""
    return {
        f"{word}{suffix}".rstrip("."): kind
        for kind in kinds
        for word in filter(None, (kind.name.lower(), kind.plural, kind.short))
        for suffix in ("", f".{kind.group}", f".v1.{kind.group}")
    }


def parse_kind(text: str, among: Iterable[AnyKind] = COLLECTED) -> AnyKind:
    known = spellings(among)
    if kind := known.get(text.lower()):
        return kind
    if other := spellings(BY_NAME.values()).get(text.lower()):
        raise ValueError(f"olm-gc never deletes a {other.name}; name a kind that it collects")
    names = dict.fromkeys(kind.name.lower() for kind in known.values())
    raise ValueError(f"{text!r} is not a kind that olm-gc collects; {suggest(text.lower(), names)}")
