"""What a leftover can do while it stays."""

import pytest

from tests.support import build
from tests.support.build import READ_PODS, READ_SECRETS, binding, owned, role
from tests.support.judging import finding, report

GRANT = binding("left", "r", "ops/x", labels=owned())


def rule(verb, resource, group=""):
    return [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]


@pytest.mark.parametrize(
    ("rules", "can"),
    [
        (READ_SECRETS, "read every Secret"),
        (rule("*", "*", "*"), "do anything"),
        (rule("*", "things", "example.com"), "use wildcard rights on things"),
        (rule("escalate", "clusterroles", build.RBAC), "escalate roles"),
        (rule("bind", "roles", build.RBAC), "bind any role"),
        (rule("impersonate", "users"), "impersonate others"),
        (rule("create", "deployments", "apps"), "create workloads"),
        (rule("patch", "daemonsets", "apps"), "change workloads"),
        (rule("create", "pods/exec"), "run commands in Pods"),
        (rule("get", "nodes/proxy"), "run commands in Pods"),
        (
            rule("create", "mutatingwebhookconfigurations", "admissionregistration.k8s.io"),
            "intercept requests",
        ),
        (rule("update", "securitycontextconstraints", "security.openshift.io"), "change SCCs"),
        (rule("delete", "namespaces"), "delete namespaces"),
    ],
)
def test_strong_rights_of_a_missing_account_rank_highest(rules, can):
    found = finding(GRANT, role("r", rules))
    assert (found["risk"], found["riskMessage"]) == ("high", f"whoever can create ops/x can {can}")
    assert finding(GRANT, role("r", rules), build.account("x"))["risk"] == "medium"


def test_a_webhook_without_its_service_is_high_only_if_it_fails_closed():
    assert finding(build.webhook("w", labels=owned()))["risk"] == "high"
    assert finding(build.webhook("w", policy="Ignore", labels=owned()))["risk"] == "medium"
    assert finding(build.webhook("w", labels=owned()), build.service("hook"))["risk"] == "low"


def test_an_api_service_without_a_backend_is_high():
    spec = {"service": {"namespace": "ops", "name": "api"}}
    found = finding(
        build.obj("apiregistration.k8s.io/v1", "APIService", "v1.x.io", labels=owned(), spec=spec)
    )
    assert found["risk"] == "high"
    assert "blocks namespace deletion" in found["riskMessage"]


def test_findings_come_orphans_first_and_then_by_risk():
    held = binding("a-held", "strong", "ops/x", "User:u", labels=owned())
    weak, strong = (binding(n, n.partition("-")[2], "ops/x", labels=owned()) for n in ("b-weak", "c-strong"))
    found = report(held, weak, strong, role("weak", READ_PODS), role("strong", READ_SECRETS))["findings"]
    assert [marked["name"] for marked in found] == ["c-strong", "b-weak", "a-held"]
