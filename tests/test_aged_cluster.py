"""Sixty invented operators, most of them uninstalled in one way or another."""

import json

import anyio
import msgspec
import pytest

from olm_gc.commands.preview import preview
from olm_gc.judge import marks
from olm_gc.model.settings import Settings
from olm_gc.reports.report import Report
from olm_gc.sources.dump.source import DumpSource
from tests.support import aged, build, cases, judging
from tests.support.cluster import wait_for

AGED = aged.cluster()


def staying(report):
    arrays = (cases.findings(report, array) for array in ("findings", "remains", "broken"))
    return {name: entry for array in arrays for name, entry in array.items()}


def test_a_sweep_with_no_ledger_finds_the_orphans_and_names_their_packages():
    report = judging.report(*AGED.after(), base=[])
    assert (cases.orphans(report), report["complete"]) == (AGED.orphans(), True)
    assert len(AGED.orphans()) > 60
    states = {operator["package"]: operator["state"] for operator in report["operators"]}
    assert states == {
        package.name: "uninstalled" if package in AGED.gone else "installed" for package in AGED.packages
    }
    listed = staying(report)
    for package in AGED.gone:
        assert build.names(package.left()) <= set(listed)
        assert {listed[name]["package"] for name in build.names([*package.orphans(), *package.crds])} == {
            package.name
        }
    running = [obj for package in AGED.packages if package not in AGED.gone for obj in package.after()]
    assert not any(listed[name]["verdict"] != "suspect" for name in build.names(running) & set(listed))


def test_previews_agree_with_the_clean_uninstalls(tmp_path):
    (tmp_path / "before.json").write_text(json.dumps(AGED.before()))
    settings = Settings.model_validate({"from_file": str(tmp_path / "before.json")})
    source, after = DumpSource(settings.from_file), build.names(AGED.after())
    for package in [package for package in AGED.packages if package.fate == "uninstalled"][:8]:
        report = Report(settings, None)
        anyio.run(preview, source, report, package.name)
        foretold = msgspec.to_builtins(report.document())
        assert build.names(package.left()) <= set(staying(foretold)) <= after
        removed = set(cases.findings(foretold, "removed"))
        assert build.names(package.generated) <= removed
        assert removed.isdisjoint(after)


def stored(client, types):
    """By name, every object of these (apiVersion, kind) pairs."""
    client.close()
    found = (
        typed | obj
        for typed in ({"apiVersion": version, "kind": kind} for version, kind in types)
        for obj in client.request("GET", client.path(typed, named=False))["items"]
    )
    return {cases.name_of(obj): obj for obj in found}


def content(objects):
    """What a restore must bring back. UIDs are new, so each owner is given by its name."""
    names = {obj["metadata"]["uid"]: name for name, obj in objects.items()}
    return {
        name: (
            {key: value for key, value in obj.items() if key not in ("metadata", "status")},
            {key: value for key, value in obj["metadata"].get("labels", {}).items() if key != marks.KEEP},
            {k: v for k, v in obj["metadata"].get("annotations", {}).items() if k != "olm-gc/restored-from"},
            [names.get(owner["uid"]) for owner in obj["metadata"].get("ownerReferences", ())],
        )
        for name, obj in objects.items()
    }


@pytest.mark.soak
@pytest.mark.controllers
@pytest.mark.timeout(900)
def test_a_purge_leaves_only_what_is_needed_and_a_restore_undoes_it(cluster, cli):
    objects = AGED.after()
    # A purge annotates the unused ones of these.
    annotated = ("Namespace", "OperatorGroup")
    types = {(obj["apiVersion"], obj["kind"]) for obj in objects if obj["kind"] not in annotated}
    left = build.names(obj for package in AGED.gone for obj in package.left())
    occupied = build.names(package.crds[0] for package in AGED.gone if package.resources)
    cluster.load(objects)
    cluster.start_controllers("--kube-api-qps=500", "--kube-api-burst=500")
    before = stored(cluster.client, types)

    result = cli("purge", "--all-uninstalled", "--yes", "--max-deletes=999", "-o", "json")

    assert result.returncode == 0
    entries = staying(result.json)
    deleted = {name for name, entry in entries.items() if entry["action"] == "deleted"}
    assert AGED.orphans() <= deleted <= left
    assert {name for name in left - deleted if name.startswith("CustomResource")} == occupied
    assert all(entries[name]["objections"] for name in left - deleted if name in entries)
    crds = {before[name]["metadata"]["uid"] for name in deleted if name.startswith("CustomResource")}
    untouched = {
        name: obj
        for name, obj in before.items()
        if name not in deleted
        and crds.isdisjoint(owner["uid"] for owner in obj["metadata"].get("ownerReferences", ()))
    }
    wait_for(lambda: stored(cluster.client, types).keys() <= untouched.keys())
    assert stored(cluster.client, types) == untouched

    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert content(stored(cluster.client, types)) == content(before)
