"""Leader election, in virtual time. test_recovering.py does the same against a server."""

import asyncio
from itertools import pairwise

import anyio
import pytest

from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import UserError
from olm_gc.model.settings import Settings
from olm_gc.worker.lease import Elector, Lock
from olm_gc.worker.probes import Watchdog
from tests.support.virtual_time import clock, elapsed, virtual


class Slot:
    """Holds one versioned value."""

    def __init__(self):
        self.value, self.version = None, 0

    def swap(self, new):
        if new["metadata"].get("resourceVersion") != (
            self.value and self.value["metadata"]["resourceVersion"]
        ):
            raise ApiError("update", "leases", "conflict", 409)
        self.version += 1
        self.value = new | {"metadata": {"resourceVersion": str(self.version)}}
        return self.value


class Candidate:
    def __init__(self, slot, skew=0):
        self.slot, self.delay, self.stuck, self.rollbacks, self.terms = slot, 0, False, [], []
        self.elector = Elector(
            15, lambda: clock() + skew, lambda: self.rollbacks.append(elapsed()), dry=False
        )
        lock = Lock(self._read, self._write)
        self.campaign = asyncio.create_task(self.elector.campaign(lock, lambda: self.stuck))
        self._work = asyncio.create_task(self.elector.while_leading(self._lead))

    async def _read(self):
        return self.slot.value

    async def _write(self, lease):
        stored = self.slot.swap(lease)
        await anyio.sleep(self.delay)
        return stored

    async def _lead(self):
        self.terms.append(term := [elapsed(), None])
        try:
            await anyio.sleep_forever()
        finally:
            term[1] = elapsed()


async def leader_and_standby(skew=0):
    leader = Candidate(Slot())
    await anyio.sleep(1)
    standby = Candidate(leader.slot, skew)
    await anyio.sleep(60.5)
    return leader, standby


@pytest.mark.parametrize("skew", [0, 86400, -86400])
@virtual
async def test_a_standby_leaves_a_renewed_lease_alone_whatever_its_clock_says(skew):
    leader, standby = await leader_and_standby(skew)
    assert (leader.terms, standby.terms) == ([[0, None]], [])
    assert (standby.elector.holder, standby.elector.problem) == (leader.elector.identity, "")
    with pytest.raises(UserError):
        standby.elector.check()


@virtual
async def test_a_stuck_leader_stops_by_its_deadline_before_a_standby_starts():
    leader, standby = await leader_and_standby()
    leader.stuck = True
    await anyio.sleep(30)
    # Its last renewal was at 60 s. The standby saw that at 61 s, and looks every 2 s.
    assert (leader.terms, standby.terms) == ([[0, 70]], [[77, None]])
    with pytest.raises(UserError):
        leader.elector.check()


@virtual
async def test_the_deadline_counts_from_when_a_renewal_was_sent_and_only_if_it_was_answered():
    leader, _ = await leader_and_standby()
    leader.delay = 3
    await anyio.sleep(4)
    leader.delay = 1000
    await anyio.sleep(30)
    assert leader.terms == [[0, 62 + 10]]
    assert "did not answer" in leader.elector.problem


@virtual
async def test_a_released_lease_is_taken_at_the_next_look():
    leader, standby = await leader_and_standby()
    leader.campaign.cancel()
    await anyio.sleep(2)
    assert (leader.elector.leading, standby.terms) == (False, [[63, None]])


@virtual
async def test_a_leader_that_regains_the_lease_starts_its_work_anew():
    alone = Candidate(Slot())
    for stuck in (False, True, False):
        alone.stuck = stuck
        await anyio.sleep(21)
    assert len(alone.terms) == 2
    assert all(before[1] < after[0] for before, after in pairwise(alone.terms))


@pytest.mark.parametrize("existed", [True, False])
@virtual
async def test_every_replica_notices_once_that_etcd_was_restored(existed):
    leader, standby = await leader_and_standby()
    slot, old = leader.slot, leader.slot.value | {"metadata": {"resourceVersion": "3"}}
    slot.value, slot.version = old if existed else None, 3
    await anyio.sleep(30)
    assert (leader.rollbacks, standby.rollbacks, standby.terms) == ([62], [63], [])


@virtual
async def test_a_pass_is_stuck_only_when_none_of_its_own_requests_ends():
    watchdog = Watchdog(Settings())

    async def other_task():
        while True:
            await anyio.sleep(10)
            watchdog.beat()
            watchdog.request_ended()

    ticker = asyncio.create_task(other_task())
    with watchdog.watching_pass():
        for _ in range(10):
            await anyio.sleep(120)
            assert not watchdog.stuck()
            watchdog.request_ended()
        await anyio.sleep(181)
        assert watchdog.stuck() == ["the pass has made no progress for over 3m"]
    assert not watchdog.stuck()
    ticker.cancel()
    await anyio.sleep(191)
    assert watchdog.stuck() == ["the event loop has made no progress for over 3m"]
