import pytest

from tests.deploy.tools import Tools


@pytest.fixture
def tools(tmp_path, kubectl, request):
    """helm and kubectl, aimed at the test's cluster if it has one."""
    cluster = request.getfixturevalue("cluster") if "cluster" in request.fixturenames else None
    runner = Tools(tmp_path, kubectl, cluster and cluster.kubeconfig)
    yield runner
    if cluster:
        # The kinds that the shared cluster does not wipe. Helm keeps its releases in Secrets.
        runner.kubectl("delete", "validatingadmissionpolicybindings,validatingadmissionpolicies", "--all")
        runner.kubectl("delete", "poddisruptionbudgets,networkpolicies,secrets", "--all", "--all-namespaces")
