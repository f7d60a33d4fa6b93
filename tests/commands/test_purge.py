"""`purge` finishes an uninstall, and deletes a CRD only while nothing can be lost by it."""

import json

import pytest

from olm_gc.demo import loader
from olm_gc.judge.needs import permissions
from olm_gc.model.kinds import Kind
from olm_gc.model.objects import Obj
from tests.faults.faults import FAULTS
from tests.support import build, cases
from tests.support.cluster import wait_for

CRD = build.package_crd("Thing", "gone")
THING = build.obj("gone.example.com/v1", "Thing", "one", "ops")
OPERATOR = build.obj("operators.coreos.com/v1", "Operator", "gone.ops")
SUSPECT = build.role("gone-reader", labels=build.MANAGED)
CRD_ROLE = build.role(
    "things.gone.example.com-v1-view",
    labels=build.MANAGED,
    ownerReferences=[build.reference(CRD, kind="customresourcedefinition")],
)
LEFT = [CRD, OPERATOR, CRD_ROLE, *build.grant("gone")]


def purge(cli, *args, **options):
    return cli("purge", "--yes", "-o", "json", *args, **options)


def exist(cluster, *objects):
    return [bool(cluster.client.get(obj)) for obj in objects]


@pytest.fixture
def left(cluster):
    cluster.load([*build.base(), *LEFT, SUSPECT])


@pytest.mark.controllers
def test_it_deletes_all_but_what_is_needed_and_restore_undoes_it(cluster, cli, left):
    occupied, other = (
        build.package_crd("Datum", "busy"),
        build.obj(OPERATOR["apiVersion"], "Operator", "busy.ops"),
    )
    datum, running = build.obj("busy.example.com/v1", "Datum", "d", "ops"), build.package_crd("Run", "alive")
    labelling = build.obj("v1", "ConfigMap", "c", "ops", labels={"operators.coreos.com/noted.ops": ""})
    noted = build.obj(OPERATOR["apiVersion"], "Operator", "noted.ops")
    staying = [occupied, other, datum, running, build.csv("alive.v1.0.0", "default"), labelling, noted]
    cluster.add(*staying)
    cluster.start_controllers()
    assert "package alive is installed" in cli("purge", "gone", "alive", "--yes").refusal(1)
    assert "did you mean 'gone'" in cli("purge", "gon").refusal(2)
    assert purge(cli, "--all-uninstalled", "--dry-run").returncode == 0
    assert all(exist(cluster, *LEFT))

    result = purge(cli, "--all-uninstalled")

    assert result.returncode == 0
    wait_for(lambda: not any(exist(cluster, *LEFT)))
    assert all(exist(cluster, SUSPECT, *staying))
    kept = cases.findings(result.json, "remains")[cases.name_of(occupied)]
    assert (kept["instances"], "olm-gc purge busy --operands=delete" in kept["nextStep"]) == (1, True)
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert all(exist(cluster, *LEFT))
    assert cluster.client.get(CRD)["spec"]["versions"] == CRD["spec"]["versions"]


def test_only_include_likely_deletes_a_suspect(cluster, cli, left):
    assert cases.name_of(SUSPECT) in cases.findings(
        purge(cli, "gone", "--include-likely").json, action="deleted"
    )


@pytest.mark.controllers
def test_no_crd_is_deleted_after_a_change_or_on_a_failed_list(cluster, cli, proxy):
    second = build.package_crd("Wheel", "gone")
    cluster.load([*build.base(), CRD, second, OPERATOR, CRD_ROLE])
    cluster.start_controllers()

    for change in (build.subscription("gone"), THING):
        terminal = cli.on_terminal("purge", "gone", "--exclude=wheels.*")
        terminal.expect("Delete 1 object")
        cluster.add(change)
        terminal.answer("[y/N]", "y")
        assert terminal.finish() == 0
        assert all(exist(cluster, CRD, change))
        cluster.remove(change)

    proxy.on(lambda exchange: exchange.status(500), "list", "things")
    failing = purge(cli, "gone", "--exclude=wheels.*", kubeconfig=proxy.kubeconfig)
    assert (failing.returncode, proxy.sent("delete")) == (3, [])
    assert cases.findings(failing.json, "remains")[cases.name_of(CRD)]["instances"] is None

    proxy.lift()
    wheel = build.obj("gone.example.com/v1", "Wheel", "late", "ops")
    proxy.on(lambda _: cluster.add(wheel), "delete", times=1)
    purge(cli, "gone", kubeconfig=proxy.kubeconfig)
    assert exist(cluster, CRD, second, wheel, OPERATOR) == [False, True, True, True]


def test_sweeps_leave_what_remains_and_old_roles_still_give_a_complete_report(cluster, cli, left):
    optional = [
        ("list", resource) for resource in ("operators", "namespaces", "endpointslices", "catalogsources")
    ]
    report = cli.sweep(kubeconfig=cluster.restricted(*optional)).json
    assert report["complete"]
    assert any("remains and broken may be incomplete" in warning for warning in report["warnings"])
    assert [crd["instances"] for crd in report["remains"]] == [None]
    assert cases.orphans(cli.report()) == {"ServiceAccount/ops/gone"}, "its tokens could not be listed"
    assert all(exist(cluster, CRD, OPERATOR))


def test_a_missing_right_stops_a_purge_before_it_begins(cluster, cli, left):
    list_all = permissions.Need(Kind("Any", "*", "*", Obj), "list", "")
    kubeconfig = cluster.restricted(needs=(*permissions.TO_REAP, list_all))
    result = purge(cli, "gone", kubeconfig=kubeconfig)
    assert result.returncode == 1
    for right in ("delete customresourcedefinitions", "delete operators", "watch things.gone.example.com"):
        assert right in result.stderr
    assert all(exist(cluster, *LEFT))


def test_the_evidence_stays_while_anything_else_of_the_package_fails(cluster, cli, proxy, left):
    proxy.on(lambda exchange: exchange.status(403), "delete", "serviceaccounts")
    result = purge(cli, "gone", kubeconfig=proxy.kubeconfig)
    assert (result.returncode, exist(cluster, CRD, OPERATOR)) == (1, [True, True])
    assert all("it must be deleted last" in skipped["note"] for skipped in result.json["skipped"])
    assert len(result.json["skipped"]) == 2


@pytest.mark.controllers
def test_one_run_finishes_and_the_unused_namespace_stays_listed(cluster, cli):
    group = build.obj("operators.coreos.com/v1", "OperatorGroup", "og", "ops")
    rules = [{"apiGroups": ["gone.example.com"], "resources": ["things"], "verbs": ["get"]}]
    labels = build.owned() | {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
    aggregated = build.role("thing-viewer", rules, labels=labels)
    cluster.load([*build.base(), *LEFT, group, aggregated])
    cluster.start_controllers()

    assert purge(cli, "gone").returncode == 0

    wait_for(lambda: not any(exist(cluster, *LEFT, aggregated)))
    (operator,) = cli("operators", "gone", "-o", "json").json["operators"]
    assert set(map(cases.name_of, operator["unused"])) == {"Namespace/ops", "OperatorGroup/ops/og"}


@pytest.mark.controllers
def test_what_the_operator_made_goes_by_its_attribution_and_comes_back(cluster, cli):
    of_a_thing = {
        "operator-sdk/primary-resource": "ops/one",
        "operator-sdk/primary-resource-type": "Thing.gone.example.com",
    }
    managed = {"app.kubernetes.io/managed-by": "gone"}
    proven = [
        build.role("operand", annotations=of_a_thing),
        build.binding("operand", "operand", "ops/missing", annotations=of_a_thing),
        build.obj("storage.k8s.io/v1", "StorageClass", "fast", provisioner="x.io", annotations=of_a_thing),
    ]
    likely = build.obj("storage.k8s.io/v1", "CSIDriver", "gone.example.com", spec={}, labels=managed)
    client = build.obj("oauth.openshift.io/v1", "OAuthClient", "console", annotations=of_a_thing)
    oauth = build.crd("OAuthClient", "oauth.openshift.io", scope="Cluster")
    cluster.load([*build.base(), CRD, OPERATOR, oauth, *proven, client])
    # The label is no evidence on what another client wrote.
    drivers = cluster.client.path(likely, named=False)
    cluster.client.request("POST", f"{drivers}?fieldManager=manager", loader.creatable(likely, {}))
    cluster.start_controllers()

    assert cli.sweep().json["totals"]["deleted"] == 0
    assert purge(cli, "gone").returncode == 0
    wait_for(lambda: not any(exist(cluster, *proven)))
    assert all(exist(cluster, likely, client, CRD))

    plan = purge(cli, "gone", "--include-likely", "--dry-run").json
    listed = cases.findings(plan, "remains")[cases.name_of(client)]
    assert listed["uid"] not in plan["toDelete"]
    listed["approved"] = True
    assert cli("apply", "-", "--yes", stdin=json.dumps(plan).encode()).returncode == 0
    wait_for(lambda: not any(exist(cluster, likely, client)), 45)

    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert all(exist(cluster, *proven, likely, client))


def test_what_a_resource_owns_stays_while_other_kinds_cannot_be_searched(cluster, cli, proxy):
    of_a_thing = {
        "operator-sdk/primary-resource": "ops/one",
        "operator-sdk/primary-resource-type": "Thing.gone.example.com",
    }
    made = build.role("operand", annotations=of_a_thing)
    cluster.load([*build.base(), CRD, made])
    assert cases.name_of(made) in cases.to_delete(purge(cli, "gone", "--dry-run").json)

    proxy.on(FAULTS["403"], "list", "ingresses")
    plan = cli("purge", "gone", "--dry-run", "-o", "json", kubeconfig=proxy.kubeconfig).json

    assert cases.name_of(made) not in cases.to_delete(plan)
