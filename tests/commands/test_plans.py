"""Acting on exactly what was reviewed."""

import json

import pytest

from tests.support import build, cases

PLAIN = {"ClusterRole/plain", "ClusterRoleBinding/plain", "ServiceAccount/ops/plain"}


@pytest.fixture
def review(cluster, cli):
    """Save a plan with edits by name; then `apply()` gives the result and what it deleted."""

    def save(edits=None, **top):
        plan = cli.report() | top
        for name, edit in (edits or {}).items():
            cases.findings(plan)[name].update(edit)
        (cli.home / "plan.json").write_text(json.dumps(plan))

        def apply(*args, **options):
            before = cluster.names()
            result = cli("apply", "plan.json", "--yes", *args, **options)
            return result, before - cluster.names()

        return apply

    cluster.load_case("still-in-use")
    return save


def approved(*names, **more):
    return {name: {"approved": True, **more} for name in names}


def test_it_deletes_the_plans_orphans_and_nothing_that_came_since(cluster, review):
    apply = review()
    cluster.add(*build.grant("later"))
    assert apply("--dry-run")[1] == apply("--owner=later.*")[1] == set()
    result, deleted = apply(env={"OLM_GC_GRACE": ""})
    assert (result.returncode, deleted) == (0, PLAIN)


def test_a_binding_that_is_struck_from_the_plan_keeps_its_role_and_account(review):
    assert review({"ClusterRoleBinding/plain": {"approved": False}})()[1] == set()


def test_it_skips_and_reports_what_changed_or_regained_its_owner(cluster, review):
    cluster.add(*build.grant("back"))
    apply = review()
    cluster.add(build.csv("back.v1.0.0"))
    cluster.client.patch(build.role("plain"), {"metadata": {"labels": {"x": "y"}}})
    result, deleted = apply("-o", "json")
    notes = {cases.name_of(obj): obj["note"] for obj in result.json["skipped"]}
    assert deleted == PLAIN - {"ClusterRole/plain"}
    assert notes["ClusterRole/plain"] == "it has changed since it was reviewed"
    assert notes["ClusterRole/back"] == "its owner ClusterServiceVersion ops/back.v1.0.0 exists"


def test_an_approval_deletes_what_is_held_but_never_what_is_protected(review):
    held = {"ClusterRoleBinding/for-people", "ClusterRole/shared-reader"}
    result, deleted = review(approved(*held, "ClusterRole/pinned", approvedReasons=["protected"]))()
    assert deleted == PLAIN | held
    assert "it is protected, which no approval can override" in result.text.lower()


def test_calling_a_held_finding_an_orphan_approves_nothing(review):
    assert review({"ClusterRoleBinding/for-people": {"verdict": "orphan"}})()[1] == PLAIN


def test_an_approval_does_not_cover_a_user_that_came_later(cluster, review):
    apply = review(approved("ClusterRoleBinding/borrowed"))
    cluster.add(build.deployment("newcomer", "borrowed"))
    result, deleted = apply()
    assert deleted == PLAIN
    assert "Deployment ops/newcomer" in result.text


def test_no_approval_takes_a_role_from_a_leftover_binding_that_stays(review):
    assert review(approved("ClusterRole/borrowed"))()[1] == PLAIN


def test_a_second_reason_must_be_approved_by_name(cluster, review):
    cluster.add(build.binding("suspect", "view", "User:auditor", labels=build.MANAGED))
    name = "ClusterRoleBinding/suspect"
    assert name not in review(approved(name))()[1]
    assert name in review(approved(name, approvedReasons=["in-use"]))()[1]


@pytest.mark.parametrize(
    ("top", "status", "cause"),
    [
        ({"cluster": {"uid": "another"}}, 1, "another cluster"),
        ({"source": "dump"}, 1, "from a dump"),
        ({"cluster": None}, 1, "does not name its cluster"),
        ({"schema": 2}, 2, "later olm-gc"),
        ({"findings": [{"kind": "Secret"}]}, 2, "is not a plan"),
    ],
)
def test_a_plan_from_elsewhere_is_refused(review, top, status, cause):
    result, deleted = review(**top)()
    assert cause in result.refusal(status)
    assert not deleted


def test_a_veto_that_is_not_understood_is_refused_and_nothing_is_deleted(cluster, review):
    result, deleted = review({"ClusterRole/plain": {"keep": True}})()
    assert "unknown key 'keep'" in result.refusal(2)
    assert not deleted


def test_a_plans_excludes_hold_when_it_is_applied(cluster, cli, review):
    plan = cli.report("--exclude=plain")
    plan["findings"] = [
        finding | {"approved": True} for finding in plan["findings"] if finding["name"] == "plain"
    ]
    for text in (json.dumps(plan), json.dumps(plan | {"settings": {}})):
        assert len(cli("apply", "-", "--yes", "-o", "json", stdin=text.encode()).json["skipped"]) == 3
    assert cluster.names() >= PLAIN


def test_an_approval_that_is_not_a_boolean_is_refused(review):
    assert "approved" in review({"ClusterRoleBinding/for-people": {"approved": "no"}})()[0].refusal(2)


def test_an_interactive_review_deletes_what_was_chosen_owner_by_owner(cluster, cli):
    people = build.binding("people", "view", "User:auditor", labels=build.owned("c.v1"))
    cluster.load([*build.base(), *build.grant("a"), *build.grant("b"), people])
    before = cluster.names()
    assert "terminal" in cli("sweep", "--interactive").refusal(1)
    terminal = cli.on_terminal("sweep", "--interactive")
    for question, reply in [
        ("[1/3]", "y"),
        ("[2/3]", ""),
        ("[3/3]", "e"),
        ("ClusterRoleBinding people (held, in-use)", "y"),
        ("Delete 4 objects", "y"),
    ]:
        terminal.answer(question, reply)
    assert terminal.finish() == 0
    assert before - cluster.names() == build.names([*build.grant("a"), people])


def test_owner_and_exclude_narrow_a_sweep(cluster, cli):
    cluster.load([*build.base(), *build.grant("a"), *build.grant("b")])
    report = cli.sweep("--owner=ops/a.*", "--exclude=clusterrole/a").json
    assert set(cases.findings(report, action="deleted")) == {"ServiceAccount/ops/a", "ClusterRoleBinding/a"}


def test_approving_every_no_owner_spares_what_is_likely_a_running_operators(cluster, cli, review):
    suspects = [build.role(name, labels=build.MANAGED) for name in ("alive-reader", "nobodys")]
    cluster.add(*suspects, build.csv("alive.v1.0.0"))
    assert review(approved(*cases.findings(cli.report(), reason="no-owner")))()[1] & build.names(
        suspects
    ) == {"ClusterRole/nobodys"}


def test_a_broken_object_is_deleted_only_when_approved_and_still_broken(cluster, cli):
    dead, revived, unapproved = (build.webhook(name, name) for name in ("dead", "revived", "unapproved"))
    kept = build.priority_class("kept", ownerReferences=[build.reference(build.pod("p", "x"))])
    cluster.load([*build.base(), dead, revived, unapproved, kept])
    before, plan = cluster.names(), cli.sweep().json

    def apply(*objects):
        chosen = [
            obj | {"approved": True} if cases.name_of(obj) in build.names(objects) else obj
            for obj in plan["broken"]
        ]
        return cli("apply", "-", "--yes", stdin=json.dumps(plan | {"broken": chosen}).encode())

    assert "never deletes as broken" in apply(kept).refusal(2)
    cluster.add(build.service("revived") | {"spec": {"type": "ExternalName", "externalName": "example.com"}})
    assert apply(dead, revived).returncode == 0
    assert before - cluster.names() == build.names([dead])


def test_an_account_that_a_reviewer_keeps_keeps_its_binding_and_role(cluster, cli):
    cluster.load([*build.base(), *build.grant("a"), *build.grant("b")])
    plan, before = cli.report(), cluster.names()
    cases.findings(plan)["ServiceAccount/ops/a"]["approved"] = False

    assert cli("apply", "-", "--yes", stdin=json.dumps(plan).encode()).returncode == 0
    assert before - cluster.names() == build.names(build.grant("b"))
