"""Stored state at sizes past one ConfigMap, and requests that must never be sent."""

import uuid

import pytest

from olm_gc.kube.api import Query, connect
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.ledger import Entry, InstallingCsv
from olm_gc.model.objects import Meta, Obj
from olm_gc.model.settings import Settings
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.ledger import LedgerStore
from olm_gc.state.stored import load_state
from tests.support import build
from tests.support.cluster import STATE


def settings_for(proxy):
    return Settings.model_validate({"kubeconfig": str(proxy.kubeconfig), "grace": "0s"})


@pytest.fixture(autouse=True)
def _olm(cluster):
    cluster.load(build.base())


async def test_a_large_ledger_is_sharded_and_one_change_writes_one_shard(proxy):
    installers = (InstallingCsv("operators", "some-operator.v1.0.0"),)
    entries = {str(uuid.UUID(int=number)): Entry("ClusterRole", installers) for number in range(12_000)}
    async with connect(settings_for(proxy)) as api:
        store = LedgerStore(ConfigMaps(api, STATE))
        await store.save(entries, {})
        assert len(proxy.sent("create")) > 4
        entries.popitem()
        await store.save(entries, {})
        await store.save(entries, {})
        assert len(proxy.sent("update")) == 1
        assert (await LedgerStore(ConfigMaps(api, STATE)).load()).entries == entries


async def test_a_later_ledger_is_neither_read_nor_overwritten(cluster, proxy):
    later = build.obj(
        "v1", "ConfigMap", "olm-gc-ledger-0", STATE, labels={"olm-gc/state": "ledger"}, data={"format": "2"}
    )
    cluster.add(later)
    async with connect(settings_for(proxy)) as api:
        store = LedgerStore(ConfigMaps(api, STATE))
        assert "later olm-gc" in (await load_state(api, STATE)).problem.message
        with pytest.raises(UserError, match="later olm-gc"):
            await store.save({}, {})
    assert cluster.client.get(later)["data"] == {"format": "2"}


@pytest.mark.parametrize(
    "metadata",
    [
        Meta("", "ops", "uid", "1"),
        Meta("..", "ops", "uid", "1"),
        Meta("x", "ops", None, "1"),
        Meta("x", "ops", "uid", None),
        Meta("x", None, "uid", "1"),
    ],
)
async def test_no_deletion_is_sent_without_a_whole_address_and_preconditions(proxy, metadata):
    async with connect(settings_for(proxy)) as api:
        with pytest.raises(ApiError):
            await api.delete(Endpoint.of(kinds.SERVICE_ACCOUNT), Obj(metadata))
    assert not proxy.requests


async def test_a_404_proves_absence_only_when_it_names_the_object(proxy):
    async with connect(settings_for(proxy)) as api:
        assert await api.get(Endpoint.of(kinds.CLUSTER_ROLE), "", "nothing") is None
        with pytest.raises(ApiError, match="404"):
            await api.get(Endpoint.of(kinds.EXTENSION), "", "nothing")
        with pytest.raises(ApiError, match="404"):
            await api.list(Endpoint.of(kinds.EXTENSION), Query())
