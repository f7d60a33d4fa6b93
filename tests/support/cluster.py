"""A real API server that tests take turns on."""

import json
import time
from contextlib import ExitStack, contextmanager, suppress

from olm_gc.demo import loader, programs
from olm_gc.demo.client import Client, RequestError
from olm_gc.demo.control_plane import ControlPlane
from olm_gc.judge.needs import permissions
from olm_gc.model import kinds
from tests.support import build, cases, store

STATE = "olm-gc"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}
_UNTHROTTLED = ("--kube-api-qps=500", "--kube-api-burst=500")
_COLLECTED = [kind for kind in kinds.COLLECTED if kind.built_in]


def wait_for(condition, seconds=60, message=None):
    """Poll until `condition()` is true, and return it. The limit only keeps a failure from hanging."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, message() if message else "the condition never held"
        time.sleep(pause)
        # What comes at once is seen at once, and a long wait costs little.
        pause = min(pause * 1.4, 0.4)
    return result


def rules_for(needs, without=()):
    """RBAC rules for these needs, less some (verb, resource) pairs."""
    return [
        {"apiGroups": [need.kind.group], "resources": [need.kind.plural], "verbs": [need.verb]}
        for need in needs
        if (need.verb, need.kind.plural) not in without
    ]


@contextmanager
def audited_cluster(folder, version=None, controller_flags=()):
    older = dict.fromkeys(("kube-apiserver", "kube-controller-manager"), f"kubernetes-server={version}")
    packages = programs.CONTROL_PLANE | (older if version else {})
    (folder / "policy.json").write_text(json.dumps(AUDIT_POLICY))
    audit = {"policy-file": folder / "policy.json", "log-path": folder / "audit.log", "log-maxsize": 100_000}
    flags = [f"--audit-{name}={value}" for name, value in audit.items()]
    with ControlPlane(folder, programs.find(packages), flags) as plane:
        plane.start()
        yield Cluster(plane, controller_flags)


class Shared:
    """A cluster for one test after another. It is replaced if a test leaves a program stopped or changed."""

    def __init__(self, new_folder):
        self._new_folder = new_folder
        self._stack = ExitStack()
        self._cluster = self._programs = None

    def _running(self):
        return [process.args for process in self._cluster.plane.processes.values() if process.poll() is None]

    @contextmanager
    def turn(self, *, crds):
        if self._cluster and self._running() == self._programs:
            self._cluster.wipe(crds=crds)
        else:
            self.close()
            self._cluster = self._stack.enter_context(audited_cluster(self._new_folder(), None, _UNTHROTTLED))
            self._programs = self._running()
        yield self._cluster
        self._cluster.stop_controllers()

    def close(self):
        self._stack.close()


class _Client(Client):
    """Completes deletions with orphan propagation as it meets them, where no controller runs to do so."""

    controllers = False

    def finishes(self, obj):
        metadata = obj["metadata"]
        waiting = metadata.get("deletionTimestamp") and metadata.get("finalizers") == ["orphan"]
        if self.controllers or not waiting or obj["kind"] not in cases.COLLECTED:
            return False
        with suppress(RequestError):
            self.patch(obj, {"metadata": {"uid": metadata["uid"], "finalizers": None}})
        return True

    def get(self, obj):
        found = super().get(obj)
        return None if found and self.finishes(found) else found

    def create(self, obj):
        try:
            return super().create(obj)
        except RequestError as error:
            if error.code != 409 or self.get(obj):
                raise
        return super().create(obj)


class Cluster:
    def __init__(self, plane, controller_flags=()):
        self.plane = plane
        self._controller_flags = controller_flags
        self.kubeconfig = plane.kubeconfig
        self.client = _Client(plane.port, plane.authority, plane.token)
        self.uids = {}
        self._store = store.Store(plane)

    def list(self, kind, namespace=None):
        version = f"{kind.group}/v1".lstrip("/")
        scope = f"/namespaces/{namespace}" if namespace else ""
        return self._items(
            f"/{'apis' if kind.group else 'api'}/{version}{scope}/{kind.plural}", version, kind.name
        )

    def _items(self, path, version, kind):
        items = self.client.request("GET", path)["items"]
        typed = ({"apiVersion": version, "kind": kind} | item for item in items)
        return [obj for obj in typed if not self.client.finishes(obj)]

    def _all(self, among):
        return [obj for kind in among for obj in self.list(kind)]

    def names(self):
        """Every object of a collected kind, but for the APIServices that the server keeps for CRDs."""
        return {cases.name_of(obj) for obj in self._all(_COLLECTED) if not _is_automatic(obj)}

    def add(self, *objects):
        loader.load(self.client, objects, self.uids)

    def load(self, objects):
        """Make these the cluster's objects. CRDs are slow to make, so those that are wanted again stay."""
        wanted = {_definition(obj) for obj in objects if obj["kind"] == kinds.CRD.name}
        self.remove(*(crd for crd in self.list(kinds.CRD) if _definition(crd) not in wanted))
        self.add(build.namespace(STATE), *objects)

    def load_case(self, case, which="after"):
        self.load(cases.objects(case, which))

    def remove(self, *objects):
        """Delete by force, as no controller runs to honour a finalizer."""
        for obj in objects:
            with suppress(RequestError):
                left = self.client.delete(obj)
                if obj["kind"] == "Namespace":
                    self.client.request("PUT", f"{self.client.path(obj)}/finalize", left | {"spec": {}})
                elif obj["kind"] == "CustomResourceDefinition":
                    self.remove(*self._instances(obj))
                elif left.get("metadata", {}).get("finalizers"):
                    self.client.patch(obj, {"metadata": {"finalizers": None}})
        for crd in (obj for obj in objects if obj["kind"] == "CustomResourceDefinition"):
            wait_for(lambda crd=crd: not (self.client.get(crd) or self._discovered(crd["spec"])))
            # A later CRD of that name may have another scope.
            self.client._resources.clear()

    def _discovered(self, spec):
        with suppress(RequestError):
            served = self.client.request("GET", f"/apis/{spec['group']}/{spec['versions'][0]['name']}")[
                "resources"
            ]
            return any(resource["name"] == spec["names"]["plural"] for resource in served)
        return False

    def _instances(self, crd):
        spec = crd["spec"]
        version = f"{spec['group']}/{spec['versions'][0]['name']}"
        return self._items(f"/apis/{version}/{spec['names']['plural']}", version, spec["names"]["kind"])

    def wipe(self, *, crds=False):
        """Make it as new, but for the CRDs, which are slow to make. With `crds`, only OLM's stay."""
        self.client.close()
        self.uids.clear()
        self._store.reset(keep=store.CRDS)
        found = self.list(kinds.CRD)
        # The server is still at work on these, and would hold up a later CRD of the same name.
        self.remove(*(crd for crd in found if crd["metadata"].get("deletionTimestamp")))
        olms = [crd for crd in found if crd["spec"]["group"] == kinds.OLM_V0]
        if crds and (others := [crd for crd in found if crd not in olms]):
            self._store.reset(keep=tuple(store.CRDS + crd["metadata"]["name"] for crd in olms))
            wait_for(lambda: not any(self._discovered(crd["spec"]) for crd in others))
        self.client._resources.clear()

    def change(self, case):
        """Take a loaded `before.json` to its `after.json`: what is new comes first, then what goes."""
        before = {cases.name_of(obj): obj for obj in cases.objects(case, "before")}
        after = {cases.name_of(obj): obj for obj in cases.objects(case)}
        self.add(*(obj for name, obj in after.items() if name not in before))
        gone = [obj for name, obj in before.items() if name not in after]
        self.remove(*(obj for obj in gone if obj["kind"] == "CustomResourceDefinition"))
        for name in before.keys() & after.keys():
            self._update(before[name], after[name])
        self.remove(*sorted(gone, key=lambda obj: obj["kind"] == "Namespace"))

    def _update(self, old, new):
        if old == new or old["kind"] in ("CustomResourceDefinition", "Service"):
            return
        if old["metadata"]["uid"] != new["metadata"]["uid"]:
            self.remove(old)
            self.add(new)
            return
        fresh, stored = loader.creatable(new, self.uids), self.client.get(new)["metadata"]
        fresh["metadata"] |= {key: stored[key] for key in ("uid", "resourceVersion")}
        self.client.request("PUT", self.client.path(new), fresh)
        if new["metadata"].get("deletionTimestamp"):
            self.client.delete(new)

    def start_controllers(self, *more):
        """The collector and the token controller, and `more`: flags, or controllers such as "namespace".

        Call it after `load`: the collector takes up to 30 s to notice a CRD that comes later.
        """
        flags = (word if word.startswith("-") else f"--controllers={word}" for word in more)
        self.plane.start_controller_manager(*self._controller_flags, *flags)
        self.client.controllers = True
        self.plane.wait_for_collector()

    def stop_controllers(self):
        if "kube-controller-manager" in self.plane.processes:
            self.plane.kill("kube-controller-manager")
        self.client.controllers = False

    def token(self, account, namespace=STATE):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.client.request("POST", path, {"spec": {}})["status"]["token"]

    def restricted(self, *without, needs=permissions.TO_REAP):
        """A kubeconfig with what olm-gc needs, less some (verb, resource) pairs. A later call changes it."""
        own = [need for need in needs if need.in_state_namespace]
        roles = [
            build.role("limited", rules_for([need for need in needs if need not in own], without)),
            build.role("limited", rules_for(own, without), STATE),
        ]
        self.add(
            *roles,
            build.account("limited", STATE),
            build.binding("limited", "limited", f"{STATE}/limited"),
            build.binding("limited", "limited", f"{STATE}/limited", namespace=STATE, role_kind="Role"),
        )
        for role in roles:
            self.client.patch(role, {"rules": role["rules"]})
        return self.plane.write_kubeconfig(self.plane.folder / "limited", {"token": self.token("limited")})

    def audit(self):
        """A function that gives olm-gc's requests from now on, as the server's audit log has them."""
        log = self.plane.folder / "audit.log"
        start = log.stat().st_size

        def since():
            with log.open() as file:
                file.seek(start)
                events = [json.loads(line) for line in file if line.endswith("\n") and '"olm-gc/' in line]
            return [event for event in events if event.get("userAgent", "").startswith("olm-gc/")]

        return since


def _is_automatic(obj):
    return "kube-aggregator.kubernetes.io/automanaged" in (obj["metadata"].get("labels") or {})


def _definition(crd):
    """What must be the same for an earlier test's CRD to serve the next. An owner's UID never is."""
    metadata, spec = crd["metadata"], crd["spec"]
    marks = (metadata.get(key) or None for key in ("labels", "annotations", "finalizers", "ownerReferences"))
    versions = [(version["name"], version.get("subresources") or None) for version in spec["versions"]]
    converted = "webhook" in spec.get("conversion", {})
    return json.dumps([metadata["name"], spec["scope"], *marks, versions, converted], sort_keys=True)
