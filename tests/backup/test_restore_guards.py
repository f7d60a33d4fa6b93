"""A restore gives back no more than was deleted, unless it is asked to."""

from pathlib import Path

import pytest

from olm_gc.backup import backup_format
from tests.support import build

ONE_MAP = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"], "resourceNames": ["only-one"]}]
ROLE, BINDING, ACCOUNT = LEFT = build.grant("gone", rules=ONE_MAP)


def restore(cli, *args):
    result = cli("restore", *args, "-o", "json")
    return result.returncode, {entry["name"] + "/" + entry["kind"]: entry for entry in result.json["objects"]}


def with_action(action, objects):
    return {name for name, entry in objects.items() if entry["action"] == action}


def test_a_copy_that_lost_a_line_is_named_and_restored_only_on_request(cluster, cli):
    cluster.load([*build.base(), *LEFT])
    backup = Path(*cli.sweep().json["backups"])
    assert not build.names(LEFT) & cluster.names()
    backup.write_text(backup.read_text().replace("  - only-one\n", ""))

    status, objects = restore(cli, backup, "--yes")
    assert (status, with_action("withheld", objects)) == (1, {"gone/ClusterRole"})
    assert "no longer fits its checksum" in objects["gone/ClusterRole"]["note"]
    assert cli("restore", backup, "--yes", env={"OLM_GC_ALLOW_CHANGED": "true"}).returncode
    assert not cluster.client.get(ROLE)

    status, objects = restore(cli, backup, "--yes", "--allow-changed")
    assert status == 0, objects
    restored = cluster.client.get(ROLE)
    assert "resourceNames" not in restored["rules"][0]
    assert not any(key.startswith("backup.") for key in restored["metadata"].get("annotations", ()))


@pytest.mark.controllers
def test_a_binding_whose_role_has_grown_is_withheld_until_it_is_confirmed(cluster, cli):
    narrowed, edited, same = (
        build.grant(name, rules=build.READ_SECRETS) for name in ("narrowed", "edited", "same")
    )
    # These two roles are the admin's, so only their bindings are deleted.
    for role, _, _ in (edited, same):
        role["metadata"]["labels"] = {}
    cluster.load([*build.base(), *LEFT, *narrowed, *edited, *same, *build.grant("named")])
    cluster.start_controllers()
    cli.sweep()
    cluster.add(
        build.role("gone", [*ONE_MAP, *build.READ_SECRETS]),
        build.role("narrowed", [build.READ_SECRETS[0] | {"verbs": ["get"]}]),
        build.binding("newcomer", "named", "User:mallory"),
    )
    cluster.client.patch(edited[0], {"rules": [*build.READ_SECRETS, *build.READ_PODS]})

    wider = {"gone/ClusterRoleBinding", "edited/ClusterRoleBinding", "named/ClusterRole"}
    assert with_action("withheld", restore(cli, cli.backups, "--dry-run", "--only=crb/gone")[1]) < wider
    status, objects = restore(cli, cli.backups, "--yes")
    assert (status, with_action("withheld", objects)) == (1, wider)
    assert "ClusterRole gone now allows get/list secrets" in objects["gone/ClusterRoleBinding"]["warnings"][0]
    assert "ClusterRoleBinding newcomer has named it since" in objects["named/ClusterRole"]["warnings"][0]
    assert not cluster.client.get(BINDING)

    for reply, status in (("n", 1), ("y", 0)):
        terminal = cli.on_terminal("restore", cli.backups, "--only=crb/gone")
        terminal.answer("that would grant more than was deleted?", reply)
        if reply == "y":
            terminal.answer("Create 1 object (1 with a warning)", "y")
        assert (terminal.finish(), bool(cluster.client.get(BINDING))) == (status, reply == "y")
    assert restore(cli, cli.backups, "--yes", "--allow-wider")[0] == 0
    assert cluster.client.get(edited[1])


def test_a_role_that_grows_while_the_question_is_open_is_not_bound(cluster, cli):
    cluster.load([*build.base(), *LEFT])
    cli.sweep()
    terminal = cli.on_terminal("restore", cli.backups)
    terminal.expect("Create 3 objects")
    cluster.add(build.role("gone", build.READ_SECRETS))
    terminal.answer("[y/N]", "y")
    assert (terminal.finish(), cluster.client.get(BINDING)) == (1, None)


def test_an_old_backup_is_compared_with_its_role_or_else_with_the_roles_age(cluster, cli):
    alone = build.binding("alone", "recreated", "ops/gone")
    (cli.home / "old.yaml").write_text(backup_format.render(map(backup_format.creatable, [*LEFT, alone])))
    cluster.load([*build.base(), build.role("gone", build.READ_SECRETS), build.role("recreated")])
    _, objects = restore(cli, "old.yaml", "--yes")
    assert with_action("withheld", objects) == {"gone/ClusterRoleBinding", "alone/ClusterRoleBinding"}
    assert with_action("restored", objects) == {"gone/ServiceAccount"}


def test_a_role_that_an_older_role_has_come_to_aggregate_is_withheld(cluster, cli):
    def selecting(value):
        return {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": value}}]}}

    part = build.role("part", build.READ_SECRETS, labels=build.owned() | {"part-of": "all"})
    cluster.load([*build.base(), part, older := build.role("all", [], **selecting("other"))])
    (backup,) = cli.sweep().json["backups"]
    cluster.client.patch(older, selecting("all"))
    # With this time in its name, the backup is newer than the aggregating role.
    later = Path(backup).rename(cli.home / "olm-gc-21000101T000000.000000Z-0.yaml")

    status, objects = restore(cli, later, "--yes")

    assert (status, with_action("withheld", objects)) == (1, {"part/ClusterRole"})


def test_a_role_that_a_newer_role_would_aggregate_is_withheld(cluster, cli):
    part = build.role("part", build.READ_SECRETS, labels=build.owned() | {"part-of": "all"})
    cluster.load([*build.base(), part])
    (backup,) = cli.sweep().json["backups"]
    assert not cluster.client.get(part)
    selector = {"clusterRoleSelectors": [{"matchLabels": {"part-of": "all"}}]}
    cluster.add(build.role("all", [], aggregationRule=selector))

    status, objects = restore(cli, backup, "--yes")

    assert (status, with_action("withheld", objects)) == (1, {"part/ClusterRole"})


def test_a_backup_that_lost_a_whole_object_is_restored_only_on_request(cluster, cli):
    cluster.load([*build.base(), *LEFT])
    backup = Path(*cli.sweep().json["backups"])
    assert not build.names(LEFT) & cluster.names()
    first, _, last = backup.read_text().split("\n---\n")
    backup.write_text(f"{first}\n---\n{last}")
    assert "has lost 1 object" in cli("restore", backup, "--yes").refusal(2)
    assert "2 restored" in cli("restore", backup, "--yes", "--allow-changed").text


def test_a_dead_webhook_and_a_binding_whose_account_was_recreated_are_withheld(cluster, cli):
    hooks = [
        build.webhook(policy.lower(), policy=policy, labels=build.owned()) for policy in ("Fail", "Ignore")
    ]
    cluster.load([*build.base(), *LEFT, *hooks, *build.grant("other")])
    cli.sweep()
    assert not build.names(hooks) & cluster.names()
    cluster.add(build.account("gone", labels={"olm-gc/keep": "true"}))
    restore(cli, cli.backups, "--yes", "--only=sa/ops/other")

    status, objects = restore(cli, cli.backups, "--yes")
    withheld = {"gone/ClusterRoleBinding", "fail/ValidatingWebhookConfiguration"}
    assert (status, with_action("withheld", objects)) == (1, withheld)
    assert with_action("restored", restore(cli, cli.backups, "--yes", "--allow-wider")[1]) == withheld
