"""olm-gc as a user gets it: installed outside the checkout, and the demo."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import cases
from tests.support.process import environment

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", source.parent, source)
    return next(source.parent.glob("*.whl"))


def git_url(source):
    for words in (
        ["init", "--quiet"],
        ["add", "."],
        ["commit", "--quiet", "--no-gpg-sign", "--message=Copy"],
    ):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [wheel, pytest.param(git_url, marks=pytest.mark.soak)])
def test_it_installs_with_pip_and_runs_against_a_server(cluster, tmp_path, package):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "gc", source / "gc", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", package(source)
    )
    shutil.rmtree(source)
    cluster.load_case("uninstalled")
    env = environment(tmp_path, cluster.kubeconfig)
    report = run(tmp_path / "venv/bin/olm-gc", "sweep", "--dry-run", "-o", "json", env=env, cwd=tmp_path)
    cases.check_report("uninstalled", json.loads(report))
    page = run(tmp_path / "venv/bin/olm-gc", "report", "-", "-o", "html", input=report, env=env, cwd=tmp_path)
    assert "@media print" in page


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.soak)])
@pytest.mark.server
def test_the_demo_sweeps_can_be_kept_and_cleans_up(cli, stop):
    terminal = cli.on_terminal("demo", "--keep", env={"OLM_GC_CONTEXT": "production"})
    for text in ("sprocket  installed", "9 deleted", "Turbine shop/orders", "No leftovers."):
        terminal.expect(text)
    terminal.expect("olm-gc explain clusterrole/metrics-reader\r\n")
    kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", terminal.screen)[1])
    assert (
        "package sprocket ships it"
        in cli("explain", "clusterrole/metrics-reader", kubeconfig=kubeconfig).text
    )
    terminal.process.send_signal(stop)
    assert terminal.finish() == 0
    assert not kubeconfig.parent.exists()


@pytest.mark.server
def test_the_demo_prints_no_log_lines_into_a_pipe(cli):
    result = cli("demo")

    assert (result.returncode, '"event"' in result.text) == (0, False)
    assert "No leftovers." in result.stdout
