"""The recorded clusters in tests/cases, and their right answers."""

import json
from pathlib import Path

from olm_gc.model import kinds

COLLECTED = {kind.name for kind in kinds.COLLECTED}
FOLDER = Path(__file__).parents[1] / "cases"
ALL = sorted(path.name for path in FOLDER.iterdir() if path.is_dir())
TRACKED = [name for name in ALL if (FOLDER / name / "before.json").exists()]


def path(case, which="after"):
    return FOLDER / case / f"{which}.json"


def objects(case, which="after"):
    return json.loads(path(case, which).read_text())["items"]


def expected(case):
    return json.loads(path(case, "expected").read_text())


def name_of(thing):
    """Kind/name or Kind/namespace/name, of an object or of a finding."""
    where = thing.get("metadata", thing)
    return "/".join(filter(None, (thing["kind"], where.get("namespace"), where["name"])))


def findings(report, **wanted):
    """By name, the findings whose fields have these values."""
    return {name_of(each): each for each in report["findings"] if wanted.items() <= each.items()}


def orphans(report):
    return set(findings(report, verdict="orphan"))


def check_report(case, report):
    answers = expected(case)
    either = set(answers.get("either", ()))
    assert orphans(report) - either == set(answers["orphans"])
    assert set(answers["reported"]) <= set(findings(report)) - orphans(report)
    assert report["complete"] is answers["complete"]
    assert case != "healthy" or not report["findings"]
