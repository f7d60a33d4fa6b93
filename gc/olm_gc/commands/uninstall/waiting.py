"""Waiting for objects to go."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import anyio
import anyio.lowlevel

from olm_gc.judge.impact.walk import Deleter, Going, foreign_finalizers
from olm_gc.judge.ties import Tie
from olm_gc.model import kinds, storage
from olm_gc.model.objects import Obj
from olm_gc.model.text import series
from olm_gc.sources.mirror import Mirror

_TICK = 1.0
_PAUSE = 0.05
# Owners can form a loop.
_DEEPEST = 16


class Progress(NamedTuple):
    # Objects that wait on a finalizer come first.
    pending: Sequence[Obj]
    seconds: int


# Called once a second.
Watcher = Callable[[Progress], None]


def describe(pending: Sequence[Obj]) -> str:
    first, more = pending[0], f" (and {len(pending) - 1} more)" if len(pending) > 1 else ""
    if first.terminating and first.metadata.finalizers:
        return f"{first.ref} is kept by the finalizer {series(first.metadata.finalizers, 3)}{more}"
    return f"{first.ref} has not gone{more}"


def _is_collected(obj: Obj, mirror: Mirror, depth: int = 0) -> bool:
    """Whether Kubernetes will delete it without our help.

    A finalizer may have removed its ownerReferences.
    """
    if obj.terminating:
        return True
    owners = [mirror.owner(reference) for reference in obj.references]
    doomed = (owner is None or _is_collected(owner, mirror, depth + 1) for owner in owners)
    return bool(owners) and depth < _DEEPEST and all(doomed)


def _is_pending(going: Going, mirror: Mirror, *, storage_too: bool) -> bool:
    now = mirror.current(going.obj)
    if now is None:
        return False
    if now.terminating:
        # Storage can be slow to delete, and needs the operator only if it has an operator's finalizer.
        is_storage = kinds.of(now) in (storage.CLAIM, storage.VOLUME, kinds.NAMESPACE)
        return storage_too or not is_storage or bool(foreign_finalizers(now))
    if going.deleter is not Deleter.KUBERNETES:
        # A finalizer may not delete it after all, and old OLM releases leave their part to the purge.
        return going.deleter is Deleter.OLM_GC
    if going.parent and going.tie is not Tie.OWNER_REFERENCE:
        parent = mirror.current(going.parent.obj)
        return parent is None or _is_collected(parent, mirror)
    return _is_collected(now, mirror)


async def wait_until_gone(
    mirror: Mirror,
    awaited: Sequence[Going],
    seconds: float,
    watcher: Watcher,
    meanwhile: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint,
    *,
    storage_too: bool = False,
) -> list[Obj]:
    """Returns the objects that still exist at the timeout."""
    began, told = anyio.current_time(), 0
    while awaited := [going for going in awaited if _is_pending(going, mirror, storage_too=storage_too)]:
        waited = anyio.current_time() - began
        if waited >= seconds or int(waited / _TICK) > told:
            await mirror.catch_up({kinds.of(going.obj) for going in awaited})
            now = (mirror.current(g.obj) for g in awaited if _is_pending(g, mirror, storage_too=storage_too))
            pending = sorted(
                filter(None, now), key=lambda obj: (not foreign_finalizers(obj), not obj.terminating, obj.ref)
            )
            if waited >= seconds or not pending:
                return pending
            told = int(waited / _TICK)
            watcher(Progress(pending, told))
        await mirror.news(min(_TICK, seconds - waited))
        # Let a burst of events finish, because each check goes through every awaited object.
        await anyio.sleep(_PAUSE)
        await meanwhile()
    return []
