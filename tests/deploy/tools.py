"""Running helm and kubectl, and reading what they render."""

import json
import subprocess

import yaml

from deploy import render
from olm_gc.model.policy import CATALOG_NAMESPACES
from tests.support.process import environment

EVERY_OPTION = {
    "mode": "reap",
    "cronJob": {"enabled": True, "backupClaim": "backups", "timeZone": "Etc/UTC"},
    **{
        option: {"enabled": True}
        for option in ("serviceMonitor", "prometheusRule", "grafanaDashboard", "networkPolicy")
    },
}
SWEEPS_ONLY = {"mode": "reap", "worker": {"enabled": False}, "cronJob": EVERY_OPTION["cronJob"]}


class Tools:
    def __init__(self, home, kubectl, kubeconfig):
        self._home = home
        self._kubectl = kubectl
        inherited = environment(home, kubeconfig, HOME=str(home))
        self._env = {name: value for name, value in inherited.items() if not name.startswith("HELM_")}

    def _run(self, *command, stdin="", check=True):
        done = subprocess.run(command, input=stdin, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def kubectl(self, *args, **options):
        return self._run(self._kubectl, *args, **options)

    def helm(self, *args, **options):
        return self._run(render.helm(), *args, **options)

    def chart(self, verb, values, *args, release="olm-gc", namespace="olm-gc", **options):
        args = (verb, release, render.CHART, f"--namespace={namespace}", "--values=-", *args)
        return self.helm(*args, stdin=json.dumps(values), **options)

    def rendered(self, values, *args, **options):
        return by_kind(self.chart("template", values, *args, **options).stdout)

    def apply(self, mode):
        """With the right to read bundles in both catalog namespaces."""
        self.kubectl("apply", "-f", render.DEPLOY / "namespace.yaml")
        for name in CATALOG_NAMESPACES:
            self.kubectl("create", "namespace", name, check=False)
            self.kubectl("apply", "-f", render.DEPLOY / f"site/bundles-in-{name}.yaml")
        return self.kubectl("apply", "--warnings-as-errors", "-k", render.DEPLOY / mode)


def documents(text):
    return [obj for obj in yaml.safe_load_all(text) if obj]


def by_kind(text):
    """Without the Roles and bindings in catalog namespaces, every kind comes once."""
    objects = [obj for obj in documents(text) if not obj["metadata"]["name"].endswith("-bundles")]
    found = {obj["kind"]: obj for obj in objects}
    assert len(found) == len(objects)
    return found


def manifests(mode):
    files = (render.DEPLOY / "namespace.yaml", render.DEPLOY / mode / "olm-gc.yaml")
    return by_kind("".join(file.read_text() for file in files))


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]


def container_of(workload):
    (container,) = pod_of(workload)["spec"]["containers"]
    return container


def as_pod(cluster, workload):
    """A workload's own arguments, and the options that give a process its variables and its token."""
    container, namespace = container_of(workload), workload["metadata"]["namespace"]
    token = cluster.token(pod_of(workload)["spec"]["serviceAccountName"], namespace)
    kubeconfig = cluster.plane.write_kubeconfig(cluster.plane.folder / "pod", {"token": token})
    variables = {variable["name"]: variable["value"] for variable in container.get("env", ())}
    return container["args"], {"kubeconfig": kubeconfig, "env": variables}


def start_worker(cluster, cli, deployment, *later):
    """`cli.worker` ends the arguments with a --listen on loopback, which outranks the Deployment's."""
    (command, *args), options = as_pod(cluster, deployment)
    assert command == "run"
    return cli.worker(*args, "--grace=0s", *later, **options)
