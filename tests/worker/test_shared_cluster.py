"""The worker beside tenants, through a restore of etcd, and as `olm-gc status` shows it."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import closing, suppress
from datetime import UTC, datetime

import msgspec
import pytest

from olm_gc import __version__
from olm_gc.demo import loader, programs
from olm_gc.demo.client import RequestError
from olm_gc.demo.control_plane import free_port
from olm_gc.kube.api import PAGE_BYTES, Query, connect
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.settings import Settings
from olm_gc.worker import main
from tests.support import build
from tests.support.cluster import STATE, wait_for
from tests.support.process import http_get

FAKE = build.owned("fake.v1", "tenant")


def test_status_shows_the_leader_its_settings_the_breaker_and_what_waits(cluster, cli, install):
    assert "no worker has run" in cli("status").refusal(1)
    operator = install()
    worker = cli.worker("--grace=1h", "--exclude=clusterrole/x*", kubeconfig=cluster.restricted()).leading()
    operator.uninstall()
    shown = worker.until(lambda: (data := cli("status", "-o", "json").json)["waiting"] and data)
    assert (shown["version"], shown["mode"], shown["breaker"]["tripped"]) == (__version__, "reap", False)
    assert shown["leader"] == worker.events("leading")[0]["identity"]
    assert (shown["settings"]["grace"], shown["settings"]["exclude"]) == ("1h", ["clusterrole/x*"])
    assert shown["lastPass"]["id"] == worker.events("judged")[-1]["pass_id"]
    assert {obj["kind"] for obj in shown["waiting"]} == {obj["kind"] for obj in operator.objects}
    assert 3500 < (datetime.fromisoformat(shown["waiting"][0]["due"]) - datetime.now(UTC)).seconds <= 3601
    cli("pause")
    worker.stop()
    table = cli("status")
    assert table.returncode == 3
    for text in (
        "no worker is the leader",
        "paused by hand",
        "grace=1h",
        "ServiceAccount ops/op, of ClusterService",
    ):
        assert text in table.text


def test_a_tenant_neither_trips_the_breaker_nor_flaps_readiness_nor_stops_others(cluster, cli, install):
    cluster.add(build.namespace("tenant"))
    operator, worker = install(), cli.worker("--breaker-max-deletes=20").leading()
    stubborn = build.account("stubborn", "tenant", labels=FAKE)
    for _ in range(4):
        cluster.add(stubborn)
        worker.until(lambda: not cluster.client.get(stubborn) or worker.metric("set_aside"))
    for number in range(40):
        cluster.add(build.account(f"a{number}", "tenant", labels=FAKE), build.account(f"b{number}", "tenant"))
        assert worker.get("/readyz")[0] == 200
    worker.until(lambda: (worker.metric("reaped_total"), worker.metric("set_aside")) == (20, 24))
    operator.uninstall()
    worker.until(lambda: not operator.left)
    shown = cli("status", "-o", "json").json
    assert "stubborn" in [entry["name"] for entry in shown["setAside"]]
    assert not shown["breaker"]["tripped"]


def test_an_account_that_is_never_still_holds_up_no_other_namespace(cluster, cli, proxy, install):
    restless = build.account("restless", "a", labels=build.owned("a.v1", "a"))
    others = [build.account("calm", "z", labels=build.owned("z.v1", "z")), *build.grant("gone")]
    cluster.add(build.namespace("a"), build.namespace("z"), restless, *others)
    pod, lists = build.pod("brief", "restless", "a"), []

    def flicker(exchange):
        """A Pod uses the account in each recheck, and never in the reading that comes before it."""
        with closing(cluster.plane.client()) as client, suppress(RequestError):
            if exchange.call.resource == "discovery":
                lists.clear()
                client.delete(pod)
            elif lists.append(exchange.call) or len(lists) == 2:
                loader.load(client, [pod])

    proxy.on(flicker, "get", "discovery")
    proxy.on(flicker, "list", "pods")
    worker = cli.worker(kubeconfig=proxy.kubeconfig)
    worker.until(lambda: worker.events("deleting stopped") and not build.names(others) & cluster.names())
    assert cluster.client.get(restless)
    assert worker.metric("reap_failures_total") == worker.metric("reap_failures_total", kind="ServiceAccount")


async def test_a_judge_that_never_returns_delays_no_renewal_until_healthz_fails(cluster, proxy, monkeypatch):
    class EnoughError(Exception):
        pass

    def judge(*_):
        before = len(proxy.sent("update", "leases"))
        assert http_get(f"http://{listen}/healthz") == (200, "ok\n")
        wait_for(lambda: len(proxy.sent("update", "leases")) > before + 3)
        wait_for(lambda: "the pass has made no progress" in http_get(f"http://{listen}/healthz")[1])
        assert http_get(f"http://{listen}/healthz")[0] == 503
        wait_for(lambda: "olm_gc_leader 0" in http_get(f"http://{listen}/metrics")[1])
        raise EnoughError

    cluster.load(build.base())
    listen = f"127.0.0.1:{free_port()}"
    monkeypatch.setattr("olm_gc.worker.controller.judge", judge)
    monkeypatch.setattr("olm_gc.worker.probes._SLACK", 0)
    given = {"kubeconfig": str(proxy.kubeconfig), "listen": listen, "lease-duration": "3s"}
    with pytest.RaisesGroup(EnoughError, flatten_subgroups=True):
        await main.run(Settings.model_validate(given | {"request-timeout": "1s"}))


async def test_huge_accounts_are_listed_in_small_pages_and_take_little_memory(cluster, proxy):
    shapes = [{"one": "x" * 250_000}] * 40 + [{f"k{number}": "" for number in range(35_000)}] * 3
    huge = [build.account(f"huge{number}", annotations=shape) for number, shape in enumerate(shapes)]
    cluster.load([*build.base(), *huge, *(build.account(f"small{number}") for number in range(100))])
    async with connect(Settings.model_validate({"kubeconfig": str(proxy.kubeconfig)})) as api:
        listed = await api.list(Endpoint.of(kinds.SERVICE_ACCOUNT), Query("ops"))
    sizes = [int(request.query["limit"]) for request in proxy.sent("list")]
    assert len({obj.uid for obj in listed.items}) == len(listed.items) == 143
    assert sizes[0] > sizes[-1] > min(sizes)
    assert min(sizes) * len(json.dumps(huge[0])) < PAGE_BYTES
    assert len(msgspec.json.encode(listed.items)) < 100_000


def test_a_resync_repairs_a_cache_whose_watches_are_silent(cli, proxy, install):
    worker = cli.worker("--resync=2s", kubeconfig=proxy.kubeconfig).leading()
    proxy.muted = True
    operator = install()
    worker.until(lambda: worker.metric("tracked_objects") == 3)
    operator.uninstall()
    worker.until(lambda: not operator.left and not worker.metric("tracked_objects"))


def etcdctl(plane, *args):
    program = programs.find(programs.CONTROL_PLANE) / "etcdctl"
    environment = {"ETCDCTL_API": "3", "PATH": os.environ["PATH"]}
    subprocess.run(
        [program, f"--endpoints={plane.etcd}", *args], env=environment, check=True, capture_output=True
    )


@pytest.mark.controllers
def test_it_loses_nothing_when_etcd_is_restored_from_a_snapshot(cluster, cli, proxy, install):
    plane, snapshot = cluster.plane, cluster.plane.folder / "snapshot.db"
    old, env = install("old"), {"OLM_GC_LEASE_DURATION": "30s"}
    worker = cli.worker(kubeconfig=proxy.kubeconfig, env=env).leading()
    # From here on, only the ledger knows whose these objects are.
    cluster.remove(old.plan)
    etcdctl(plane, "snapshot", "save", snapshot)
    old.uninstall()
    worker.until(lambda: not old.left and not worker.metric("tracked_objects"))
    cluster.add(*(build.account(f"later{number}") for number in range(200)))
    cli("pause")
    worker.until(lambda: worker.metric("breaker_tripped"))
    renewals = len(proxy.sent("update", "leases"))
    worker.until(lambda: len(proxy.sent("update", "leases")) > renewals)
    time.sleep(0.5)

    # The worst case: its watches end cleanly, and the next ones open without any error.
    worker.process.send_signal(signal.SIGSTOP)
    proxy.end_watches(lambda watch: (watch.chunk(b""), watch.reset()))
    plane.kill("kube-apiserver")
    plane.kill("etcd")
    shutil.rmtree(plane.folder / "etcd")
    etcdctl(plane, "snapshot", "restore", snapshot, f"--data-dir={plane.folder / 'etcd'}")
    plane.start()
    cluster.client.close()
    worker.process.send_signal(signal.SIGCONT)

    new = install("new")
    worker.until(lambda: worker.metric("tracked_objects") == 6)
    assert "etcd may have been restored" in worker.log
    worker.until(lambda: "paused by hand" in cli("resume").text)
    assert old.left == 3
    old.uninstall()
    new.uninstall()
    worker.until(lambda: not old.left and not new.left)
    worker.until(lambda: len(cluster.list(kinds.EVENT, STATE)) == 2)
