"""A backup's checksums: any change to an object shows, and no way of saving the file does."""

import json

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from olm_gc.backup import backup_format, file_store
from olm_gc.files import documents
from olm_gc.model.errors import InputError
from tests.backup.saving import saved
from tests.support import build

RULES = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"], "resourceNames": ["one"]}]
OBJECTS = [build.role("narrow", RULES), build.binding("narrow", "narrow", "ops/a")]
TEXT = backup_format.render((backup_format.document_of(saved(obj)) for obj in OBJECTS), "uid")
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.sampled_from(["y", "1e3", "<<", "=", "2026-01-01", "0o7", "1_000", "a\r\nb", " a\n\n b ", "\x85"]),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(SCALARS.map(str), inner))


def test_no_lost_line_changes_an_object_unnoticed():
    whole = {item.obj.kind: item.document for item in backup_format.parse(TEXT, "backup")}
    lines, noticed = TEXT.splitlines(keepends=True), 0
    for number in range(len(lines)):
        try:
            items = backup_format.parse("".join(lines[:number] + lines[number + 1 :]), "backup")
        except InputError:
            continue
        assert [item.changed for item in items] == [item.document != whole[item.obj.kind] for item in items]
        noticed += any(item.changed for item in items)
    assert noticed > 5


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        f"---\n{TEXT}---\n".encode("utf-8-sig"),
        json.dumps(list(yaml.safe_load_all(TEXT)), sort_keys=True).encode(),
    ],
    ids=["windows", "cr", "bom", "json"],
)
def test_checksums_hold_however_the_file_is_saved_again(tmp_path, data):
    (tmp_path / "backup.YML").write_bytes(data)
    assert [item.changed for item in file_store.read(tmp_path)] == [False, False]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(VALUES)
def test_any_custom_resource_reads_back_as_it_was(spec):
    thing = build.obj("example.com/v1", "Thing", "one", "ops", spec=spec)
    (item,) = backup_format.parse(backup_format.render([backup_format.document_of(saved(thing))]), "backup")
    assert not item.changed
    assert msgspec.json.encode(item.document["spec"]) == msgspec.json.encode(spec)


def test_a_deep_resource_that_an_earlier_release_wrote_as_yaml_opens():
    thing = build.obj("example.com/v1", "Thing", "one", "ops", spec=json.loads("[" * 300 + "]" * 300))
    (item,) = backup_format.parse(documents.to_yaml([backup_format.document_of(saved(thing))]), "backup")
    assert not item.changed
