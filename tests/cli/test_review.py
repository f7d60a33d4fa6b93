"""What each answer in the interactive review approves."""

import pytest

from olm_gc.cli import review, terminal
from olm_gc.judge.needs import permissions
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
        approvals = review.Review(decode(data), {}).run()
        assert not left
        return {uid[4:]: {reason for reason, _ in approval.reviewed} for uid, approval in approvals.items()}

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
        entry("crd", kind="CustomResourceDefinition", **broken),
        entry("remaining", "remains"),
    )
    assert set(answering(data, "y")) == {"orphan"}
    assert set(answering(data, "e", "y", "n")) == {"binding"}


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
    assert {finding["package"] for finding in after["findings"] if finding["verdict"] == "orphan"} == {
        "gauge"
    }
    assert "ClusterRole/widget-thing-editor" not in cluster.names()


def test_the_worst_comes_first_and_all_the_rest_takes_only_orphans(answering):
    data = report(
        entry("mild", package="a"),
        entry("in-use", "held", "a", objections=["in-use"]),
        entry("bad", package="b", risk="high"),
        entry("worst", "held", "c", objections=["in-use"], risk="high", grantsEveryone=True),
    )
    assert set(answering(data, "e", "y", "q")) == {"worst"}
    assert set(answering(data, "all the rest")) == {"bad", "mild"}
    assert set(answering(data, "n", "n", "e", "n", "a")) == {"mild"}


def test_back_takes_an_answer_back_and_help_asks_again(answering, capsys):
    data = report(entry("one", package="a"), entry("two", package="b"), entry("three", package="b"))
    assert set(answering(data, "back", "y", "b", "help", "n", "y")) == {"one"}
    assert "Go back to the previous question" in capsys.readouterr().err
    assert set(answering(data, "e", "y", "b", "n", "y", "n")) == {"three"}
    assert set(answering(data, "e", "y", "b", "b", "n", "n")) == set()


def test_a_review_and_explain_show_enough_to_decide(cluster, cli):
    crd = build.package_crd("Thing", "op")
    thing = build.obj(f"{crd['spec']['group']}/v1", "Thing", "main", "default")
    cluster.load([*build.base(), crd, *build.grant("op"), build.obj("v1", "ConfigMap", "notes", "ops")])
    cluster.add(thing, build.binding("theirs", "op", "ops/nobody"))
    role = ("Rules", "get: pods", "ServiceAccount ops/nobody (not found), through ClusterRoleBinding theirs")
    expected = {
        "clusterrole/op": role,
        f"crd/{crd['metadata']['name']}": ("Thing default/main: age", "no owner"),
        "namespace/ops": ("Still in it", "1 ConfigMap: notes"),
    }
    terminal = cli.on_terminal("sweep", "--interactive")
    for reply in "dndq":
        terminal.answer("end review", reply)
    assert terminal.finish() == 0
    for target, parts in expected.items():
        for text in (cli("explain", target).text, terminal.screen):
            assert [part for part in parts if part not in " ".join(text.replace("│", " ").split())] == []
    limited = cluster.restricted(needs=permissions.TO_REAP)
    unseen = cli("explain", "ns/ops", "-o", "json", kubeconfig=limited)
    assert "could not be listed" in unseen.json["details"]["notSeen"][0]


def test_that_answer_is_not_offered_for_an_installed_operator(answering):
    assert answering(report(suspect("a"), installed=["widget"]), "l", "n") == {}


def test_a_question_shows_its_subject_on_a_small_screen_and_only_what_it_offers(
    answering, monkeypatch, capsys
):
    monkeypatch.setattr(terminal, "room", lambda: 21)
    data = report(
        *(entry(f"role-{number}") for number in range(40)),
        entry("worst", "held", objections=["in-use"], risk="high", riskMessage="it can do anything"),
        entry("things.example.com", "remains", kind="CustomResourceDefinition"),
    )
    answering(data, "n")
    screen = capsys.readouterr().err.strip().rpartition("\n\n")[2]
    assert len(screen.splitlines()) <= 21
    assert screen.startswith("widget (uninstalled): 40 orphans, 1 held\n  held     high    ClusterRole worst")
    assert "things.example.com" not in screen
    assert screen.endswith("Not offered, and kept: 1 CRD.")

    answering(data, "d", "n")
    assert "things.example.com" in capsys.readouterr().err
