"""Listing everything again keeps a watch only if it has missed nothing."""

import anyio

from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.sources.mirror import Mirror
from olm_gc.sources.reachable import ReachableSource
from tests.support import build


async def until(condition):
    with anyio.fail_after(60):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.02)


async def test_only_a_watch_that_disagrees_with_the_list_is_opened_again(cluster, proxy):
    cluster.load([])
    settings = Settings(kubeconfig=str(proxy.kubeconfig))

    def roles():
        return {role.name for role in mirror.scene(Request()).evidence.cluster.items(kinds.CLUSTER_ROLE)}

    async with connect(settings) as api:
        mirror = Mirror(ReachableSource(api, settings))
        await mirror.refresh(Request())
        async with mirror.watching(()):
            await until(lambda: proxy.sent("watch", "clusterroles") and proxy.sent("watch", "roles"))
            proxy.muted = True
            cluster.add(build.role("missed"))
            await until(lambda: b"missed" in proxy.lost)
            proxy.lift()

            await mirror.refresh(Request())

            assert "missed" in roles()
            cluster.add(build.role("later"))
            await until(lambda: "later" in roles() and len(proxy.sent("watch", "clusterroles")) == 2)
            assert len(proxy.sent("watch", "roles")) == 1
