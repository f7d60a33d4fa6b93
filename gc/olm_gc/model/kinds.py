"""Every kind that olm-gc reads. Those that it deletes are in `collectables/`, or in `judge/guards` too."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import cast

from olm_gc.model import backends, nodes, objects, olm, storage
from olm_gc.model.collectable import Wave
from olm_gc.model.collectables import COLLECTABLES, scc
from olm_gc.model.errors import suggest
from olm_gc.model.kind import AnyKind as AnyKind
from olm_gc.model.kind import Kind as Kind
from olm_gc.model.kind import T_co as T_co
from olm_gc.model.kind import commands_only
from olm_gc.model.kind import informational as informational
from olm_gc.model.objects import Obj
from olm_gc.model.workloads import Job, Workload

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
OLM_V0 = "operators.coreos.com"
OLM_V1 = "olm.operatorframework.io"
OLM_VERSIONS = {OLM_V0: "v0", OLM_V1: "v1"}

CLUSTER_ROLE = Kind("ClusterRole", _RBAC, "clusterroles", objects.Role, built_in=True)
CLUSTER_ROLE_BINDING = Kind(
    "ClusterRoleBinding", _RBAC, "clusterrolebindings", objects.Binding, short="crb", built_in=True
)
ROLE = Kind("Role", _RBAC, "roles", objects.Role, namespaced=True, built_in=True)
ROLE_BINDING = Kind(
    "RoleBinding", _RBAC, "rolebindings", objects.Binding, namespaced=True, short="rb", built_in=True
)
SERVICE_ACCOUNT = Kind(
    "ServiceAccount",
    "",
    "serviceaccounts",
    objects.ServiceAccount,
    namespaced=True,
    short="sa",
    built_in=True,
)
API_SERVICE = Kind("APIService", "apiregistration.k8s.io", "apiservices", backends.Proxied, built_in=True)
WEBHOOKS = tuple(
    Kind(name, _ADMISSION, f"{name.lower()}s", backends.WebhookConfiguration, built_in=True)
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
CONSOLE_PLUGIN = Kind("ConsolePlugin", "console.openshift.io", "consoleplugins", backends.Proxied)
BINDINGS = (CLUSTER_ROLE_BINDING, ROLE_BINDING)
ROLES = (CLUSTER_ROLE, ROLE)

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
    "CustomResourceDefinition",
    "apiextensions.k8s.io",
    "customresourcedefinitions",
    backends.Crd,
    short="crd",
    built_in=True,
)
SERVICE = Kind("Service", "", "services", backends.Service, namespaced=True, short="svc", built_in=True)
RESTORE = Kind("Restore", "velero.io", "restores", objects.Restore, namespaced=True)
WORKLOADS = tuple(
    Kind(
        name,
        group,
        f"{name.lower()}s",
        Job if name == "Job" else Workload,
        namespaced=True,
        short=short,
        built_in="." not in group,
    )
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
JOB = cast(Kind[Job], WORKLOADS[-2])
# Controllers create child workloads by the thousand from the top-level ones.
TOP_LEVEL, CHILD_WORKLOADS = WORKLOADS[:-4], WORKLOADS[-4:]

CONFIG_MAP = Kind(
    "ConfigMap", "", "configmaps", objects.ConfigMap, namespaced=True, short="cm", built_in=True
)
LEASE = Kind("Lease", "coordination.k8s.io", "leases", Obj, namespaced=True)
EVENT = Kind("Event", "", "events", Obj, namespaced=True, short="ev")
SECRET = Kind("Secret", "", "secrets", Obj, namespaced=True, built_in=True)
CATALOG_SOURCE = Kind("CatalogSource", OLM_V0, "catalogsources", Obj, namespaced=True, optional=True)


NAMESPACE = informational(Kind("Namespace", "", "namespaces", Obj, short="ns", built_in=True))
OPERATOR = informational(Kind("Operator", OLM_V0, "operators", Obj))
ENDPOINT_SLICE = informational(
    Kind(
        "EndpointSlice",
        "discovery.k8s.io",
        "endpointslices",
        backends.EndpointSlice,
        namespaced=True,
        built_in=True,
    )
)
SCC = scc.KIND
CLAIM = storage.CLAIM
NODE = nodes.NODE
POLICIES = tuple(
    commands_only(
        Kind(
            f"{verb}AdmissionPolicy", _ADMISSION, f"{verb.lower()}admissionpolicies", objects.AdmissionPolicy
        )
    )
    for verb in ("Validating", "Mutating")
)

# Views: what olm-gc keeps of some objects of a real kind. Snapshots store them under this group.
VIEWS = "olm-gc"
BUNDLE = Kind(
    "UnpackedBundle",
    VIEWS,
    "configmaps",
    olm.Bundle,
    namespaced=True,
    optional=True,
    view_of=CONFIG_MAP,
    built_in=True,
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
    built_in=True,
)
PULL_SECRET_TYPE = "kubernetes.io/dockercfg"
PULL_SECRET = replace(TOKEN, name="PullSecret", fields=f"type={PULL_SECRET_TYPE}")
# A CRD with its spec. That takes listing its schemas too, so `CRD` itself is only the metadata.
CRD_SPEC = informational(Kind("DefinitionSpec", VIEWS, CRD.plural, backends.Crd, view_of=CRD, built_in=True))
# Objects of all other served kinds that depend on a cascading object, or carry a package's label.
ALL_OTHER_KINDS = Kind("OtherObject", VIEWS, "*", Obj, optional=True)


def _in_wave(wave: Wave) -> tuple[AnyKind, ...]:
    return tuple(collectable.kind for collectable in COLLECTABLES if collectable.wave is wave)


# What a sweep and the worker delete.
COLLECTED: tuple[AnyKind, ...] = (
    *(*WEBHOOKS, API_SERVICE, *BINDINGS, *ROLES, SERVICE_ACCOUNT),
    *(CONSOLE_PLUGIN, *_in_wave(Wave.SWEPT)),
)
# What a purge deletes too, where an operator made it.
PURGED = (*_in_wave(Wave.PURGED_EARLY), *_in_wave(Wave.PURGED_LATE))
# Of these, a purge deletes only what a failed unpack left.
UNPACKING: tuple[AnyKind, ...] = (JOB, CONFIG_MAP)
# All that olm-gc deletes, in order. Each wave is deleted before the next begins.
WAVES: tuple[tuple[AnyKind, ...], ...] = (
    (*WEBHOOKS, API_SERVICE),
    BINDINGS,
    ROLES,
    _in_wave(Wave.PURGED_EARLY),
    (SERVICE_ACCOUNT, CONSOLE_PLUGIN, *_in_wave(Wave.SWEPT)),
    (SERVICE, *REVISIONS, *_in_wave(Wave.PURGED_LATE), JOB),
    (CRD,),
    (CONFIG_MAP, OPERATOR),
)
WAVE = {kind.name: number for number, wave in enumerate(WAVES) for kind in wave}
# A reviewer may approve deleting a broken object of these kinds.
APPROVABLE: tuple[AnyKind, ...] = (
    *(*WEBHOOKS, API_SERVICE, CONSOLE_PLUGIN),
    *(*ROLES, *BINDINGS, *PURGED, *UNPACKING),
)
# Deleting these cascades to the RBAC and Pods that OLM made for them. Other leftovers are deleted without a
# cascade.
CASCADING: tuple[AnyKind, ...] = (CRD, *UNPACKING)

# The kinds that the judge knows the shape of. Which of them it reads is declared by its rules and guards.
JUDGED: tuple[AnyKind, ...] = tuple(
    dict.fromkeys(
        [
            *(*OLM, *COLLECTED, CRD, SERVICE, RESTORE, *WORKLOADS, *PURGED, *POLICIES),
            *(CATALOG_SOURCE, BUNDLE, TOKEN, PULL_SECRET, NAMESPACE, OPERATOR, ENDPOINT_SLICE, CRD_SPEC),
            NODE,
            *(use.by for entry in COLLECTABLES for use in entry.used_by if isinstance(use.by, Kind)),
        ]
    )
)
BY_NAME: dict[str, AnyKind] = {kind.name: kind for kind in (*JUDGED, CONFIG_MAP, SECRET)}
_BY_LOWER_NAME = {name.lower(): kind for name, kind in BY_NAME.items()}


@lru_cache(maxsize=4096)
def kind_of(name: str, group: str) -> AnyKind:
    """The kind with this name, in any letter case. Discovery supplies the plural of an unlisted one."""
    known = _BY_LOWER_NAME.get(name.lower())
    return known if known and known.group == group else Kind(name, group, name.lower(), Obj)


def of(obj: Obj) -> AnyKind:
    return kind_of(obj.kind, obj.api_version.rpartition("/")[0])


def is_custom(obj: Obj) -> bool:
    """Whether it is some operator's resource. The platform and OLM put the others into any namespace."""
    group = obj.api_version.rpartition("/")[0]
    return "." in group and not group.endswith((".k8s.io", OLM_V0, "authorization.openshift.io", VIEWS))


def is_leftover_kind(kind: AnyKind) -> bool:
    """Whether a sweep or a purge may delete objects of this kind.

    A custom resource of that name is another kind.
    """
    return kind.name in WAVE and kind == BY_NAME[kind.name] and kind not in UNPACKING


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
