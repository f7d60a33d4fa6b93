"""An install, a reap and a purge on older servers. `make older` sets OLDER_KUBERNETES to their versions."""

import os

import pytest

from deploy import render
from olm_gc.model import kinds
from tests.deploy.tools import Tools, start_worker
from tests.support import build, cases
from tests.support.cluster import audited_cluster

CASE = "finalizer-removed"


@pytest.fixture(params=os.environ.get("OLDER_KUBERNETES", "").split())
def cluster(request, tmp_path_factory):
    with audited_cluster(tmp_path_factory.mktemp("control-plane"), request.param) as older:
        assert older.client.request("GET", "/version")["gitVersion"].startswith(f"v{request.param}.")
        yield older


def test_the_chart_installs_the_worker_reaps_and_a_purge_takes_the_rest(cluster, cli, kubectl):
    tools = Tools(cli.home, kubectl, cluster.kubeconfig)
    crd = build.package_crd("Relic", "relic")
    cluster.load([*cases.objects(CASE, "before"), crd])
    cluster.start_controllers()
    assert "unknown field" not in tools.apply("report").stderr
    tools.kubectl("delete", "-k", render.DEPLOY / "report")
    installed = tools.chart("install", {"mode": "reap"})
    assert "unknown field" not in installed.stderr
    assert "No admission policy" in installed.stdout
    (deployment,) = cluster.list(kinds.DEPLOYMENT, "olm-gc")
    worker = start_worker(cluster, cli, deployment, "--grace=2s", "--resync=2s").leading()

    cluster.change(CASE)

    wanted = set(cases.expected(CASE)["orphansWhenTracked"])
    worker.until(lambda: not wanted & cluster.names())
    assert (worker.metric("permission_missing"), worker.metric("complete")) == (0, 1)
    assert cli("status", "-o", "json").json["admissionPolicy"] == "not-served"
    assert worker.stop() == 0

    purged = cli("purge", "relic", "--yes")
    assert purged.returncode == 0, purged.text
    assert not cluster.client.get(crd)
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert cluster.client.get(crd)
