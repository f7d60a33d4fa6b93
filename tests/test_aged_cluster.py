"""Sixty public operators. That cluster is not in the repository, so this runs only where it is beside it."""

import json
from pathlib import Path

import anyio
import msgspec
import pytest

from olm_gc.commands.preview import preview
from olm_gc.commands.scan import scan_dump
from olm_gc.demo import programs
from olm_gc.demo.control_plane import ControlPlane
from olm_gc.judge import marks
from olm_gc.model.settings import Settings
from olm_gc.reports.report import Report
from olm_gc.sources.dump.source import DumpSource
from tests.support import build, cases
from tests.support.cluster import Cluster, wait_for

FOLDER = Path(__file__).parents[2] / "shared/cases/aged-public"
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="the cluster of public operators is not here")
# The cluster's webhooks have no backend, so they would refuse its own objects.
NO_WEBHOOKS = "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook"


def read(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def staying(report):
    arrays = (cases.findings(report, array) for array in ("findings", "remains", "broken"))
    return {name: entry for array in arrays for name, entry in array.items()}


def test_a_sweep_with_no_ledger_finds_the_orphans_and_names_their_packages():
    answers = read("expected")
    settings = Settings.model_validate({"from_file": str(FOLDER / "after.json"), "grace": "0s"})
    report = msgspec.to_builtins(anyio.run(scan_dump, settings).document())
    assert cases.orphans(report) - set(answers["either"]) == set(answers["orphans"])
    assert set(answers["remains"]) <= set(cases.findings(report, "remains"))
    wrong = [
        each
        for name, each in cases.findings(report).items()
        if each["package"] not in answers["installers"][name]
    ]
    assert len(wrong) <= 0.05 * len(report["findings"])
    assert "proven" not in {each["attribution"] for each in wrong}


def test_previews_agree_with_the_clean_uninstalls():
    answers, after = read("expected"), build.names(read("after")["items"])
    settings = Settings.model_validate({"from_file": str(FOLDER / "before.json")})
    source, compared, wrong = DumpSource(settings.from_file), set(), set()
    for package in (each for each, fate in answers["fates"].items() if fate == "uninstalled"):
        report = Report(settings, None)
        anyio.run(preview, source, report, package)
        foretold = msgspec.to_builtins(report.document())
        stays, removed = set(staying(foretold)), set(cases.findings(foretold, "removed"))
        left = {name for name, installers in answers["installers"].items() if package in installers}
        compared |= stays | removed | left
        wrong |= (stays - after) | (removed & after) | (left - stays)
    assert compared
    assert len(wrong) <= 0.05 * len(compared), wrong


def stored(client, types):
    """By name, every object of these (apiVersion, kind) pairs."""
    client.close()
    found = (
        typed | each
        for typed in ({"apiVersion": version, "kind": kind} for version, kind in types)
        for each in client.request("GET", client.path(typed, named=False))["items"]
    )
    return {cases.name_of(each): each for each in found}


def content(objects):
    """What a restore must bring back. UIDs are new, so each owner is given by its name."""
    names = {each["metadata"]["uid"]: name for name, each in objects.items()}
    return {
        name: (
            {key: value for key, value in each.items() if key not in ("metadata", "status")},
            {key: value for key, value in each["metadata"].get("labels", {}).items() if key != marks.KEEP},
            each["metadata"].get("annotations"),
            [names.get(owner["uid"]) for owner in each["metadata"].get("ownerReferences", ())],
        )
        for name, each in objects.items()
    }


def collectable(objects):
    """The recording leaves out some owners, so Kubernetes' collector deletes their dependents."""
    uids = {each["metadata"]["uid"] for each in objects.values()}
    owners = (each["metadata"].get("ownerReferences") for each in objects.values())
    return any(found and uids.isdisjoint(owner["uid"] for owner in found) for found in owners)


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_a_purge_leaves_only_what_is_needed_and_a_restore_undoes_it(tmp_path_factory, cli):
    answers, objects = read("expected"), read("after")["items"]
    types = {(each["apiVersion"], each["kind"]) for each in objects}
    running = {each for each, fate in answers["fates"].items() if fate in ("running", "subscription-deleted")}
    left = {name for name, installers in answers["installers"].items() if running.isdisjoint(installers)}
    left.update(answers["remains"])
    folder = tmp_path_factory.mktemp("control-plane")
    with ControlPlane(folder, programs.find(programs.CONTROL_PLANE), [NO_WEBHOOKS]) as plane:
        plane.start()
        cluster, cli.kubeconfig = Cluster(plane), plane.kubeconfig
        cluster.load(objects)
        cluster.start_controllers()
        wait_for(lambda: not collectable(stored(cluster.client, types)))
        before = stored(cluster.client, types)

        result = cli("purge", "--all-uninstalled", "--yes", "-o", "json")

        assert result.returncode == 0
        entries = staying(result.json)
        deleted = {name for name, each in entries.items() if each["action"] == "deleted"}
        assert set(answers["orphans"]) <= deleted <= left
        assert deleted.isdisjoint(answers["occupied"])
        assert all(entries[name]["objections"] for name in left - deleted)
        crds = {before[name]["metadata"]["uid"] for name in deleted if name.startswith("CustomResource")}
        untouched = {
            name: each
            for name, each in before.items()
            if name not in deleted
            and crds.isdisjoint(owner["uid"] for owner in each["metadata"].get("ownerReferences", ()))
        }
        wait_for(lambda: stored(cluster.client, types).keys() <= untouched.keys())
        assert stored(cluster.client, types) == untouched

        assert cli("restore", cli.backups, "--yes").returncode == 0
        assert content(stored(cluster.client, types)) == content(before)
