"""What people and scripts read."""

import json
import shlex

import pytest
import yaml

from olm_gc.demo.control_plane import free_port
from tests.support import build, cases

DUMP = f"--from-file={cases.path('finalizer-removed')}"


def test_the_json_has_the_documented_fields_and_yaml_the_same(cli):
    report = cli.report(f"--from-file={cases.path('still-in-use')}")
    plain = cases.findings(report)["ClusterRole/plain"]
    assert {"schema": 1, "dryRun": True, "complete": True, "problems": []}.items() <= report.items()
    assert {
        "apiVersion": f"{build.RBAC}/v1",
        "namespace": None,
        "verdict": "orphan",
        "rule": "olm-labels",
        "reason": "owner-gone",
        "message": "ClusterServiceVersion ops/plain.v1.0.0 is gone.",
        "action": "none",
        "owners": [{"kind": "ClusterServiceVersion", "namespace": "ops", "name": "plain.v1.0.0"}],
    }.items() <= plain.items()
    as_yaml = yaml.safe_load(cli("--dry-run", DUMP, "-o", "yaml").stdout)
    assert as_yaml == cli.report(DUMP) | {"generatedAt": as_yaml["generatedAt"]}


def test_the_table_fits_80_columns_in_a_pipe_with_whole_names_and_a_summary_first(cli):
    table = cli("--dry-run", DUMP).stdout
    assert max(map(len, table.splitlines())) <= 80
    assert "\x1b" not in table
    assert all(finding["name"] in table for finding in cli.report(DUMP)["findings"])
    order = ["High risk", "  orphan ", "  suspect ", "To check them"]
    assert sorted(order, key=table.index) == order


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_progress_and_colour_unless_it_declines(cli, env, coloured):
    terminal = cli.on_terminal("--dry-run", DUMP, env=env)
    assert terminal.finish() == 0
    assert "Reading the dump" in terminal.screen
    assert ("\x1b[31m" in terminal.screen) is coloured


def test_the_next_command_deletes_just_what_was_shown(cluster, cli):
    cluster.load([*build.base(), *build.grant("a"), *build.grant("b")])
    table = cli("--dry-run", f"--kubeconfig={cluster.kubeconfig}", "--owner=a.*").stdout
    _, *words = shlex.split(table.partition("To delete the orphans:")[2].replace("\\\n", ""))
    report = cli(*words, "--yes", "-o", "json", kubeconfig=cli.home / "none").json
    assert set(cases.findings(report, action="deleted")) == build.names(build.grant("a"))


def test_a_dry_run_of_a_plan_suggests_that_plan_and_no_sweep(cluster, cli):
    cluster.load([*build.base(), *build.grant("a"), *build.grant("b")])
    plan = cli.report()
    for finding in cases.findings(plan, name="b").values():
        finding["approved"] = False
    (cli.home / "my plan").write_text(json.dumps(plan))
    _, *words = shlex.split(cli("apply", "my plan", "--dry-run").stdout.partition("To delete them:")[2])
    report = cli(*words, "--yes", "-o", "json").json
    assert set(cases.findings(report, action="deleted")) == build.names(build.grant("a"))


@pytest.mark.parametrize(
    "target", ["sa/ops/borrowed", "ServiceAccount/borrowed", "serviceaccounts/ops/borrowed"]
)
def test_explain_shows_marks_owners_guards_users_and_what_would_change(cluster, cli, target):
    cluster.load_case("still-in-use")
    tree = " ".join(cli("explain", target).text.replace("│", " ").split())
    for part in (
        "label olm.owner=borrowed.v1.0.0",
        "ClusterServiceVersion ops/borrowed.v1.0.0: absent (rule olm-labels)",
        "protected: clear",
        "in-use: objects",
        "Deployment ops/adopter uses it",
        "Verdict: held (in-use)",
        "Kept because Deployment ops/adopter uses it",
    ):
        assert part in tree


def test_explain_covers_owned_and_uncollected_objects_and_names_near_misses(cluster, cli):
    cluster.load_case("healthy")
    owned = cli("explain", f"clusterroles.{build.RBAC}/widget-metrics-reader", "-o", "json").json
    assert (owned["verdict"], owned["owners"][0]["state"]) == (None, "present")
    assert "never deletes a Deployment" in cli("explain", "deploy/widget-controller").text
    assert "did you mean widget-critical?" in cli("explain", "pc/widget-critcal").refusal(1)
    assert "NAMESPACE" in cli("explain", "sa/default").refusal(2)


def test_explain_shows_the_package_unchecked_guards_next_steps_and_history(cli):
    tree = cli("explain", "clusterrole/widget-thing-editor", DUMP).text
    assert "Package: widget (likely)" in tree
    assert "workload-running: nothing to check" in tree
    stuck = f"--from-file={cases.path('resource-stuck-on-finalizer')}"
    tree = cli("explain", "widget/widgets/main", stuck).text
    for part in ("Verdict: broken (stuck-on-finalizer)", "Risk medium", "Next step", "--remove-finalizers"):
        assert part in tree
    assert "olm-gc history ServiceAccount/ops/x says" in cli("explain", "sa/x", "-n", "ops", DUMP).refusal(1)


def test_operators_lists_every_package_or_one_with_its_objects(cli):
    assert "gauge uninstalled high" in cli("operators", DUMP).text
    one = cli("operators", "gauge", DUMP, "-o", "json").json
    assert {entry["package"] for entry in (*one["operators"], *one["findings"], *one["remains"])} == {"gauge"}
    assert "did you mean 'gauge'?" in cli("operators", "guage", DUMP).refusal(2)


def test_a_fleet_reports_each_cluster_and_an_unreachable_one_hides_none(cluster, cli):
    cluster.load_case("still-in-use")
    config = json.loads(cluster.kubeconfig.read_text())
    config["clusters"].append({"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}})
    config["contexts"].insert(0, {"name": "down", "context": {"cluster": "down", "user": "demo"}})
    cli.kubeconfig = cli.home / "fleet"
    cli.kubeconfig.write_text(json.dumps(config))
    result = cli("--dry-run", "--all-contexts", "-o", "json")
    down, up = result.json["clusters"]
    assert (result.returncode, down["context"], down["complete"]) == (3, "down", False)
    cases.check_report("still-in-use", up)
    both = ("--context=down", "--context=demo")
    assert "down: not reached" in cli("--dry-run", *both).text
    assert "one cluster at a time" in cli("sweep", "--yes", *both).refusal(2)
    assert "no connection" in cli("--dry-run", "--context=down").refusal(1)
