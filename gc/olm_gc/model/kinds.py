"""Every kind that olm-gc reads. A kind that it deletes also needs its guards, in `judge/guards`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from olm_gc.model import backends, objects, olm
from olm_gc.model.errors import suggest
from olm_gc.model.objects import Obj
from olm_gc.model.workloads import Workload

T_co = TypeVar("T_co", bound=Obj, covariant=True)


@dataclass(frozen=True)
class Kind(Generic[T_co]):
    name: str
    group: str
    plural: str = field(compare=False)
    shape: type[T_co] = field(compare=False)
    namespaced: bool = field(default=False, compare=False)
    short: str = field(default="", compare=False)
    # Label and field selectors, applied on the server to every list and watch.
    selector: str = field(default="", compare=False)
    fields: str = field(default="", compare=False)
    # olm-gc works without the right to list it.
    optional: bool = field(default=False, compare=False)
    # No orphan rests on it, so any failure to list it is only a warning.
    informational: bool = field(default=False, compare=False)
    # For a kind of olm-gc's own making: the real kind that it is a view of.
    view_of: "Kind[Any] | None" = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def served_as(self) -> "Kind[Any]":
        return self.view_of or self

    @property
    def resource(self) -> str:
        """The name in kubectl's full spelling, which is also its CRD's name."""
        group = self.served_as.group
        return f"{self.plural}.{group}" if group else self.plural

    @property
    def built_in(self) -> bool:
        """Whether every cluster serves it, as v1."""
        return self.served_as.group in _BUILT_IN_GROUPS and BY_NAME.get(self.name) == self

    @property
    def metadata_only(self) -> bool:
        return self.shape is Obj or self == CRD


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
    "discovery.k8s.io",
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
SERVICE_ACCOUNT = Kind(
    "ServiceAccount", "", "serviceaccounts", objects.ServiceAccount, namespaced=True, short="sa"
)
API_SERVICE = Kind("APIService", "apiregistration.k8s.io", "apiservices", backends.Proxied)
PRIORITY_CLASS = Kind(
    "PriorityClass", "scheduling.k8s.io", "priorityclasses", objects.PriorityClass, short="pc"
)
WEBHOOKS = tuple(
    Kind(name, _ADMISSION, f"{name.lower()}s", backends.WebhookConfiguration)
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
CONSOLE_PLUGIN = Kind("ConsolePlugin", _CONSOLE, "consoleplugins", backends.Proxied)
CONSOLE_CONTENT = (
    Kind("ConsoleLink", _CONSOLE, "consolelinks", Obj),
    Kind("ConsoleCLIDownload", _CONSOLE, "consoleclidownloads", Obj),
    Kind("ConsoleQuickStart", _CONSOLE, "consolequickstarts", Obj),
    Kind("ConsoleYAMLSample", _CONSOLE, "consoleyamlsamples", Obj),
)
BINDINGS = (CLUSTER_ROLE_BINDING, ROLE_BINDING)
ROLES = (CLUSTER_ROLE, ROLE)

# What a sweep and the worker delete, in order. Each wave is deleted before the next begins.
_COLLECTED_WAVES: tuple[tuple[AnyKind, ...], ...] = (
    (*WEBHOOKS, API_SERVICE),
    BINDINGS,
    ROLES,
    (SERVICE_ACCOUNT, PRIORITY_CLASS, CONSOLE_PLUGIN, *CONSOLE_CONTENT),
)
COLLECTED = tuple(kind for wave in _COLLECTED_WAVES for kind in wave)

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
    Kind("ClusterObjectSet", OLM_V1, "clusterobjectsets", olm.Revision),
    Kind("ClusterExtensionRevision", OLM_V1, "clusterextensionrevisions", olm.Revision),
)
INSTALLS: tuple[AnyKind, ...] = (CSV, SUBSCRIPTION, EXTENSION)
# The installs that own objects. A Subscription only asks for one.
RUNNING_INSTALLS: tuple[AnyKind, ...] = (CSV, EXTENSION)
OWNERS: tuple[AnyKind, ...] = (CSV, OPERATOR_GROUP, EXTENSION)
OLM: tuple[AnyKind, ...] = (*OWNERS, SUBSCRIPTION, INSTALL_PLAN, *REVISIONS)

CRD = Kind(
    "CustomResourceDefinition", "apiextensions.k8s.io", "customresourcedefinitions", backends.Crd, short="crd"
)
SERVICE = Kind("Service", "", "services", backends.Service, namespaced=True, short="svc")
RESTORE = Kind("Restore", "velero.io", "restores", objects.Restore, namespaced=True)
WORKLOADS = tuple(
    Kind(name, group, f"{name.lower()}s", Workload, namespaced=True, short=short)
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
# Controllers make the numerous ones by the thousand, from the top-level ones.
TOP_LEVEL, NUMEROUS = WORKLOADS[:-4], WORKLOADS[-4:]

CONFIG_MAP = Kind("ConfigMap", "", "configmaps", objects.ConfigMap, namespaced=True, short="cm")
LEASE = Kind("Lease", "coordination.k8s.io", "leases", Obj, namespaced=True)
EVENT = Kind("Event", "", "events", Obj, namespaced=True, short="ev")
SECRET = Kind("Secret", "", "secrets", Obj, namespaced=True)
CATALOG_SOURCE = Kind("CatalogSource", OLM_V0, "catalogsources", Obj, namespaced=True, optional=True)


def informational(kind: Kind[T_co]) -> Kind[T_co]:
    return replace(kind, optional=True, informational=True)


NAMESPACE = informational(Kind("Namespace", "", "namespaces", Obj, short="ns"))
OPERATOR = informational(Kind("Operator", OLM_V0, "operators", Obj))
ENDPOINT_SLICE = informational(
    Kind("EndpointSlice", "discovery.k8s.io", "endpointslices", backends.EndpointSlice, namespaced=True)
)
SCC = informational(
    Kind(
        "SecurityContextConstraints",
        "security.openshift.io",
        "securitycontextconstraints",
        objects.SecurityContextConstraints,
        short="scc",
    )
)

# Views: what olm-gc keeps of some objects of a real kind. Snapshots store them under this group.
VIEWS = "olm-gc"
BUNDLE = Kind(
    "UnpackedBundle", VIEWS, "configmaps", olm.Bundle, namespaced=True, optional=True, view_of=CONFIG_MAP
)
TOKEN_TYPE = "kubernetes.io/service-account-token"
TOKEN = Kind(
    "TokenSecret",
    VIEWS,
    "secrets",
    Obj,
    namespaced=True,
    fields=f"type={TOKEN_TYPE}",
    optional=True,
    view_of=SECRET,
)
# A CRD with its spec. That takes listing its schemas too, so `CRD` itself is only the metadata.
CRD_SPEC = informational(Kind("DefinitionSpec", VIEWS, CRD.plural, backends.Crd, view_of=CRD))
# Objects of all other served kinds that depend on a cascading object, or carry a package's label.
OTHERS = Kind("OtherObject", VIEWS, "*", Obj, optional=True)

# What only `purge` deletes, after the collected kinds.
_PURGED_WAVES: tuple[tuple[AnyKind, ...], ...] = ((SERVICE, *REVISIONS), (CRD,), (OPERATOR,))
WAVES = (*_COLLECTED_WAVES, *_PURGED_WAVES)
WAVE = {kind.name: number for number, wave in enumerate(WAVES) for kind in wave}
# A reviewer may approve deleting a broken object of these kinds.
APPROVABLE: tuple[AnyKind, ...] = (*WEBHOOKS, API_SERVICE, CONSOLE_PLUGIN, *ROLES, *BINDINGS)
# A CRD takes the roles along that OLM made for it. Every other leftover is deleted without a cascade.
CASCADING: tuple[AnyKind, ...] = (CRD,)

# The kinds that the judge knows the shape of. Which of them it reads is declared by its rules and guards.
JUDGED: tuple[AnyKind, ...] = (
    *(*OLM, *COLLECTED, CRD, SERVICE, RESTORE, *WORKLOADS),
    *(CATALOG_SOURCE, BUNDLE, TOKEN, NAMESPACE, OPERATOR, ENDPOINT_SLICE, SCC, CRD_SPEC),
)
BY_NAME: dict[str, AnyKind] = {kind.name: kind for kind in (*JUDGED, CONFIG_MAP, SECRET)}
_BY_LOWER_NAME = {name.lower(): kind for name, kind in BY_NAME.items()}


def kind_of(name: str, group: str) -> AnyKind:
    """The kind with this name, in any letter case. Discovery supplies the plural of an unlisted one."""
    known = _BY_LOWER_NAME.get(name.lower())
    return known if known and known.group == group else Kind(name, group, name.lower(), Obj)


def of(obj: Obj) -> AnyKind:
    return kind_of(obj.kind, obj.api_version.rpartition("/")[0])


def is_leftover_kind(kind: AnyKind) -> bool:
    """Whether a sweep or a purge may delete it. A custom resource of the same name is another kind."""
    return kind.name in WAVE and kind == BY_NAME[kind.name]


def spellings(kinds: Iterable[AnyKind]) -> dict[str, AnyKind]:
    """Every lower-case way in which kubectl lets one name these kinds."""
    return {
        f"{word}{suffix}".rstrip("."): kind
        for kind in kinds
        if kind.group != VIEWS
        for word in filter(None, (kind.name.lower(), kind.plural, kind.short))
        for suffix in ("", f".{kind.group}", f".v1.{kind.group}")
    }


def parse_kind(text: str, among: Iterable[AnyKind] = COLLECTED) -> AnyKind:
    known = spellings(among)
    if kind := known.get(text.lower()):
        return kind
    if other := spellings(BY_NAME.values()).get(text.lower()):
        raise ValueError(f"a sweep never deletes a {other.name}; name a kind that it collects")
    names = dict.fromkeys(kind.name.lower() for kind in known.values())
    raise ValueError(f"{text!r} is not a kind that olm-gc collects; {suggest(text.lower(), names)}")
