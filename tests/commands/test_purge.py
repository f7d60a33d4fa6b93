"""`purge` finishes an uninstall, and deletes a CRD only while nothing can be lost by it."""

import pytest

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
    return [bool(cluster.client.get(each)) for each in objects]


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
    assert (kept["instances"], kept["commands"][-1]["destroys"]) == (
        1,
        "1 custom resource: ops/d. Also deletes whatever else it owns",
    )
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
    optional = [("list", each) for each in ("operators", "namespaces", "endpointslices", "catalogsources")]
    report = cli.sweep(kubeconfig=cluster.restricted(*optional)).json
    assert report["complete"]
    assert any("remains and broken may be incomplete" in each for each in report["warnings"])
    assert [each["instances"] for each in report["remains"]] == [None]
    assert cases.orphans(cli.report()) == {"ServiceAccount/ops/gone"}, "its tokens could not be listed"
    assert all(exist(cluster, CRD, OPERATOR))
