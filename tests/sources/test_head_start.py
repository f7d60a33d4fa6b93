"""A large cluster is judged from cached CSVs while they are listed live, and the live list decides."""

import json
import threading

import anyio
import pytest

from olm_gc.commands.scan import read_live
from olm_gc.delete.verify import Verifier
from olm_gc.kube.api import connect
from olm_gc.model.cluster import StoredState
from olm_gc.model.settings import Settings
from olm_gc.sources import head_start
from tests.support import build

CSVS = "clusterserviceversions"
CSV, LEFT = build.csv("op.v1.0.0"), build.role("op", labels=build.owned("op.v1.0.0"))


class Server:
    """Holds back the live list of CSVs until judging has begun, which asks for workloads."""

    def __init__(self, cluster, proxy):
        self._cluster, self._judging = cluster, threading.Event()
        self.settings = Settings.model_validate({"kubeconfig": str(proxy.kubeconfig), "grace": "0s"})
        self.cache, self.failing, self.asked_cache = None, (), False
        proxy.on(self._answer, "list")

    def freeze_cache(self):
        self.cache = json.dumps(self._cluster.client.request("GET", f"/apis/{build.V0}/{CSVS}")).encode()

    def _answer(self, exchange):
        call = exchange.call
        cached = "resourceVersion" in call.query
        if call.resource == "statefulsets":
            self._judging.set()
        if call.resource != CSVS:
            return
        self.asked_cache |= cached
        if not cached:
            assert self._judging.wait(60)
        if ("cached" if cached else "live") in self.failing:
            self._judging.set()
            exchange.status(403)
        elif cached and self.cache:
            exchange.answer(200, self.cache)

    def run(self, work):
        async def connected():
            async with connect(self.settings) as api:
                return await work(api)

        self._judging.clear()
        self.asked_cache = False
        result = anyio.run(connected)
        assert self.asked_cache
        return result

    def report(self):
        return self.run(lambda api: read_live(api, self.settings, self.settings.request))[0]


@pytest.fixture
def server(cluster, proxy, monkeypatch):
    monkeypatch.setattr(head_start, "_MANY_OBJECTS", 1)
    cluster.load([*build.base(), LEFT])
    return Server(cluster, proxy)


def orphans(report):
    return [finding.obj.name for finding in report.deletable]


def test_a_current_cache_is_judged_once_even_if_only_a_version_differs(cluster, proxy, server):
    cluster.add(other := build.csv("other.v1"))
    server.freeze_cache()
    cluster.client.patch(other, {"spec": {"description": "changed"}})
    assert orphans(server.report()) == ["op"]
    assert len(proxy.sent("list", "clusterroles")) == 1


def test_a_stale_cache_neither_makes_an_orphan_nor_hides_one(cluster, server):
    server.freeze_cache()
    cluster.add(CSV)
    assert orphans(server.report()) == []

    server.freeze_cache()
    cluster.remove(CSV)
    assert orphans(server.report()) == ["op"]


@pytest.mark.parametrize(("failing", "expected"), [("cached", ["op"]), ("live", [])])
def test_only_the_live_list_must_succeed(server, failing, expected):
    server.failing = [failing]
    report = server.report()
    assert (orphans(report), report.complete) == (expected, bool(expected))


def test_a_stale_cache_confirms_no_deletion(cluster, server):
    async def no_state():
        return StoredState()

    nominees = {finding.obj.uid: finding for finding in server.report().deletable}
    policy, timing = server.settings.policy, server.settings.timing
    server.freeze_cache()
    assert server.run(lambda api: Verifier(api, policy, timing, no_state).verify(nominees)).confirmed

    cluster.add(CSV)
    reading = server.run(lambda api: Verifier(api, policy, timing, no_state).verify(nominees))
    assert (reading.confirmed, reading.dropped.keys()) == ([], nominees.keys())
