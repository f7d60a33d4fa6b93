"""The project's own files: the Makefile, the workflow, the pinned requirements and the kubectl plugin."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from olm_gc import __version__
from olm_gc.demo import programs

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pins(name):
    return set(re.findall(r"^\S+==\S+", (ROOT / f"requirements/{name}.txt").read_text(), re.MULTILINE))


def test_bare_make_lists_every_target():
    makefiles = "".join(
        (ROOT / name).read_text() for name in ("Makefile", "deploy/deploy.mk", "tests/e2e/e2e.mk")
    )
    targets = " ".join(re.findall(r"^\.PHONY: (.*)", makefiles, re.MULTILINE)).split()
    assert sorted(re.findall(r"^  make (\S+) +\S", run("make"), re.MULTILINE)) == sorted(targets)


def test_the_demo_and_the_image_get_the_tested_versions_and_no_development_tool():
    assert pins("runtime") < pins("demo") < pins("dev")
    assert not {pin.partition("==")[0] for pin in pins("demo")} & {"mypy", "pytest", "ruff", "uv"}


@pytest.mark.server
def test_the_workflow_passes_actionlint():
    actionlint = programs.find({"actionlint": "actionlint=1.7"}) / "actionlint"
    assert run(actionlint, ".github/workflows/ci.yaml") == ""


def test_kubectl_finds_olm_gc_as_a_plugin(kubectl):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert __version__ in run(kubectl, "olm-gc", "--version", env=os.environ | {"PATH": path})
