"""Each thing that `doctor` reports, provoked on a real server."""

import json
from datetime import UTC, datetime, timedelta

import msgspec

from olm_gc.judge import diagnosis
from olm_gc.judge.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing
from olm_gc.model.policy import Policy
from tests.support import build


def checks(result, name):
    return {each["subject"]: each for each in result.json["findings"] if each["check"] == name}


def test_a_healthy_cluster_shows_its_apis_and_nothing_is_written(cluster, cli):
    cluster.load(build.base())
    kubeconfig, requests = cluster.restricted(), cluster.audit()
    result = cli("doctor", "-o", "json", kubeconfig=kubeconfig)
    assert result.returncode == 0
    assert checks(result, "api")["ClusterServiceVersion"]["message"] == f"Served as {build.V0}."
    assert checks(result, "api")["ClusterExtension"]["message"] == "Not served."
    written = {each["objectRef"]["resource"] for each in requests() if each["verb"] not in ("get", "list")}
    assert written == {"selfsubjectaccessreviews"}
    assert "0 errors, 0 warnings" in cli("doctor").text


def test_a_missing_permission_comes_with_the_rule_that_mends_it(cluster, cli):
    cluster.load(build.base())
    cluster.restricted(("watch", "clusterroles"), ("delete", "clusterroles"), ("update", "leases"))
    account = ("--as=system:serviceaccount:olm-gc:limited", "-o", "json")
    result = cli("doctor", *account)
    lacking = checks(result, "permission")
    assert result.returncode == 1
    assert "a Role in namespace olm-gc" in lacking["leases.coordination.k8s.io"]["mend"]
    rules = [json.loads(each["mend"].partition(": ")[2]) for each in lacking.values()]
    cluster.add(build.role("mend", rules), build.binding("mend", "mend", "olm-gc/limited"))
    assert cli("doctor", *account).returncode == 0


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


def test_an_owner_counts_as_stuck_after_five_minutes():
    now = datetime.now(UTC)
    owners = [build.csv(f"m{m}", deletionTimestamp=(now - timedelta(minutes=m)).isoformat()) for m in (4, 6)]
    cluster = Cluster({kinds.CSV: Listing(msgspec.convert(owners, list[kinds.CSV.shape]))})
    assert [owner.name for owner in diagnosis.stuck_owners(cluster, now)] == ["m6"]
    severities = [check.severity for check in diagnosis.terminating_owners(Evidence(cluster, Policy()), now)]
    assert severities == ["warning", "error"]


def test_an_installer_needs_list_and_watch_cluster_wide(cluster, cli):
    reader = build.role("reader", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}])
    cluster.load(
        [
            *build.olm_v1(),
            build.namespace("ops"),
            reader,
            *(build.extension(name, account=name) for name in ("wide", "narrow")),
            build.binding("wide", "reader", "ops/wide"),
            build.binding("narrow", "reader", "ops/narrow", namespace="ops"),
        ]
    )
    weak = checks(cli("doctor", "-o", "json"), "installer-permissions")
    assert list(weak) == ["ClusterExtension narrow"]
    assert "list/watch deployments.apps" in weak["ClusterExtension narrow"]["message"]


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
