"""An old CSV's grants beside the upgraded operator's."""

import pytest

from tests.support import build, cases
from tests.support.build import READ_PODS, READ_SECRETS, binding, owned, role
from tests.support.judging import report

PAIR = {"ClusterRole/old", "ClusterRoleBinding/old"}
RUNNING = [
    build.csv("op.v2.0.0", account="manager", spec={"replaces": "op.v1.0.0"}),
    build.subscription("op", installed="op.v2.0.0"),
    build.deployment("controller", "manager", labels=owned("op.v2.0.0")),
]


def pair(name, version, rules, *subjects, **scope):
    labels = owned(f"op.{version}")
    kind = {"role_kind": "Role"} if scope else {}
    return [
        role(name, rules, labels=labels, **scope),
        binding(name, name, "ops/manager", *subjects, labels=labels, **scope, **kind),
    ]


OLD = pair("old", "v1.0.0", READ_PODS + READ_SECRETS)
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


@pytest.mark.parametrize(
    "new",
    [
        pair("new", "v2.0.0", EVERYTHING),
        [*pair("a", "v2.0.0", READ_PODS), *pair("b", "v2.0.0", READ_SECRETS)],
    ],
)
def test_a_covered_pair_is_superseded(new):
    assert set(cases.findings(report(*OLD, *new, *RUNNING), verdict="orphan", reason="superseded")) == PAIR


def test_an_uncovered_pair_is_held_with_the_rights_that_only_it_gives():
    found = cases.findings(
        report(*OLD, *pair("new", "v2.0.0", READ_PODS), *RUNNING), verdict="held", reason="in-use"
    )
    assert set(found) == PAIR
    assert found["ClusterRoleBinding/old"]["message"].endswith(
        "only this old role and binding grant get/list secrets."
    )


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param([*OLD, *RUNNING], id="the new grants were deleted"),
        pytest.param(
            [*OLD, *pair("new", "v2.0.0", EVERYTHING, namespace="ops"), *RUNNING], id="only one namespace"
        ),
        pytest.param(
            [*OLD, binding("x", "x", "ops/manager"), role("x", EVERYTHING), *RUNNING], id="not its own"
        ),
        pytest.param(
            [*pair("old", "v1.0.0", READ_PODS, "User:auditor"), *pair("new", "v2.0.0", EVERYTHING), *RUNNING],
            id="a person has it too",
        ),
        pytest.param(
            [*pair("old", "v1.0.0", READ_PODS, "ops/job"), *pair("new", "v2.0.0", EVERYTHING), *RUNNING],
            id="another account has it too",
        ),
        pytest.param(
            [
                *OLD,
                *pair("new", "v2.0.0", EVERYTHING),
                *RUNNING,
                build.pod("p", "x", labels=owned("op.v1.0.0")),
            ],
            id="the old version still runs",
        ),
        pytest.param(
            [
                *OLD,
                *pair("new", "v2.0.0", EVERYTHING),
                RUNNING[0],
                build.subscription("op", installed="op.v1.0.0"),
            ],
            id="the Subscription wants the old version",
        ),
    ],
)
def test_anything_short_of_that_holds_the_pair(objects):
    assert set(cases.findings(report(*objects), verdict="held")) == PAIR


def test_only_a_record_makes_a_successor():
    new, named_alike = (
        pair("new", "v2.0.0", EVERYTHING),
        [build.csv("op.v2.0.0", account="manager"), *RUNNING[1:]],
    )
    assert not cases.orphans(report(*OLD, *new, *named_alike))
    assert cases.orphans(report(*OLD, *new, *named_alike, build.bundle("op"))) == PAIR
