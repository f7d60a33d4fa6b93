"""Each refusal exits 1, changes nothing, and says what to do instead."""

from contextlib import contextmanager

import pytest

from tests.support import build
from tests.support.operators.packages import FINALIZER, PASSWORD, Package, platform

DELETE, KEEP = ("--operands", "delete"), ("--operands", "keep")
ARGO = {"argocd.argoproj.io/tracking-id": "ops:operators.coreos.com/Subscription:operators/widget"}


@pytest.fixture
def widget(cluster):
    package = Package("widget")
    cluster.load([*platform(), *package.objects])
    return package


@pytest.fixture
def refusal(cluster, cli):
    def refused(*args, status=1, **options):
        audit = cluster.audit()
        line = cli("uninstall", "--timeout=1s", *args, **options).refusal(status)
        written = (event for event in audit() if event["verb"] not in ("get", "list", "watch"))
        assert all(event["objectRef"]["resource"].startswith("selfsubject") for event in written)
        assert not cli.backups.exists()
        assert PASSWORD not in line
        return line

    return refused


@contextmanager
def marked(cluster, obj, **metadata):
    """With these labels or annotations, for a while."""
    cluster.client.patch(obj, {"metadata": metadata})
    yield
    cluster.client.patch(
        obj, {"metadata": {field: dict.fromkeys(marks) for field, marks in metadata.items()}}
    )


def test_only_the_flag_decides_about_resources(cluster, cli, widget, refusal, tmp_path):
    cluster.add(widget.thing("one"))
    line = refusal("widget", "--yes", env={"OLM_GC_YES": "true"})
    assert "hold 1 resource: Thing shop/one; pass --operands delete or --operands keep" in line
    assert "hold 1 resource" in refusal("widget", "--dry-run")
    assert "no terminal to ask on" in cli("uninstall", "widget", *DELETE).stderr

    (tmp_path / "config.yaml").write_text("operands: delete\n")
    assert "operands" in refusal("widget", "--yes", "--config", "config.yaml", status=2)
    by_variable = cli("uninstall", "widget", "--yes", env={"OLM_GC_OPERANDS": "delete"})
    assert by_variable.returncode in (1, 2)
    assert cluster.client.get(widget.thing("one"))
    assert cluster.client.get(widget.subscription)


def test_bad_input(widget, refusal):
    assert "did you mean 'widget'" in refusal("widgt", status=2)
    assert "installed in operators, not in shop" in refusal("widget", "-n", "shop", status=2)
    assert "not a namespace's name" in refusal("widget", "-n", "a/b", status=2)
    assert "give a unit" in refusal("widget", "--timeout", "5", status=2)


def test_a_finalizer_needs_a_running_operator(cluster, operators, widget, refusal):
    cluster.add(widget.thing("one", finalizers=[FINALIZER]))
    operators.set_ready(widget, 0)
    line = refusal("widget", *DELETE, "--yes")
    assert f"Thing shop/one has the finalizer {FINALIZER}, and the operator is not running" in line
    assert "Deployment operators/widget-controller has no ready Pod" in line
    cluster.remove(widget.deployment, widget.csv, widget.subscription)
    assert "not running" in refusal("widget", *DELETE, "--yes")
    cluster.client.patch(widget.thing("one"), {"metadata": {"finalizers": None}})
    assert "not installed, so something else may use its resources" in refusal("widget", *DELETE, "--yes")


def test_what_is_protected_or_managed_stays(cluster, cli, widget, refusal):
    thing = widget.thing("admin")
    claim = build.obj("v1", "ConfigMap", "data", "shop", ownerReferences=[build.reference(thing)])
    cluster.add(thing)
    cluster.add(claim)
    with marked(cluster, widget.subscription, annotations=ARGO):
        line = refusal("widget", *KEEP, "--yes")
        assert "Subscription operators/widget stays, because Argo CD" in line
        assert "from Git" in line
    with marked(cluster, widget.csv, labels={"olm-gc/keep": "true"}):
        assert "olm-gc/keep" in refusal("widget", *KEEP, "--yes")
    with marked(cluster, thing, labels={"kustomize.toolkit.fluxcd.io/name": "shop"}):
        assert "Thing shop/admin stays, because Flux" in refusal("widget", *DELETE, "--yes")
    with marked(cluster, claim, annotations={"olm-gc/keep": "true"}):
        assert "ConfigMap shop/data would go, as" in refusal("widget", *DELETE, "--yes")
    with marked(
        cluster, widget.subscription, annotations={"include.release.openshift.io/hypershift": "true"}
    ):
        assert "part of the platform" in refusal("widget", *KEEP, "--yes")
    # A CSV's annotations are its author's, and `admin` is a reserved name only in RBAC.
    with marked(cluster, widget.csv, annotations=ARGO):
        assert cli("uninstall", "widget", *DELETE, "--dry-run").returncode == 0

    owner = build.account("maker", "shop")
    cluster.add(owner, widget.thing("made", ownerReferences=[build.reference(owner, controller=True)]))
    assert "ServiceAccount maker manages Thing shop/made" in refusal("widget", *DELETE, "--yes")
    cluster.add(widget.thing("default", "operators", ownerReferences=[build.reference(widget.csv)]))
    assert "Thing operators/default must stay because --operands keep" in refusal("widget", *KEEP, "--yes")


def test_what_others_need_stays(cluster, cli, widget, refusal):
    cluster.add(build.csv("packageserver", "olm"))
    assert "part of OLM" in refusal("packageserver", "--yes")

    needs = {"customresourcedefinitions": {"required": [{"name": "things.widget.example.com"}]}}
    gauge = build.csv("gauge.v1.0.0", "operators", spec=needs)
    cluster.add(gauge)
    line = refusal("widget", "--yes")
    assert "gauge in operators requires CRD things.widget.example.com, so OLM would install widget" in line
    assert "olm-gc uninstall gauge -n operators" in line
    cluster.remove(gauge)

    assert cli("pause").returncode == 0
    assert "olm-gc resume" in refusal("widget", "--yes")
    assert "olm-gc resume" in refusal("widget", "--dry-run")

    cluster.add(*Package("widget", "shop").objects)
    assert "installed in operators and shop; choose one" in refusal("widget", "--yes")


def test_an_extension_cannot_leave_its_resources(cluster, refusal):
    widget = Package("widget", recording="helm")
    cluster.load([*platform("v0", "helm"), widget.extension])
    cluster.add(*widget.objects)
    assert "deletes its CRDs and all their resources" in refusal("widget", *KEEP, "--yes")

    owns = {"customresourcedefinitions": {"owned": [{"name": "things.widget.example.com"}]}}
    cluster.add(widget.thing("one"), build.csv("gauge.v1.0.0", "shop", spec=owns))
    line = refusal("widget", *DELETE, "--yes")
    assert "would take Thing shop/one, which must stay because gauge in shop also owns its CRD" in line


def test_a_dry_run_needs_only_read_rights_and_the_rest_are_checked_first(cluster, cli, widget, refusal):
    thing = widget.thing("one")
    database = build.deployment("db", "default", "shop", ownerReferences=[build.reference(thing)])
    cluster.add(thing, database)
    reading = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    cluster.add(build.role("reader", reading), build.binding("reader", "reader", "User:reader"))
    args = ("widget", *DELETE, "--as", "reader")

    for output in ("table", "wide", "json", "yaml", "csv", "markdown", "html", "openreports"):
        result = cli("uninstall", *args, "--dry-run", "-o", output)
        assert result.returncode == 0, result.text
        assert PASSWORD not in result.text
        assert "widget-metrics-reader" in result.stdout
        assert "Thing" in result.stdout, output
    report = cli("uninstall", *args, "--dry-run", "-o", "json").json
    (operand,) = report["operands"]
    assert (operand["name"], operand["fate"]) == ("one", "delete")
    assert operand["owns"] == [{"kind": "Deployment", "namespace": "shop", "name": "db"}]
    assert any("you also need the right to delete things" in warning for warning in report["warnings"])

    assert "may not delete things.widget.example.com in namespace shop" in refusal(*args, "--yes")
    deleting = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "delete"]}]
    cluster.client.patch(build.role("reader"), {"rules": deleting})
    assert "may not watch" in refusal(*args, "--yes")


PINNED = {"labels": {"olm-gc/keep": "true"}}


def claim(name, namespace, **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return build.obj("v1", "PersistentVolumeClaim", name, namespace, spec=spec, **fields)


def test_what_is_in_an_owned_namespace_is_at_stake_too(cluster, cli, widget, refusal):
    site = widget.site("eu")
    cluster.add(site)
    cluster.add(build.obj("v1", "Namespace", "tenant", ownerReferences=[build.reference(site)]))
    inside = build.deployment("app", "app", "tenant")
    cluster.add(inside)

    (operand,) = cli("uninstall", "widget", *DELETE, "--dry-run", "-o", "json").json["operands"]

    assert {owned["kind"] for owned in operand["owns"]} == {"Namespace", "Deployment"}
    with marked(cluster, inside, **PINNED):
        assert "Deployment tenant/app would go" in refusal("widget", *DELETE, "--yes")
    cluster.add(build.subscription("other", "tenant"))
    assert "uninstall other first" in refusal("widget", *DELETE, "--yes")


def test_what_would_go_with_the_csv_is_guarded_too(cluster, cli, widget, refusal):
    data = claim("data", widget.namespace, ownerReferences=[build.reference(widget.csv)])
    cluster.add(data)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    spec = build.deployment_spec("app", volumes=volumes)

    assert "deletes PersistentVolumeClaim operators/data" in cli("uninstall", "widget", "--dry-run").text
    with marked(cluster, data, **PINNED):
        assert "is marked olm-gc/keep" in refusal("widget", "--yes")
    cluster.add(build.obj("apps/v1", "Deployment", "app", widget.namespace, spec=spec))
    assert "Deployment operators/app uses it" in refusal("widget", "--yes")
    cluster.remove(data)


def test_resources_that_another_copy_serves_or_a_kept_crd_holds_stay(cluster, widget, refusal):
    rules = [{"apiGroups": [widget.group], "resources": ["things"], "verbs": ["watch"]}]
    copy = [build.role("copy", rules), build.binding("copy", "copy", "shop/copy")]
    cluster.add(widget.thing("one"), *copy, build.deployment("copy", "copy", "shop"))

    with marked(cluster, widget.csv, annotations={"olm.targetNamespaces": widget.namespace}):
        assert "Deployment shop/copy has rights" in refusal("widget", *DELETE, "--yes")
    with marked(cluster, widget.things, **PINNED):
        assert "the resources of CRD things" in refusal("widget", *DELETE, "--yes")


@pytest.mark.parametrize(
    ("kind", "use"),
    [
        ("ServiceAccount", {"serviceAccountName": "shared"}),
        ("Secret", {"imagePullSecrets": [{"name": "shared"}]}),
        ("ConfigMap", {"volumes": [{"name": "v", "configMap": {"name": "shared"}}]}),
    ],
)
def test_what_a_surviving_workload_uses_stays(cluster, cli, widget, refusal, kind, use):
    thing = widget.thing("one")
    cluster.add(thing)
    owned = [build.reference(thing)]
    cluster.add(build.obj("v1", kind, "shared", "shop", ownerReferences=owned))
    pod = build.obj("v1", "Pod", "app", "shop", spec=build.pod_spec("app", **use))
    cluster.add(build.account("app", "shop"))
    cluster.add(pod)

    line = refusal("widget", *DELETE, "--yes")

    assert f"{kind} shop/shared would go too, but Pod shop/app uses it" in line
    cluster.remove(pod)
    cluster.add(build.obj("v1", "Pod", "own", "shop", spec=pod["spec"], ownerReferences=owned))
    assert cli("uninstall", "widget", *DELETE, "--dry-run").returncode == 0


def test_a_kept_operand_keeps_the_account_that_the_csv_owns(cluster, cli, widget, refusal):
    thing = widget.thing("one", widget.namespace)
    cluster.add(thing)
    cluster.add(
        build.account("operand", widget.namespace, ownerReferences=[build.reference(widget.csv)]),
        build.deployment("operand", "operand", widget.namespace, ownerReferences=[build.reference(thing)]),
    )

    assert "Deployment operators/operand uses it and stays" in refusal("widget", *KEEP, "--yes")
    assert cli("uninstall", "widget", *DELETE, "--dry-run").returncode == 0


def test_a_kept_namespace_keeps_its_resources(cluster, widget, refusal):
    cluster.add(widget.thing("one"))
    with marked(cluster, build.namespace("shop"), **PINNED):
        assert "the resources in Namespace shop stay" in refusal("widget", *DELETE, "--yes")


def test_a_resource_stays_while_a_kept_one_manages_it(cluster, widget, refusal):
    owns = {"customresourcedefinitions": {"owned": [{"name": "sites.widget.example.com"}]}}
    site = widget.site("eu")
    cluster.add(site, build.csv("gauge.v1.0.0", "shop", spec=owns))
    cluster.add(widget.thing("one", ownerReferences=[build.reference(site, controller=True)]))

    assert "Site eu manages Thing shop/one" in refusal("widget", *DELETE, "--yes")


def test_a_finalizer_needs_each_of_the_operators_deployments(cluster, operators, widget, refusal):
    operators.set_ready(widget, 1)
    second = build.deployment("second", "x", widget.namespace, ownerReferences=[build.reference(widget.csv)])
    cluster.add(second, widget.thing("one", finalizers=[FINALIZER]))
    cluster.client.request("PATCH", f"{cluster.client.path(second)}/status", {"status": {"replicas": 1}})

    assert "Deployment operators/second has no ready Pod" in refusal("widget", *DELETE, "--yes")
