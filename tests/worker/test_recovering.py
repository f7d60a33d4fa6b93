"""The worker through changes of leader, lost watches, missing permissions and APIs that come and go."""

import signal
import time

import pytest

from tests.support import build
from tests.support.cluster import STATE
from tests.support.proxy import Exchange

LEASE = build.obj("coordination.k8s.io/v1", "Lease", "olm-gc", STATE)
MANY = [build.role(f"r{number}", labels=build.owned()) for number in range(30)]


@pytest.mark.parametrize("fate", ["killed", "cut off", "frozen"])
def test_two_workers_never_delete_at_the_same_time(cluster, cli, new_proxy, install, fate):
    proxies = new_proxy(), new_proxy()
    leader = cli.worker("--qps=2", kubeconfig=proxies[0].kubeconfig).leading()
    standby = cli.worker("--qps=10", kubeconfig=proxies[1].kubeconfig).ready()
    cluster.add(*MANY)
    leader.until(lambda: proxies[0].sent("delete"))
    if fate == "cut off":
        # Only its Lease hangs, so that nothing but its own deadline can stop it.
        proxies[0].on(Exchange.silence, resource="leases")
    else:
        leader.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
    standby.until(lambda: proxies[1].sent("delete"))
    if fate == "frozen":
        leader.process.send_signal(signal.SIGCONT)
    standby.until(lambda: not build.names(MANY) & cluster.names())
    assert proxies[0].sent("delete")[-1].at < proxies[1].sent("delete")[0].at
    assert fate == "killed" or leader.metric("leader") == 0


def test_a_worker_that_finds_the_lease_deleted_waits_out_its_last_holder(cluster, cli, new_proxy, install):
    proxies = new_proxy(), new_proxy()
    leader = cli.worker("--qps=2", kubeconfig=proxies[0].kubeconfig).leading()
    cluster.add(*MANY)
    proxies[0].on(Exchange.silence, resource="leases")
    time.sleep(0.2)
    cluster.remove(LEASE)
    cli.worker(kubeconfig=proxies[1].kubeconfig)
    leader.until(lambda: not build.names(MANY) & cluster.names())
    assert proxies[0].sent("delete")[-1].at < proxies[1].sent("delete")[0].at


def test_sigterm_releases_the_lease_for_a_standby_that_knows_the_ledger(cluster, cli, install):
    operator, env = install(), {"OLM_GC_LEASE_DURATION": "10m"}
    leader = cli.worker(env=env).leading()
    assert leader.stop() == 0
    assert not cluster.client.get(LEASE)["spec"].get("holderIdentity")
    operator.uninstall()
    cli.worker(env=env).until(lambda: not operator.left)


def test_sigterm_ends_it_while_every_request_hangs(cli, proxy, install):
    worker = cli.worker("--request-timeout=10m", kubeconfig=proxy.kubeconfig).leading()
    operator = install()
    worker.until(lambda: worker.metric("tracked_objects") == 3)
    hung = proxy.on(
        Exchange.silence, when=lambda request: request.verb == "delete" or bool(proxy.sent("delete"))
    )
    operator.uninstall()
    worker.until(lambda: hung)
    assert worker.stop() == 0


def test_an_owner_deleted_while_a_watch_expired_is_not_missed(cli, proxy, install):
    operator = install()
    worker = cli.worker(kubeconfig=proxy.kubeconfig).leading()
    proxy.muted = True
    operator.uninstall()
    worker.until(lambda: b"DELETED" in proxy.lost)
    proxy.muted = False
    proxy.end_watches(Exchange.expire)
    worker.until(lambda: not operator.left)


def test_a_stale_cache_deletes_nothing(cluster, cli, proxy, install):
    operator = install()
    worker = cli.worker("--grace=2s", kubeconfig=proxy.kubeconfig).leading()
    operator.uninstall()
    worker.until(lambda: worker.metric("leftovers", reason="grace") == 3)
    proxy.muted = True
    cluster.add(operator.csv)
    lists = len(proxy.sent("list", "clusterserviceversions"))
    worker.until(lambda: len(proxy.sent("list", "clusterserviceversions")) > lists + 1)
    assert not proxy.sent("delete")


def test_an_owner_deleted_around_a_server_restart_is_not_missed(cluster, cli, install):
    operator = install()
    worker = cli.worker().leading()
    cluster.plane.kill("kube-apiserver")
    try:
        worker.until(lambda: worker.get("/readyz")[0] == 503)
        assert worker.get("/healthz")[0] == 200
        worker.process.send_signal(signal.SIGSTOP)
    finally:
        cluster.plane.start_api_server()
        cluster.client.close()
    operator.uninstall()
    worker.process.send_signal(signal.SIGCONT)
    worker.until(lambda: not operator.left)


@pytest.mark.parametrize(
    ("verb", "resource", "reaps"),
    [
        ("list", "clusterserviceversions", False),
        ("list", "pods", False),
        ("list", "priorityclasses", True),
        ("watch", "clusterserviceversions", True),
    ],
)
def test_a_missing_permission_shows_and_mends_without_a_restart(cluster, cli, install, verb, resource, reaps):
    left = build.grant("gone")
    cluster.add(*left)
    worker = cli.worker(kubeconfig=cluster.restricted((verb, resource)))
    worker.until(lambda: worker.metric("permission_missing", verb=verb, resource=resource))
    assert f"permission missing: {verb} {resource}" in worker.get("/readyz")[1]
    assert worker.events("permission missing")
    worker.until(
        lambda: (
            worker.metric("reaped_total") == 3
            if reaps
            else worker.metric("leftovers", verdict="unknown") == 3
        )
    )
    assert verb == "watch" or worker.metric("last_success_timestamp_seconds") == 0
    cluster.restricted()
    worker.until(lambda: not worker.metric("permission_missing") and worker.metric("complete"))
    worker.ready().until(lambda: not build.names(left) & cluster.names())


def test_olm_may_come_after_the_worker_and_go_before_it(cluster, cli):
    cluster.load([build.namespace("ops")])
    worker = cli.worker().leading()
    owner, kept, left = build.csv("kept.v1.0.0"), build.grant("kept"), build.grant("gone")
    cluster.add(*left)
    worker.until(lambda: worker.metric("leftovers", verdict="unknown") == 3)
    cluster.add(*build.olm_v0(), owner, *kept)
    worker.until(lambda: not build.names(left) & cluster.names())
    cluster.remove(*(crd for crd in build.olm_v0() if crd["spec"]["names"]["kind"] == owner["kind"]))
    worker.until(lambda: worker.metric("leftovers", verdict="unknown") == 3)
    assert build.names(kept) <= cluster.names()
    worker.ready()
