"""What is loaded of kubernetes-asyncio. Each test needs an interpreter that has not imported it yet."""

import subprocess
import sys

import pytest

OURS = "import olm_gc.kube.client"
THEIRS = "from kubernetes_asyncio import client, watch"


def printed_by(*lines):
    script = "\n".join(lines)
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout


def test_the_generated_classes_are_not_loaded():
    loaded = printed_by(OURS, "import sys", "print(*sys.modules)")
    assert "kubernetes_asyncio.client.rest" in loaded
    assert "kubernetes_asyncio.client.models." not in loaded
    assert "kubernetes_asyncio.client.api." not in loaded


@pytest.mark.parametrize("imports", [(OURS, THEIRS), (THEIRS, OURS)], ids=["ours first", "theirs first"])
def test_a_program_that_calls_olm_gc_can_still_use_the_whole_library(imports):
    used = "print(client.CoreV1Api.__name__, client.models.V1Pod is client.V1Pod, watch.Watch.__name__)"
    assert printed_by(*imports, used) == "CoreV1Api True Watch\n"
