"""What follows from the guards' declarations."""

import runpy

import msgspec
import pytest

from olm_gc.judge import guards
from olm_gc.judge.needs import permissions, plan
from olm_gc.judge.reads import keys
from olm_gc.judge.verdicts import judge
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing, Scope
from olm_gc.model.policy import MarkRule, Policy
from olm_gc.model.request import Request
from tests.support import build


def shaped(kind, obj):
    return msgspec.json.decode(msgspec.json.encode(obj), type=kind.shape)


def test_a_kind_cannot_become_deletable_without_naming_its_guards(monkeypatch):
    monkeypatch.setitem(kinds.WAVE, kinds.NAMESPACE.name, 0)
    with pytest.raises(TypeError, match="Namespace"):
        runpy.run_path(guards.__file__)


def test_a_declared_read_that_was_not_made_keeps_the_object():
    listings = {kind: Listing() for kind in kinds.JUDGED}
    listings[kinds.SERVICE_ACCOUNT] = Listing([shaped(kinds.SERVICE_ACCOUNT, build.grant("gone")[2])])
    assert [finding.verdict for finding in judge(Cluster(listings), Request())] == ["orphan"]
    listings[kinds.BY_NAME["Pod"]] = Listing(scopes=frozenset({Scope("elsewhere")}))
    assert [(finding.verdict, finding.deletable) for finding in judge(Cluster(listings), Request())] == [
        ("unknown", False)
    ]


def test_no_right_beyond_the_first_releases_is_required():
    required = {need.kind for need in permissions.TO_REPORT if need.verb == "list" and not need.optional}
    first = {
        *kinds.COLLECTED,
        *kinds.OLM,
        *kinds.WORKLOADS,
        kinds.CRD,
        kinds.SERVICE,
        kinds.RESTORE,
        kinds.CONFIG_MAP,
    }
    assert required == first
    assert set(plan.watched_kinds(kinds.COLLECTED)) == first - {*kinds.WORKLOADS, kinds.CONFIG_MAP}


def test_trimming_drops_noise_and_keeps_every_mark():
    noise = {f"{prefix}{number}": "" for number in range(5000) for prefix in ("n", "olm.", "fluxcd.io/")}
    marks = {"olm-gc/keep": "true", "meta.helm.sh/release-name": "r", "mine": "x"}
    obj = shaped(
        kinds.SERVICE_ACCOUNT, build.account("a", labels=noise | build.owned(), annotations=noise | marks)
    )
    keys.trim(obj, Policy(marks=[MarkRule("mine", name_key="mine")]))
    assert build.owned().items() <= obj.labels.items()
    assert marks.items() <= obj.annotations.items()
    assert len(obj.labels) + len(obj.annotations) < 32


def test_trimming_bounds_the_text_of_references():
    huge = "x" * 1_000_000
    owner = {"apiVersion": "v1", "kind": huge, "name": huge, "uid": huge}
    account = build.account("a", ownerReferences=[owner]) | {"secrets": [{"name": huge}, {"name": "a-token"}]}
    obj = shaped(kinds.SERVICE_ACCOUNT, account)
    keys.trim(obj, Policy())
    assert len(msgspec.json.encode(obj)) < 5000
    assert (len(obj.references), obj.secrets[1].name) == (1, "a-token")
