import pytest

from tests.support import build


class Operator:
    """An install whose objects name no owner, so that only its InstallPlan ties them to the CSV."""

    def __init__(self, cluster, name):
        self._cluster = cluster
        self.csv = build.csv(f"{name}.v1.0.0")
        self.objects = build.grant(name)
        for obj in self.objects:
            obj["metadata"]["labels"] = build.MANAGED
        self.plan = build.install_plan(f"{name}.v1.0.0", self.objects)
        cluster.add(self.csv, self.plan, *self.objects)

    def uninstall(self):
        self._cluster.remove(self.plan, self.csv)

    @property
    def left(self):
        return len(build.names(self.objects) & self._cluster.names())


@pytest.fixture
def install(cluster):
    cluster.load(build.base())
    return lambda name="op": Operator(cluster, name)
