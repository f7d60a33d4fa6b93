"""The judge reads RBAC rules as the real server's authorizer does."""

from itertools import count, product

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from olm_gc.judge.rbac import Right, grants, uncovered
from olm_gc.model.objects import PolicyRule
from tests.properties import seeded
from tests.support import build
from tests.support.cluster import wait_for

VERBS = ("get", "list", "*")
GROUPS = ("", "apps", "*")
RESOURCES = ("pods", "pods/log", "pods/*", "*/log", "*", "*/*", "secrets", "Pods")
NAMES = ("one", "two", "*", "")
URLS = ("/logs", "/logs/a", "/logs/*", "/logs*", "/logs**", "/*", "*")


def some(pool, least=1):
    return st.lists(st.sampled_from(pool), min_size=least, max_size=2, unique=True)


resource_rules = st.fixed_dictionaries(
    {"verbs": some(VERBS), "apiGroups": some(GROUPS), "resources": some(RESOURCES)},
    optional={"resourceNames": some(NAMES, 0)},
)
url_rules = st.fixed_dictionaries({"verbs": some(VERBS), "nonResourceURLs": some(URLS)})
rule_sets = st.lists(resource_rules | url_rules, min_size=1, max_size=3)
# With a value that no rule spells out in each place, which only a wildcard grants.
REQUESTS = [
    *(
        Right(*parts)
        for parts in product(
            ("get", "list", "watch"),
            ("", "apps", "batch"),
            ("pods", "pods/log", "pods/exec", "secrets", "jobs", "jobs/log"),
            ("", "one", "two", "three"),
        )
    ),
    *(
        Right(verb, url=url)
        for verb, url in product(("get", "list", "watch"), ("/logs", "/logs/a", "/logs/b", "/logsx", "/x"))
    ),
]


def parsed(rules):
    return msgspec.convert(rules, list[PolicyRule])


@pytest.fixture
def server_with(cluster):
    """Binds rules to a new user, and gives a function that asks the server whether that user has a right."""
    numbers = count()

    def bind(rules):
        user = f"user-{next(numbers)}"

        def allows(right):
            resource, _, subresource = right.resource.partition("/")
            # A right on any name is tried on one that no rule spells out, which the empty name is not.
            name = "three" if right.name is None else right.name
            asked = {"verb": right.verb, "group": right.group, "name": name}
            spec = (
                {"nonResourceAttributes": {"verb": right.verb, "path": right.url}}
                if right.url
                else {"resourceAttributes": asked | {"resource": resource, "subresource": subresource}}
            )
            path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            return cluster.client.request("POST", path, {"spec": spec | {"user": user}})["status"]["allowed"]

        # The authorizer learns of the role a moment late, and this rule shows when.
        marker = {"verbs": ["mark"], "nonResourceURLs": ["/mark"]}
        cluster.add(build.role(user, [*rules, marker]), build.binding(user, user, f"User:{user}"))
        wait_for(lambda: allows(Right("mark", url="/mark")))
        return allows

    return bind


def sample(dice, requests, size):
    return dice.sample(requests, min(size, len(requests)))


@seeded(30)
@given(rules=rule_sets, dice=st.randoms(use_true_random=True))
def test_rules_grant_exactly_what_the_server_allows(server_with, rules, dice):
    allows, own = server_with(rules), parsed(rules)
    # Most requests are refused, so a plain sample would seldom try one that is granted.
    granted = [request for request in REQUESTS if grants(own, request)]

    for request in (*sample(dice, granted, 10), *sample(dice, REQUESTS, 20)):
        assert grants(own, request) == allows(request), request


@seeded(30)
@given(old=rule_sets, more=rule_sets, kept=st.integers(0, 3), dice=st.randoms(use_true_random=True))
def test_the_rights_said_to_be_lost_are_lost_and_no_others(server_with, old, more, kept, dice):
    new = [*old[:kept], *more]
    before, after = server_with(old), server_with(new)
    lost = uncovered(parsed(old), parsed(new))

    for right in sample(dice, lost, 5):
        assert (before(right), after(right)) == (True, False), right
    named = [
        PolicyRule((r.verb,), urls=(r.url,))
        if r.url
        else PolicyRule((r.verb,), (r.group,), (r.resource,), None if r.name is None else (r.name,))
        for r in lost
    ]
    old_rules = parsed(old)
    kept_rights = [
        request for request in REQUESTS if grants(old_rules, request) and not grants(named, request)
    ]
    for request in sample(dice, kept_rights, 15):
        assert after(request), request
