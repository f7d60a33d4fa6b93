"""What each answer in the interactive review approves."""

import pytest

from olm_gc.cli import review, terminal
from olm_gc.reports.schema import decode
from tests.cli.reporting import entry, report
from tests.support import build


def suspect(name, *further, package="widget"):
    return entry(name, "suspect", package, objections=["no-owner", *further], attribution="likely")


@pytest.fixture
def answering(monkeypatch):
    def run(data, *answers):
        left = list(answers)
        monkeypatch.setattr(terminal, "ask", lambda _: left.pop(0))
        approvals = review.review(decode(data))
        assert not left
        return {uid[4:]: {reason for reason, _ in each.reviewed} for uid, each in approvals.items()}

    return run


def test_one_answer_accepts_only_the_doubt_about_an_uninstalled_operators_likely_suspects(answering):
    data = report(
        entry("orphan"),
        entry("held", "held", objections=["in-use"]),
        suspect("plain"),
        suspect("used", "in-use"),
        suspect("running", "package-installed"),
        suspect("kept", "protected"),
    )
    assert answering(data, "y") == {"orphan": set()}
    assert answering(data, "l") == {"orphan": set(), "plain": {"no-owner"}, "used": {"no-owner"}}


def test_a_broken_object_is_approved_one_by_one_and_only_if_its_kind_allows(answering):
    broken = {"verdict": "broken", "reason": "account-gone"}
    data = report(
        entry("orphan"),
        entry("binding", kind="ClusterRoleBinding", **broken),
        entry("scc", kind="SecurityContextConstraints", **broken),
        entry("remaining", "remains"),
    )
    assert set(answering(data, "y")) == {"orphan"}
    assert set(answering(data, "e", "n", "y")) == {"binding"}


def test_a_review_deletes_likely_suspects_and_a_broken_object(cluster, cli):
    cluster.load_case("finalizer-removed")
    cluster.add(build.binding("dangling", "cluster-admin", "gone/nobody"))
    terminal = cli.on_terminal("sweep", "--interactive")
    for question, reply in [
        ("[1/3]", "l"),
        ("[2/3]", "n"),
        ("[3/3]", "e"),
        ("Delete ClusterRoleBinding dangling (broken, account-gone)", "y"),
        ("objects from demo", "y"),
    ]:
        terminal.answer(question, reply)
    assert terminal.finish() == 0
    after = cli.report()
    assert after["broken"] == []
    assert {each["package"] for each in after["findings"] if each["verdict"] == "orphan"} == {"gauge"}
    assert "ClusterRole/widget-thing-editor" not in cluster.names()


def test_that_answer_is_not_offered_for_an_installed_operator(answering):
    assert answering(report(suspect("a"), installed=["widget"]), "l", "n") == {}
