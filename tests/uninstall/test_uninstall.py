"""`uninstall`, with Kubernetes' garbage collector, a real operator, and a stand-in for OLM."""

import json
import stat

import pytest

from tests.support import build, cases
from tests.support.cluster import wait_for
from tests.support.operators.packages import FINALIZER, HOLD, PASSWORD, Package
from tests.uninstall.marking import DELETE, KEEP

pytestmark = pytest.mark.controllers


def uninstall(cli, *args, **options):
    return cli("uninstall", *args, "--yes", "-o", "json", **options)


def exist(cluster, *objects):
    return [bool(cluster.client.get(obj)) for obj in objects]


def assert_left(operators, package, expected=frozenset()):
    wait_for(
        lambda: operators.left_of(package) == expected, 10, lambda: operators.left_of(package) ^ expected
    )


def test_it_leaves_nothing_and_restore_brings_it_back(cluster, cli, operators):
    widget = Package("widget")
    operators.install(widget)
    slow, site = widget.thing("slow", annotations={HOLD: ""}), widget.site("eu")
    things = [widget.thing("one"), slow]
    made = operators.create(*things, site)
    audit = cluster.audit()

    mistyped = cli.on_terminal("uninstall", "widget", *DELETE)
    mistyped.answer("Type widget to go ahead", "y")
    assert mistyped.finish() == 1
    plan = " ".join(mistyped.screen.split())
    assert all(part in plan for part in ("shop/one", "StatefulSet", "PersistentVolumeClaim", "Kept for undo"))
    assert not cli.backups.exists()

    terminal = cli.on_terminal("uninstall", "widget", *DELETE, env={"COLUMNS": "200"})
    terminal.expect("Deletes: 3 custom resources")
    terminal.answer("Type widget to go ahead", "widget")
    terminal.expect(f"s: Thing shop/slow is kept by the finalizer {FINALIZER}")
    assert not cluster.client.get(site)["metadata"].get("deletionTimestamp")
    cluster.client.patch(slow, {"metadata": {"annotations": {HOLD: None}}})
    assert terminal.finish() == 0, terminal.screen

    assert_left(operators, "widget")
    wait_for(lambda: not any(exist(cluster, *made)))
    assert all(exist(cluster, build.namespace("shop"), build.namespace("operators")))
    requests = [(event["verb"], event.get("objectRef", {}).get("resource")) for event in audit()]
    # Each is first tried as a dry run, so the last request for a kind is the real one.
    deleted = list(dict.fromkeys(resource for verb, resource in requests[::-1] if verb == "delete"))[::-1]
    # Kubernetes may delete the InstallPlan first, with its Subscription.
    deleted.remove("installplans")
    assert deleted[:4] == ["things", "sites", "subscriptions", "clusterserviceversions"]
    assert not {verb for verb, _ in requests} & {"patch", "update"}
    assert ("watch", "things") in requests
    assert ("get", "things") not in requests

    receipt = cli("history", "--operator", "widget", "-o", "html").stdout
    assert all(name in receipt for name in ("shop/slow", "widget.v1.0.0", "widget-metrics-reader"))
    assert PASSWORD not in terminal.screen + receipt
    holding = [path for path in cli.backups.rglob("*.*") if PASSWORD in path.read_text()]
    assert {(path.suffix, stat.S_IMODE(path.stat().st_mode)) for path in holding} == {(".yaml", 0o600)}
    assert uninstall(cli, "widget", *DELETE).returncode == 0

    restored = cli("restore", cli.backups, "--yes")
    assert restored.returncode == 0, restored.text
    assert PASSWORD not in restored.text
    subscription = cluster.client.get(widget.subscription)
    assert (subscription["spec"]["startingCSV"], subscription.get("status")) == ("widget.v1.0.0", None)
    assert [cluster.client.get(thing)["spec"] for thing in things] == [{"password": PASSWORD}] * 2
    assert exist(cluster, site, widget.csv) == [True, False]


def test_it_stops_with_the_operator_still_installed(cluster, cli, proxy, operators):
    widget = Package("widget")
    operators.install(widget)
    stuck, late = widget.thing("stuck", annotations={HOLD: ""}), widget.thing("late")
    operators.create(stuck)

    asking = cli.on_terminal("uninstall", "widget", *DELETE)
    asking.expect("Type widget")
    operators.create(late)
    asking.answer(":", "widget")
    assert asking.finish() == 1
    assert "Thing shop/late has appeared" in asking.screen
    assert not cluster.client.get(stuck)["metadata"].get("deletionTimestamp")

    timed_out = uninstall(cli, "widget", *DELETE, "--timeout", "3s")
    assert timed_out.returncode == 1
    *logged, error = timed_out.stderr.splitlines()
    assert f"after 3s, Thing shop/stuck is kept by the finalizer {FINALIZER}" in error
    assert "the operator is still installed" in error
    assert [FINALIZER] in [line.get("finalizers") for line in map(json.loads, logged)]
    assert PASSWORD not in timed_out.text
    assert cluster.client.get(stuck)["metadata"]["finalizers"] == [FINALIZER]

    def arrive(_):
        cluster.add(widget.site("new"))
        cluster.client.patch(stuck, {"metadata": {"annotations": {HOLD: None}}})

    proxy.on(arrive, "watch", "things", times=1)
    overtaken = uninstall(cli, "widget", *DELETE, kubeconfig=proxy.kubeconfig)
    assert (overtaken.returncode, "Site new has appeared" in overtaken.stderr) == (1, True)
    assert all(exist(cluster, widget.subscription, widget.csv, widget.site("new")))

    operators.olm.down = True
    waiting_for_olm = uninstall(cli, "widget", *DELETE, "--timeout", "3s")
    assert (
        "is kept by the finalizer operators.coreos.com/csv-cleanup; check that OLM" in waiting_for_olm.stderr
    )
    operators.olm.down = False
    finished = uninstall(cli, "widget", *DELETE)
    assert finished.returncode == 0
    assert_left(operators, "widget")

    # The undo command also covers what the earlier runs deleted.
    (undo,) = finished.json["suggestions"]
    assert cli(*undo["arguments"], "--yes").returncode == 0
    assert all(exist(cluster, stuck, late, widget.site("new"), widget.subscription))


def test_kept_and_shared_resources_stay_with_all_that_they_need(cluster, cli, operators):
    widget, twin, kept = Package("widget"), Package("widget", "team"), Package("kept")
    # OLM names what it generates for each install differently.
    twin.objects = [obj for obj in twin.objects if obj["metadata"].get("namespace") == "team"]
    twin.objects.append(build.namespace("team"))
    operators.install(widget, twin, kept)
    shared, own = widget.thing("shared"), kept.thing("own")
    made = operators.create(shared, own)

    result = uninstall(cli, "widget", "-n", "team", *DELETE)
    assert result.returncode == 0, result.text
    assert [(operand["fate"], operand["note"]) for operand in result.json["operands"]] == [
        ("keep", "widget in operators also owns its CRD")
    ]
    assert not any(exist(cluster, twin.subscription, twin.csv, twin.deployment))
    assert all(exist(cluster, *(obj for obj in widget.objects if obj["kind"] not in ("Role", "RoleBinding"))))
    assert uninstall(cli, "widget", "-n", "team", *DELETE).returncode == 0

    result = uninstall(cli, "kept", *KEEP, "--include-likely")
    assert result.returncode == 0, result.text
    assert any("nothing will act on the finalizers" in warning for warning in result.json["warnings"])
    assert cases.name_of(kept.things) in cases.findings(result.json, "remains", action="none")
    assert not any(exist(cluster, kept.subscription, kept.csv, kept.deployment))
    assert all(exist(cluster, shared, own, kept.things, *made))


def test_dependencies_go_only_on_request_and_only_if_empty(cluster, cli, operators):
    base, busy, stray = (Package(name).as_dependency() for name in ("base", "busy", "stray"))
    middle = Package("middle").as_dependency().requires(base)
    widget = Package("widget").requires(middle, busy)
    operators.install(widget, middle, base, busy, stray, controller=False)
    cluster.add(busy.thing("data"))
    assert "widget in operators requires package middle" in cli("uninstall", "middle", "--yes").refusal(1)
    warnings = " ".join(uninstall(cli, "widget", "--dry-run").json["warnings"])
    assert "olm-gc uninstall middle -n operators" in warnings

    result = uninstall(cli, "widget", "--with-dependencies")

    assert result.returncode == 0, result.text
    for name in ("widget", "middle", "base"):
        assert_left(operators, name)
    assert "busy in operators; it stays because its CRDs hold 1 resource" in " ".join(result.json["warnings"])
    listed = cli("operators", "-o", "json").json["operators"]
    assert {operator["package"] for operator in listed if operator["unrequired"]} == {"busy", "stray"}


def test_an_extension_goes_after_its_resources(cluster, cli, proxy, operators):
    helm, boxed = Package("helmed", recording="helm"), Package("boxed", recording="boxcutter")
    operators.install(helm, boxed, recordings=("helm", "boxcutter"))
    made = operators.create(boxed.thing("two"), boxed.site("eu"))

    assert uninstall(cli, "boxed", *DELETE).returncode == 0
    operators.stop_controller()
    proxy.on(lambda _: cluster.add(helm.thing("late")), "delete", "clusterextensions", times=1)
    result = uninstall(cli, "helmed", kubeconfig=proxy.kubeconfig)

    assert result.returncode == 0, result.text
    for package in (boxed, helm):
        # The admin made the installer's account, and nothing ties it to the package.
        installer = [obj for obj in package.objects if obj["metadata"]["name"].endswith("-installer")]
        assert_left(operators, package.name, build.names(installer))
        assert uninstall(cli, package.name, *DELETE).returncode == 0
    assert not any(exist(cluster, *made))
    assert "Thing shop/late appeared" in " ".join(result.json["warnings"])

    # Boxcutter makes its CRDs itself, so their resources wait until it has.
    assert cli("restore", cli.backups, "--yes", "--timeout=1s").returncode == 1
    for crd in (boxed.things, boxed.sites):
        del crd["metadata"]["ownerReferences"]
    cluster.add(boxed.things, boxed.sites)
    restored = cli("restore", cli.backups, "--yes", "--timeout=1s")
    assert restored.returncode == 0, restored.text
    assert cluster.client.get(boxed.extension)["spec"]["source"]["catalog"]["version"] == "1.0.0"
    assert all(exist(cluster, boxed.thing("two"), boxed.site("eu"), helm.thing("late")))


def test_a_worker_neither_races_it_nor_trips(cluster, cli, operators):
    base = Package("base").as_dependency()
    widget = Package("widget").requires(base)
    operators.install(widget, base, controller=False)
    touchy = ("--breaker-vanish-min-owners=2", "--breaker-max-deletes=1")
    worker = cli.worker(*touchy, kubeconfig=cluster.restricted()).leading()
    worker.until(lambda: cluster.client.get(build.obj("v1", "ConfigMap", "olm-gc-breaker", "olm-gc")))

    result = uninstall(cli, "widget", "--with-dependencies")

    assert result.returncode == 0, result.text
    assert result.json["totals"]["skipped"] == 0
    assert_left(operators, "widget")
    assert not worker.events("deleted")
    # It deletes again afterwards, which a tripped breaker would not let it.
    orphan = build.role("orphan", labels=build.owned(namespace="operators"))
    cluster.add(orphan)
    worker.until(lambda: not cluster.client.get(orphan))
    assert not worker.events("breaker tripped")


def test_the_backup_holds_all_that_is_stored_of_a_resource(cluster, cli, operators):
    widget = Package("widget")
    (preferred,) = widget.sites["spec"]["versions"]
    narrow = {"type": "object", "properties": {"spec": {"type": "object"}}}
    widget.sites["spec"]["versions"] = [
        preferred | {"storage": False, "schema": {"openAPIV3Schema": narrow}},
        preferred | {"name": "v1beta1"},
    ]
    operators.install(widget, controller=False)
    data = {"spec": {"target": "bucket"}, "status": {"addresses": ["192.0.2.1"]}}
    site = widget.site("eu") | data | {"apiVersion": f"{widget.group}/v1beta1"}
    cluster.add(site)

    assert uninstall(cli, "widget", *DELETE).returncode == 0
    assert cli("restore", cli.backups, "--yes").returncode == 0

    assert data.items() <= cluster.client.get(site).items()
