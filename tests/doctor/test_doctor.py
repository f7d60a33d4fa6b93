"""Each thing that `doctor` reports, provoked on a real server."""

import json

import pytest

from tests.support import build
from tests.support.cluster import wait_for


def checks(result, name):
    return {finding["subject"]: finding for finding in result.json["findings"] if finding["check"] == name}


def test_a_healthy_cluster_shows_its_apis_and_nothing_is_written(cluster, cli):
    cluster.load(build.base())
    kubeconfig, requests = cluster.restricted(), cluster.audit()
    result = cli("doctor", "-o", "json", kubeconfig=kubeconfig)
    assert result.returncode == 0
    assert checks(result, "api")["ClusterServiceVersion"]["message"] == f"Served as {build.V0}."
    assert checks(result, "api")["ClusterExtension"]["message"] == "Not served."
    written = {
        request["objectRef"]["resource"] for request in requests() if request["verb"] not in ("get", "list")
    }
    assert written == {"selfsubjectaccessreviews"}
    assert "0 errors, 0 warnings" in cli("doctor").text


def test_a_missing_permission_comes_with_the_rule_that_fixes_it(cluster, cli):
    cluster.load(build.base())
    cluster.restricted(("watch", "clusterroles"), ("delete", "clusterroles"), ("update", "leases"))
    account = ("--as=system:serviceaccount:olm-gc:limited", "-o", "json")
    result = cli("doctor", *account)
    lacking = checks(result, "permission")
    assert result.returncode == 1
    assert "a Role in namespace olm-gc" in lacking["leases.coordination.k8s.io"]["mend"]
    rules = [json.loads(check["mend"].partition(": ")[2]) for check in lacking.values()]
    cluster.add(build.role("mend", rules), build.binding("mend", "mend", "olm-gc/limited"))
    assert cli("doctor", *account).returncode == 0


def test_only_the_rights_that_the_chosen_kinds_need_are_errors(cluster, cli):
    cluster.load(build.base())
    without = [("list", "apiservices"), ("delete", "serviceaccounts"), ("list", "operators")]
    kubeconfig = cluster.restricted(*without)

    def doctor(*flags):
        return cli("doctor", "-o", "json", *flags, kubeconfig=kubeconfig)

    chosen = "--kinds=clusterrole,sa"
    assert doctor().returncode == 3
    assert list(checks(doctor(chosen), "permission")) == ["serviceaccounts"]
    result = doctor(chosen, "--reap-kinds=clusterrole")
    assert result.returncode == 0, result.text
    assert list(checks(result, "skipped")) == ["apiservices.apiregistration.k8s.io"]
    optional = {
        subject: check["severity"] for subject, check in checks(result, "optional-permission").items()
    }
    assert optional == {"operators.operators.coreos.com": "warning", "secrets": "ok"}


def test_the_owners_that_marks_name_need_list_too(cluster, cli):
    cluster.load([*build.base(), build.crd("Proxy", "example.com", plural="proxies")])
    mark = "--marks=[{name: proxy, owner-kind: Proxy.example.com, name-key: example.com/proxy}]"
    lacking = checks(cli("doctor", mark, "-o", "json", kubeconfig=cluster.restricted()), "permission")
    assert '"resources": ["proxies"], "verbs": ["list"]' in lacking["proxies.example.com"]["mend"]


def test_a_cluster_with_no_olm_is_a_warning_until_that_is_said_to_be_meant(cluster, cli):
    cluster.load([])
    assert "pass --olm-removed" in cli("doctor").text
    assert "0 errors, 0 warnings" in cli("doctor", "--olm-removed").text


def test_a_check_that_cannot_read_says_so(cluster, cli):
    cluster.load(build.base())
    result = cli("doctor", kubeconfig=cluster.restricted(("list", "clusterserviceversions")))
    assert result.returncode == 3
    assert "Some checks could not run" in result.text


def test_a_terminating_owner_shows_its_finalizers_and_what_removing_them_does(cluster, cli):
    extension = build.extension("e", finalizers=["example.com/other"], deletionTimestamp=build.CREATED)
    cluster.load_case("csv-stuck-terminating")
    cluster.add(*build.olm_v1(), extension)
    stuck = checks(cli("doctor", "-o", "json"), "stuck-owner")
    csv = stuck["ClusterServiceVersion operators/widget.v1.0.0"]
    assert csv["message"].startswith("Terminating for 0:0")
    assert "Without operators.coreos.com/csv-cleanup, OLM skips its clean-up" in csv["mend"]
    assert "example.com/other" in stuck["ClusterExtension e"]["message"]


@pytest.mark.parametrize(
    ("case", "status", "expected"),
    [
        ("v1-boxcutter-upgraded", 0, {}),
        ("v1-boxcutter-orphan-deleted", 0, {"ClusterObjectSet widget-1": "ClusterExtension widget is gone"}),
        (
            "v1-boxcutter-upgraded-installer-cannot-delete",
            1,
            {"ClusterObjectSet widget-1": '"resources": ["clusterrolebindings"], "verbs": ["delete"]'},
        ),
    ],
)
def test_recorded_extensions_and_revisions(cluster, cli, case, status, expected):
    cluster.load_case(case)
    result = cli("doctor", "-o", "json")
    found = {
        finding["subject"]: f"{finding['message']} {finding['mend']}"
        for finding in result.json["findings"]
        if finding["severity"] != "ok"
    }
    assert (result.returncode, found.keys()) == (status, expected.keys())
    assert all(words in found[subject] for subject, words in expected.items())


def test_stuck_installs_of_olm_v0_are_named(cluster, cli):
    spec = {"group": "w.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": "ops", "name": "missing"}
    api = build.obj(
        "apiregistration.k8s.io/v1", "APIService", "v1.w.example.com", spec=spec, labels=build.owned("w.v1")
    )
    pending = build.csv("w.v1", account="w", status={"phase": "Pending"})
    cluster.load([*build.base(), pending, build.subscription("w"), api])
    wait_for(lambda: cluster.client.get(api)["status"].get("conditions"))
    result = cli("doctor", "-o", "json")
    assert result.returncode == 1
    assert (
        "ServiceNotFound"
        in checks(result, "unavailable-apiservice")["APIService v1.w.example.com"]["message"]
    )
    for name in ("missing-account", "blocked-subscription"):
        assert list(checks(result, name)) == ["ClusterServiceVersion ops/w.v1"]


def test_an_operator_that_cannot_update_its_finalizers_is_a_warning(cluster, cli):
    spec = {"customresourcedefinitions": {"owned": [{"name": "things.example.com"}]}}
    rules = [{"apiGroups": ["example.com"], "resources": ["things/finalizers"], "verbs": ["update"]}]
    operators = [build.csv(f"{name}.v1", account=name, spec=spec) for name in ("able", "unable")]
    cluster.load([*build.base(), *operators, *build.grant("able", "able.v1", rules=rules)])
    result = cli("doctor", "-o", "json")
    [(subject, check)] = checks(result, "finalizer-permissions").items()
    assert (subject, check["severity"], result.returncode) == (
        "ClusterServiceVersion ops/unable.v1",
        "warning",
        0,
    )
    assert "cannot set blockOwnerDeletion" in check["message"]
