import pytest

from tests.support.operators.packages import PASSWORD, Package, platform


@pytest.fixture
def widget(cluster):
    package = Package("widget")
    cluster.load([*platform(), *package.objects])
    return package


@pytest.fixture
def refusal(cluster, cli):
    def refused(*args, status=1, **options):
        audit = cluster.audit()
        line = cli("uninstall", "--timeout=1s", *args, **options).refusal(status)
        written = (event for event in audit() if event["verb"] not in ("get", "list", "watch"))
        assert all(event["objectRef"]["resource"].startswith("selfsubject") for event in written)
        assert not cli.backups.exists()
        assert PASSWORD not in line
        return line

    return refused
