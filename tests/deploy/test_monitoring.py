"""The dashboard and the alerts, on a real Prometheus."""

import json
import math
import re
import time
from contextlib import ExitStack

import pytest
import yaml
from prometheus_client import start_http_server

from deploy.render import DASHBOARDS
from olm_gc.model.settings import Settings
from olm_gc.worker.metrics import Metrics
from tests.deploy.prometheus import scraping
from tests.deploy.tools import manifests, start_worker
from tests.support import cases
from tests.support.cluster import wait_for

CASE = "finalizer-removed"
DASHBOARD = json.loads((DASHBOARDS / "olm-gc.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
(GROUP,) = yaml.safe_load((DASHBOARDS / "alerts.yaml").read_text())["groups"]


def shown(prometheus, title, cluster=".*"):
    """The values of each of a panel's queries, with Grafana's intervals filled in."""
    queries = (
        re.sub(r"\$__\w+", "5m", target["expr"]).replace("$cluster", cluster)
        for target in PANELS[title]["targets"]
    )
    return [[value for value in prometheus.values(query) if not math.isnan(value)] for query in queries]


def total(prometheus, title):
    (values,) = shown(prometheus, title)
    return sum(values)


@pytest.fixture
def installed(cluster, tools):
    """The reap variant's Deployment, on a cluster whose operators are still there."""
    tools.apply("reap")
    cluster.load_case(CASE, "before")
    return manifests("reap")["Deployment"]


def test_every_panel_has_a_unit_a_description_and_the_chosen_data_source():
    assert DASHBOARD["templating"]["list"][0].items() >= {"name": "datasource", "type": "datasource"}.items()
    for title, panel in PANELS.items():
        assert panel["description"], title
        assert panel["fieldConfig"]["defaults"]["unit"], title
        assert panel["datasource"]["uid"] == "${datasource}", title


def test_every_alert_links_to_its_own_runbook_section():
    sections = re.findall(
        r"^### (OlmGc\w+)$", (DASHBOARDS.parent / "docs/reference/monitoring.md").read_text(), re.M
    )
    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in GROUP["rules"]}
    assert links == {name: f"docs/reference/monitoring.md#{name.lower()}" for name in sections}


def test_two_workers_fill_every_panel_and_raise_no_alert_until_both_are_gone(cluster, cli, installed):
    leader = start_worker(cluster, cli, installed, "--grace=2s", "--resync=2s").leading()
    standby = start_worker(cluster, cli, installed).ready()
    with scraping(cli.home, leader.port, standby.port) as prometheus:
        cluster.change(CASE)
        reaped = len(cases.expected(CASE)["orphansWhenTracked"])
        wait_for(lambda: sum(prometheus.values("olm_gc_reaped_total")) == reaped)

        for title in PANELS:
            wait_for(lambda title=title: all(shown(prometheus, title)), message=title.upper)
        assert total(prometheus, "Reaped, by kind and rule") >= reaped
        assert (total(prometheus, "Leader"), total(prometheus, "Replicas")) == (1, 2)
        assert not any(values for title in PANELS for values in shown(prometheus, title, "another"))
        assert not [sample.name for sample in leader.samples() if sample.name.endswith("_created")]
        assert prometheus.raised("OlmGcObjectsDeleted")
        assert standby.metric("last_success_timestamp_seconds") == 0
        prometheus.quiet()

        standby.kill()
        leader.kill()
        assert prometheus.raised("OlmGcNoLeader")
        assert prometheus.raised("OlmGcNoRecentSuccess")


def test_a_tripped_breaker_fires_one_alert_until_it_is_resumed(cluster, cli, installed):
    workers = [start_worker(cluster, cli, installed, "--breaker-max-deletes=1") for _ in range(2)]
    with scraping(cli.home, *(worker.ready().port for worker in workers)) as prometheus:
        prometheus.quiet()
        cluster.change(CASE)

        wait_for(lambda: prometheus.values("olm_gc_breaker_tripped") == [1, 1])
        assert [alert["state"] for alert in prometheus.raised("OlmGcBreakerTripped")] == ["firing"]
        assert total(prometheus, "Breaker") == 1

        assert cli("resume").returncode == 0
        prometheus.quiet()


def test_each_withdrawn_permission_raises_its_alerts_until_it_is_back(cluster, cli, tools, installed):
    def withdraw(verb, resource):
        role = cluster.client.get(manifests("reap")["ClusterRole"])
        (rule,) = (rule for rule in role["rules"] if resource in rule["resources"] and verb in rule["verbs"])
        rule["resources"].remove(resource)
        cluster.client.patch(role, {"rules": [rule for rule in role["rules"] if rule["resources"]]})

    worker = start_worker(cluster, cli, installed, "--resync=2s").leading()
    with scraping(cli.home, worker.port) as prometheus:
        prometheus.quiet()
        withdraw("delete", "priorityclasses")
        cluster.change(CASE)

        (missing,) = prometheus.raised("OlmGcPermissionMissing")
        assert missing["annotations"]["description"].endswith("delete priorityclasses.")
        (failing,) = prometheus.raised("OlmGcDeletionsFailing")
        assert failing["labels"].items() >= {"kind": "PriorityClass", "reason": "forbidden"}.items()

        withdraw("list", "pods")
        (unknown,) = prometheus.raised("OlmGcVerdictsUnknown")
        assert unknown["labels"]["reason"] == "guard-unknown"

        tools.apply("reap")
        prometheus.quiet()


@pytest.mark.server
def test_what_both_replicas_report_counts_once_and_an_old_success_raises_alerts(tmp_path):
    """These states take minutes to reach, so the worker's own metrics are set to them."""
    with ExitStack() as stack:
        ports = []
        for _ in range(2):
            metrics = Metrics(Settings())
            metrics.last_success.set(time.time() - 3600)
            metrics.tracked.set(7)
            metrics.observe_request("list", "pods", 403)
            metrics._stuck.labels("ClusterExtension").set(1)
            metrics._leftovers.show([("Role", "held", "in-use")] * 3)
            server, _ = start_http_server(0, "127.0.0.1", metrics.registry)
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
            ports.append(server.server_port)
        prometheus = stack.enter_context(scraping(tmp_path, *ports))

        once = {"Stuck owners": 1, "Permissions missing": 1, "Tracked": 7, "Held": 3, "Findings now": 3}
        assert {title: total(prometheus, title) for title in once} == once
        for name in ("OlmGcOwnerStuck", "OlmGcNoRecentSuccess", "OlmGcNoLeader"):
            wait_for(lambda name=name: prometheus.raised(name)[0]["labels"].get("namespace"))
            assert len(prometheus.raised(name)) == 1
