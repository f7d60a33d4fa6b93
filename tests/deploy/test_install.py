"""Installing on a real API server, and running what was installed with its own arguments and token."""

import json

import psutil
import pytest

from deploy import render
from olm_gc.demo.client import RequestError
from olm_gc.model import kinds
from olm_gc.model.policy import CATALOG_NAMESPACES
from tests.deploy.tools import (
    EVERY_OPTION,
    SWEEPS_ONLY,
    as_pod,
    container_of,
    manifests,
    pod_of,
    start_worker,
)
from tests.support import build, cases

CASE = "finalizer-removed"
ORPHANS = set(cases.expected(CASE)["orphans"])


def admit(cluster, workload):
    """Ask for a workload's Pod, as its controller would. Only Pods meet the enforced level."""
    path = f"/api/v1/namespaces/{workload['metadata']['namespace']}/pods?dryRun=All"
    return cluster.client.request("POST", path, pod_of(workload) | {"metadata": {"name": "trial"}})


@pytest.mark.parametrize("mode", render.MODES)
def test_a_variant_applies_with_no_warning_into_a_namespace_that_enforces_restricted(cluster, tools, mode):
    assert not tools.apply(mode).stderr
    deployment = cluster.client.get(manifests(mode)["Deployment"])
    assert admit(cluster, deployment)["kind"] == "Pod"

    del container_of(deployment)["securityContext"]
    with pytest.raises(RequestError, match="violates PodSecurity"):
        admit(cluster, deployment)
    assert "would violate PodSecurity" in tools.kubectl("replace", "-f-", stdin=json.dumps(deployment)).stderr


def test_the_reap_variant_reaps_a_case_whole_and_is_refused_nothing(cluster, cli, tools):
    tools.apply("report")
    tools.apply("reap")
    cluster.load_case(CASE, "before")
    deployment, requests = cluster.client.get(manifests("reap")["Deployment"]), cluster.audit()
    worker = start_worker(cluster, cli, deployment, "--grace=2s", "--resync=2s").leading()
    wanted = set(cases.expected(CASE)["orphansWhenTracked"])

    cluster.change(CASE)

    worker.until(lambda: worker.metric("reaped_total") >= len(wanted) and cluster.list(kinds.EVENT, "olm-gc"))
    assert not wanted & cluster.names()
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = container_of(deployment)[probe]["httpGet"]["path"]
        worker.until(lambda path=path: worker.get(path)[0] == 200)
    listening = [
        connection.laddr
        for connection in psutil.Process(worker.process.pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert listening == [("127.0.0.1", worker.port)], "the last --listen wins"
    assert worker.stop() == 0
    assert {request["user"]["username"] for request in requests()} == {"system:serviceaccount:olm-gc:olm-gc"}
    assert not [request["requestURI"] for request in requests() if request["responseStatus"]["code"] == 403]

    state = cluster.list(kinds.CONFIG_MAP, "olm-gc")
    for configmap in state:
        # Argo CD prunes what has its tracking label or annotation, and Kubernetes what has lost its owner.
        metadata = configmap["metadata"]
        assert "app.kubernetes.io/instance" not in metadata["labels"]
        assert "argocd.argoproj.io/tracking-id" not in metadata.get("annotations", {})
        assert "ownerReferences" not in metadata
    tools.kubectl("delete", "-k", render.DEPLOY / "reap")
    assert "deletionTimestamp" not in cluster.client.get(build.namespace("olm-gc"))["metadata"]
    assert cluster.list(kinds.CONFIG_MAP, "olm-gc") == state
    assert "olm-gc-backup-" in cli("backups").stdout


def test_the_report_variant_reports_and_is_refused_a_delete_even_after_reap(cluster, cli, tools):
    tools.apply("reap")
    tools.apply("report")
    cluster.load_case(CASE)
    before, deployment = cluster.names(), cluster.client.get(manifests("report")["Deployment"])

    worker = start_worker(cluster, cli, deployment).leading()
    worker.until(lambda: worker.metric("leftovers", verdict="orphan") == len(ORPHANS))
    assert (worker.metric("dry_run"), worker.metric("permission_missing")) == (1, 0)
    assert worker.stop() == 0

    container_of(deployment)["args"].remove("--dry-run")
    worker = start_worker(cluster, cli, deployment)
    worker.until(lambda: worker.metric("reap_failures_total", reason="forbidden"))
    assert worker.metric("permission_missing", verb="delete")
    assert cluster.names() == before


def test_helm_installs_every_option_elsewhere_and_the_worker_follows_its_config(cluster, cli, tools):
    where = {"release": "janitor", "namespace": "platform"}
    namespace = manifests("reap")["Namespace"]
    namespace["metadata"]["name"] = "platform"
    monitoring = [build.crd(kind, "monitoring.coreos.com") for kind in ("ServiceMonitor", "PrometheusRule")]
    caches = build.crd("Cache", "example.com", scope="Cluster")
    marked = build.role("cache-reader", labels={"example.com/cache": "gone"})
    cluster.load([*cases.objects(CASE), namespace, *monitoring, caches, marked])
    mark = {
        "name": "cache",
        "delete": True,
        "owner-kind": "Cache.example.com",
        "name-key": "example.com/cache",
    }
    config = {
        "exclude": ["ClusterRole/none", "PriorityClass/widget-*"],
        "marks": [mark],
        "protect": [{"name": "ours", "key": "example.com/ours"}],
        "resync": "1h",
        "breaker-max-deletes": 10_000_000,
        "olm-removed": False,
    }
    rules = [{"apiGroups": ["example.com"], "resources": ["caches"]}]
    values = EVERY_OPTION | {"config": config, "extraReadRules": rules}

    assert not tools.chart("install", values, **where).stderr

    (deployment,), (job,) = (cluster.list(kinds.BY_NAME[k], "platform") for k in ("Deployment", "CronJob"))
    assert admit(cluster, deployment)["kind"] == admit(cluster, job)["kind"] == "Pod"
    before, wanted = cluster.names(), ORPHANS - {"PriorityClass/widget-critical"} | build.names([marked])
    worker = start_worker(cluster, cli, deployment)
    worker.until(lambda: not wanted & cluster.names())
    assert (worker.metric("resync_seconds"), worker.metric("permission_missing")) == (3600, 0)
    assert worker.stop() == 0
    assert before - cluster.names() == wanted
    assert cluster.list(kinds.LEASE, "platform")

    tools.helm("uninstall", "janitor", "--namespace=platform")
    assert "olm-gc-backup-" in cli("backups", "--state-namespace=platform").stdout


@pytest.mark.parametrize(("mode", "deleted"), [("report", set()), ("reap", ORPHANS)])
def test_the_cron_job_sweeps_and_deletes_only_when_reaping(cluster, cli, tools, tmp_path, mode, deleted):
    cluster.load_case(CASE)
    tools.chart("install", SWEEPS_ONLY | {"mode": mode, "config": {"output": "json", "max-deletes": 50}})
    assert not cluster.list(kinds.BY_NAME["Deployment"], "olm-gc")
    (job,), before = cluster.list(kinds.BY_NAME["CronJob"], "olm-gc"), cluster.names()
    assert admit(cluster, job)["kind"] == "Pod"
    args, options = as_pod(cluster, job)

    args = [*args, f"--backup-dir={tmp_path / 'claim'}", "--grace=1ms"]
    assert cli(*args, **options).returncode == 0
    assert cluster.names() == before, "grace starts with the first run"
    swept = cli(*args, **options)

    assert swept.returncode == 0, swept.text
    assert cases.orphans(swept.json) == ORPHANS
    assert before - cluster.names() == deleted
    assert any(tmp_path.glob("claim/*.yaml")) == bool(deleted)


def test_catalog_namespaces_grants_their_config_maps_and_no_others(cluster, cli, tools):
    cluster.load(build.base("catalogs"))
    values = {"catalogNamespaces": ["catalogs"], "listSecrets": True}
    tools.chart("install", values)

    def may_list(namespace):
        account = "--as=system:serviceaccount:olm-gc:olm-gc"
        return not tools.kubectl("get", "configmaps", "-n", namespace, account, check=False).returncode

    assert (may_list("catalogs"), may_list("ops")) == (True, False)
    _, options = as_pod(cluster, cluster.list(kinds.DEPLOYMENT, "olm-gc")[0])
    report = cli.report(**options)
    assert (report["settings"]["catalogNamespaces"], report["complete"]) == (["catalogs"], True)
    assert [warning for warning in report["warnings"] if "storageclasses" not in warning] == []
    refused = tools.chart("upgrade", {"catalogNamespaces": ["missing"]}, check=False)
    assert 'namespaces "missing" not found' in refused.stderr


@pytest.mark.parametrize("catalogs", [(), ("olm",), ("openshift-marketplace",)])
def test_every_way_to_install_applies_cleanly_and_can_read_only_the_catalogs(cluster, tools, catalogs):
    def readable():
        asked = ("get", "configmaps", "--as=system:serviceaccount:olm-gc:olm-gc")
        return {
            name
            for name in ("default", *catalogs)
            if not tools.kubectl(*asked, "-n", name, check=False).returncode
        }

    cluster.load([build.namespace(name) for name in catalogs])
    tools.chart("install", {"mode": "reap"})
    assert readable() == set(catalogs)
    tools.helm("uninstall", "olm-gc", "--namespace=olm-gc")

    for values, expected in (({}, set()), ({"catalogNamespaces": catalogs}, set(catalogs))):
        rendered = tools.chart("template", values).stdout
        tools.kubectl("apply", "--warnings-as-errors", "-f-", stdin=rendered)
        assert readable() == expected
        tools.kubectl("delete", "-f-", stdin=rendered)

    tools.kubectl("apply", "-f", render.DEPLOY / "namespace.yaml")
    tools.kubectl("apply", "--warnings-as-errors", "-k", render.DEPLOY / "report")
    assert all(map(cluster.client.get, manifests("report").values()))
    assert not readable()
    grants = [f"--filename={render.DEPLOY}/site/bundles-in-{name}.yaml" for name in catalogs]
    for grant in grants:
        tools.kubectl("apply", "--warnings-as-errors", grant)
    tools.kubectl("apply", "--warnings-as-errors", "-k", render.DEPLOY / "reap")
    assert readable() == set(catalogs)

    for installed in (*grants, f"--kustomize={render.DEPLOY / 'reap'}"):
        tools.kubectl("delete", installed)
    assert not readable()
    namespaces = {obj["metadata"]["name"]: obj["status"]["phase"] for obj in cluster.list(kinds.NAMESPACE)}
    assert {name: namespaces[name] for name in namespaces.keys() & set(CATALOG_NAMESPACES)} == dict.fromkeys(
        catalogs, "Active"
    )
