"""The manual is true: its commands run, its links lead somewhere, and its generated tables are current."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deploy import render
from docs import generate
from olm_gc.demo import cluster as demo
from olm_gc.model import kinds
from tests.deploy.tools import start_worker
from tests.support import build, cases, judging
from tests.support.cluster import wait_for
from tests.support.process import OLM_GC, environment

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_current(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert generate.filled(text_of(page)) == text_of(page), "run make docs"


def commands_of(guide):
    """There is no container engine here."""
    blocks = re.findall(r"```sh\n(.*?)```", text_of(ROOT / "docs" / guide), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if not line.startswith("docker")]


@pytest.fixture
def shell(cluster, cli, kubectl):
    """Runs a line on the demo's cluster, on a terminal that agrees to everything."""
    cluster.load(demo.objects())
    cluster.start_controllers()
    (cli.home / "deploy").symlink_to(ROOT / "deploy")
    path = os.pathsep.join(str(Path(program).parent) for program in (OLM_GC, kubectl, render.helm()))
    home = {"HOME": str(cli.home), "XDG_STATE_HOME": str(cli.home / ".local/state")}
    env = environment(cli.home, cluster.kubeconfig, PATH=f"{path}{os.pathsep}{os.environ['PATH']}", **home)

    def run(line):
        master, slave = os.openpty()
        os.write(master, b"turbine\n" if "uninstall turbine" in line else b"y\n")
        done = subprocess.run(
            ["bash", "-c", line], stdin=slave, capture_output=True, text=True, env=env, cwd=cli.home
        )
        os.close(master)
        os.close(slave)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    return run


def left(cluster, *packages):
    names = cluster.names() | build.names(cluster.list(kinds.CRD))
    return {name for name in names if any(package in name for package in packages)} - {
        f"ServiceAccount/{package}s/default" for package in packages
    }


@pytest.mark.controllers
def test_three_commands_clean_up_and_the_undo_guide_brings_it_back(cluster, cli, shell):
    commands, before = commands_of("clean-up.md"), left(cluster, "widget")

    output = "".join(map(shell, commands[:3]))

    assert output.count("[y/N]") == 1
    assert "9 deleted, 2 went along" in text_of(cli.home / "receipt.html")
    wait_for(lambda: not left(cluster, "widget", "gauge"))
    for line in (*commands[3:], *commands_of("undo.md")):
        shell(line)
    assert left(cluster, "widget") == before


@pytest.mark.controllers
def test_the_guide_to_removing_an_operator(cluster, shell):
    for line in commands_of("uninstall.md"):
        shell(line)

    wait_for(lambda: not left(cluster, "widget", "turbine", "sprocket"))
    assert left(cluster, "gauge")


@pytest.mark.controllers
def test_the_guide_to_running_the_worker(cluster, cli, shell):
    worker = None
    for line in commands_of("worker.md"):
        # No kubelet runs here, so each Deployment's process is started and stopped by hand.
        if worker and line.startswith("helm"):
            assert worker.stop() == 0
        shell(line)
        if line.startswith(("helm install", "helm upgrade")):
            worker = start_worker(cluster, cli, *cluster.list(kinds.DEPLOYMENT, "olm-gc")).leading()
        if "mode=reap" in line:
            worker.until(lambda worker=worker: worker.metric("reaped_total") == 5)

    assert "widget-manager" in "".join(map(text_of, cli.home.glob("saved/*.yaml")))


@pytest.mark.slow
def test_the_walk_through_adds_a_kind_with_one_file(tmp_path):
    shutil.copytree(ROOT / "gc/olm_gc", tmp_path / "olm_gc")
    (source,) = re.findall(r"```python\n(.*?)```", text_of(ROOT / "CONTRIBUTING.md"), re.DOTALL)
    (tmp_path / "olm_gc/model/collectables/ingress_class.py").write_text(source)
    crd = build.package_crd("Gate", "widget")
    owner = {"ownerReferences": [build.reference(build.obj("widget.example.com/v1", "Gate", "g", "ops"))]}
    used, idle = (build.obj("networking.k8s.io/v1", "IngressClass", name, **owner) for name in "ab")
    ingress = build.obj("networking.k8s.io/v1", "Ingress", "shop", "ops", spec={"ingressClassName": "a"})
    (tmp_path / "dump.json").write_text(json.dumps([*judging.BASE, crd, used, idle, ingress]))

    words = ("purge", "widget", "--dry-run", "--from-file=dump.json", "--output=json")
    env = environment(tmp_path, PYTHONPATH=str(tmp_path))
    done = subprocess.run(
        [sys.executable, "-m", "olm_gc", *words], env=env, cwd=tmp_path, capture_output=True
    )

    report = json.loads(done.stdout)
    assert cases.to_delete(report) == build.names([idle])
    assert "Ingress ops/shop names it" in json.dumps(report)
