"""What each answer in the interactive review approves."""

import pytest

from olm_gc.cli import review, terminal
from olm_gc.reports.document import decode
from tests.cli.reporting import entry, report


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


def test_that_answer_is_not_offered_for_an_installed_operator(answering):
    assert answering(report(suspect("a"), installed=["widget"]), "l", "n") == {}
