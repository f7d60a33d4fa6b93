"""The rule `unpacked-bundle`, and reading the ConfigMaps that it rests on."""

import base64
import gzip
import json

import msgspec
import pytest
import yaml

from olm_gc.files import bundles
from olm_gc.model.objects import ConfigMap
from tests.support import build, cases
from tests.support.build import MANAGED, READ_SECRETS, account, binding, bundle, csv, role
from tests.support.judging import ORPHAN, finding, report, verdict

LEFT = role("reader", labels=MANAGED)
GONE = bundle("gone", [LEFT])
LATER = {"creationTimestamp": "2026-02-01T00:00:00Z"}
SUSPECT = "suspect no-owner"


def test_a_bundle_proves_the_package_of_what_it_ships():
    found = finding(LEFT, GONE)
    assert (found["verdict"], found["rule"]) == ("orphan", "unpacked-bundle")
    assert (found["package"], found["attribution"]) == ("gone", "proven")
    assert verdict(role("reader"), GONE) is None
    assert verdict(account("reader", labels=MANAGED), GONE) == SUSPECT


@pytest.mark.parametrize(
    "install", [csv("gone.v2.0.0", "far"), build.subscription("gone", "far"), build.extension("gone")]
)
def test_a_package_is_present_anywhere_for_a_cluster_scoped_object(install):
    assert verdict(LEFT, GONE, install) is None


def test_a_namespaced_object_needs_its_package_in_its_namespace():
    left = account("agent", labels=MANAGED)
    assert verdict(left, bundle("gone", [left]), csv("gone.v1.0.0", "far")) == ORPHAN
    assert verdict(left, bundle("gone", [left]), csv("gone.v1.0.0")) is None


def test_any_catalogs_bundle_keeps_and_only_a_trusted_one_proves():
    tenant = [bundle("mine", [LEFT], namespace="team"), build.obj(build.V0, "CatalogSource", "c", "team")]
    labelled = role("reader", labels=build.owned())
    assert verdict(labelled, *tenant, csv("mine.v1.0.0", "team")) is None
    assert verdict(LEFT, *tenant) == SUSPECT
    assert verdict(LEFT, *tenant, catalog_namespaces="team") == ORPHAN


def test_the_object_must_be_no_older_than_the_first_bundle_that_ships_it():
    newer = bundle("gone", [LEFT], "v2.0.0", **LATER)
    assert verdict(LEFT, newer) == SUSPECT
    assert verdict(LEFT, newer, GONE) == ORPHAN


@pytest.mark.parametrize(
    ("shipped", "changed"),
    [
        (LEFT, role("reader", READ_SECRETS, labels=MANAGED)),
        (binding("b", "x", "ops/a", labels=MANAGED), binding("b", "x", "ops/b", labels=MANAGED)),
    ],
)
def test_content_must_match_while_a_running_csv_is_unaccounted_for(shipped, changed):
    gone, running = bundle("gone", [shipped]), csv("other.v1.0.0", "far")
    assert verdict(changed, gone) == verdict(shipped, gone, running) == ORPHAN
    assert verdict(changed, gone, running) == SUSPECT
    assert verdict(changed, gone, running, bundle("other")) == ORPHAN
    assert (
        verdict(changed, gone, running, build.install_plan("other.v1.0.0", [account("x")], "far")) == ORPHAN
    )
    assert verdict(changed, gone, running, bundle("other", namespace="team")) == SUSPECT


def packed(data):
    return base64.b64encode(base64.b64encode(data)).decode()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (packed(b"not gzip\0\0\0\0"), "is damaged"),
        ("?", "is damaged"),
        (packed(gzip.compress(b"kind: Role\n" * 9)[:-12]), "cut off"),
        (packed(gzip.compress(b" " * (bundles.MAX_UNZIPPED + 1))), "limit of 32 MiB"),
        (packed(gzip.compress(b" " * (bundles.MAX_UNZIPPED + 1))[:-4] + b"\1\0\0\0"), "limit of 32 MiB"),
        (packed(gzip.compress(b"kind: [")), "cannot be parsed"),
    ],
    ids=["not gzip", "not base64", "cut off", "oversized", "lying about its size", "not YAML"],
)
def test_a_damaged_bundle_gives_a_warning_and_accounts_for_nothing(content, said):
    damaged, changed = bundle("other"), role("reader", READ_SECRETS, labels=MANAGED)
    damaged["binaryData"]["x.yaml"] = content
    found = report(changed, GONE, damaged, csv("other.v1.0.0", "far"))
    assert found["complete"]
    assert not cases.orphans(found)
    assert any(said in warning and "package other" in warning for warning in found["warnings"])


def unpack(*files):
    return bundles.unpack(msgspec.json.decode(json.dumps(bundle("p", files)), type=ConfigMap))


def test_each_form_of_a_manifest_reads_alike_and_only_the_first_document_counts():
    text, second = yaml.safe_dump(LEFT), yaml.safe_dump(role("second"))
    last = yaml.safe_dump({"x": ["y" * 99] * 999}) + text
    forms = [
        text,
        json.dumps(LEFT, indent="\t"),
        f"# a note\n---\n{text}---\n{second}",
        f"\ufeff{text}".replace("\n", "\r\n"),
        last,
    ]
    assert len({msgspec.json.encode(unpack(form).manifests) for form in forms}) == 1
    assert [manifest.name for manifest in unpack(text).manifests] == ["reader"]


def test_nothing_of_a_secret_or_a_schema_is_kept():
    secret = build.obj("v1", "Secret", "s", stringData={"password": "hunter2"})
    crd = build.crd("Thing", "x.io") | {"zz": "hunter2" * 99_999}
    kept = unpack(secret, crd)
    assert [manifest.name for manifest in kept.manifests] == ["things.x.io"]
    assert b"hunter2" not in msgspec.json.encode(kept)


def test_a_running_operators_bundle_also_keeps_what_older_olm_labelled():
    labels = {key: value for key, value in build.owned().items() if key != "olm.managed"}
    left = build.priority_class("high", labels=labels)
    assert verdict(left, bundle("other", [left])) == ORPHAN
    assert verdict(left, bundle("other", [left]), csv("other.v1.0.0", "far")) is None


def test_beside_an_unaccounted_csv_the_package_must_have_run_in_that_namespace():
    left, running = account("agent", labels=MANAGED), csv("other.v1.0.0")
    assert verdict(left, bundle("gone", [left]), running) == SUSPECT
    assert verdict(left, bundle("gone", [left]), running, build.package_crd("Thing", "gone")) == ORPHAN


def test_of_several_bundles_the_one_with_the_same_content_names_the_package():
    never_installed = bundle("aaa", [role("reader", READ_SECRETS)])
    assert finding(LEFT, never_installed, GONE)["package"] == "gone"


@pytest.mark.parametrize(
    "text",
    [
        "x: &n reader\nkind: ClusterRole\nmetadata: {name: *n}\nrules: []",
        "kind: ClusterRole\nmetadata: {<<: {name: reader}}\nrules: []",
        json.dumps({"note": "\U0001f680", "kind": "ClusterRole", "metadata": {"name": "reader"}}),
    ],
)
def test_an_unusual_manifest_still_ships_its_name(text):
    assert [manifest.name for manifest in unpack(text).manifests] == ["reader"]
