"""The recorded clusters in tests/cases, and their right answers."""

import json
from pathlib import Path

from olm_gc.model import kinds

COLLECTED = {kind.name for kind in kinds.COLLECTED}
FOLDER = Path(__file__).parents[1] / "cases"
ALL = sorted(path.name for path in FOLDER.iterdir() if path.is_dir())


def expected(case):
    return json.loads((FOLDER / case / "expected.json").read_text())


# These rest on creation times or on field managers, which loading would lose, as it would a dump's form.
_DUMPS_ONLY = (
    *(
        "bundle-never-installed",
        "adopted-by-other-tools",
        "unmarked-by-older-olm",
        "operand-binding-pins-role",
    ),
    *("operand-rbac-left", "operator-made-crds", "scc-names-missing-account", "storage-left"),
)
LIVE = [name for name in ALL if not name.startswith("dump-") and name not in _DUMPS_ONLY]
PURGED = [name for name in ALL if expected(name).keys() & {"purged", "neverPurged"}]
TRACKED = [name for name in ALL if (FOLDER / name / "before.json").exists()]


def path(case, which="after"):
    return FOLDER / case / f"{which}.json"


def objects(case, which="after"):
    return json.loads(path(case, which).read_text())["items"]


def name_of(thing):
    """Kind/name or Kind/namespace/name, of an object or of a finding."""
    where = thing.get("metadata", thing)
    return "/".join(filter(None, (thing["kind"], where.get("namespace"), where["name"])))


def dump(case):
    return FOLDER / case if case == "dump-support-bundle" else path(case)


def findings(report, array="findings", **wanted):
    """By name, the findings, or the entries of another array, whose fields have these values."""
    return {name_of(obj): obj for obj in report[array] if wanted.items() <= obj.items()}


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
    check_listing(answers, report)


def check_listing(answers, report):
    widgets = {name_of(entry) for entry in entries(report) if entry["package"] == "widget"}
    high = {name_of(entry) for entry in entries(report) if entry["risk"] == "high"}
    assert set(map(name_of, entries(report))).isdisjoint(answers.get("unlisted", ()))
    assert widgets >= set(answers.get("attributed", ()))
    assert widgets.isdisjoint(answers.get("foreign", ()))
    assert high >= set(answers.get("high", ()))
    assert high.isdisjoint(answers.get("notHigh", ()))
    assert [words for words in answers.get("neverSays", ()) if words in json.dumps(report)] == []


def entries(report):
    return [entry for array in ("findings", "remains", "broken") for entry in report[array]]


def to_delete(report):
    return {name_of(entry) for entry in entries(report) if entry["uid"] in report["toDelete"]}


def check_purge(case, report):
    """For the report of `purge widget --dry-run --include-likely`."""
    answers, selected = expected(case), to_delete(report)
    assert selected >= set(answers.get("purged", ()))
    assert selected.isdisjoint((*answers.get("neverPurged", ()), *answers.get("foreign", ())))
    assert [words for words in answers.get("neverSays", ()) if words in json.dumps(report)] == []
