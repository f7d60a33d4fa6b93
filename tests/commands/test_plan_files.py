"""Reading a plan: a veto is never ignored."""

import hashlib
import json
from pathlib import Path

import pytest
import yaml

from olm_gc.commands.plan_file import check_replaceable, read_plan, save_plan
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Reason
from olm_gc.reports import schema

RELEASED = Path(__file__).parents[1] / "released"
HOW = '"approved": false'


@pytest.fixture
def plan():
    return json.loads((RELEASED / "b9a1d4b/purge-plan.json").read_text())


@pytest.fixture
def read(tmp_path):
    def read(plan, encoding="utf-8"):
        path = tmp_path / "plan"
        path.write_text(plan if isinstance(plan, str) else json.dumps(plan), encoding)
        return read_plan(str(path))

    return read


def wanted(reviewed, part=0):
    return set(reviewed.parts[part].wanted)


@pytest.mark.parametrize("array", ["findings", "remains"])
@pytest.mark.parametrize(
    "veto",
    [
        {"approval": False},
        {"keep": True},
        {"delete": False},
        {"Approved": False},
        {"comment": "leave this one"},
        {"action": "keep"},
        {"action": "deleted"},
        {"note": "leave this one"},
        {"approved": "no"},
        {"approved": None},
        {"approved": 0},
        {"verdict": "keep"},
        {"metadata": {"approved": False}},
    ],
    ids=str,
)
def test_an_edit_that_is_not_understood_is_refused_with_its_place(plan, read, array, veto):
    index, entry = next(pair for pair in enumerate(plan[array]) if pair[1]["uid"] in plan["toDelete"])
    entry |= veto
    with pytest.raises(InputError, match=HOW) as refusal:
        read(plan)
    assert f"$.{array}[{index}]" in str(refusal.value) or entry["name"] in str(refusal.value)


def mappings_in(value, place="$"):
    if isinstance(value, dict):
        yield place, value
        for key, inner in value.items():
            yield from mappings_in(inner, f"{place}.{key}")
    for index, inner in enumerate(value if isinstance(value, list) else ()):
        yield from mappings_in(inner, f"{place}[{index}]")


def test_a_veto_anywhere_keeps_its_entry_or_is_refused(plan, read):
    everything = wanted(read(plan))
    for place, mapping in list(mappings_in(plan)):
        mapping["approved"] = False
        if "resourceVersion" in mapping:
            assert wanted(read(plan)) == everything - {mapping["uid"]}
        else:
            with pytest.raises(InputError, match=HOW) as refusal:
                read(plan)
            assert place in str(refusal.value)
        del mapping["approved"]


def test_a_key_that_is_given_twice_is_refused(plan, read):
    plan["findings"][0]["approved"] = False
    twice = json.dumps(plan).replace(HOW, f'{HOW}, "approved": true')
    with pytest.raises(InputError, match=rf"'approved' is given twice at \$.findings\[0\].*{HOW}"):
        read(twice)
    with pytest.raises(InputError, match="'findings' is given twice"):
        read(json.dumps(plan)[:-1] + ', "findings": []}')
    with pytest.raises(InputError, match=rf"line \d+.*repeated.*{HOW}"):
        read(yaml.safe_dump(plan).replace("  approved: false", "  approved: false\n  approved: true"))


@pytest.mark.parametrize(
    "veto",
    [
        lambda plan, entry: plan["toDelete"].remove(entry["uid"]),
        lambda plan, entry: plan["findings"].remove(entry),
        lambda plan, entry: plan["findings"].append(entry | {"approved": False}),
        lambda plan, entry: plan["skipped"].append(
            {"kind": entry["kind"], "name": entry["name"], "note": ""}
        ),
        lambda _, entry: entry.update(verdict="held"),
        lambda _, entry: entry.update(approved=False, note="the audit needs it"),
    ],
)
def test_other_ways_to_strike_an_object_keep_it(plan, read, veto):
    entry, everything = plan["findings"][0], wanted(read(plan))
    veto(plan, entry)
    assert wanted(read(plan)) == everything - {entry["uid"]} != everything


def test_a_plan_reads_alike_however_it_was_saved(plan, read):
    plan["remains"][-1]["approved"] = False
    expected = set(plan["toDelete"]) - {plan["remains"][-1]["uid"]}
    for text in (json.dumps(plan, indent=2), f"---\n{yaml.safe_dump(plan)}---\n"):
        for encoding in ("utf-8-sig", "utf-16"):
            assert wanted(read(text.replace("\n", "\r\n"), encoding)) == expected


def test_no_approval_overrules_what_keeps_a_crd(plan, read):
    crd = next(entry for entry in plan["remains"] if entry["instances"])
    crd |= {"approved": True, "approvedReasons": [Reason.IN_USE]}
    assert crd["objections"]
    assert not read(plan).parts[0].wanted[crd["uid"]].approval.reviewed


def test_a_veto_holds_for_every_context_of_one_cluster(plan, read):
    twin = json.loads(json.dumps(plan))
    twin["cluster"]["context"], twin["findings"][0]["approved"] = "twin", False
    reviewed = read({"schema": 1, "clusters": [plan, twin]})
    assert reviewed.contexts == [plan["cluster"]["context"]]
    assert wanted(reviewed) == set(plan["toDelete"]) - {twin["findings"][0]["uid"]}


def test_only_a_plan_without_decisions_is_replaced(plan, tmp_path):
    path = tmp_path / "plan.json"
    path.write_text(json.dumps(plan))
    check_replaceable(path)
    plan["findings"][0]["approved"] = False
    for text in (json.dumps(plan), "my notes"):
        path.write_text(text)
        with pytest.raises(InputError, match="remove it, or name another file"):
            check_replaceable(path)


@pytest.mark.parametrize("name", ["plan.json", "plan.yaml"])
def test_any_edit_keeps_a_saved_plan_from_being_replaced(plan, tmp_path, name):
    path = tmp_path / name
    save_plan(path, schema.decode(plan))
    saved = yaml.safe_load(path.read_text())
    path.write_text(json.dumps(saved, sort_keys=True))
    check_replaceable(path)

    for edit in (
        {"toDelete": saved["toDelete"][1:]},
        {"settings": saved["settings"] | {"exclude": ["sa/a/b"]}},
    ):
        path.write_text(json.dumps(saved | edit))
        with pytest.raises(InputError, match="reviewer's decisions"):
            check_replaceable(path)


def test_the_digest_holds_for_a_plan_that_lacks_newer_fields(plan, tmp_path):
    values = json.dumps(plan, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest, path = hashlib.sha256(values.encode()).hexdigest(), tmp_path / "plan.json"
    path.write_text(json.dumps(plan | {"digest": digest}))
    check_replaceable(path)
    assert read_plan(str(path)).digest == digest
