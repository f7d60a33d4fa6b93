"""An aged cluster of invented operators, as OLM v0 would leave it. No worker ever ran on it.

Each package has the objects that OLM makes for a bundle. Its fate decides which of them are left.
"""

import itertools
import random
from dataclasses import dataclass, field

from tests.support import build

# In these shares. `forced` had its CSV's finalizer removed, so OLM did not clean up.
FATES = {"uninstalled": 28, "running": 17, "namespace-deleted": 6, "subscription-deleted": 5, "forced": 4}
RUNNING = ("running", "subscription-deleted")
_FIRST = ("amber", "brisk", "cobalt", "dusky", "ember", "fern", "gilded", "hazel", "ivory", "jade")
_SECOND = ("anvil", "bellows", "capstan", "dynamo", "funnel", "gimbal", "hopper", "kiln", "lathe", "pulley")
_UNPACKED = "2026-01-04T10:00:00Z"
_VERBS = {"admin": ["*"], "edit": ["create", "update", "delete"], "view": ["get", "list", "watch"]}
_CATALOG = build.obj(build.V0, "CatalogSource", "community", "olm", creationTimestamp=_UNPACKED)


def _written_by(manager, *objects):
    for obj in objects:
        entry = {"manager": manager, "operation": "Update", "apiVersion": obj["apiVersion"]}
        obj["metadata"]["managedFields"] = [
            entry | {"fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {}}}
        ]
    return list(objects)


def _rules_on(crd, verbs):
    return [
        {"apiGroups": [crd["spec"]["group"]], "resources": [crd["spec"]["names"]["plural"]], "verbs": verbs}
    ]


class Package:
    def __init__(self, name, fate, pick):
        self.name, self.fate, self.namespace = name, fate, f"{name}-system"
        # Some CSVs are not named after their package.
        self.csv_name = f"{name.replace('-', '') if pick.random() < 0.12 else name}.v1.{pick.randrange(9)}.0"
        self._label = {f"operators.coreos.com/{name}.{self.namespace}": ""}
        self._owned = build.owned(self.csv_name, self.namespace) | self._label
        self._account = f"{self.namespace}/{name}-controller"
        self.crds = [self._crd(kind) for kind in ("Unit", "Pool", "Quota", "Report")[: pick.randint(1, 4)]]
        self.resources = [self._resource()] if fate != "namespace-deleted" and pick.random() < 0.15 else []
        self.shipped = self._shipped(pick)
        self.generated = self._generated()
        self.csv = self._csv()
        self.subscription = build.subscription(name, self.namespace, self.csv_name)
        self.subscription["spec"] |= {"source": "community", "sourceNamespace": "olm"}
        self.bundle_kept = pick.random() >= 0.1
        self.bundle = build.bundle(
            name,
            [
                *self.shipped,
                *({key: crd[key] for key in ("apiVersion", "kind", "metadata")} for crd in self.crds),
            ],
            csv=self.csv_name,
            creationTimestamp=_UNPACKED,
            ownerReferences=[build.reference(_CATALOG)],
        )
        self._stamp_shipped()
        self.operator = build.obj("operators.coreos.com/v1", "Operator", f"{name}.{self.namespace}", spec={})
        self._api_roles = [role for crd in self.crds for role in self._roles_of(crd)]
        self._home = [
            build.namespace(self.namespace),
            build.account("default", self.namespace),
            build.obj("operators.coreos.com/v1", "OperatorGroup", "group", self.namespace, spec={}),
        ]
        self._running = self._owned_by_csv()

    def _crd(self, kind):
        return build.crd(kind, f"{self.name}.example.com")

    def _resource(self):
        spec = self.crds[0]["spec"]
        return build.obj(f"{spec['group']}/v1", spec["names"]["kind"], self.name, "default", spec={})

    def _shipped(self, pick):
        roles = [
            build.role(f"{self.name}-{crd['spec']['names']['plural']}-{role}", _rules_on(crd, _VERBS[verbs]))
            for crd in self.crds
            for role, verbs in (("editor", "edit"), ("viewer", "view"))
            if pick.random() < 0.4
        ]
        metrics = [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
        return [
            *roles,
            *([build.role(f"{self.name}-metrics-reader", metrics)] if pick.random() < 0.6 else []),
        ]

    def _stamp_shipped(self):
        """What OLM adds to a bundle's objects as it installs them."""
        for role in _written_by("catalog", *self.shipped):
            role["metadata"]["labels"] = dict(build.MANAGED)
        for crd in _written_by("catalog", *self.crds):
            alongside = {"operatorframework.io/installed-alongside-0": f"{self.namespace}/{self.csv_name}"}
            crd["metadata"] |= {"labels": build.MANAGED | self._label, "annotations": alongside}

    def _generated(self):
        name = f"{self.csv_name}-controller"
        rules = [*build.READ_SECRETS, *(rule for crd in self.crds for rule in _rules_on(crd, ["*"]))]
        return _written_by(
            "catalog",
            build.role(name, rules, labels=self._owned),
            build.binding(name, name, self._account, labels=self._owned),
        )

    def _csv(self):
        owned = [{"name": crd["metadata"]["name"], "kind": crd["spec"]["names"]["kind"]} for crd in self.crds]
        return build.csv(
            self.csv_name,
            self.namespace,
            f"{self.name}-controller",
            {"customresourcedefinitions": {"owned": owned}},
            labels=build.MANAGED | self._label,
            status={"phase": "Succeeded"},
        )

    def _roles_of(self, crd):
        owner = build.reference(crd) | {"kind": "customresourcedefinition"}
        for level, verbs in (*_VERBS.items(), ("crdview", ["get"])):
            target = level.removeprefix("crd")
            labels = build.MANAGED | {
                f"olm.opgroup.permissions/aggregate-to-0-{target}": "true",
                f"rbac.authorization.k8s.io/aggregate-to-{target}": "true",
            }
            name = f"{crd['metadata']['name']}-v1-{level}"
            yield build.role(name, _rules_on(crd, verbs), labels=labels, ownerReferences=[owner])

    def _owned_by_csv(self):
        name, owner = f"{self.name}-controller", {"ownerReferences": [build.reference(self.csv)]}
        marks = owner | {"labels": build.MANAGED | self._label}
        return [
            self.csv,
            build.account(name, self.namespace, **marks),
            build.service(f"{name}-metrics", self.namespace, **marks),
            build.role(name, namespace=self.namespace, **marks),
            build.binding(name, name, self._account, namespace=self.namespace, role_kind="Role", **marks),
            build.deployment(name, name, self.namespace, labels=self._owned, **owner),
        ]

    @property
    def _lasting(self):
        return [*self.crds, *self._api_roles, *self.resources, *self.shipped, self.operator]

    def before(self):
        return [*self._home, *self._lasting, self.bundle, *self.generated, *self._running, self.subscription]

    def after(self):
        return [
            *(self._home if self.fate != "namespace-deleted" else ()),
            *self._lasting,
            *([self.bundle] if self.bundle_kept else ()),
            *(self.generated if self.fate in (*RUNNING, "forced") else ()),
            *(self._running if self.fate in RUNNING else ()),
            *([self.subscription] if self.fate == "running" else ()),
        ]

    def left(self):
        """What OLM installed, and nothing removes once the package is gone."""
        return [*self.crds, *self.shipped, self.operator, *(self.generated if self.fate == "forced" else ())]

    def orphans(self):
        """Without its bundle, nothing proves whose a shipped role is."""
        return [
            *(self.shipped if self.bundle_kept else ()),
            *(self.generated if self.fate == "forced" else ()),
        ]


@dataclass
class Aged:
    packages: list[Package]
    platform: list[dict] = field(
        default_factory=lambda: [
            *build.base("olm", "default", "kube-system"),
            build.account("default", "default"),
            _CATALOG,
        ]
    )

    @property
    def gone(self):
        return [package for package in self.packages if package.fate not in RUNNING]

    def before(self):
        return [*self.platform, *(obj for package in self.packages for obj in package.before())]

    def after(self):
        return [*self.platform, *(obj for package in self.packages for obj in package.after())]

    def orphans(self):
        return build.names(obj for package in self.gone for obj in package.orphans())


def cluster(size=60, seed=1):
    """The same names and fates for the same arguments."""
    pick = random.Random(seed)
    pairs = [f"{first}-{second}" for first, second in itertools.product(_FIRST, _SECOND)]
    pick.shuffle(pairs)
    names = (f"{pair}{round_ or ''}" for round_ in itertools.count() for pair in pairs)
    fates = [fate for fate, share in FATES.items() for _ in range(share)]
    pick.shuffle(fates)
    chosen = zip(itertools.islice(names, size), itertools.cycle(fates), strict=False)
    return Aged([Package(name, fate, pick) for name, fate in chosen])
