"""Reading ownership marks off one object."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from olm_gc.judge import writers
from olm_gc.model import kinds
from olm_gc.model.findings import Owner, Rule
from olm_gc.model.objects import Obj, OwnerReference, is_namespace_name
from olm_gc.model.olm import Extension
from olm_gc.model.policy import MarkRule

MANAGED = "olm.managed"
OWNER = "olm.owner"
OWNER_KIND = "olm.owner.kind"
OWNER_NAMESPACE = "olm.owner.namespace"
EXTENSION_KIND = "olm.operatorframework.io/owner-kind"
EXTENSION_NAME = "olm.operatorframework.io/owner-name"
EXTENSION_PACKAGE = "olm.operatorframework.io/package-name"
PACKAGE_PREFIX = "operators.coreos.com/"
SDK_RESOURCE = "operator-sdk/primary-resource"
SDK_TYPE = "operator-sdk/primary-resource-type"
API_ROLE_PREFIX = "olm.opgroup.permissions/aggregate-to-"
TOKEN_ACCOUNT = "kubernetes.io/service-account.name"
TOKEN_LAST_USED = "kubernetes.io/legacy-token-last-used"
TOKEN_MAKER = "kubernetes.io/created-by"
KEEP = "olm-gc/keep"
# On a restored object: the UID of the one that was deleted. It is a label if the annotations are full.
RESTORED_FROM = "olm-gc/restored-from"
# A purge notes its packages here, on the unused namespaces and OperatorGroups that it leaves.
LEFT_BY = "olm-gc/left-by"
# On an account, from OpenShift 4.16: the name of its generated pull Secret.
PULL_SECRET = "openshift.io/internal-registry-pull-secret-ref"
MANAGED_BY = "app.kubernetes.io/managed-by"
ARGO_LABEL = "app.kubernetes.io/instance"
ALONGSIDE = "operatorframework.io/installed-alongside-"
# The starts of keys that say who made an object.
MAKERS = ("olm.", PACKAGE_PREFIX, "operator-sdk/", "meta.helm.sh/", MANAGED_BY)


_V0_KEYS = frozenset({OWNER, OWNER_KIND, OWNER_NAMESPACE})
_V1_KEYS = frozenset({EXTENSION_KIND, EXTENSION_NAME})
_V0_OWNERS = {kind.name: kind for kind in (kinds.CSV, kinds.OPERATOR_GROUP)}
_PER_INSTALL = {kind.name for kind in (*kinds.ROLES, *kinds.BINDINGS, *kinds.WEBHOOKS, kinds.API_SERVICE)}
_NAME = re.compile(r"[a-z0-9][-a-z0-9.:]*")
_VERSION = re.compile(r"\.v\d|[.-]v?\d+\.\d")


def is_managed(obj: Obj) -> bool:
    """Whether OLM wrote it. Before v0.26 OLM left no label, so only its field manager shows that."""
    return obj.labels.get(MANAGED) == "true" or writers.is_written_by_catalog(obj)


def is_marked_to_keep(obj: Obj) -> bool:
    """Whoever writes the key means to keep the object, whatever its value, unless that says false."""
    for place in (obj.metadata.labels, obj.metadata.annotations):
        if place and KEEP in place and (place[KEEP] or "").strip().lower() != "false":
            return True
    return False


def full_owner(obj: Obj) -> Owner | None:
    labels = obj.labels
    if not (name := labels.get(OWNER)):
        return None
    return _owner(labels.get(OWNER_KIND), labels.get(OWNER_NAMESPACE), name)


@lru_cache(maxsize=64)
def _owner(kind_name: str | None, namespace: str | None, name: str) -> Owner | None:
    """An owner's objects tend to be listed together, so a small cache is enough."""
    kind = _V0_OWNERS.get(kind_name or "")
    return Owner(kind, namespace, name) if kind and namespace and is_namespace_name(namespace) else None


def labelled_owners(obj: Obj) -> Iterator[tuple[Rule, Owner]]:
    labels = obj.labels
    if owner := full_owner(obj):
        yield Rule.OLM_LABELS, owner
    elif (name := labels.get(OWNER)) and not (labels.get(OWNER_KIND) or labels.get(OWNER_NAMESPACE)):
        yield Rule.OLM_NAME, Owner(kinds.CSV, "", name)
    if (name := labels.get(EXTENSION_NAME)) and labels.get(EXTENSION_KIND) == kinds.EXTENSION.name:
        yield Rule.EXTENSION_LABELS, Owner(kinds.EXTENSION, "", name)


def has_unreadable_labels(obj: Obj) -> bool:
    """Whether it has owner labels that no rule can follow. They may name an owner that exists."""
    keys = obj.labels.keys()
    families = (not _V0_KEYS.isdisjoint(keys)) + (not _V1_KEYS.isdisjoint(keys))
    return families > 0 and families > len(list(labelled_owners(obj)))


def names_foreign_owner(obj: Obj) -> bool:
    """Whether its owner labels are whole, but for a kind that olm-gc does not handle."""
    return any(all(obj.labels.get(key) for key in family) for family in (_V0_KEYS, _V1_KEYS))


def has_no_marks(obj: Obj) -> bool:
    """Whether nothing on it says who made it."""
    metadata = obj.metadata
    for key in (*(metadata.labels or ()), *(metadata.annotations or ())):
        if key.startswith(MAKERS):
            return False
    return not metadata.owner_references


def is_api_role(obj: Obj) -> bool:
    return obj.kind == kinds.CLUSTER_ROLE.name and any(key.startswith(API_ROLE_PREFIX) for key in obj.labels)


def is_bundle_shipped(obj: Obj) -> bool:
    """Whether installs of one package share it, unlike what OLM generates for each."""
    return obj.kind not in _PER_INSTALL or full_owner(obj) is None


def names_csv(reference: OwnerReference) -> bool:
    return reference.names(kinds.CSV.name)


def marked_owner(obj: Obj, rule: MarkRule) -> Owner | None:
    """The owner under a configured rule. Its name is empty where the mark is there but unreadable."""
    if kind := rule.kind:
        if not (value := obj.mark(rule.name_key)):
            return None
    else:
        value, group_kind = obj.mark(SDK_RESOURCE) or "", obj.mark(SDK_TYPE) or ""
        if not (value or group_kind):
            return None
        kind = kinds.kind_of(*group_kind.partition(".")[::2])
    namespace, _, name = value.rpartition("/")
    namespace = namespace or obj.mark(rule.namespace_key) or ""
    # No owner could have any other name, so not finding one would prove nothing.
    readable = kind.name and _NAME.fullmatch(name) and (not namespace or is_namespace_name(namespace))
    return Owner(kind, namespace, name if readable else "")


def split_operator_name(name: str) -> tuple[str, str]:
    """`<package>.<namespace>`, as OLM names an Operator object and its label. A long one is cut."""
    package, _, namespace = name.rpartition(".")
    return (package, namespace) if package else (name, "")


def install_namespace(install: Obj) -> str:
    """Where a CSV's, a Subscription's or a ClusterExtension's operator runs."""
    return (
        (install.spec and install.spec.namespace) or ""
        if isinstance(install, Extension)
        else install.namespace
    )


def installs_in_labels(obj: Obj) -> list[tuple[str, str]]:
    """(namespace, package) for each install that OLM has labelled the object with."""
    names = (key.removeprefix(PACKAGE_PREFIX) for key in obj.labels if key.startswith(PACKAGE_PREFIX))
    return [(namespace, package) for package, namespace in map(split_operator_name, names)]


def packages_in_labels(obj: Obj) -> Iterable[str]:
    for key in obj.labels:
        if key.startswith(PACKAGE_PREFIX):
            yield split_operator_name(key.removeprefix(PACKAGE_PREFIX))[0]
    if package := obj.mark(EXTENSION_PACKAGE):
        yield package


def csvs_alongside(crd: Obj) -> list[Owner]:
    """The CSVs that OLM noted on a CRD when it installed them."""
    noted = (value or "" for key, value in crd.annotations.items() if key.startswith(ALONGSIDE))
    return [Owner(kinds.CSV, *value.split("/")) for value in noted if value.count("/") == 1]


def is_olms_crd(crd: Obj) -> bool:
    return bool(
        any(packages_in_labels(crd)) or any(labelled_owners(crd)) or csvs_alongside(crd) or is_managed(crd)
    )


@lru_cache(maxsize=512)
def package_in_name(name: str) -> str:
    """A guess. It can keep an object or label it as likely a package's, but never makes an orphan."""
    version = _VERSION.search(name)
    return name[: version.start()] if version else name.partition(".v")[0]
