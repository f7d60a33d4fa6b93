"""The breaker stops all deletion until `resume`."""

from olm_gc.kube.api import connect
from olm_gc.model.objects import Ref
from olm_gc.model.settings import Settings
from olm_gc.state import uninstalls
from tests.support import build
from tests.support.cluster import STATE


def test_too_many_deletions_trip_it_across_restarts_and_resume_accepts_the_backlog(cluster, cli, install):
    roles = [build.role(f"r{number}", labels=build.owned()) for number in range(12)]
    cluster.add(*roles)
    first = cli.worker("--breaker-max-deletes=3")
    first.until(lambda: first.metric("breaker_tripped"))
    first.stop()
    second = cli.worker("--breaker-max-deletes=3").leading()
    second.until(lambda: second.metric("leftovers", verdict="orphan") == 9)
    assert (second.metric("breaker_tripped"), len(build.names(roles) & cluster.names())) == (1, 9)
    assert "more than 3 deletions" in cli("resume").text
    second.until(lambda: not build.names(roles) & cluster.names())
    assert second.metric("breaker_tripped") == 0


def test_most_owners_vanishing_trips_it_even_during_downtime(cli, install):
    operators = [install(f"op{number}") for number in range(10)]
    cli.worker().leading().stop()
    for operator in operators[:6]:
        operator.uninstall()
    worker = cli.worker().leading()
    worker.until(
        lambda: worker.metric("breaker_tripped") and worker.metric("leftovers", verdict="orphan") == 18
    )
    assert "6 of 10 CSVs and ClusterExtensions vanished" in cli("resume", "--dry-run").text
    assert [operator.left for operator in operators] == [3] * 10
    cli("resume")
    worker.until(lambda: worker.metric("reaped_total") == 18)
    assert worker.metric("breaker_tripped") == 0


def test_pause_holds_even_if_the_workers_watch_misses_it(cluster, cli, proxy, install):
    operator = install()
    worker = cli.worker("--resync=1s", kubeconfig=proxy.kubeconfig).leading()
    proxy.muted = True
    assert "Paused" in cli("pause").text
    operator.uninstall()
    worker.until(lambda: worker.metric("leftovers", verdict="orphan") == 3)
    worker.passes()
    assert operator.left == 3
    assert "paused by hand" in cli("resume").text
    worker.until(lambda: not operator.left)
    assert "No breaker is tripped" in cli("resume").text


def test_ending_a_pause_does_not_accept_what_tripped_it_meanwhile(cli, install):
    operators = [install(f"op{number}") for number in range(2)]
    worker = cli.worker(
        "--breaker-vanish-min-owners=2", "--breaker-vanish-window=1s", "--resync=1s"
    ).leading()
    cli("pause")
    for operator in operators:
        operator.uninstall()
    worker.until(lambda: worker.metric("leftovers", verdict="orphan") == 6)
    worker.passes(3)
    first = cli("resume")
    assert (first.returncode, "2 of 2 CSVs" in first.text, worker.metric("breaker_tripped")) == (1, True, 1)
    assert cli("resume").returncode == 0
    worker.until(lambda: worker.metric("reaped_total") == 6)


def test_deleting_the_breaker_does_not_end_a_pause(cluster, cli, install):
    operator, stored = install(), build.obj("v1", "ConfigMap", "olm-gc-breaker", STATE)
    assert "no worker has run" in cli("pause").text
    worker = cli.worker().leading()
    cluster.remove(stored)
    operator.uninstall()
    worker.until(lambda: cluster.client.get(stored) and worker.metric("leftovers", verdict="orphan") == 3)
    assert "paused by hand" in cli("resume", "--dry-run").text
    assert operator.left == 3


def test_a_trip_shows_and_ends_without_the_right_to_watch_it(cluster, cli, install):
    operator = install()
    worker = cli.worker(kubeconfig=cluster.restricted(("watch", "configmaps"))).leading()
    cli("pause")
    operator.uninstall()
    worker.until(lambda: worker.metric("breaker_tripped"))
    cli("resume")
    worker.until(lambda: not operator.left)


def test_a_damaged_breaker_counts_as_tripped(cluster, cli, install):
    cluster.add(
        build.obj("v1", "ConfigMap", "olm-gc-breaker", STATE, data={"state": "{"}), *build.grant("gone")
    )
    worker = cli.worker().leading()
    worker.until(
        lambda: worker.metric("breaker_tripped") and worker.metric("leftovers", verdict="orphan") == 3
    )
    assert "damaged" in cli("resume").text
    worker.until(lambda: worker.metric("reaped_total") == 3)


async def test_an_announced_uninstall_is_neither_raced_nor_counted(cluster, cli, install):
    operators = [install(f"op{number}") for number in range(2)]
    owners = [Ref("ClusterServiceVersion", "ops", f"op{number}.v1.0.0") for number in range(2)]
    async with connect(Settings.model_validate({"kubeconfig": str(cluster.kubeconfig)})) as api:
        async with uninstalls.announced(api, STATE, owners, 600):
            assert not cluster.client.get(build.obj("v1", "ConfigMap", "olm-gc-breaker", STATE))
        worker = cli.worker("--breaker-vanish-min-owners=2", kubeconfig=cluster.restricted()).leading()
        async with uninstalls.announced(api, STATE, owners, 600):
            for operator in operators:
                operator.uninstall()
            worker.until(lambda: worker.metric("leftovers", verdict="orphan") == 6)
            assert "while olm-gc uninstall removes" in cli("status").text
            assert [operator.left for operator in operators] == [3, 3]
    worker.until(lambda: worker.metric("reaped_total") == 6)
    assert not worker.events("breaker tripped")
