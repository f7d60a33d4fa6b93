import time

import pytest


@pytest.mark.soak
def test_the_demos_client_outlasts_the_servers_idle_timeout(cluster):
    version = cluster.client.request("GET", "/version")
    time.sleep(95)

    assert cluster.client.request("GET", "/version") == version
