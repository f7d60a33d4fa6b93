"""The recorded clusters in tests/cases, and their right answers."""

import json
from pathlib import Path

from olm_gc.model import kinds

COLLECTED = {kind.name for kind in kinds.COLLECTED}
FOLDER = Path(__file__).parents[1] / "cases"
ALL = sorted(path.name for path in FOLDER.iterdir() if path.is_dir())
# The others rest on a dump's form, on creation times or on field managers, which loading would lose.
LIVE = [
    name
    for name in ALL
    if not name.startswith("dump-") and name not in ("bundle-never-installed", "adopted-by-other-tools")
]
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


def dump(case):
    return FOLDER / case if case == "dump-support-bundle" else path(case)


def findings(report, array="findings", **wanted):
    """By name, the findings, or the entries of another array, whose fields have these values."""
    return {name_of(each): each for each in report[array] if wanted.items() <= each.items()}


def orphans(report):
    return set(findings(report, verdict="orphan"))


def check_report(case, report):
    answers = expected(case)
    either = set(answers.get("either", ()))
    assert orphans(report) - either == set(answers["orphans"])
    assert set(answers["reported"]) <= set(findings(report)) - orphans(report)
    assert report["complete"] is answers["complete"]
    for array in ("remains", "broken"):
        assert set(answers.get(array, ())) <= set(findings(report, array))
        assert not findings(report, array).keys() & findings(report).keys()
    assert case != "healthy" or not (report["findings"] or report["remains"] or report["broken"])
