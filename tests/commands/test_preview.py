"""`preview` foretells an uninstall, and `verify` holds the cluster to it."""

import json
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest

from olm_gc.reports.schema import decode
from tests.support import build, cases


@pytest.mark.parametrize(
    ("case", "package"),
    [
        ("upgraded-then-uninstalled", "widget"),
        ("uninstalled", "widget"),
        ("v1-helm-installer-deleted-first", "widget"),
    ],
)
def test_a_preview_agrees_with_the_recorded_uninstall(cli, case, package):
    preview = cli("preview", package, "-f", cases.path(case, "before"), "-o", "json").json
    before = [
        obj
        for obj in cases.objects(case, "before")
        if "olm.copiedFrom" not in obj["metadata"].get("labels", {})
    ]
    # The admin deleted the installer by hand.
    gone = (
        build.names(before) - build.names(cases.objects(case)) - {"ServiceAccount/widgets/widget-installer"}
    )
    assert set(cases.findings(preview, "removed")) == gone
    after = cli.report("-f", cases.path(case))
    for array in ("findings", "remains"):
        assert cases.findings(preview, array).keys() == cases.findings(after, array).keys()


def test_a_preview_that_a_release_saved_opens_whole(cli):
    saved = Path(__file__).parents[1] / "released/b9a1d4b/preview.json"
    data = json.loads(saved.read_text())
    arrays = ("findings", "remains", "broken", "removed")
    decoded = msgspec.to_builtins(decode(data))
    assert [decoded[array] for array in arrays] == [data[array] for array in arrays]
    before = cli("verify", saved, "-f", cases.path("uninstalled", "before"), "-o", "json")
    assert (before.returncode, before.json["totals"]["leftovers"]) == (
        4,
        sum(len(data[array]) for array in arrays),
    )
    after = cli("verify", saved, "-f", cases.path("uninstalled"), "-o", "json").json
    assert {gone["name"] for gone in after["skipped"]} == {entry["name"] for entry in data["removed"]}


def test_a_preview_points_to_uninstall(cli):
    text = cli("preview", "widget", "-f", cases.path("uninstalled", "before")).text
    assert "olm-gc uninstall widget" in text


def test_verify_exits_4_until_every_previewed_object_is_gone(cluster, cli):
    shipped, csv = build.role("op-reader", labels=build.MANAGED), build.csv("op.v1.0.0")
    generated = build.role("generated", labels=build.owned("op.v1.0.0"))
    cluster.load([*build.base("olm"), build.bundle("op", [shipped]), csv, shipped, generated])
    (cli.home / "preview.json").write_text(cli("preview", "op", "-o", "json", "--grace=1h").stdout)
    assert cli("verify", "preview.json").returncode == 4
    cluster.remove(csv, generated)

    result = cli("verify", "preview.json", "-o", "junit", env={"OLM_GC_GRACE": "1h"})

    failed = [
        case.get("name") for case in ElementTree.fromstring(result.stdout).findall(".//testcase[failure]")
    ]
    assert (result.returncode, failed) == (4, ["ClusterRole op-reader"])
    assert (
        cli("verify", "preview.json", kubeconfig=cluster.restricted(("list", "clusterroles"))).returncode == 3
    )
    assert "is a preview" in cli("apply", "preview.json").refusal(1)
    cluster.remove(shipped)
    assert cli("verify", "preview.json").returncode == 0
    (cli.home / "plan.json").write_text(cli("--dry-run", "-o", "json").stdout)
    assert "is not a preview" in cli("verify", "plan.json").refusal(2)


def test_verify_looks_for_secrets_and_for_any_other_kind(cluster, cli):
    csv = build.csv("op.v1.0.0")
    by_csv = {"ownerReferences": [build.reference(csv)]}
    owned = [
        build.obj("v1", "Secret", "op-key", "ops", data={"key": "aHVudGVyMg=="}),
        build.obj("coordination.k8s.io/v1", "Lease", "op-leader", "ops"),
    ]
    for obj in owned:
        obj["metadata"] |= by_csv
    cluster.load([*build.base(), csv, *owned])
    (cli.home / "preview.json").write_text(cli("preview", "op", "-o", "json").stdout)
    cluster.remove(csv)

    result = cli("verify", "preview.json", "-o", "json")
    assert (result.returncode, result.json["totals"]["leftovers"]) == (4, 2), result.text
    assert "aHVudGVyMg==" not in result.text
    cluster.remove(*owned)
    assert cli("verify", "preview.json").returncode == 0
