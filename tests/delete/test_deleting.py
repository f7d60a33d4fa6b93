"""A sweep deletes only what it has just proved, and only after a backup."""

import json
import signal
import subprocess

import pytest
import yaml

from olm_gc.sources.live import FEW
from tests.support import build, cases
from tests.support.cluster import wait_for

ROLE, BINDING, ACCOUNT = LEFT = build.grant("gone")
OWNER = build.csv("gone.v1.0.0")


@pytest.fixture
def left(cluster):
    cluster.load([*build.base(), *LEFT])
    return build.names(LEFT)


def relabel(cluster):
    cluster.add(build.csv("alive.v1"))
    for obj in LEFT:
        cluster.client.patch(obj, {"metadata": {"labels": {"olm.owner": "alive.v1"}}})


def recreate(cluster):
    cluster.remove(*LEFT)
    cluster.add(*LEFT)


def give_to_another(cluster):
    for obj in LEFT:
        cluster.client.patch(obj, {"metadata": {"labels": {"olm.owner": "also-gone.v1"}}})


CHANGES = {
    "the owner returns": lambda cluster: cluster.add(OWNER),
    "a workload appears": lambda cluster: cluster.add(build.deployment("d", "gone")),
    "relabelled": relabel,
    "given to another": give_to_another,
    "recreated": recreate,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_while_the_question_is_open_stops_the_deletion(cluster, cli, left, change):
    terminal = cli.on_terminal("sweep")
    terminal.expect(cluster.plane.server)
    terminal.expect("Delete 3 objects from demo")
    CHANGES[change](cluster)
    terminal.answer("[y/N]", "y")
    assert terminal.finish() == 0
    assert left <= cluster.names()
    assert "Skipped" in terminal.screen


@pytest.mark.parametrize("change", [relabel, recreate])
def test_preconditions_stop_a_deletion_that_is_already_on_its_way(cluster, cli, proxy, left, change):
    hit = proxy.on(lambda _: change(cluster), "delete", times=1)
    result = cli.sweep(kubeconfig=proxy.kubeconfig)
    assert hit
    assert left <= cluster.names()
    assert not cases.findings(result.json, action="deleted")


def test_a_harmless_change_is_judged_again_backed_up_again_and_deleted(cluster, cli, proxy, left):
    proxy.on(lambda _: cluster.client.patch(BINDING, {"metadata": {"labels": {"x": "y"}}}), "delete", times=1)
    report = cli.sweep(kubeconfig=proxy.kubeconfig).json
    assert not left & cluster.names()
    assert len(report["backups"]) == 2


def test_an_owner_that_returns_midway_keeps_the_rest(cluster, cli, proxy, left):
    proxy.on(lambda _: cluster.add(OWNER), "delete", times=1)
    cli.sweep(kubeconfig=proxy.kubeconfig)
    assert left - cluster.names() == build.names([BINDING])


def test_a_slow_sweep_sees_a_user_that_appears_midway(cluster, cli, proxy, left):
    proxy.on(lambda _: cluster.add(build.deployment("d", "gone")), "delete", times=1)
    cli.sweep("--qps=0.5", kubeconfig=proxy.kubeconfig)
    assert build.names([ACCOUNT]) <= cluster.names()


def test_deletions_come_in_order_one_by_one_with_preconditions_after_the_backup(cluster, cli, proxy):
    cluster.load([*build.base(), *LEFT, build.webhook("w", labels=build.owned())])
    saved = []
    proxy.on(
        lambda _: saved.append(len(list(yaml.safe_load_all(next(cli.backups.glob("*.yaml")).read_text())))),
        "delete",
    )
    report = cli.sweep(kubeconfig=proxy.kubeconfig).json
    order = ["validatingwebhookconfigurations", "clusterrolebindings", "clusterroles", "serviceaccounts"]
    assert [request.resource for request in proxy.sent("delete")] == order
    assert saved == [4] * 4
    sent = {tuple(json.loads(request.body)["preconditions"].values()) for request in proxy.sent("delete")}
    assert sent == {(finding["uid"], finding["resourceVersion"]) for finding in report["findings"]}


def test_a_binding_that_cannot_be_deleted_keeps_its_role_and_account(cluster, cli, left):
    result = cli.sweep(kubeconfig=cluster.restricted(("delete", "clusterrolebindings")))
    assert result.returncode == 1
    assert (
        "cannot delete clusterrolebindings"
        in cases.findings(result.json, action="failed").popitem()[1]["note"]
    )
    assert left <= cluster.names()


def test_a_binding_that_a_finalizer_keeps_keeps_its_role(cluster, cli, left):
    cluster.client.patch(BINDING, {"metadata": {"finalizers": ["example.com/hold"]}})
    assert not cases.findings(cli.sweep().json, action="deleted")
    assert left <= cluster.names()
    assert cluster.client.get(BINDING)["metadata"]["finalizers"] == ["example.com/hold", "orphan"]


@pytest.mark.parametrize(
    "resource", ["clusterserviceversions", "pods", "cronjobs", "rolebindings", "subscriptions"]
)
def test_a_forbidden_read_is_named_and_keeps_what_rests_on_it(cluster, cli, left, resource):
    result = cli.sweep(kubeconfig=cluster.restricted(("list", resource)))
    assert (result.returncode, result.json["complete"]) == (3, False)
    assert [problem["resource"] for problem in result.json["problems"]] == [resource]
    assert f"cannot list {resource}" in result.json["problems"][0]["message"]
    provable = build.names([BINDING]) if resource == "rolebindings" else set()
    assert left - cluster.names() == provable
    assert set(cases.findings(result.json, verdict="unknown")) == left - provable


def test_a_forbidden_kind_never_looks_like_a_clean_cluster(cluster, cli):
    cluster.load(build.base())
    result = cli("--dry-run", kubeconfig=cluster.restricted(("list", "clusterroles")))
    assert result.returncode == 3
    assert "No leftovers" not in result.text


def test_nothing_is_deleted_if_the_backup_cannot_be_written(cluster, cli, left):
    (cli.home / "file").touch()
    assert "cannot write a backup" in cli.sweep("--backup-dir=file/below").refusal(1)
    assert left <= cluster.names()


def test_a_dry_run_writes_nothing_anywhere(cluster, cli, left):
    requests = cluster.audit()
    assert cli("--dry-run", "--fail-on-orphans", "--yes").returncode == 4
    wait_for(lambda: any("kube-system" in request["requestURI"] for request in requests()))
    written = {
        request["objectRef"]["resource"] for request in requests() if request["verb"] not in ("get", "list")
    }
    assert written <= {"selfsubjectreviews"}
    assert not list(cli.home.iterdir())


def test_it_refuses_without_a_terminal_and_past_the_limit(cluster, cli, left):
    assert "--yes" in cli("sweep", stdin=b"y\n").refusal(1)
    assert "--max-deletes 2" in cli("sweep", "--yes", "--max-deletes=2").refusal(1)
    assert left <= cluster.names()


@pytest.mark.parametrize("reply", ["", "n", signal.SIGINT])
def test_anything_but_yes_deletes_nothing(cluster, cli, left, reply):
    terminal = cli.on_terminal("sweep")
    if reply is signal.SIGINT:
        terminal.expect("[y/N]")
        terminal.process.send_signal(reply)
    else:
        terminal.answer("[y/N]", reply)
    assert terminal.finish() == 1
    assert left <= cluster.names()


def test_ctrl_c_stops_and_says_exactly_what_went(cluster, cli, proxy, left):
    process = cli.start("sweep", "--yes", "-o", "json", "--qps=1", kubeconfig=proxy.kubeconfig)
    proxy.on(lambda _: process.send_signal(signal.SIGINT), "delete")
    result = cli.finish(process)
    assert result.returncode == 1
    assert (
        set(cases.findings(result.json, action="deleted")) == left - cluster.names() == build.names([BINDING])
    )


def test_the_default_grace_keeps_what_was_just_created(cluster, cli, left):
    assert set(cases.findings(cli.sweep(env={"OLM_GC_GRACE": ""}).json, reason="grace")) == left


def test_awkward_names_reach_only_their_own_object_and_stay_text(cluster, cli, kubectl):
    labels = build.owned() | {"y": "n", "size": "1e3"}
    awkward = [
        build.role(name, labels=labels) for name in ("a b", "a?x=1", "a#b", "{name}", "é\x1b[31m[red]\nx")
    ]
    cluster.load([*build.base(), *awkward, build.role("a")])
    before = cluster.names()
    result = cli("sweep", "--yes", "--log-format=console")
    assert before - cluster.names() == build.names(awkward)
    assert "\x1b" not in result.text
    subprocess.run([kubectl, "--kubeconfig", cluster.kubeconfig, "create", "-f", cli.backups], check=True)
    assert cluster.client.get(awkward[0])["metadata"]["labels"] == labels


def test_console_objects_are_collected_where_they_are_served(cluster, cli):
    link = build.obj(
        "console.openshift.io/v1", "ConsoleLink", "docs", labels=build.owned(), spec={"href": "x"}
    )
    cluster.load([*build.base(), build.crd("ConsoleLink", "console.openshift.io", scope="Cluster"), link])
    assert set(cases.findings(cli.sweep().json, action="deleted")) == {"ConsoleLink/docs"}
    assert not cluster.client.get(link)
    cli("restore", cli.backups, "--yes")
    assert cluster.client.get(link)["spec"] == {"href": "x"}


def test_an_unrelated_broken_api_service_is_no_problem(cluster, cli, left):
    spec = {"group": "x.io", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": "ops", "name": "nothing"}, "insecureSkipTLSVerify": True}
    cluster.add(build.obj("apiregistration.k8s.io/v1", "APIService", "v1.x.io", spec=spec))
    assert cli.sweep().returncode == 0
    assert not left & cluster.names()


def test_a_server_without_aggregated_discovery_gives_the_same_report(cli, proxy, left):
    hit = proxy.on(
        lambda exchange: exchange.headers.replace_header("Accept", "application/json"), "get", "discovery"
    )
    assert cases.orphans(cli.report(kubeconfig=proxy.kubeconfig)) == left
    assert len(hit) > 1


def replica_set(*args, **fields):
    return build.deployment(*args, **fields) | {"kind": "ReplicaSet"}


def test_among_many_workloads_only_those_that_matter_are_read_and_they_still_hold(cluster, cli, proxy):
    crowd = [replica_set(f"d{number}", "x", "crowd") for number in range(FEW + 1)]
    used, marked, free = (build.grant(name, namespace="z") for name in ("used", "marked", "free"))
    far = replica_set("far", "x", "zz", labels=build.owned("marked.v1.0.0", "z"))
    cluster.load(
        [
            *build.base("crowd", "z", "zz"),
            *crowd,
            *used,
            *marked,
            *free,
            far,
            replica_set("d", "used", "z"),
        ]
    )
    assert cases.orphans(cli.report(kubeconfig=proxy.kubeconfig)) == build.names(free)
    assert [request.namespace for request in proxy.sent("list", "replicasets")].count("") == 2
    assert len(proxy.requests) < 45


def marked(name):
    marks = {
        "operator-sdk/primary-resource": f"ops/{name}",
        "operator-sdk/primary-resource-type": "Proxy.x.io",
    }
    return build.role(name, annotations=marks)


@pytest.fixture
def marking(cluster, cli):
    cluster.load([*build.base(), build.crd("Proxy", "x.io", plural="proxies"), marked("dead")])
    (cli.home / "config.yaml").write_text("marks:\n- name: operator-sdk\n  delete: true\n")
    return "--config=config.yaml"


def test_a_configured_mark_is_followed_on_a_live_cluster(cluster, cli, marking):
    cluster.add(build.obj("x.io/v1", "Proxy", "alive", "ops"), marked("alive"))
    assert set(cases.findings(cli.sweep(marking).json, action="deleted")) == {"ClusterRole/dead"}


@pytest.mark.parametrize("code", [403, 404])
def test_a_recheck_that_cannot_list_the_owners_is_no_all_clear(cluster, cli, proxy, marking, code):
    def return_unseen(exchange):
        cluster.add(build.obj("x.io/v1", "Proxy", "dead", "ops"))
        exchange.status(code)

    # The report lists the owners once, and the reading before deleting once more.
    hit = proxy.on(
        return_unseen, "list", "proxies", times=1, when=lambda _: len(proxy.sent("list", "proxies")) == 3
    )
    assert cli.sweep(marking, kubeconfig=proxy.kubeconfig).returncode == 0
    assert hit
    assert not proxy.sent("delete")


def test_a_superseded_pair_goes_and_the_operator_keeps_its_rights(cluster, cli):
    old, new = (build.grant(name, f"op.{name}")[:2] for name in ("v1", "v2"))
    old[1]["subjects"] = new[1]["subjects"]
    cluster.load(
        [
            *build.base(),
            *old,
            *new,
            build.csv("op.v2", account="v2", spec={"replaces": "op.v1"}),
            build.subscription("op", installed="op.v2"),
        ]
    )
    assert set(cases.findings(cli.sweep().json, action="deleted")) == build.names(old)
    assert build.names(new) <= cluster.names()
