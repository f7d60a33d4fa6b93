"""olm-gc killed, the server restarted, events lost and a token rotated."""

import threading
from contextlib import contextmanager

import pytest

from olm_gc.model import kinds
from tests.faults import targets
from tests.support import build
from tests.support.cluster import STATE, wait_for
from tests.support.proxy import Exchange


def kill_at_first_delete(stage, start):
    """Start olm-gc, and kill -9 it while its first DELETE is held back from the server."""
    stage.add_orphans()
    with stage.failing(targets.DELETE, "silence") as struck:
        process = start()
        wait_for(lambda: struck)
        process.kill()
        process.wait()
    assert not stage.deleted


@contextmanager
def server_down(cluster):
    cluster.plane.kill("kube-apiserver")
    try:
        yield
    finally:
        cluster.plane.start_api_server()
        cluster.client.close()


def test_a_sweep_killed_between_backup_and_delete_leaves_a_whole_backup(stage, cli):
    kill_at_first_delete(stage, lambda: cli.start("sweep", "--yes", kubeconfig=stage.proxy.kubeconfig))
    (backup,) = cli.backups.glob("*.yaml")

    assert (cli.sweep().returncode, stage.clean) == (0, True)
    assert cli("restore", backup, "--yes").returncode == 0
    assert not stage.deleted


@pytest.mark.soak
def test_a_worker_killed_between_backup_and_delete_is_followed_by_one_that_finishes(stage, cli, cluster):
    options = {"kubeconfig": stage.proxy.kubeconfig, "env": {"OLM_GC_LEASE_DURATION": "3s"}}
    kill_at_first_delete(stage, lambda: cli.worker(**options).process)
    stored = [obj["metadata"]["name"] for obj in cluster.list(kinds.CONFIG_MAP, STATE)]
    (backup,) = (name for name in stored if name.startswith("olm-gc-backup-"))

    heir = cli.worker(**options)
    heir.until(lambda: stage.clean)

    assert heir.stop() == 0
    assert cli("restore", backup, "--yes").returncode == 0
    assert not stage.deleted


@pytest.mark.soak
def test_a_sweep_whose_server_dies_says_so_and_the_next_one_finishes(stage, cli, cluster):
    stage.add_orphans()
    dead = threading.Event()
    struck = stage.proxy.on(lambda _: dead.wait(60), "delete", times=1)
    process = cli.start("sweep", "--yes", "-o", "json", kubeconfig=stage.proxy.kubeconfig)
    wait_for(lambda: struck)

    with server_down(cluster):
        dead.set()
        result = cli.finish(process)

    assert result.returncode == 1
    assert result.json["problems"]
    assert not stage.deleted
    wait_for(lambda: cli.sweep().returncode == 0)
    assert stage.clean


def test_the_worker_outlives_a_restart_of_the_server(stage, cli, cluster):
    csv = stage.install()
    worker = cli.worker(kubeconfig=stage.proxy.kubeconfig).leading()

    with server_down(cluster):
        worker.until(lambda: worker.get("/readyz")[0] == 503)
        # A cut watch makes it unready at once; only its next request goes unanswered.
        worker.until(lambda: worker.metric("api_requests_total", code="0"))
    cluster.remove(csv)

    worker.until(lambda: stage.clean)
    assert worker.leading().stop() == 0


def test_an_uninstall_that_a_watch_lost_is_found_after_its_410(stage, cli, proxy):
    csv = stage.install()
    worker = cli.worker(kubeconfig=proxy.kubeconfig).leading()
    proxy.muted = True
    stage.cluster.remove(csv)

    proxy.end_watches(Exchange.expire)
    proxy.muted = False

    worker.until(lambda: stage.clean)
    assert worker.stop() == 0


def test_an_owner_whose_install_a_watch_lost_keeps_its_objects(stage, cli, proxy):
    def lose_events(exchange):
        exchange.begin_stream()
        exchange.silence()

    proxy.on(lose_events, "watch", "clusterserviceversions")
    worker = cli.worker(kubeconfig=proxy.kubeconfig).leading()
    stage.install()
    # The cache takes both for orphans, so the one going shows that the other was considered.
    orphan = build.account("orphan", labels=build.owned())
    stage.cluster.add(orphan)

    worker.until(lambda: not stage.cluster.client.get(orphan))

    assert not stage.deleted
    assert worker.stop() == 0


@pytest.mark.soak
def test_the_worker_follows_a_rotated_token_file(stage, cli, cluster, tmp_path):
    accounts = [build.account(name, STATE) for name in ("old", "new")]
    cluster.add(*accounts, build.binding("rotating", "cluster-admin", f"{STATE}/old", f"{STATE}/new"))
    file = tmp_path / "token"
    file.write_text(cluster.token("old"))
    kubeconfig = cluster.plane.write_kubeconfig(
        tmp_path / "rotating", {"tokenFile": str(file)}, stage.proxy.url
    )
    worker = cli.worker(kubeconfig=kubeconfig).leading()

    cluster.remove(accounts[0])
    worker.until(lambda: worker.metric("api_requests_total", code="401"))
    stage.add_orphans()
    file.write_text(cluster.token("new"))

    worker.until(lambda: stage.clean)
    assert worker.leading().stop() == 0
    assert file.read_text() not in worker.log
