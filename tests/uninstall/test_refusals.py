"""Each refusal exits 1, changes nothing, and says what to do instead."""

from tests.support import build
from tests.support.operators.packages import FINALIZER, PASSWORD, Package, platform
from tests.uninstall.marking import ARGO, DELETE, KEEP, marked, owned_by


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
        assert "Subscription operators/widget would be deleted, but Argo CD" in line
        assert "such as Git" in line
    with marked(cluster, widget.csv, labels={"olm-gc/keep": "true"}):
        assert "olm-gc/keep" in refusal("widget", *KEEP, "--yes")
    with marked(cluster, thing, labels={"kustomize.toolkit.fluxcd.io/name": "shop"}):
        assert "Thing shop/admin would be deleted, but Flux" in refusal("widget", *DELETE, "--yes")
    with marked(cluster, claim, annotations={"olm-gc/keep": "true"}):
        assert "would also delete ConfigMap shop/data, but it is marked" in refusal(
            "widget", *DELETE, "--yes"
        )
    with marked(
        cluster, widget.subscription, annotations={"include.release.openshift.io/hypershift": "true"}
    ):
        assert "part of the platform" in refusal("widget", *KEEP, "--yes")
    # A CSV's annotations are its author's, and `admin` is a reserved name only in RBAC.
    with marked(cluster, widget.csv, annotations=ARGO):
        assert cli("uninstall", "widget", *DELETE, "--dry-run").returncode == 0

    owner = build.account("maker", "shop")
    cluster.add(owner, widget.thing("made", ownerReferences=[build.reference(owner, controller=True)]))
    assert "ServiceAccount shop/maker manages Thing shop/made" in refusal("widget", *DELETE, "--yes")
    cluster.add(widget.thing("default", "operators", ownerReferences=[build.reference(widget.csv)]))
    assert "Thing operators/default, but it must stay because --operands keep" in refusal(
        "widget", *KEEP, "--yes"
    )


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


def test_an_extension_leaves_its_resources_only_where_helm_keeps_their_crds(cluster, cli, refusal):
    widget = Package("widget", recording="helm")
    cluster.load([*platform("v0", "helm"), widget.extension])
    cluster.add(*widget.objects)
    assert "things.widget.example.com, but it must stay" in refusal("widget", *KEEP, "--yes")
    for crd in (widget.things, widget.sites):
        cluster.client.patch(crd, {"metadata": {"ownerReferences": None}})
    assert cli("uninstall", "widget", *KEEP, "--dry-run").returncode == 0
    cluster.client.patch(widget.things, {"metadata": owned_by(cluster.client.get(widget.extension))})

    owns = {"customresourcedefinitions": {"owned": [{"name": "things.widget.example.com"}]}}
    cluster.add(widget.thing("one"), build.csv("gauge.v1.0.0", "shop", spec=owns))
    line = refusal("widget", *DELETE, "--yes")
    assert "Thing shop/one, but it must stay because gauge in shop also owns its CRD" in line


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


def test_a_finalizer_needs_each_of_the_operators_deployments(cluster, operators, widget, refusal):
    operators.set_ready(widget, 1)
    second = build.deployment("second", "x", widget.namespace, ownerReferences=[build.reference(widget.csv)])
    cluster.add(second, widget.thing("one", finalizers=[FINALIZER]))
    cluster.client.request("PATCH", f"{cluster.client.path(second)}/status", {"status": {"replicas": 1}})

    assert "Deployment operators/second has no ready Pod" in refusal("widget", *DELETE, "--yes")


def test_a_kind_that_cannot_be_listed_may_hide_data(cluster, proxy, widget, refusal):
    proxy.on(lambda call: call.status(403), "list", "configmaps", when=lambda call: not call.namespace)
    assert "may not list configmaps" in refusal("widget", "--yes", kubeconfig=proxy.kubeconfig)


def test_max_deletes_counts_the_resources_too(cluster, cli, widget, refusal):
    cluster.add(*(widget.thing(f"t{number}") for number in range(30)))
    assert "more than --max-deletes 30" in refusal("widget", *DELETE, "--yes", "--max-deletes=30")


def test_a_mistyped_keep_stops_it(cluster, widget, refusal):
    cluster.add(widget.thing("one"))
    for typo in ("thnigs", "thing/shop/two"):
        assert f"--keep {typo} matches nothing" in refusal(
            "widget", *DELETE, "--yes", "--keep", typo, status=2
        )


def test_without_the_right_to_save_it_names_both_ways_on(cluster, widget, refusal):
    cluster.add(thing := widget.thing("one"))
    cluster.add(build.obj("v1", "Secret", "ca", "shop", **owned_by(thing)))
    deleting = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "delete"]}]
    cluster.add(build.role("sre", deleting), build.binding("sre", "sre", "User:sre"))
    line = refusal("widget", *DELETE, "--yes", "--as", "sre")
    assert "get those permissions, or pass --data delete" in line


def test_a_dry_run_prints_the_command_that_was_asked_for(cli, widget):
    flags = ["--timeout=20m", "--backup-dir=saved", "--with-dependencies"]
    (suggestion,) = cli(
        "uninstall", "widget", "--dry-run", "-o", "json", *flags, env={"OLM_GC_GRACE": "10m"}
    ).json["suggestions"]
    assert set(flags) <= set(suggestion["arguments"])
    assert "--grace=0s" not in suggestion["arguments"]


def test_a_note_of_a_later_format_is_refused(cluster, cli, widget):
    uid = cluster.client.get(build.namespace("kube-system"))["metadata"]["uid"]
    (cli.backups / "uninstalls").mkdir(parents=True)
    (note := cli.backups / f"uninstalls/{uid}-widget.json").write_text('{"format": 2, "removed": {}}')
    assert "written by a later olm-gc" in cli("uninstall", "widget", "--dry-run").refusal(1)
    # As the first release wrote it.
    note.write_text(
        '{"format":1,"namespace":"operators","dependencies":[],"removed":["1"],"backups":[],"owners":'
        '[["ClusterServiceVersion","operators","widget.v1.0.0"]],"programs":{"widget":[["widget"],1.5]}}'
    )
    assert cli("uninstall", "widget", "--dry-run").returncode == 0
