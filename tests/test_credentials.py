"""olm-gc acts as whom kubectl would, on the cluster that kubectl would choose, for as long as it runs."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from olm_gc.demo.client import RequestError
from tests.support import build, cases
from tests.support.cluster import STATE, wait_for
from tests.support.process import environment

PLUGIN = Path(__file__).parent / "faults/expiring_token.py"
ORPHANS = build.grant("gone")
LIMITED = f"system:serviceaccount:{STATE}:limited"


@pytest.fixture(autouse=True)
def _olm(cluster):
    cluster.load(build.base())


def orphans_left(cluster):
    return build.names(ORPHANS) & cluster.names()


class Plugin:
    def __init__(self, cluster, folder, *lives, server=""):
        self._plane, self._log = cluster.plane, folder / "issued"
        account = build.account("plugged", STATE)
        cluster.add(account, build.binding("plugged", "cluster-admin", f"{STATE}/plugged"))
        uid = cluster.client.get(account)["metadata"]["uid"]
        arguments = (PLUGIN, self._plane.signing_key, STATE, "plugged", uid, self._log, *lives)
        plugin = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": list(map(str, arguments)),
        }
        self.kubeconfig = self._plane.write_kubeconfig(folder / "plugged", {"exec": plugin}, server)

    @property
    def issued(self):
        return self._log.read_text().split()

    def first_has_expired(self):
        with closing(self._plane.client(self.issued[0])) as client:
            try:
                client.request("GET", "/api")
            except RequestError as error:
                return error.code == 401
        return False


def test_a_sweep_goes_on_when_its_plugins_token_expires_unannounced(cluster, cli, proxy, tmp_path):
    cluster.add(*ORPHANS)
    plugin = Plugin(cluster, tmp_path, 9, server=proxy.url)
    proxy.on(lambda _: wait_for(plugin.first_has_expired), "delete", times=1)

    result = cli.sweep("--request-timeout=1m", kubeconfig=plugin.kubeconfig)

    assert result.returncode == 0, result.text
    assert not orphans_left(cluster)
    assert len(plugin.issued) > 1
    assert not any(token in result.text for token in plugin.issued)


def test_the_worker_renews_its_plugins_token_before_it_is_refused(cluster, cli, tmp_path):
    plugin = Plugin(cluster, tmp_path, 9, 4)
    worker = cli.worker(kubeconfig=plugin.kubeconfig).leading()

    wait_for(plugin.first_has_expired)
    cluster.add(*ORPHANS)

    worker.until(lambda: not orphans_left(cluster))
    assert not worker.metric("api_requests_total", code="401")
    assert worker.stop() == 0
    assert not any(token in worker.log for token in plugin.issued)


def kubeconfig_part(cluster, current="", contexts=(), users=(), clusters=True):
    """Users are told apart by whom they impersonate."""
    plane = cluster.plane
    here = {"server": plane.server, "certificate-authority": str(plane.authority)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        "clusters": [{"name": "here", "cluster": here}] if clusters else [],
        "contexts": [
            {"name": name, "context": {"cluster": "here", "user": user}}
            for name, user in dict(contexts).items()
        ],
        "users": [
            {"name": name, "user": {"token": plane.token, "as": who, "as-groups": ["system:masters"]}}
            for name, who in dict(users).items()
        ],
    }


_A = {"contexts": {"a": "a"}, "users": {"a": "first"}}
_B = {"contexts": {"b": "b"}, "users": {"b": "second"}}
MERGES = {
    "both-choose": ([_A | {"current": "a"}, _B | {"current": "b"}], []),
    "only-the-last-chooses": ([_A, _B | {"current": "b"}], []),
    "the-first-chooses-the-lasts": ([{"current": "b", "clusters": False}, _A | {"current": "a"}, _B], []),
    "one-context-twice": ([_A | {"current": "a"}, _B | {"contexts": {"a": "b"}}], []),
    "one-user-twice": ([_A | {"current": "a"}, {"users": {"a": "second"}}], []),
    "missing-and-empty-files": ([None, "", _B | {"current": "b"}, _A | {"current": "a"}], []),
    "the-flag-decides": ([_A | {"current": "a"}, _B], ["--context=b"]),
}


def acted_as(requests):
    return {request.get("impersonatedUser", request["user"])["username"] for request in requests}


@pytest.mark.parametrize(("parts", "flags"), MERGES.values(), ids=MERGES)
def test_several_kubeconfigs_give_the_identity_that_kubectl_takes(
    cluster, cli, kubectl, tmp_path, parts, flags
):
    files = [tmp_path / f"config-{number}" for number in range(len(parts))]
    for file, part in zip(files, parts, strict=True):
        if part is not None:
            file.write_text(part and json.dumps(kubeconfig_part(cluster, **part)))
    merged = os.pathsep.join(map(str, files))
    asking = [kubectl, *flags, f"--cache-dir={tmp_path}/cache", "auth", "whoami", "-o=json"]
    answer = subprocess.run(asking, env=environment(tmp_path, merged), capture_output=True, check=True)
    requests = cluster.audit()

    assert cli.report(*flags, kubeconfig=merged)["complete"]

    assert acted_as(requests()) == {json.loads(answer.stdout)["status"]["userInfo"]["username"]}


@pytest.mark.parametrize("through", ["flag", "kubeconfig"])
def test_an_admin_who_impersonates_has_only_that_users_rights(cluster, cli, tmp_path, through):
    cluster.add(*ORPHANS)
    cluster.restricted(("delete", "clusterrolebindings"))
    user = {"token": cluster.plane.token} | ({"as": LIMITED} if through == "kubeconfig" else {})
    kubeconfig = cluster.plane.write_kubeconfig(tmp_path / "impersonating", user)
    requests = cluster.audit()

    result = cli.sweep(*([f"--as={LIMITED}"] if through == "flag" else []), kubeconfig=kubeconfig)

    assert result.returncode == 1
    assert set(cases.findings(result.json, action="failed")) == {"ClusterRoleBinding/gone"}
    assert orphans_left(cluster) == build.names(ORPHANS)
    assert acted_as(requests()) == {LIMITED}


def test_a_kubeconfigs_groups_uid_and_extras_are_all_impersonated(cluster, cli, tmp_path):
    extra = {"example.com/scopes": ["read", "write"]}
    identity = {"as": "u", "as-uid": "7", "as-groups": ["g", "system:masters"], "as-user-extra": extra}
    kubeconfig = cluster.plane.write_kubeconfig(tmp_path / "whole", {"token": cluster.plane.token} | identity)
    requests = cluster.audit()

    assert cli.report(kubeconfig=kubeconfig)["complete"]

    groups = ["g", "system:masters", "system:authenticated"]
    seen = [request.get("impersonatedUser") for request in requests()]
    assert seen
    assert all(user == {"username": "u", "uid": "7", "groups": groups, "extra": extra} for user in seen)


def test_the_flags_replace_the_kubeconfigs_impersonation(cluster, cli, tmp_path):
    user = {"token": cluster.plane.token, "as": "first", "as-groups": ["old"]}
    kubeconfig = cluster.plane.write_kubeconfig(tmp_path / "replaced", user)
    requests = cluster.audit()

    cli.report("--as=second", "--as-group=g", "--as-group=system:masters", kubeconfig=kubeconfig)

    seen = {
        (request["impersonatedUser"]["username"], *request["impersonatedUser"]["groups"])
        for request in requests()
    }
    assert seen == {("second", "g", "system:masters", "system:authenticated")}


def test_a_refused_impersonation_never_falls_back_to_the_real_user(cluster, cli):
    cluster.add(*ORPHANS)

    result = cli.sweep("--as=admin", kubeconfig=cluster.restricted())

    assert result.returncode == 3
    assert "impersonate" in result.text
    assert orphans_left(cluster) == build.names(ORPHANS)
