"""`-o openreports`, against a real API server."""

from pathlib import Path

import pytest
import yaml

from olm_gc.demo.client import RequestError
from olm_gc.reports import formats
from olm_gc.reports.schema import decode
from tests.cli.reporting import entry, fleet, report, unreached
from tests.support import cases

CRD = yaml.safe_load(Path(__file__).with_name("openreports-crd.yaml").read_text())
STRICTLY = "/apis/openreports.io/v1alpha1/clusterreports?fieldValidation=Strict"


def test_the_server_stores_a_cluster_report_unchanged(cluster, cli):
    cluster.load([CRD, *cases.objects("finalizer-removed")])
    written, found = yaml.safe_load(cli("--dry-run", "-o", "openreports").stdout), cli.report()
    stored = cluster.client.request("POST", STRICTLY, written)
    assert stored["results"] == written["results"]
    assert sum(stored["summary"].values()) == found["totals"]["leftovers"]
    assert {"severity": "high", "result": "fail", "source": "olm-gc"}.items() <= stored["results"][0].items()
    listed = {entry["uid"] for array in ("findings", "remains", "broken") for entry in found[array]}
    assert {result["resources"][0]["uid"] for result in stored["results"]} == listed

    many = report(*(entry(f"role-{number}", message="long " * 500) for number in range(3000)))
    large, down = yaml.safe_load_all(formats.render("openreports", decode(fleet(many, unreached("down")))))
    large, down = (cluster.client.request("POST", STRICTLY, one) for one in (large, down))
    assert (len(large["results"]), large["summary"]["fail"], down["summary"]["error"]) == (1000, 3000, 1)

    written["metadata"]["name"], written["results"][0]["verdict"] = "wrong", "orphan"
    with pytest.raises(RequestError, match="unknown field"):
        cluster.client.request("POST", STRICTLY, written)
