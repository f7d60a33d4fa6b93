"""Doing the same work on several clusters at once. One failing does not stop the others."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import anyio

from olm_gc.kube.api import Api, connect
from olm_gc.kube.kubeconfig import Kubeconfig
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.settings import Settings

if sys.platform != "win32":
    import resource

T = TypeVar("T")

# Given a connection, and settings that name that one context.
Work = Callable[[Api, Settings], Awaitable[T]]

_CONCURRENT_CLUSTERS = 64
_OPEN_FILES = 4096


@dataclass(frozen=True)
class Visit(Generic[T]):
    """The result from one cluster, or its error."""

    context: str
    settings: Settings
    result: T | None = None
    error: str = ""


def is_fleet(settings: Settings) -> bool:
    return settings.all_contexts or len(set(settings.context)) > 1


async def visit(settings: Settings, work: Work[T], contexts: Sequence[str] = ()) -> list[Visit[T]]:
    """Run `work` on each of `contexts`, or else on those that the settings choose. The order is kept."""
    kubeconfig = Kubeconfig(settings.kubeconfig)
    names = dict.fromkeys(contexts or (kubeconfig.contexts if settings.all_contexts else settings.context))
    if not names:
        raise InputError("the kubeconfig has no contexts; pass --kubeconfig or set KUBECONFIG")
    _allow_more_connections()
    visits: dict[str, Visit[T]] = {}
    limiter = anyio.CapacityLimiter(_CONCURRENT_CLUSTERS)

    async def visit_one(context: str) -> None:
        own = settings.model_copy(update={"context": (context,), "all_contexts": False})
        try:
            async with limiter, connect(own, kubeconfig=kubeconfig) as api:
                visits[context] = Visit(context, own, await work(api, own))
        except* (UserError, OSError) as group:
            error: BaseException = group
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            visits[context] = Visit(context, own, error=str(error))

    async with anyio.create_task_group() as tasks:
        for context in names:
            tasks.start_soon(visit_one, context)
    return [visits[context] for context in names]


def worst(statuses: Iterable[Exit]) -> Exit:
    """A fleet's exit status."""
    present = set(statuses)
    ranked = (Exit.FAILED, Exit.USAGE, Exit.INCOMPLETE, Exit.ORPHANS)
    return next((status for status in ranked if status in present), Exit.COMPLETE)


def _allow_more_connections() -> None:
    """Each cluster takes about ten, and macOS starts a process with a limit of 256 open files."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):
                wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
