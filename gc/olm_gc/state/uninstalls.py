"""How `uninstall` pauses a worker. This is recorded in the breaker, which the worker watches."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio

from olm_gc.judge.needs.permissions import Need, Where
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Ref
from olm_gc.state import breaker
from olm_gc.state.configmaps import ConfigMaps

_RELEASE_TIMEOUT = 5


async def needs(api: Api, namespace: str) -> list[Need]:
    """The rights that `announced` takes: none where no worker has run."""
    if not await ConfigMaps(api, namespace).with_role(breaker.ROLE):
        return []
    purpose = "keep the worker from deleting meanwhile"
    return [Need(kinds.CONFIG_MAP, verb, purpose, Where.STATE, breaker.NAME) for verb in ("get", "update")]


@asynccontextmanager
async def announced(api: Api, namespace: str, owners: Iterable[Ref], seconds: float) -> AsyncIterator[None]:
    """The worker deletes nothing meanwhile, and does not count these owners as vanished.

    If this process is killed, the worker goes on after `seconds`.
    """
    store, names = breaker.BreakerStore(ConfigMaps(api, namespace)), [str(owner) for owner in owners]

    async def hold_until(end: float) -> None:
        await store.update(lambda state: state.uninstalls.update(dict.fromkeys(names, end)))

    if not await needs(api, namespace):
        yield
        return
    await hold_until(time.time() + seconds)
    try:
        yield
    finally:
        with anyio.move_on_after(_RELEASE_TIMEOUT, shield=True), suppress(UserError):
            await hold_until(time.time())
