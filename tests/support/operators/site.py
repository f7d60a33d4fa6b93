"""A cluster with packages installed, their operator running, and Kubernetes' garbage collector."""

import subprocess
import sys
from pathlib import Path

from olm_gc.model import kinds
from tests.support import cases
from tests.support.cluster import wait_for
from tests.support.operators import packages
from tests.support.operators.olm import Olm

_ROOT = Path(__file__).parents[3]
_CONTROLLERS = "persistentvolumeclaim-protection-controller,namespace,endpoint,endpointslice"
_WORKLOADS = [kind for kind in kinds.WORKLOADS if kind.name in ("Deployment", "StatefulSet")]


class Operators:
    def __init__(self, cluster):
        self.cluster = cluster
        self.olm = None
        self._process = None

    def install(self, *installed, recordings=(), controller=True, controllers=()):
        """Once for each cluster, since the garbage collector is slow to notice later CRDs."""
        objects = [obj for package in installed for obj in package.objects]
        self.cluster.load(packages.platform(*recordings))
        # An extension must exist before the CRDs that it owns.
        self.cluster.add(*(obj for obj in objects if obj["kind"] in ("ClusterExtension", "ClusterObjectSet")))
        self.cluster.add(*objects)
        for package in installed:
            self.set_ready(package, 1)
        if controller:
            self._start(sorted({package.name for package in installed}))
        self.cluster.start_controllers(f"--controllers={_CONTROLLERS}", *controllers)
        self.olm = Olm(self.cluster.plane)

    def set_ready(self, package, replicas):
        """As the Deployment controller would."""
        status = {
            "observedGeneration": 1,
            "replicas": 1,
            "readyReplicas": replicas,
            "availableReplicas": replicas,
        }
        client = self.cluster.client
        client.request("PATCH", f"{client.path(package.deployment)}/status", {"status": status})

    def _start(self, names):
        plane = self.cluster.plane
        with (plane.folder / "operator.log").open("ab") as log:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "tests.support.operators.controller",
                    str(plane.port),
                    plane.authority,
                    *names,
                ],
                env={"OPERATOR_TOKEN": plane.token},
                cwd=_ROOT,
                stdout=log,
                stderr=log,
            )

    def create(self, *resources):
        """Returns what the operator has made for them, once it has."""
        self.cluster.add(*resources)
        made = [obj for resource in resources for obj in packages.made_for(resource)]
        log = self.cluster.plane.folder / "operator.log"
        wait_for(lambda: all(map(self.cluster.client.get, made)), message=log.read_text)
        return made

    def stop_controller(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def left_of(self, name):
        """Every object with the package's name in its own, but for its unpacked bundle."""
        client = self.cluster.client
        listed = [obj for kind in (kinds.CRD, kinds.SERVICE, *_WORKLOADS) for obj in self.cluster.list(kind)]
        for crd in self.cluster.list(kinds.CRD):
            spec = crd["spec"]
            if spec["group"] in kinds.OLM_VERSIONS:
                path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
                listed += client.request("GET", path)["items"]
        return {found for found in (*self.cluster.names(), *map(cases.name_of, listed)) if name in found}

    def close(self):
        self.stop_controller()
        if self.olm:
            self.olm.close()
