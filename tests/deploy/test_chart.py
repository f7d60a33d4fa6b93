"""What the chart renders, and what it refuses."""

import json
import re
import shutil

import pytest
import yaml

from deploy import render
from olm_gc import __version__
from olm_gc.doctor import admission
from olm_gc.judge.needs import permissions
from olm_gc.model.settings import Judging, Worker, key_of
from tests.deploy.tools import EVERY_OPTION, SWEEPS_ONLY, by_kind, container_of, documents, manifests, pod_of

NEEDS = {"report": permissions.TO_REPORT, "reap": (*permissions.TO_REAP, *admission.NEEDS)}
LATER_VALUES = ("startPaused", "unseenTokenGrace", "commonLabels", "extraEnv")


def grants(objects):
    """(in its own namespace only, group, resource, verb, name) for everything that the roles allow."""
    return {
        (kind == "Role", group, resource, verb, name)
        for kind in ("ClusterRole", "Role")
        for rule in objects[kind]["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }


def needed(mode):
    return {(n.in_state_namespace, n.kind.group, n.kind.plural, n.verb, n.name) for n in NEEDS[mode]}


def selects(selector, obj):
    return selector.items() <= obj["metadata"]["labels"].items()


def test_the_plain_manifests_and_the_charts_copies_are_in_step():
    stale = [path for path, text in render.derived() if path.read_text() != text]
    assert not stale, "run make manifests"


def test_the_chart_lints_and_names_this_version(tools):
    tools.helm("lint", "--strict", render.CHART)
    assert yaml.safe_load((render.CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_the_chart_only_reports_by_default(tools):
    objects = tools.rendered({})
    assert "--dry-run" in container_of(objects["Deployment"])["args"]
    assert grants(objects) == needed("report")


@pytest.mark.parametrize("mode", render.MODES)
def test_the_roles_grant_exactly_what_the_code_needs_whatever_the_options(tools, mode):
    assert grants(manifests(mode)) == grants(tools.rendered(EVERY_OPTION | {"mode": mode})) == needed(mode)


@pytest.mark.parametrize(("mode", "writes"), [("report", set()), ("reap", {"delete"})])
def test_the_roles_hold_no_wildcard_no_secret_and_no_verb_that_is_ruled_out(mode, writes):
    for own, group, resource, verb, _ in grants(manifests(mode)):
        assert "*" not in group + resource + verb
        assert resource != "secrets"
        assert own == (resource in ("configmaps", "leases", "events"))
        assert verb in {"get", "list", "watch"} | ({"create", "update", "patch", "delete"} if own else writes)


def test_an_extra_read_rule_adds_only_list(tools):
    objects = tools.rendered({"extraReadRules": [{"apiGroups": ["example.com"], "resources": ["caches"]}]})
    assert grants(objects) - needed("report") == {(False, "example.com", "caches", "list", "")}


def test_listing_secrets_is_granted_only_on_request(tools):
    assert grants(tools.rendered({"listSecrets": True})) - needed("report") == {
        (False, "", "secrets", "list", "")
    }


def variables_of(objects):
    return {variable["name"]: variable["value"] for variable in container_of(objects["Deployment"])["env"]}


def test_reap_kinds_narrows_the_deletes_and_no_read(tools):
    objects = tools.rendered({"mode": "reap", "reapKinds": ["crb", "ServiceAccounts", "sa"]})
    assert grants(objects) >= needed("report")
    extra = {
        (resource, verb) for _, _, resource, verb, _ in grants(objects) - needed("report") if verb != "list"
    }
    assert extra == {("clusterrolebindings", "delete"), ("serviceaccounts", "delete")}
    assert variables_of(objects)["OLM_GC_REAP_KINDS"] == "crb,ServiceAccounts,sa"
    assert grants(tools.rendered({"reapKinds": ["crb"]})) == needed("report")


def test_the_values_of_the_first_release_still_render_the_same(tools, tmp_path):
    """`helm upgrade --reuse-values` gives a template none of the new chart's defaults."""
    chart = shutil.copytree(render.CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text())
    for key in ("reapKinds", "admissionPolicy", "listSecrets", *LATER_VALUES):
        del values[key]
    (chart / "values.yaml").write_text(json.dumps(values))
    rendered = tools.helm("template", "olm-gc", chart, "--namespace=olm-gc", "--set=mode=reap").stdout
    assert by_kind(rendered) == tools.rendered({"mode": "reap"})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"reapKinds": ["crd"]}, "reapKinds"),
        ({"catalogNamespaces": ["Not/A/Name"]}, "catalogNamespaces"),
        ({"config": {"protect": [{"name": "tool"}]}}, "protect"),
        ({"config": {"operator": "widget"}}, "config.operator"),
        ({"unseenTokenGrace": "a month"}, "unseenTokenGrace"),
        ({"unseenTokenGrace": "1d", "config": {"unseen-token-grace": "2d"}}, "keep one"),
        ({"extraEnv": [{"name": "OLM_GC_EXCLUDE", "value": "x"}], "config": {"exclude": "y"}}, "keep one"),
        (SWEEPS_ONLY | {"startPaused": True}, "cronJob.suspend"),
        ({"config": {"breaker-vanish-fraction": 2}}, "breaker-vanish-fraction"),
        ({"mode": "delete"}, "mode"),
        ({"reap": True}, "reap"),
        ({"worker": {"replica": 1}}, "replica"),
        ({"config": {"grace": 300}}, "grace"),
        ({"config": {"dry-run": True}}, "dry-run"),
        ({"extraReadRules": [{"apiGroups": [""], "resources": ["secrets"]}]}, "extraReadRules"),
        ({"extraReadRules": [{"apiGroups": [""], "resources": ["*"]}]}, "extraReadRules"),
        ({"extraReadRules": [{"apiGroups": [""], "resources": ["configmaps"]}]}, "extraReadRules"),
        (SWEEPS_ONLY | {"cronJob": {"enabled": True}}, "cronJob.backupClaim"),
        ({"config": {"owner": "ops/*"}}, "config.owner"),
        ({"config": {"max-deletes": 5}}, "config.breaker-max-deletes"),
        (SWEEPS_ONLY | {"config": {"breaker-max-deletes": 5}}, "config.max-deletes"),
        ({"config": {"resync": "0s"}}, "resync"),
        ({"config": {"lease-duration": "2s"}}, "lease-duration"),
        ({"worker": {"enabled": False}}, "nothing would run"),
        (EVERY_OPTION | {"worker": {"enabled": False}}, "only the worker has metrics"),
    ],
)
def test_wrong_values_are_refused_by_name(tools, values, named):
    refused = tools.chart("template", values, check=False)
    assert refused.returncode != 0
    assert named in refused.stderr


def test_config_takes_every_setting_of_the_workers_that_the_chart_does_not_set():
    schema = json.loads((render.CHART / "values.schema.json").read_text())
    own = set(map(key_of, (*Judging.model_fields, *Worker.model_fields)))
    missing = own - set(schema["properties"]["config"]["properties"])
    assert missing == {"listen", "reap-kinds", "catalog-namespaces", "start-paused"}


def test_common_labels_variables_and_a_paused_start_reach_everything(tools):
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.example.com"}
    labels = {"team": "a", "app.kubernetes.io/name": "x"}
    values = {"commonLabels": labels, "extraEnv": [proxy], "startPaused": True, "unseenTokenGrace": "7d"}
    text = tools.chart("template", EVERY_OPTION | values).stdout
    workloads = [by_kind(text)[kind] for kind in ("Deployment", "CronJob")]
    for obj in (*documents(text), *map(pod_of, workloads)):
        assert selects({"team": "a", "app.kubernetes.io/name": "olm-gc"}, obj)
    assert "team" not in workloads[0]["spec"]["selector"]["matchLabels"]
    assert all(proxy in container_of(workload)["env"] for workload in workloads)
    assert "--start-paused" in container_of(workloads[0])["args"]
    assert variables_of(by_kind(text))["OLM_GC_UNSEEN_TOKEN_GRACE"] == "7d"


@pytest.mark.parametrize(
    ("apis", "values", "namespaces"),
    [
        ((), {}, set()),
        ((), {"catalogNamespaces": ["olm"]}, {"olm"}),
        (("apps/v1/Deployment",), {}, set()),
        (("apps/v1/Deployment", "operators.coreos.com/v1alpha1"), {}, {"olm"}),
        (("operators.coreos.com/v1alpha1", "security.openshift.io/v1"), {}, {"openshift-marketplace"}),
        (("security.openshift.io/v1",), {"catalogNamespaces": ["olm", "ours"]}, {"olm", "ours"}),
    ],
)
def test_with_no_cluster_to_ask_the_apis_tell_which_catalog_namespace_exists(tools, apis, values, namespaces):
    rendered = documents(tools.chart("template", values, *(f"--api-versions={api}" for api in apis)).stdout)
    assert {obj["metadata"]["namespace"] for obj in rendered if obj["kind"] == "Role"} == {
        "olm-gc",
        *namespaces,
    }


def test_the_policy_and_the_budget_follow_the_clusters_version(tools):
    def features(version, **values):
        objects = tools.rendered({"mode": "reap"} | values, f"--kube-version={version}")
        evicts = "unhealthyPodEvictionPolicy" in objects["PodDisruptionBudget"]["spec"]
        return evicts, "ValidatingAdmissionPolicy" in objects

    assert [features(version) for version in ("1.25.0", "1.29.3", "v1.30.2-eks-1")] == [
        (False, False),
        (True, False),
        (True, True),
    ]
    assert (
        features("1.34.0", mode="report")
        == features("1.34.0", admissionPolicy={"enabled": False})
        == (True, False)
    )
    assert "kubeVersion" in tools.chart("template", {}, "--kube-version=1.24.0", check=False).stderr


def test_the_argo_cd_example_renders_and_manages_neither_the_namespace_nor_any_state(tools):
    example = yaml.safe_load((render.DEPLOY / "argocd/applicationset.yaml").read_text())
    application = example["spec"]["template"]["spec"]
    assert render.DEPLOY.parent / application["source"]["path"] == render.CHART
    objects = tools.rendered(application["source"]["helm"]["valuesObject"] | {"mode": "reap"})
    assert not objects.keys() & {"Namespace", "ConfigMap", "Lease"}
    labels = application["syncPolicy"]["managedNamespaceMetadata"]["labels"]
    assert labels == manifests("reap")["Namespace"]["metadata"]["labels"]


def test_both_pods_take_the_scheduling_values_and_keep_their_own_labels(tools):
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    knobs = {
        "imagePullSecrets": [{"name": "pull"}],
        "priorityClassName": "low",
        "nodeSelector": {"pool": "infra"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "topologySpreadConstraints": [spread],
    }
    digest = "sha256:" + "0" * 64
    more = {"podLabels": {"team": "a", "app.kubernetes.io/name": "x"}, "image": {"digest": digest}}
    objects = tools.rendered(EVERY_OPTION | knobs | more)
    for workload in (objects["Deployment"], objects["CronJob"]):
        assert {key: pod_of(workload)["spec"][key] for key in knobs} == knobs
        assert selects({"team": "a", "app.kubernetes.io/name": "olm-gc"}, pod_of(workload))
        assert container_of(workload)["image"] == f"olm-gc@{digest}"


def test_on_openshift_no_pod_fixes_a_user_or_a_group(tools):
    objects = tools.rendered(EVERY_OPTION, "--api-versions=security.openshift.io/v1")
    reaping = tools.rendered(SWEEPS_ONLY, "--api-versions=security.openshift.io/v1")["CronJob"]
    for workload in (objects["Deployment"], objects["CronJob"], reaping, manifests("reap")["Deployment"]):
        context = pod_of(workload)["spec"]["securityContext"] | container_of(workload)["securityContext"]
        assert not context.keys() & {"runAsUser", "runAsGroup", "fsGroup"}
        assert context["readOnlyRootFilesystem"]


def test_a_sweep_beside_a_worker_only_reports(tools):
    assert "--dry-run" in container_of(tools.rendered(EVERY_OPTION)["CronJob"])["args"]


def test_a_reaping_sweep_backs_up_to_a_claim_that_it_can_write(tools):
    job = tools.rendered(SWEEPS_ONLY)["CronJob"]
    pod, container = pod_of(job)["spec"], container_of(job)
    (volume,) = (volume for volume in pod["volumes"] if "persistentVolumeClaim" in volume)
    (mount,) = (
        volumemount for volumemount in container["volumeMounts"] if volumemount["name"] == volume["name"]
    )
    assert volume["persistentVolumeClaim"] == {"claimName": "backups"}
    assert f"--backup-dir={mount['mountPath']}" in container["args"]
    assert pod["securityContext"]["fsGroup"]


def test_scrapes_reach_every_worker_and_no_sweep(tools):
    objects = tools.rendered(EVERY_OPTION)
    worker, sweep, service = pod_of(objects["Deployment"]), pod_of(objects["CronJob"]), objects["Service"]
    for selector in (
        service["spec"]["selector"],
        objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
    ):
        assert selects(selector, worker)
        assert not selects(selector, sweep)
    monitor, container = objects["ServiceMonitor"]["spec"], container_of(objects["Deployment"])
    (port,), (exposed,) = container["ports"], service["spec"]["ports"]
    assert selects(monitor["selector"]["matchLabels"], service)
    assert service["spec"]["publishNotReadyAddresses"]
    assert (monitor["endpoints"][0]["port"], exposed["targetPort"]) == (exposed["name"], port["name"])
    assert f"--listen=:{port['containerPort']}" in container["args"]


def test_the_network_policy_covers_both_pods_and_narrows_to_the_given_peers(tools):
    scraper, server = [{"podSelector": {}}], [{"ipBlock": {"cidr": "192.0.2.1/32"}}]
    values = {"enabled": True, "metricsFrom": scraper, "apiServerTo": server, "apiServerPorts": [6443]}
    objects = tools.rendered(EVERY_OPTION | {"networkPolicy": values})
    policy = objects["NetworkPolicy"]["spec"]
    for kind in ("Deployment", "CronJob"):
        assert selects(policy["podSelector"]["matchLabels"], pod_of(objects[kind]))
    assert policy["ingress"] == [{"from": scraper, "ports": [{"protocol": "TCP", "port": 8080}]}]
    assert policy["egress"][0] == {"to": server, "ports": [{"protocol": "TCP", "port": 6443}]}


def test_the_chart_carries_the_rules_and_the_dashboard_whole(tools):
    url = "https://example.com/alerts"
    objects = tools.rendered(EVERY_OPTION | {"prometheusRule": {"enabled": True, "runbookUrl": url}})
    rules = (render.DASHBOARDS / "alerts.yaml").read_text().replace("docs/reference/monitoring.md", url)
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(rules)
    assert objects["ConfigMap"]["data"] == {"olm-gc.json": (render.DASHBOARDS / "olm-gc.json").read_text()}


def test_releases_in_two_namespaces_share_no_cluster_role(tools):
    here, there = tools.rendered({}), tools.rendered({}, namespace="other")
    for kind in ("ClusterRole", "ClusterRoleBinding"):
        assert here[kind]["metadata"]["name"] != there[kind]["metadata"]["name"]


@pytest.mark.parametrize("mode", render.MODES)
def test_both_variants_take_the_sites_image_and_settings(tools, tmp_path, mode):
    site = shutil.copytree(render.DEPLOY, tmp_path / "deploy") / "site/kustomization.yaml"
    uncommented = re.sub(r"(?m)^#(?=resources|patches|  )", "", site.read_text())
    site.write_text(uncommented.replace("newName: olm-gc", "newName: example.com/olm-gc"))
    container = container_of(by_kind(tools.kubectl("kustomize", site.parents[1] / mode).stdout)["Deployment"])
    assert container["image"] == f"example.com/olm-gc:{__version__}"
    assert {"OLM_GC_EXCLUDE", "OLM_GC_STATE_NAMESPACE"} <= {variable["name"] for variable in container["env"]}


def test_an_overlay_can_name_the_image(tools, tmp_path):
    (tmp_path / "base").symlink_to(render.DEPLOY / "report")
    image = {"name": "olm-gc", "newName": "example.com/olm-gc", "newTag": "1"}
    (tmp_path / "kustomization.yaml").write_text(json.dumps({"resources": ["base"], "images": [image]}))
    objects = by_kind(tools.kubectl("kustomize", tmp_path).stdout)
    assert container_of(objects["Deployment"])["image"] == "example.com/olm-gc:1"
