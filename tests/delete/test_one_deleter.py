"""Every DELETE goes through the deleter, and so has a backup and a record."""

import ast
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import olm_gc
from olm_gc.delete import crd_watch
from olm_gc.demo.client import RequestError
from olm_gc.kube.transport import Request, Status, refusal
from olm_gc.model.objects import CRD_FINALIZER
from tests.delete.test_deleter import GRANT, Script, orphan
from tests.delete.test_taking_along import with_pull_secret
from tests.support import build
from tests.support.cluster import wait_for

SOURCE = Path(olm_gc.__file__).parent


def test_only_the_deleter_sends_a_delete():
    senders = [
        path.relative_to(SOURCE).as_posix()
        for path in sorted(SOURCE.rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).endswith("api.delete")
        and "dry_run=True" not in ast.unparse(node)
    ]
    ours = ("backup/", "state/")  # These remove what olm-gc itself has stored.
    assert [path for path in senders if not path.startswith(ours)] == ["delete/deleter.py"]


def test_a_pull_secret_is_in_the_backup_and_the_history_without_its_data(cluster, cli):
    account, secret = with_pull_secret("plain", annotations={"openshift.io/token-secret.value": "hunter2"})
    excluded = with_pull_secret("excluded")
    cluster.load([*build.base(), account, secret, *excluded])

    assert cli.sweep("--exclude=ops/excluded-dockercfg-*").returncode == 0

    (backup,) = (path.read_text() for path in cli.backups.rglob("*.yaml"))
    assert "kind: Secret" in backup
    assert not any(text in backup for text in ("hunter2", ".dockercfg:", "name: excluded-dockercfg"))
    lines = [line for path in cli.backups.rglob("*.jsonl") for line in path.read_text().splitlines()]
    secrets = [
        (record["name"], record["outcome"]) for record in map(json.loads, lines) if record["kind"] == "Secret"
    ]
    assert secrets[-1] == (secret["metadata"]["name"], "deleted")
    assert not cluster.client.get(excluded[1])["metadata"].get("deletionTimestamp")

    cluster.remove(account, excluded[0], secret)
    restored = cli("restore", cli.backups, "--yes")
    assert restored.returncode == 0, restored.text
    assert cluster.client.get(account)
    assert not cluster.client.get(secret)


def test_a_policys_denial_names_the_policy_and_does_not_quote_the_object(cluster, cli, tools):
    # The fixture `tools` removes the policy afterwards.
    role = build.role("denied", labels=build.owned(), annotations={"note": "hunter2"})
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["clusterroles"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": ["denied"]}]},
        "validations": [
            {"expression": "false", "messageExpression": "string(oldObject.metadata.annotations.note)"}
        ],
    }
    version, bound = "admissionregistration.k8s.io/v1", {"policyName": "no", "validationActions": ["Deny"]}
    policy = build.obj(version, "ValidatingAdmissionPolicy", "no", spec=spec)
    binding = build.obj(version, "ValidatingAdmissionPolicyBinding", "no", spec=bound)
    cluster.load([*build.base(), role, policy, binding])

    def is_enforced():
        try:
            cluster.client.request("DELETE", f"{cluster.client.path(role)}?dryRun=All")
        except RequestError as error:
            return "hunter2" in str(error)
        return False

    wait_for(is_enforced)
    result = cli.sweep()
    assert (result.returncode, "the ValidatingAdmissionPolicy no denied it" in result.text) == (1, True)
    assert "hunter2" not in result.text


def refused(message, code):
    return refusal(Request("delete", "things", "/"), code, Status("Status", code, message, GRANT[2].obj))


@pytest.mark.parametrize("code", [400, 403, 404, 409, 429, 500])
async def test_a_webhooks_denial_is_final_whatever_its_status(code):
    error = refused('admission webhook "x.example.com" denied the request: password hunter2', code)
    assert error.denied_by == "the webhook x.example.com"
    assert not any(word in str(error) for word in ("hunter2", "grant"))
    script = Script(answers=[error])
    assert await script.run(GRANT[2:]) == {"binding": "failed"}
    assert script.log.count("binding") == 1


def test_a_webhook_that_cannot_be_called_has_denied_nothing():
    error = refused('Internal error occurred: failed calling webhook "x.example.com": no endpoints', 500)
    assert (error.denied_by, "no endpoints" in str(error)) == ("", True)


@pytest.mark.parametrize(("takes", "stays"), [(14, False), (60, False), (1000, True)])
async def test_an_empty_crd_may_take_its_time(monkeypatch, takes, stays):
    clock = [0.0]

    async def sleep(seconds):
        clock[0] += seconds

    async def listed(*_):
        return SimpleNamespace(items=[crd] if clock[0] < takes else [])

    crd = orphan("CustomResourceDefinition", "slow").obj
    monkeypatch.setattr(crd_watch, "anyio", SimpleNamespace(sleep=sleep, current_time=lambda: clock[0]))
    watches = crd_watch.CrdWatches(SimpleNamespace(list=listed), None, None)
    watches._watches[crd.uid] = SimpleNamespace(resources={})
    assert bool(await watches.wait_until_gone(crd, [CRD_FINALIZER])) is stays
