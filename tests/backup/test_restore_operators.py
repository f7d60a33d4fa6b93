"""Undoing an uninstall: CRDs, the Subscription or ClusterExtension, custom resources and other kinds."""

import shlex
import stat

import pytest

from olm_gc.backup import file_store
from olm_gc.judge.marks import KEEP
from tests.backup.saving import saved
from tests.backup.test_restore import collector_has_run, owner_uids, uid_of
from tests.support import build

PASSWORD = "hunter2-hunter2"
GROUP = "widget.example.com"


def uninstall(cluster, cli, *objects):
    """Back these up, delete them, and return the backup."""
    backup = file_store.write(cli.backups, [saved(cluster.client.get(obj)) for obj in objects], "")
    cluster.remove(*reversed(objects))
    return backup


@pytest.mark.controllers
def test_an_operator_comes_back_at_its_version_with_its_resources_and_their_owners(cluster, cli):
    crds = [
        build.crd("Policy", GROUP, plural="policies"),
        build.crd("Fleet", GROUP, scope="Cluster"),
        build.crd("Role", GROUP),
    ]
    fleet = build.obj(f"{GROUP}/v1", "Fleet", "main")
    policy = build.obj(
        f"{GROUP}/v1",
        "Policy",
        "db",
        "ops",
        spec={"password": PASSWORD},
        ownerReferences=[build.reference(fleet)],
    )
    namesake = build.obj(f"{GROUP}/v1", "Role", "db", "ops", ownerReferences=[build.reference(policy)])
    role = build.role("db", namespace="ops", ownerReferences=[build.reference(policy)])
    csv, subscription = build.csv("widget.v1.2.0"), build.subscription("widget", installed="widget.v1.2.0")
    subscription["spec"] |= {"installPlanApproval": "Manual", "startingCSV": "widget.v1.0.0"}
    subscription["metadata"]["annotations"] = {"olm.generated-by": "install-x7k2p"}
    others = [
        build.obj("storage.k8s.io/v1", "StorageClass", "widget", provisioner=GROUP),
        build.obj("storage.k8s.io/v1", "CSIDriver", GROUP, spec={}),
        build.obj("security.openshift.io/v1", "SecurityContextConstraints", "widget", priority=3),
        build.obj("oauth.openshift.io/v1", "OAuthClient", "widget", secret=PASSWORD),
    ]
    platform = [
        build.crd(
            others[2]["kind"], "security.openshift.io", scope="Cluster", plural="securitycontextconstraints"
        ),
        build.crd("OAuthClient", "oauth.openshift.io", scope="Cluster"),
    ]
    hook = build.webhook("widget")
    resources = {"apiGroups": [GROUP], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}
    hook["webhooks"][0]["rules"] = [resources]
    objects = [*crds, csv, subscription, fleet, policy, namesake, role, *others, hook]
    cluster.load([*build.base(), *platform, *objects])
    backup = uninstall(cluster, cli, *objects)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (backup, backup.parent)] == [0o600, 0o700]
    cluster.start_controllers()

    dry = cli("restore", backup, "--dry-run")
    assert f"{len(objects) - 1} would be restored, 0 already there, 0 would fail, 1 left to OLM" in dry.text
    first = cli("restore", backup, "--yes", "--only=crd/*,fleets/main")
    assert "4 restored" in first.text
    second = cli("restore", backup, "--yes")
    assert second.returncode == 0, second.text
    assert "OLM installs widget.v1.2.0 once you approve its InstallPlan" in second.text

    collector_has_run(cluster)
    assert [obj["kind"] for obj in objects if not cluster.client.get(obj)] == [csv["kind"], hook["kind"]]
    assert "it fails closed" in second.text
    for dependent, owner in ((policy, fleet), (namesake, policy), (role, policy)):
        assert owner_uids(cluster, dependent) == [uid_of(cluster, owner)]
    restored = cluster.client.get(subscription)
    assert "status" not in restored
    assert "olm.generated-by" not in restored["metadata"]["annotations"]
    assert restored["spec"] == subscription["spec"] | {"startingCSV": "widget.v1.2.0"}
    assert (cluster.client.get(policy)["spec"], cluster.client.get(others[3])["secret"]) == (
        policy["spec"],
        PASSWORD,
    )
    for obj in (subscription, policy):
        assert KEEP not in cluster.client.get(obj)["metadata"].get("labels", {}), (
            "it can be uninstalled again"
        )
    shown = [dry, first, second, *(cli("history", "-o", output) for output in ("json", "html"))]
    assert not any(PASSWORD in result.text for result in shown)
    assert not any(PASSWORD in path.read_text() for path in cli.backups.glob("*.jsonl"))


def test_an_extension_is_pinned_after_its_crds_and_a_refusal_quotes_no_contents(cluster, cli):
    extension = build.extension("widget", status={"install": {"bundle": {"version": "1.2.0"}}})
    extension["spec"]["source"]["catalog"]["version"] = "1.x"
    crd = build.crd("Widget", GROUP)
    widget = build.obj(f"{GROUP}/v1", "Widget", "db", "ops", spec=PASSWORD)
    cluster.load([*build.base(), *build.olm_v1(), extension])
    crd["metadata"]["ownerReferences"] = [build.reference(extension)]
    cluster.add(crd, widget)
    schema = {"type": "object", "properties": {"spec": {"type": "string", "enum": ["other"]}}}
    version = crd["spec"]["versions"][0] | {"schema": {"openAPIV3Schema": schema}}
    cluster.client.patch(crd, {"spec": {"versions": [version]}})
    backup = uninstall(cluster, cli, extension, crd, widget)

    result = cli("restore", backup, "--yes", "--timeout=1s", "-o", "json")
    objects = result.json["objects"]
    assert [(entry["kind"], entry["action"]) for entry in objects] == [
        ("CustomResourceDefinition", "restored"),
        ("Widget", "failed"),
        ("ClusterExtension", "restored"),
    ]
    assert "HTTP 422" in objects[1]["note"]
    assert PASSWORD not in result.text
    assert cluster.client.get(extension)["spec"]["source"]["catalog"]["version"] == "1.2.0"
    assert '{"version": "1.x"}' in shlex.split(objects[2]["commands"][0])[-1]
