"""What happens in the very moment of a deletion: a new resource, a second deleter, a closed pipe."""

import asyncio
import os
import signal
from pathlib import Path

import anyio
import pytest

from olm_gc.delete.signals import on_interrupt
from tests.support import build, cases
from tests.support.cluster import wait_for

CRD = build.package_crd("Thing", "gone")
CRDS = "customresourcedefinitions"
OPERATOR = build.obj("operators.coreos.com/v1", "Operator", "gone.ops")
THING = build.obj("gone.example.com/v1", "Thing", "late", "ops", spec={"size": "precious"})


def purge(cli, proxy):
    return cli("purge", "gone", "--yes", "-o", "json", kubeconfig=proxy.kubeconfig)


@pytest.mark.controllers
def test_a_resource_that_comes_after_the_count_survives_or_is_saved(cluster, cli, proxy):
    cluster.load([*build.base(), CRD])
    cluster.start_controllers()

    proxy.on(lambda exchange: exchange.status(403), "watch", "things")
    unwatched = purge(cli, proxy)
    assert (unwatched.returncode, proxy.sent("delete")) == (1, [])
    assert "cannot watch things" in unwatched.stdout

    proxy.lift()
    proxy.on(lambda _: cluster.add(THING), "list", "things", 1, lambda request: request.query["limit"] == "1")
    survived = purge(cli, proxy)
    assert (survived.returncode, proxy.sent("delete")) == (0, [])
    assert "ops/late" in survived.json["skipped"][0]["note"]

    cluster.remove(THING)
    proxy.on(lambda _: cluster.add(THING), "delete", CRDS, times=1)
    saved = purge(cli, proxy)
    assert (saved.returncode, cluster.client.get(CRD)) == (0, None)
    assert any("Thing ops/late appeared" in warning for warning in saved.json["warnings"])
    assert "precious" in Path(saved.json["backups"][-1]).read_text()
    assert "precious" not in saved.text
    for backup in saved.json["backups"]:
        assert cli("restore", backup, "--yes").returncode == 0
    assert cluster.client.get(THING)["spec"] == THING["spec"]


@pytest.mark.controllers
def test_a_purge_ends_well_whenever_another_deletes_its_crd(cluster, cli, proxy):
    cluster.load(build.base())
    cluster.start_controllers()
    # The report's count, the deleter's, the recheck's, the last one, the watch, and the DELETE itself.
    moments = [
        *(("list", "things", number) for number in range(1, 5)),
        ("watch", "things", 1),
        ("delete", CRDS, 1),
    ]
    for verb, resource, number in moments:
        cluster.add(CRD, OPERATOR)
        proxy.lift()
        proxy.requests.clear()

        def is_due(_, verb=verb, resource=resource, number=number):
            return len(proxy.sent(verb, resource)) == number

        hit = proxy.on(lambda _: cluster.remove(CRD), verb, resource, 1, is_due)
        result = purge(cli, proxy)
        assert (len(hit), result.returncode, result.json["totals"]["deleted"]) == (1, 0, 1), (verb, number)
        wait_for(lambda: not cluster.client.get(OPERATOR))


@pytest.mark.controllers
def test_two_purges_at_once_both_succeed_and_count_each_object_once(cluster, cli):
    left = [*(build.package_crd(f"Kind{letter}", "gone") for letter in "abcd"), *build.grant("gone")]
    cluster.load([*build.base(), *left])
    cluster.start_controllers()
    results = list(
        map(cli.finish, [cli.start("purge", "--all-uninstalled", "-y", "-o", "json") for _ in "ab"])
    )
    assert [result.returncode for result in results] == [0, 0], [result.text for result in results]
    assert sum(result.json["totals"]["deleted"] for result in results) == len(left)


@pytest.mark.controllers
def test_a_closed_pipe_cuts_no_deletion_short(cluster, cli):
    swept = [obj for number in range(8) for obj in build.grant(f"op{number}")]
    cluster.load([*build.base(), *swept, CRD, OPERATOR])
    cluster.start_controllers()
    for command, left in ((["sweep"], swept), (["purge", "gone"], [CRD, OPERATOR])):
        reader, writer = os.pipe()
        os.close(reader)
        process = cli.start(*command, "--yes", stdout=writer, stderr=writer)
        os.close(writer)
        assert process.wait(120) == 0
        wait_for(lambda left=left: not any(map(cluster.client.get, left)))


def test_a_sweep_beside_a_worker_counts_only_what_it_deleted_itself(cluster, cli, proxy):
    ours, theirs = build.grant("ours")[:1], build.grant("theirs")[1:2]
    cluster.load([*build.base(), *ours, *theirs])
    workers = []

    def let_the_worker_go_first(_):
        workers.append(cli.worker("--reap-kinds=clusterrolebindings").leading())
        workers[0].until(lambda: not build.names(theirs) & cluster.names())

    proxy.on(let_the_worker_go_first, "delete", times=1, when=lambda request: request.name == "theirs")
    report = cli.sweep("--request-timeout=90s", kubeconfig=proxy.kubeconfig).json
    workers[0].stop()

    assert set(cases.findings(report, action="deleted")) == build.names(ours)
    assert set(map(cases.name_of, report["skipped"])) == build.names(theirs)
    history = cli("history", "-o", "json").json
    by_command = sorted((record["command"], record["name"]) for record in history["deletions"])
    assert by_command == [("sweep", "ours"), ("worker", "theirs")]


async def test_signals_reach_every_deletion_without_the_loops_own_handlers(monkeypatch):
    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", None)
    before, first, second = signal.getsignal(signal.SIGTERM), anyio.Event(), anyio.Event()
    with on_interrupt(first.set), on_interrupt(second.set), anyio.fail_after(10):
        signal.raise_signal(signal.SIGTERM)
        await first.wait()
        await second.wait()
    assert signal.getsignal(signal.SIGTERM) is before
