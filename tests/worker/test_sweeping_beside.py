"""What a worker's ledger and breaker mean to a sweep."""

import pytest

from tests.support import build, cases
from tests.support.cluster import STATE

LABELS = {"app.kubernetes.io/name": "olm-gc"}


def labelled(namespace, kind="Deployment"):
    if kind == "Deployment":
        return build.deployment("janitor", "janitor", namespace, labels=LABELS)
    job = {"template": {"spec": build.pod_spec("janitor", restartPolicy="Never")}}
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job}}
    return build.obj("batch/v1", kind, "janitor", namespace, labels=LABELS, spec=spec)


def ours(namespace, kind="Deployment"):
    binding = build.binding(f"janitor-{namespace}", "janitor", f"{namespace}/janitor", labels=LABELS)
    return [labelled(namespace, kind), build.account("janitor", namespace), binding]


def test_a_pause_stops_an_unattended_sweep_and_warns_one_that_asks(cluster, cli, install):
    cluster.add(*build.grant("gone"))
    cli("pause")
    before, refused = cluster.names(), cli.sweep()
    assert (refused.returncode, cluster.names()) == (1, before)
    assert "paused by hand; run olm-gc resume" in refused.json["error"]
    terminal = cli.on_terminal("sweep")
    terminal.expect("the breaker is tripped")
    terminal.answer("[y/N]", "y")
    assert terminal.finish() == 0
    assert before - cluster.names() == build.names(build.grant("gone"))


def test_an_unreadable_ledger_keeps_what_it_might_show_to_be_shared(cluster, cli, install):
    cluster.add(*build.grant("gone"))
    operator, kubeconfig = install(), cluster.restricted(("list", "configmaps"))
    result = cli.sweep(kubeconfig=kubeconfig)
    assert result.returncode == 3
    assert set(cases.findings(result.json, verdict="unknown")) == build.names(build.grant("gone"))
    operator.uninstall()
    assert len(cases.findings(cli.sweep(kubeconfig=kubeconfig).json, action="deleted")) == 2, (
        "the account stays, since its tokens cannot be seen"
    )


def test_a_sweep_that_misses_the_workers_namespace_keeps_what_its_ledger_shows_shared(cluster, cli, install):
    operator, other = install(), build.csv("other.v1")
    sharing = build.install_plan("other.v1", operator.objects)
    cluster.add(other, sharing, build.namespace("platform"), *ours("platform"))
    assert cli.report()["complete"], "a worker that never ran knows nothing"
    cli.worker("--state-namespace=platform").leading().stop()
    cluster.remove(sharing, operator.csv)

    for mistake in ((), ("--state-namespace=platfrom",)):
        result = cli.sweep(*mistake)
        assert result.returncode == 3
        assert "pass --state-namespace=platform" in result.json["problems"][0]["message"]
    assert "pass --state-namespace=platform" in cli("doctor").text
    assert cli.sweep("--state-namespace=platform").returncode == 0
    assert operator.left == 3


def test_a_named_state_namespace_with_no_worker_gives_a_warning(cli, install):
    assert not cli.report()["warnings"]
    for command in ("--dry-run", "doctor", "resume"):
        assert "no worker has run in" in cli(command, "--state-namespace=nope").text.lower()


def test_a_ledger_left_behind_does_not_hide_a_worker_that_moved(cluster, cli, install):
    install()
    cli.worker().leading().stop()
    cluster.add(build.namespace("platform"), *ours("platform"))
    cli.worker("--state-namespace=platform").leading().stop()
    cluster.add(*build.grant("gone"))
    before = cluster.names()
    assert (cli.sweep().returncode, cluster.names()) == (3, before)
    assert "pass --state-namespace=platform" in cli("pause", "--dry-run").text
    cluster.add(*ours(STATE))
    assert len(cases.findings(cli.sweep().json, action="deleted")) == 3, "each of two workers is its own"


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_with_every_owner_gone_a_breaker_elsewhere_still_stops_it(cluster, cli, kind):
    cluster.load([*build.base("platform"), *ours("platform", kind), *build.grant("gone")])
    cli("pause", "--state-namespace=platform")
    before, refused = cluster.names(), cli.sweep()
    assert (refused.returncode, cluster.names()) == (1, before)
    assert "pass --state-namespace=platform" in refused.json["error"]


@pytest.mark.parametrize(
    ("home", "without", "cause"),
    [(STATE, [("list", "configmaps")], "the ledger in"), ("team", [], "its namespace's ConfigMaps")],
)
def test_an_installs_breaker_that_cannot_be_read_stops_it(cluster, cli, home, without, cause):
    cluster.load([*build.base("team"), *ours(home), *build.grant("gone")])
    kubeconfig = cluster.restricted(*without)
    before, refused = cluster.names(), cli.sweep(kubeconfig=kubeconfig)
    assert (refused.returncode, cluster.names()) == (1, before)
    assert cause in refused.json["error"]


def searching(request):
    return "olm-gc" in request.query.get("labelSelector", "")


def test_a_tenant_who_poses_as_an_install_stops_nothing(cluster, cli, proxy):
    viewer = [build.role("viewer"), build.binding("viewer", "viewer", "team/janitor")]
    cluster.load([*build.base("team"), labelled("team"), *viewer, *build.grant("gone")])
    cli("pause", "--state-namespace=team")
    result = cli.sweep(kubeconfig=proxy.kubeconfig)
    assert (result.returncode, len(cases.findings(result.json, action="deleted"))) == (0, 3)
    assert "state-namespace" not in result.text
    assert len(list(filter(searching, proxy.sent("list", "deployments")))) == 1


def test_an_install_is_also_known_by_its_rights_and_can_be_ignored(cluster, cli):
    admin = build.binding("janitor", "cluster-admin", "team/janitor")
    cluster.load([*build.base("team"), labelled("team"), admin, *build.grant("gone")])
    cli("pause", "--state-namespace=team")
    assert "--ignore-other-installs" in cli.sweep().json["error"]
    assert len(cases.findings(cli.sweep("--ignore-other-installs").json, action="deleted")) == 3


def test_a_failed_search_for_installs_does_not_read_as_none(cluster, cli, proxy):
    cluster.load([*build.base(), *build.grant("gone")])
    proxy.on(lambda exchange: exchange.status(403), "list", "deployments", when=searching)
    refused = cli.sweep(kubeconfig=proxy.kubeconfig)
    assert not proxy.sent("delete")
    assert refused.returncode == 1
    assert "breaker could not be checked" in refused.json["error"]


def test_a_pause_stops_a_running_sweep_before_its_next_batch(cluster, cli, proxy):
    cluster.load([*build.base(), *(build.role(f"r{number}", labels=build.owned()) for number in range(40))])
    cli("pause")
    paused = cluster.client.get(build.obj("v1", "ConfigMap", "olm-gc-breaker", STATE))
    cluster.remove(paused)
    proxy.on(lambda _: cluster.add(paused), "delete", times=1)
    result = cli.sweep("--qps=0", kubeconfig=proxy.kubeconfig)
    assert result.returncode == 1
    assert len(cases.findings(result.json, action="deleted")) == len(proxy.sent("delete")) == 16


def test_nothing_goes_while_the_breaker_is_unreadable_just_before_a_batch(cluster, cli, proxy):
    cluster.load([*build.base(), *build.grant("gone")])
    proxy.on(
        lambda exchange: exchange.status(403),
        "list",
        "configmaps",
        when=lambda request: request.query.get("labelSelector", "").endswith("(breaker)"),
    )
    assert cli.sweep(kubeconfig=proxy.kubeconfig).returncode == 1
    assert not proxy.sent("delete")


def test_a_confirmation_does_not_cover_a_pause_that_it_was_not_shown(cluster, cli):
    cluster.load([*build.base(), *build.grant("gone")])
    before, terminal = cluster.names(), cli.on_terminal("sweep")
    terminal.expect("Delete 3 objects")
    cli("pause")
    terminal.answer("[y/N]", "y")
    assert (terminal.finish(), cluster.names()) == (1, before)


def test_a_review_shows_the_pause_before_each_stage(cluster, cli):
    cluster.load([*build.base(), *build.grant("gone")])
    cli("pause")
    terminal = cli.on_terminal("sweep", "--interactive")
    for question in ("[1/1]", "[y/N]"):
        terminal.expect("the breaker is tripped")
        terminal.answer(question, "y")
    assert terminal.finish() == 0
    assert "3 deleted" in terminal.screen


def test_a_sweep_keeps_what_the_worker_is_set_to_keep_and_says_so(cluster, cli):
    marked = build.role("marked", labels=build.owned() | {"example.com/tool": "x"})
    cluster.load(
        [*build.base(), marked, *(build.role(name, labels=build.owned()) for name in ("kept", "gone"))]
    )
    protect = "--protect=[{name: Tool, key: example.com/tool}]"
    cli.worker("--dry-run", "--exclude=clusterrole/kep*", protect).leading().stop()
    report = cli.sweep().json
    assert set(cases.findings(report, action="deleted")) == {"ClusterRole/gone"}
    assert set(cases.findings(report, reason="protected")) == {"ClusterRole/kept", "ClusterRole/marked"}
    assert "apply too: clusterrole/kep* and what Tool manages" in " ".join(report["warnings"])

    cluster.client.patch(build.obj("v1", "ConfigMap", "olm-gc-status", STATE), {"data": {"settings": "{"}})
    before, refused = cluster.names(), cli.sweep()
    assert (refused.returncode in (1, 3), cluster.names()) == (True, before)
    assert "the worker's excludes cannot be read" in refused.text
