"""Accounts that something outside a Pod's serviceAccountName may use."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import build, cases
from tests.support.build import account, binding, grant, owned, token
from tests.support.judging import ORPHAN, finding, report, verdict

ROLE, BINDING, ACCOUNT = LEFT = grant("gone")
ACCOUNT["secrets"] = [{"name": "gone-token-x7k2p"}, {"name": "gone-linked"}]


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).date().isoformat()


def referring(**pod):
    return build.obj("apps/v1", "Deployment", "d", "ops", spec=build.deployment_spec("other", **pod))


@pytest.mark.parametrize(
    ("secret", "said"),
    [
        (token("ci", "gone"), "by hand"),
        (token("gone-linked", "gone"), "by hand"),
        (token("gone-token-abcde", "gone"), "by hand"),
        (token("gone-token-x7k2p", "gone", labels={"olm-gc/keep": "true"}), "olm-gc/keep"),
        (token("gone-token-x7k2p", "gone", last_used=days_ago(89)), "was used on"),
    ],
)
def test_a_token_in_use_holds_the_account_and_its_grant(secret, said):
    found = cases.findings(report(*LEFT, secret), verdict="held", reason="in-use")
    assert set(found) == build.names(LEFT)
    assert said in found[cases.name_of(ACCOUNT)]["message"]


def test_an_idle_generated_token_or_another_accounts_holds_nothing():
    idle = token("gone-token-x7k2p", "gone", last_used=days_ago(91))
    assert cases.orphans(
        report(*LEFT, idle, token("ci", "other"), token("ci", "gone", "far"))
    ) == build.names(LEFT)


@pytest.mark.parametrize(
    "pod",
    [
        {"volumes": [{"secret": {"secretName": "gone-token"}}]},
        {"volumes": [{"projected": {"sources": [{"secret": {"name": "gone-token-x7k2p"}}]}}]},
        {"initContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "gone-token"}}}]}]},
        {"containers": [{"envFrom": [{"secretRef": {"name": "gone-token"}}]}]},
    ],
)
def test_any_reference_to_a_secret_named_like_its_token_holds_it(pod):
    assert "Deployment ops/d uses Secret" in finding(ACCOUNT, referring(**pod))["message"]


def test_a_secret_that_only_resembles_a_token_holds_nothing():
    assert verdict(ACCOUNT, referring(volumes=[{"secret": {"secretName": "gone-tokenizer"}}])) == ORPHAN


def test_a_binding_stays_for_someone_elses_account_only():
    shared = binding("b", "x", "ci/builder", labels=owned())
    assert verdict(shared) == verdict(shared, account("builder", "ci", labels=owned())) == ORPHAN
    assert verdict(shared, account("builder", "ci")) == "held in-use"
    assert verdict(shared, account("builder", "ci", labels=owned("another.v1"))) == "held in-use"


def test_a_workload_is_named_before_a_subscription_or_a_person():
    shared = binding("b", "x", "Group:a", "ops/gone", labels=owned())
    found = finding(shared, build.subscription("gone"), build.pod("p", "gone"))
    assert [objection["by"] for objection in found["objections"]] == [
        "Pod ops/p",
        "Group a",
        "Subscription ops/gone",
    ]


def test_a_workload_is_named_as_itself_when_an_extension_controls_it():
    controlled = build.deployment(
        "d", "gone", ownerReferences=[build.reference(build.extension("e"), controller=True)]
    )
    assert finding(ACCOUNT, controlled)["objections"][0]["by"] == "Deployment ops/d"


def test_a_long_accounts_token_and_a_volume_plugins_are_seen():
    name = "a" * 56
    cut = referring(volumes=[{"secret": {"secretName": f"{name}-tx7k2p"}}])
    plugin = referring(volumes=[{"flexVolume": {"secretRef": {"name": "gone-token"}}}])
    assert verdict(account(name, labels=owned()), cut) == verdict(ACCOUNT, plugin) == "held in-use"


def test_a_role_binding_beside_someone_elses_account_stays_too():
    builder = account("builder", "ci")
    assert verdict(binding("b", "x", "ci/builder", namespace="ci", labels=owned()), builder) == "held in-use"
    ownerless = finding(binding("b", "x", "ci/builder", labels=build.MANAGED), builder)
    assert [entry["reason"] for entry in ownerless["objections"]] == ["no-owner", "in-use"]


def test_an_account_that_is_marked_to_keep_keeps_its_rights():
    assert not cases.orphans(report(ROLE, BINDING, account("gone", labels=owned() | {"olm-gc/keep": "true"})))
