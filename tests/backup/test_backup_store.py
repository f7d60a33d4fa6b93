"""Which of the worker's backups are kept, how much room they get, and when they are pruned."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import anyio
import msgspec
import pytest

from olm_gc.backup import catalog, configmap_store, open_backup
from olm_gc.backup.backup_format import Saved
from olm_gc.backup.configmap_parts import BackupMaps
from olm_gc.backup.configmap_store import BackupError, BackupStore
from olm_gc.commands.scan import scan
from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action
from olm_gc.model.settings import Settings
from olm_gc.state.configmaps import ConfigMaps
from tests.support import build
from tests.support.cluster import STATE

MONTH = 30 * 86400


class Scene:
    """The store, driven as the deleter's hooks would drive it."""

    def __init__(self, cluster, api, settings):
        self.cluster, self.api, self.settings = cluster, api, settings
        self.configmaps = ConfigMaps(api, STATE)
        self.store = BackupStore(self.configmaps, "the-worker")

    async def saved(self, *objects):
        report, _ = await scan(self.api, self.settings, self.settings.request)
        findings = {finding.obj.uid: finding for finding in report.findings}
        live = map(self.cluster.client.get, objects)
        return [Saved(findings[obj["metadata"]["uid"]], msgspec.json.encode(obj)) for obj in live]

    def delete(self, saved):
        self.store.sending([saved.finding])
        self.cluster.remove(msgspec.json.decode(saved.body))
        return self.store.record(replace(saved.finding, action=Action.DELETED), None)

    def fail(self, saved, failure):
        self.store.sending([saved.finding])
        if failure is Failure.FORBIDDEN:
            self.store.refused(saved.finding)
        self.store.record(replace(saved.finding, action=Action.FAILED), failure)

    async def reap(self, *objects):
        """Returns the names of those that got no backup."""
        saved = await self.saved(*objects)
        refused = await self.store.write(saved)
        for copy in saved:
            if copy.finding.obj.uid not in refused:
                self.delete(copy)
        await self.store.settle()
        return [deleted.finding.obj.name for deleted in saved if deleted.finding.obj.uid in refused]

    async def copies(self):
        maps = BackupMaps(self.configmaps)
        return sorted(
            [item.obj.name for backup in await maps.index() for item in await maps.read(backup.name)]
        )

    async def history(self):
        records = [record for backup in await catalog.of_worker(self.configmaps) for record in backup.records]
        return {record.name: record.outcome for record in await catalog.really_deleted(self.api, records)}

    def touch(self, obj):
        self.cluster.client.patch(obj, {"metadata": {"annotations": {"n": secrets.token_hex()}}})

    def roles(self, *names, size=0):
        made = [build.role(name, labels=build.owned(), annotations=noise(size)) for name in names]
        self.cluster.add(*made)
        return made


def noise(size):
    return {"x": secrets.token_urlsafe(size)}


@pytest.fixture
async def scene(cluster, proxy):
    cluster.load(build.base("tenant", "other"))
    settings = Settings.model_validate({"kubeconfig": str(proxy.kubeconfig), "grace": "0s"})
    async with connect(settings) as api:
        yield Scene(cluster, api, settings)


async def test_only_copies_of_what_was_or_may_have_been_deleted_are_kept(scene, monkeypatch):
    roles = scene.roles("deleted", "unsent", "refused", "changed", "landed", "late", "lost")
    deleted, _, refused, changed, landed, late, lost = saved = await scene.saved(*roles)
    assert await scene.store.write(saved) == {}
    name = scene.delete(deleted)
    scene.fail(refused, Failure.FORBIDDEN)
    for obj in (changed, landed, late, lost):
        scene.fail(obj, Failure.ERROR)
    scene.touch(roles[3])
    scene.cluster.remove(roles[4])
    await scene.store.settle()
    assert await scene.copies() == ["deleted", "landed", "late", "lost"]
    assert [backup.objects for backup in await catalog.summaries(scene.configmaps)] == [2]

    scene.cluster.remove(roles[5])
    monkeypatch.setattr(open_backup, "DOUBT_SECONDS", 0)
    await scene.store.maintain(MONTH)
    assert await scene.copies() == ["deleted", "landed", "late"]
    assert await scene.history() == {"deleted": "deleted", "landed": "unconfirmed", "late": "unconfirmed"}
    assert scene.cluster.client.get(build.obj("v1", "ConfigMap", name, STATE))["immutable"]


async def test_a_custom_resource_never_goes_to_a_configmap(scene):
    (saved,) = await scene.saved(*scene.roles("role"))
    thing = build.obj("example.com/v1", "ClusterRole", "namesake", spec={"password": "hunter2"})
    with pytest.raises(ExceptionGroup) as raised:
        await scene.store.write([saved._replace(body=msgspec.json.encode(thing))])
    assert raised.group_contains(UserError, match="only to a file")
    assert scene.cluster.list(kinds.CONFIG_MAP, STATE) == []


async def test_an_object_that_keeps_changing_leaves_one_copy_at_most(scene, proxy):
    (role,) = scene.roles("restless")
    await scene.store.maintain(MONTH)
    for _ in range(3):
        (saved,) = await scene.saved(role)
        before = len(proxy.requests)
        await scene.store.write([saved])
        assert len(proxy.requests) == before + 1, "one request stands between a verdict and its DELETE"
        scene.fail(saved, Failure.CONFLICT)
        scene.touch(role)
    await scene.store.settle()
    assert (await scene.copies(), scene.store.used) == ([], 0)
    await scene.reap(role)
    assert await scene.copies() == ["restless"]


@pytest.mark.parametrize("new_leader", [False, True])
async def test_a_backup_that_was_trimmed_is_whole_again_for_the_next_attempt(scene, new_leader):
    saved = await scene.saved(*scene.roles("tried", "unsent"))
    await scene.store.write(saved)
    scene.fail(saved[0], Failure.ERROR)
    await scene.store.settle()
    assert await scene.copies() == ["tried"]

    store = BackupStore(scene.configmaps) if new_leader else scene.store
    assert await store.write(saved) == {}
    assert await scene.copies() == ["tried", "unsent"]
    await store.settle()
    assert await scene.copies() == ["tried"]


async def test_a_backup_that_is_being_deleted_does_not_block_the_next_attempt(scene):
    saved = await scene.saved(*scene.roles("unsent"))
    await scene.store.write(saved)
    (first,) = await BackupMaps(scene.configmaps).index()
    stuck = build.obj("v1", "ConfigMap", first.name, STATE)
    scene.cluster.client.patch(stuck, {"metadata": {"finalizers": ["example.com/hold"]}})
    scene.cluster.client.request("DELETE", f"/api/v1/namespaces/{STATE}/configmaps/{first.name}")

    assert await scene.store.write(saved) == {}
    scene.cluster.client.patch(stuck, {"metadata": {"finalizers": None}})
    assert await scene.copies() == ["unsent"]


async def test_a_new_leader_finishes_the_backups_of_one_that_was_killed(scene):
    first, second = scene.roles("first", "second")
    saved = await scene.saved(first, second)
    await scene.store.write(saved)
    scene.delete(saved[0])

    scene.store = BackupStore(scene.configmaps)
    await scene.store.maintain(MONTH)
    assert await scene.copies() == ["first", "second"], "the second DELETE may be on its way"
    await scene.reap(second)
    assert await scene.copies() == ["first", "second"]
    assert await scene.history() == {"first": "unconfirmed", "second": "deleted"}


async def test_a_former_leader_cannot_drop_a_backup_that_the_new_one_uses(scene):
    (saved,) = await scene.saved(*scene.roles("role"))
    former, scene.store = scene.store, BackupStore(scene.configmaps)
    await former.write([saved])
    await scene.store.write([saved])
    with pytest.raises(configmap_store.ApiError, match="409"):
        await former.settle()
    await scene.store.maintain(MONTH)
    scene.delete(saved)
    await scene.store.settle()
    assert await scene.history() == {"role": "deleted"}


async def test_tenants_use_up_only_their_own_share_and_evict_nothing(scene, monkeypatch):
    monkeypatch.setattr(configmap_store, "MOST_BYTES", 2**21)
    await scene.reap(*scene.roles("early"))
    flood = [
        build.account(f"a{n}", "tenant", labels=build.owned(), annotations=noise(20_000)) for n in range(6)
    ]
    other = build.account("other", "other", labels=build.owned())
    scene.cluster.add(*flood, other)
    assert await scene.reap(*flood) == ["a2", "a3", "a4", "a5"]

    scene.store = BackupStore(scene.configmaps)
    assert await scene.reap(*flood[2:], other, *scene.roles("late", size=100_000)) == ["a2", "a3", "a4", "a5"]
    assert await scene.copies() == ["a0", "a1", "early", "late", "other"]
    monkeypatch.setattr(configmap_store, "MOST_BYTES", scene.store.used)
    assert await scene.reap(*scene.roles("last")) == ["last"]


async def test_a_new_leader_counts_a_backup_that_spans_many_namespaces(scene):
    accounts = [build.account("agent", f"team-{n}", labels=build.owned()) for n in range(40)]
    scene.cluster.add(*(build.namespace(f"team-{n}") for n in range(40)), *accounts)
    await scene.reap(*accounts)
    successor = BackupStore(scene.configmaps)
    await successor.maintain(MONTH)
    assert successor.used == scene.store.used > 40 * 2048


async def test_a_large_backup_is_split_and_writing_it_again_adds_none(scene):
    saved = await scene.saved(*scene.roles(*"abcdef", size=180_000))
    for _ in range(2):
        assert await scene.store.write(saved) == {}
    assert len(scene.cluster.list(kinds.CONFIG_MAP, STATE)) == 2
    assert await scene.copies() == list("abcdef")


async def test_a_refused_write_stops_the_deletion(scene, proxy):
    proxy.on(lambda exchange: exchange.status(403), "create", "configmaps")
    with pytest.raises(BackupError, match="no backup could be written"):
        await scene.reap(*scene.roles("role"))


async def test_a_backup_is_pruned_only_when_both_clocks_say_that_it_is_old(scene, monkeypatch):
    class Jumped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(days=40)

    await scene.reap(*scene.roles("role"))
    monkeypatch.setattr(configmap_store, "datetime", Jumped)
    await scene.store.maintain(MONTH)
    assert await scene.copies() == ["role"]
    await anyio.sleep(1.1)
    await scene.store.maintain(0.5)
    assert (scene.cluster.list(kinds.CONFIG_MAP, STATE), scene.store.used) == ([], 0)
