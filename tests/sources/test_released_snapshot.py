"""A snapshot that b9a1d4b wrote, and a configuration with every key that it took."""

from pathlib import Path

import yaml

from olm_gc.model.settings import Settings
from tests.support import cases

FOLDER = Path(__file__).parents[1] / "released/b9a1d4b"


def test_its_snapshot_keeps_its_ledger_and_the_workers_protections(cli):
    report = cli.report("-f", FOLDER / "snapshot.json")
    entries = cases.findings(report) | cases.findings(report, "remains")
    assert {name: (entry["reason"], entry["package"]) for name, entry in entries.items()} == {
        "ClusterRole/plain": ("owner-gone", "gone"),
        "ClusterRole/shipped": ("owner-gone", "widget"),
        "ClusterRole/tracked": ("owner-gone", "widget"),
        "ClusterRole/claimed": ("protected", "gone"),
        "ClusterRole/spared-by-the-worker": ("protected", "gone"),
        "ClusterRole/busy": ("in-use", "busy"),
        "ClusterRoleBinding/busy": ("in-use", "busy"),
        "ServiceAccount/ops/busy": ("in-use", "busy"),
        "ServiceAccount/ops/installer": ("installer-left", "gadget"),
    }
    assert (len(cases.orphans(report)), report["complete"]) == (3, True)


def test_its_configuration_is_taken_whole(cli):
    written = yaml.safe_load((FOLDER / "config.yaml").read_text())
    settings = Settings.model_validate(written)
    assert len(settings.model_fields_set) == len(written)
    assert (settings.backup_retention, settings.breaker_vanish_fraction) == (7 * 86400, 0.25)
    result = cli("--config", FOLDER / "config.yaml", "-f", FOLDER / "snapshot.json")
    shown = result.json["settings"]
    assert result.returncode == 0
    assert all(shown[key] == written[key] for key in ("exclude", "protect", "marks", "kinds"))
