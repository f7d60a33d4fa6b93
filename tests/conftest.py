import os
import sys
from contextlib import closing

import pytest

from olm_gc.demo import programs
from tests.deploy.tools import Tools
from tests.support.cluster import Shared, audited_cluster
from tests.support.operators.site import Operators
from tests.support.process import Cli
from tests.support.proxy import Proxy


def pytest_configure():
    # Many images forbid bytecode, and then every process compiles all that it imports.
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Go's programs collect garbage less often, which trades memory for time.
    os.environ.setdefault("GOGC", "300")
    # Several control planes share the cores, so more threads would only spin while they wait for one.
    os.environ.setdefault("GOMAXPROCS", "1")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"cluster", "tools", "kubectl"} & set(item.fixturenames):
            item.add_marker("server")
        if "cli" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    with closing(Shared(lambda: tmp_path_factory.mktemp("control-plane"))) as shared:
        yield shared


@pytest.fixture
def cluster(request, _shared):
    """A real API server, empty but for any CRDs, which `load` sets right.

    A test marked `controllers` gets it with no CRDs but OLM's, and can call `start_controllers`.
    """
    with _shared.turn(crds=bool(request.node.get_closest_marker("controllers"))) as wiped:
        yield wiped


@pytest.fixture
def shared_cluster(tmp_path_factory):
    """A second API server, for a test that needs two."""
    with audited_cluster(tmp_path_factory.mktemp("control-plane")) as second:
        yield second


@pytest.fixture
def cli(tmp_path, request):
    """olm-gc, aimed at the test's cluster if it has one."""
    cluster = request.getfixturevalue("cluster") if "cluster" in request.fixturenames else None
    runner = Cli(tmp_path, cluster and cluster.kubeconfig, forks=True)
    yield runner
    runner.close()


@pytest.fixture
def new_proxy(cluster, tmp_path):
    made = []

    def make():
        made.append(Proxy(cluster.plane, tmp_path))
        return made[-1]

    yield make
    for proxy in made:
        proxy.close()


@pytest.fixture
def proxy(new_proxy):
    return new_proxy()


@pytest.fixture(scope="session")
def kubectl():
    return programs.find({"kubectl": "kubernetes-client=1.34"}) / "kubectl"


@pytest.fixture
def operators(cluster):
    """For a test marked `controllers`: installs packages, and runs their operator and a stand-in for OLM."""
    running = Operators(cluster)
    yield running
    running.close()


@pytest.fixture
def tools(tmp_path, kubectl, request):
    """helm and kubectl, aimed at the test's cluster if it has one."""
    cluster = request.getfixturevalue("cluster") if "cluster" in request.fixturenames else None
    return Tools(tmp_path, kubectl, cluster and cluster.kubeconfig)
