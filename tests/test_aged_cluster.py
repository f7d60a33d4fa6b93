"""Sixty public operators. That cluster is not in the repository, so this runs only where it is beside it."""

import json
from pathlib import Path

import anyio
import pytest

from olm_gc.model.settings import Settings
from olm_gc.sweep.scan import scan_dump
from tests.support import cases

FOLDER = Path(__file__).parents[2] / "shared/cases/aged-public"
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="the cluster of public operators is not here")


def test_a_sweep_with_no_ledger_finds_the_orphans_and_names_their_packages():
    answers = json.loads((FOLDER / "expected.json").read_text())
    settings = Settings.model_validate({"from_file": str(FOLDER / "after.json"), "grace": "0s"})
    report = anyio.run(scan_dump, settings).to_json()
    assert cases.orphans(report) - set(answers["either"]) == set(answers["orphans"])
    assert set(answers["remains"]) <= set(cases.findings(report, "remains"))
    wrong = [
        each
        for name, each in cases.findings(report).items()
        if each["package"] not in answers["installers"][name]
    ]
    assert len(wrong) <= 0.05 * len(report["findings"])
    assert "proven" not in {each["attribution"] for each in wrong}
