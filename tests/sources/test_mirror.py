"""The cluster as an uninstall follows it."""

import anyio

from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.sources.mirror import Mirror
from olm_gc.sources.reachable import ReachableSource
from tests.support import build
from tests.support.proxy import Exchange


async def until(condition):
    with anyio.fail_after(15):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.02)


async def test_listing_again_replaces_a_silent_watch_even_if_it_has_missed_nothing(cluster, proxy):
    cluster.load([])
    settings = Settings(kubeconfig=str(proxy.kubeconfig))
    silenced = proxy.on(Exchange.silence, "watch", "clusterroles", times=1)

    async with connect(settings) as api:
        mirror = Mirror(ReachableSource(api, settings))
        await mirror.refresh(Request())
        async with mirror.watching(()):
            await until(lambda: silenced)
            await mirror.refresh(Request())
            cluster.add(role := build.role("later"))
            await until(lambda: cluster.uids[role["metadata"]["uid"]] in mirror.changed)
            roles = mirror.scene(Request()).evidence.cluster.items(kinds.CLUSTER_ROLE)

    assert "later" in {role.name for role in roles}
