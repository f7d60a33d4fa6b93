"""Generated clusters, as plain objects. Names come from small pools, so that things collide."""

from typing import NamedTuple

from hypothesis import strategies as st

from tests.support import build
from tests.support.cases import name_of

NAMESPACES = ("ops", "dev")
ACCOUNTS = ("a", "b", "c")
ROLES = ("r", "s", "t")
# The last two are of the package alpha too, which only a label or a Subscription can tell.
CSVS = ("alpha.v1.0.0", "alpha.v2.0.0", "beta.v1.0.0", "renamed.v1.0.0", "other-name.v2.0.0")
PACKAGE_OF = dict(zip(CSVS, ("alpha", "alpha", "beta", "alpha", "alpha"), strict=True))
EXTENSIONS = ("alpha", "gamma")
WIDGETS = build.crd("Widget", "example.com")
OLM_CRDS = [
    *(
        build.crd(kind, "operators.coreos.com")
        for kind in ("ClusterServiceVersion", "OperatorGroup", "Subscription", "InstallPlan")
    ),
    *build.olm_v1(),
]
_RULES = [
    {"apiGroups": [""], "resources": resources, "verbs": verbs}
    for resources in (["pods"], ["secrets"], ["pods", "secrets"], ["*"])
    for verbs in (["get"], ["get", "list"], ["*"])
] + [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": ["one"]}]
_SELECTORS = (
    {"matchLabels": {"tier": "one"}},
    {"matchLabels": {"tier": "two"}},
    {"matchExpressions": [{"key": "tier", "operator": "Exists"}]},
    {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["one"]}]},
)
_PEOPLE = ("User:u", "Group:g", "Group:system:serviceaccounts:ops", "User:system:serviceaccount:ops:a")
_WORKLOADS = {
    "Pod": "v1",
    "ReplicationController": "v1",
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "Job": "batch/v1",
    "CronJob": "batch/v1",
    "DeploymentConfig": "apps.openshift.io/v1",
}


class World(NamedTuple):
    objects: list
    # By UID, the (namespace, name) of each CSV that the worker saw install the object.
    ledger: dict

    def plus(self, obj):
        return self._replace(objects=_distinct([*self.objects, obj]))

    def minus(self, names):
        return self._replace(objects=[obj for obj in self.objects if name_of(obj) not in names])

    def __repr__(self):
        shown = self.objects[len(OLM_CRDS) :]
        return "\n".join(map(str, ["", *shown, f"ledger: {self.ledger}"]))

    def _repr_pretty_(self, printer, _):
        printer.text(repr(self))


def _distinct(objects):
    """The first of each name. Its name is its UID, so that examples repeat and references can collide."""
    first = {}
    for obj in objects:
        first.setdefault(name_of(obj), obj | {"metadata": obj["metadata"] | {"uid": name_of(obj)}})
    return list(first.values())


class Maker:
    """Each public method makes a few objects that belong together."""

    def __init__(self, dice):
        self.dice = dice
        self.pick = dice.choice

    def _sometimes(self, one_in):
        return self.dice.randrange(one_in) == one_in - 1

    def _rules(self):
        return [self.pick(_RULES) for _ in range(self.pick((1, 2)))]

    def _csv_labels(self, csv, namespace):
        package = {f"operators.coreos.com/{PACKAGE_OF[csv]}.{namespace}": ""} if self._sometimes(3) else {}
        return build.owned(csv, namespace) | package

    def _marks(self):
        csv, namespace = self.pick(CSVS), self.pick(NAMESPACES)
        reference = {"apiVersion": build.V0, "kind": "ClusterServiceVersion", "name": csv}
        full = {"labels": self._csv_labels(csv, namespace)}
        return self.pick(
            (
                {},
                full,
                full,
                full,
                {"labels": build.MANAGED},
                {"labels": build.MANAGED | {"olm.owner": csv}},
                {"labels": build.owned("group", namespace, "OperatorGroup")},
                {"labels": build.extension_owned(self.pick(EXTENSIONS))},
                {"labels": {"olm.owner": csv, "olm.owner.namespace": namespace}},
                {"labels": full["labels"] | {"olm-gc/keep": "true"}},
                {"ownerReferences": [reference | {"uid": f"ClusterServiceVersion/{namespace}/{csv}"}]},
            )
        )

    def _subject(self):
        if self._sometimes(5):
            return self.pick(_PEOPLE)
        return f"{self.pick(NAMESPACES)}/{self.pick(ACCOUNTS)}"

    def _pair(self, name, account, marks, rules):
        namespace = self.pick((None, None, *NAMESPACES))
        local = namespace and not self._sometimes(3)
        subjects = [account, self._subject()] if self._sometimes(6) else [account]
        kind = "Role" if local else "ClusterRole"
        return [
            build.role(name, rules, namespace if local else None, **marks),
            build.binding(name, name, *subjects, namespace=namespace, role_kind=kind, **marks),
        ]

    def _csv(self, name, namespace, account):
        labels = {f"operators.coreos.com/{PACKAGE_OF[name]}.{namespace}": ""} if self._sometimes(2) else {}
        ending = {"deletionTimestamp": build.CREATED} if self._sometimes(8) else {}
        older = {"replaces": CSVS[CSVS.index(name) - 1]} if ".v2" in name and not self._sometimes(4) else {}
        return build.csv(name, namespace, account, older, labels=labels, **ending)

    def grant(self):
        namespace, account = self.pick(NAMESPACES), self.pick(ACCOUNTS)
        marks = {"labels": self._csv_labels(self.pick(CSVS), namespace)}
        pair = self._pair(self.pick(ROLES), f"{namespace}/{account}", marks, self._rules())
        running = (
            [build.deployment("left", "other", self.pick(NAMESPACES), **marks)] if self._sometimes(6) else []
        )
        return [*pair, build.account(account, namespace, **self.pick(({}, marks))), *running]

    def upgrade(self):
        namespace, account, rules = self.pick(NAMESPACES), self.pick(ACCOUNTS), self._rules()
        old, new = self.pick((CSVS[:2], CSVS[:2], CSVS[3:]))
        made = [self._csv(new, namespace, self.pick((account, account, None)))]
        for csv, own in ((old, rules), (new, self.pick((rules, self._rules())))):
            made += self._pair(
                csv, f"{namespace}/{account}", {"labels": self._csv_labels(csv, namespace)}, own
            )
        running = [build.deployment("upgraded", account, namespace)] if self._sometimes(2) else []
        return made + running

    def role(self):
        marks = self._marks()
        marks["labels"] = marks.get("labels", {}) | self.pick(({}, {"tier": "one"}, {"tier": "two"}))
        if self._sometimes(3):
            rule = {"clusterRoleSelectors": [self.pick(_SELECTORS)]}
            return [build.role(self.pick(ROLES), [], aggregationRule=rule, **marks)]
        return [build.role(self.pick(ROLES), self._rules(), self.pick((None, None, *NAMESPACES)), **marks)]

    def aggregation(self):
        rule = {"clusterRoleSelectors": [self.pick(_SELECTORS)]}
        part = self._marks()
        part["labels"] = part.get("labels", {}) | {"tier": self.pick(("one", "two"))}
        return [
            build.role("whole", [], aggregationRule=rule, **self._marks()),
            build.binding("whole", "whole", self._subject(), **self._marks()),
            build.role(self.pick(ROLES), self._rules(), **part),
        ]

    def binding(self, **marks):
        namespace = self.pick((None, *NAMESPACES))
        kind = self.pick(("ClusterRole", "Role")) if namespace else "ClusterRole"
        name, role = self.pick((*ROLES, "x")), self.pick((*ROLES, CSVS[0], "widgets.example.com-v1-view"))
        subjects = [self._subject() for _ in range(self.pick((1, 2)))]
        marks = marks or self._marks()
        return [build.binding(name, role, *subjects, namespace=namespace, role_kind=kind, **marks)]

    def account(self):
        return [build.account(self.pick((*ACCOUNTS, "default")), self.pick(NAMESPACES), **self._marks())]

    def api_role(self):
        labels = {"olm.opgroup.permissions/aggregate-to-1-view": "true", "tier": "one"}
        rules = [{"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get"]}]
        role = build.role("widgets.example.com-v1-view", rules, labels=labels)
        return [role, WIDGETS] if self._sometimes(2) else [role]

    def auth_reader(self):
        reader = build.binding(
            "controller-service-auth-reader",
            "extension-apiserver-authentication-reader",
            self._subject(),
            namespace="kube-system",
            role_kind="Role",
            labels=build.MANAGED,
        )
        return [reader]

    def backend(self):
        hook = build.webhook("hook", "controller-service", **self._marks())
        service = build.service("controller-service", self.pick(NAMESPACES))
        return [self.pick((hook, service, build.priority_class("high", **self._marks())))]

    def workload(self):
        kind, account = self.pick(tuple(_WORKLOADS)), self.pick((*ACCOUNTS, None))
        spec = {self.pick(("serviceAccountName", "serviceAccount")): account} if account else {}
        spec |= {"priorityClassName": "high"} if self._sometimes(4) else {}
        spec = spec if kind == "Pod" else {"replicas": 0, "template": {"spec": spec}}
        spec = {"suspend": True, "jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
        marks = self._marks() if self._sometimes(2) else {}
        return [build.obj(_WORKLOADS[kind], kind, "w", self.pick(NAMESPACES), spec=spec, **marks)]

    def owner(self):
        namespace, account = self.pick(NAMESPACES), self.pick((None, *ACCOUNTS))
        csv = self._csv(self.pick(CSVS), namespace, account)
        group = build.obj("operators.coreos.com/v1", "OperatorGroup", "group", namespace)
        return [self.pick((csv, csv, csv, group, build.extension(self.pick(EXTENSIONS), account)))]

    def copied_csv(self):
        marks = self.pick(
            (
                {"labels": {"olm.copiedFrom": "elsewhere"}},
                {"status": {"reason": "Copied"}},
                {"annotations": {"olm.operatorNamespace": "elsewhere"}},
            )
        )
        return [build.csv(self.pick(CSVS), self.pick(NAMESPACES), self.pick(ACCOUNTS), **marks)]

    def subscription(self):
        csv = self.pick(CSVS)
        return [build.subscription(PACKAGE_OF[csv], self.pick(NAMESPACES), self.pick((csv, None)))]

    def install_plan(self):
        listed = self.pick((build.role, build.account))(self.pick((*ROLES, *ACCOUNTS)), labels=build.MANAGED)
        approved, phase = not self._sometimes(5), self.pick(("Complete", "Complete", "Installing"))
        step = "Unknown" if self._sometimes(5) else "Created"
        return [
            build.install_plan(self.pick(CSVS), [listed], self.pick(NAMESPACES), approved, phase, step),
            listed,
        ]

    def bundled(self):
        """An install, running or not, whose bundle ships names that other packages ship too."""
        csv, namespace, name = self.pick(CSVS), self.pick(NAMESPACES), self.pick(("shared", "common"))
        marks = {"labels": build.MANAGED | self.pick(({}, {}, {"olm.owner": self.pick(CSVS)}))}
        shipped = [build.role(name, self._rules(), **marks), build.account(name, namespace, **marks)]
        if self._sometimes(2):
            shipped.append(build.binding(name, name, self._subject(), **marks))
        late = {"creationTimestamp": "2026-06-01T00:00:00Z"} if self._sometimes(6) else {}
        bundle = build.bundle(
            PACKAGE_OF[csv], shipped, csv=csv, namespace=self.pick(("olm", "olm", "dev")), **late
        )
        running = [self._csv(csv, namespace, None)] if self._sometimes(2) else []
        # With no bundle, a running CSV is unaccounted for.
        return [*shipped, *running, *([] if self._sometimes(4) else [bundle])]

    def token(self):
        return [build.token("by-hand", self.pick(ACCOUNTS), self.pick(NAMESPACES))]

    def user(self):
        if self._sometimes(2):
            return self.workload()
        return self.binding(labels={})


_PARTS = (
    [getattr(Maker, name) for name in vars(Maker) if not name.startswith("_")]
    + [Maker.grant] * 3
    + [Maker.bundled] * 3
)


def world_of(*objects):
    return World(_distinct([*OLM_CRDS, *objects]), {})


def _world(parts, ledger):
    objects = world_of(*(obj for part in parts for obj in part)).objects
    managed = [obj for obj in objects if "olm.managed" in obj["metadata"].get("labels", {})]
    known = {name_of(managed[index % len(managed)]): [csv] for index, csv in ledger if managed}
    return World(objects, known)


def _made(*methods):
    """One draw seeds a whole part, which is quick, and a failing cluster still shrinks part by part."""
    return st.builds(
        lambda method, dice: method(Maker(dice)), st.sampled_from(methods), st.randoms(use_true_random=True)
    )


_installs = st.tuples(st.sampled_from(NAMESPACES), st.sampled_from(CSVS))
worlds = st.builds(
    _world,
    st.lists(_made(*_PARTS), min_size=3, max_size=20),
    st.lists(st.tuples(st.integers(0, 9), _installs), max_size=2),
)
owners = _made(Maker.owner).map(lambda made: made[0])
users = _made(Maker.user).map(lambda made: made[0])
