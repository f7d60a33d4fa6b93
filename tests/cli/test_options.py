"""Flags, variables and the configuration file."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from olm_gc.cli import main
from tests.support import cases
from tests.support.process import OLM_GC

DUMP = f"--from-file={cases.path('still-in-use')}"


def test_every_command_is_in_the_table_and_has_examples():
    files = Path(main.__file__).parent.glob("*.py")
    defined = {path.stem for path in files if "\n@click.command(" in path.read_text()}
    assert defined == {*main.COMMANDS, "default"}
    for name in main.COMMANDS:
        assert "Examples:" in CliRunner().invoke(main.cli, [name, "--help"]).stdout


def test_the_version_and_the_list_of_commands_load_no_settings():
    script = (
        "import sys; from olm_gc.cli.main import cli\n"
        "for word in ('--help', '--version'): cli.main([word], standalone_mode=False)\n"
        "assert not {'pydantic', 'aiohttp', 'structlog', 'olm_gc.model.settings'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(f"\n  {name} " in shown for name in main.COMMANDS)


def test_flags_outrank_variables_which_outrank_the_file(cli):
    (cli.home / "c.YAML").write_bytes(
        "---\r\ngrace: 1h30m\r\nyes: true\r\ndry_run: true\r\n".encode("utf-16")
    )

    def grace(*flags, variable=""):
        env = {"OLM_GC_CONFIG": "c.YAML", "OLM_GC_GRACE": variable}
        return cli(DUMP, "-o", "json", *flags, env=env).json["settings"]["grace"]

    assert [grace(), grace(variable="90s"), grace("--grace=2s", variable="90s")] == ["1h30m", "1m30s", "2s"]


def test_no_source_lifts_anothers_excludes(cli):
    (cli.home / "c.json").write_text('{"exclude": ["clusterrole/plain"]}')
    report = cli.report(DUMP, "--config=c.json", "--exclude=sa/plain")
    assert set(cases.findings(report, reason="protected")) >= {
        "ClusterRole/plain",
        "ServiceAccount/ops/plain",
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("grase: 1m", "c.yaml: unknown key 'grase'; did you mean 'grace'?"),
        ("grace: 300", "c.yaml: grace: 300 is not a duration"),
        ("marks: [{name: x, owner-kind: A.b, name-kee: c}]", "did you mean 'name-key'?"),
        ("marks: [{name: operatorsdk}]", "only operator-sdk is built in"),
        ("- grace", "is not a configuration"),
        ("grace: 1m\n---\nqps: 1", "holds 2 documents"),
    ],
)
def test_a_bad_configuration_gets_one_line(cli, text, said):
    (cli.home / "c.yaml").write_text(text)
    assert said in cli("--dry-run", DUMP, "--config=c.yaml").refusal(2)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["sweep", "--kinds=clusterrol"], "did you mean 'clusterrole'?"),
        (["sweep", "--kinds=secrets"], "never deletes a Secret"),
        (["sweep", "--exclude=clusterrol/x"], "did you mean 'clusterrole'?"),
        (["sweep", "--qps=-1"], "--qps"),
        (["swep"], "did you mean 'sweep'?"),
        (["doctor", "-o", "html"], "use one of table, json, yaml"),
        (["sweep", "--dryrun"], "--dry-run"),
        (["sweep", "--kubeconfig=missing"], "cannot read missing"),
        (["sweep"], "pass --kubeconfig"),
        (["run", "--listen=8080"], "HOST:PORT"),
        (["--from-file=x", "run"], "live cluster"),
    ],
)
def test_wrong_usage_gets_one_line(cli, words, said):
    assert said in cli(*words).refusal(2)


def test_a_mistyped_variable_is_refused_but_not_those_that_kubernetes_sets(cli):
    assert "did you mean OLM_GC_DRY_RUN?" in cli("sweep", env={"OLM_GC_DRYRUN": "1"}).refusal(2)
    result = cli("--dry-run", DUMP, env={"OLM_GC_PORT": "tcp://x", "OLM_GC_SERVICE_HOST": "x"})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("flag", ["--olm-removed", "--olm-removed=v0"])
def test_olm_removed_takes_a_version_or_none(cli, flag):
    assert cli.report(f"--from-file={cases.path('olm-removed')}", flag)["complete"]


def test_an_empty_configuration_gets_a_warning(cli):
    (cli.home / "c.yaml").write_text("# exported\n")
    assert "c.yaml is empty" in cli("--dry-run", DUMP, "--config=c.yaml").text


def test_the_completion_script_completes_commands_and_formats(cli):
    script = cli("completion", "bash").stdout
    tries = "".join(
        f"COMPREPLY=(); COMP_WORDS=({words}); COMP_CWORD={len(words.split()) - 1}; "
        f'_olm_gc_completion {OLM_GC}; echo "${{COMPREPLY[@]}}"\n'
        for words in ("olm-gc expl", "olm-gc sweep -o h")
    )
    shell = subprocess.run(["bash", "-c", script + tries], capture_output=True, text=True, check=True)
    assert shell.stdout.split() == ["explain", "html"]


def test_asyncios_errors_are_logged_without_their_text_and_the_clients_logs_are_not():
    script = """
import asyncio, logging
from olm_gc.cli.terminal import configure_logs
configure_logs("json")
logging.getLogger("kubernetes_asyncio").error("a token")
loop = asyncio.new_event_loop()
loop.call_soon(int, "a token")
loop.run_until_complete(asyncio.sleep(0))
"""
    logged = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert json.loads(logged)["error"] == "ValueError"
    assert "a token" not in logged


def test_protections_add_up_and_reach_the_suggested_command(cli):
    (cli.home / "c.yaml").write_text("protect: [{name: ours, key: olm.owner, value: plain.v1.0.0}]")
    report = cli.report(DUMP, "--config=c.yaml", "--protect=[{name: other, field-manager: x}]")
    assert cases.findings(report)["ClusterRole/plain"]["reason"] == "protected"
    again = cli.report(DUMP, *report["suggestions"][0]["arguments"][3:])
    assert again["settings"]["protect"] == report["settings"]["protect"]
    assert len(again["settings"]["protect"]) == 2


def test_the_everyday_commands_come_first():
    shown = CliRunner().invoke(main.cli, ["--help"]).stdout
    order = ["Everyday commands:", "\n  uninstall ", "\n  plan ", "Run the worker:", "\n  backups "]
    assert sorted(order, key=shown.index) == order


def test_without_its_extra_the_demo_has_help_and_says_what_to_install():
    script = "import sys; sys.modules['rattler'] = None; from olm_gc.cli.main import main; main()"
    helped, run = (
        subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=False)
        for words in (["demo", "--help"], ["demo"])
    )
    assert (helped.returncode, run.returncode) == (0, 1)
    assert "pip install '.[demo]'" in run.stderr


@pytest.mark.parametrize("flag", ["--exclude=clusterrolebinding/gone", "--kinds=sa"])
def test_restore_refuses_a_filter_that_it_would_ignore(cli, flag):
    assert "with --only" in cli("restore", "backup.yaml", "--yes", flag).refusal(2)
