import pytest

from tests.faults.stage import Stage


@pytest.fixture
def stage(cluster, proxy, cli):
    """Whatever a test does on it, nothing that must stay goes, and nothing goes without a backup."""
    stage = Stage(cluster, proxy, cli)
    yield stage
    stage.check_safety()
