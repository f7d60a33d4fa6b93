"""What the cluster says of each install: whether anything upgrades it, and what it requires."""

import json

import msgspec
import pytest

from olm_gc.model.requirements import CsvMeta, label_key
from tests.support import build
from tests.support.judging import _read

CSV = build.csv("widgetd.v1.0.0")


@pytest.mark.parametrize(
    ("objects", "abandoned"),
    [
        ([CSV], ["widgetd"]),
        ([CSV, build.subscription("widget", installed="widgetd.v1.0.0")], []),
        ([CSV, *build.olm_v1(), build.extension("widgetd")], []),
        ([build.subscription("widget"), build.package_crd("Gadget", "gadget")], []),
        ([build.csv("packageserver")], []),
    ],
)
def test_a_csv_that_nothing_installs_is_abandoned(objects, abandoned):
    report = _read(objects, None, {}, lambda settings: settings.request)[0]
    assert [operator.package for operator in report.operators if operator.abandoned] == abandoned


@pytest.mark.parametrize("key", ["olm.properties", "operatorframework.io/properties"])
def test_a_csv_requires_and_provides_labels(key):
    listed = [
        {"type": "olm.label", "value": {"label": "fast"}},
        {"type": "olm.label.required", "value": {"label": "lts"}},
        {"type": "olm.label", "value": "damaged"},
    ]
    text = json.dumps(listed if key == "olm.properties" else {"properties": listed})
    meta = msgspec.convert({"name": "a", "annotations": {key: text}}, CsvMeta)
    assert (meta.requires, meta.provides) == ((label_key("lts"),), (label_key("fast"),))
