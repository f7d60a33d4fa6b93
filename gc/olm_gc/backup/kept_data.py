"""Keeping what no backup file can hold: the data in volumes and in Secrets. Each step can be repeated."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio

from olm_gc.backup import kept_volumes, saved_secrets
from olm_gc.backup.lookup import Lookup
from olm_gc.judge.kept_data import account_of, is_saved
from olm_gc.judge.needs.permissions import Need, Where
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds, storage
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj

T = TypeVar("T")

_NAMESPACES = Endpoint.of(kinds.NAMESPACE)
_CONCURRENT_REQUESTS = 8


async def missing_rights(
    api: Api, state_namespace: str, *, volumes: bool, secrets: Sequence[Obj]
) -> list[str]:
    """The rights that keeping this data takes and these credentials lack, as in `patch persistentvolumes`."""

    async def may(kind: AnyKind, verb: str, namespace: str = "", name: str = "") -> bool:
        return await api.may(
            Need(kind, verb, "", Where.STATE if namespace else Where.CLUSTER, name), namespace
        )

    verbs = ("get", "list", "patch") if volumes else ()
    missing = [f"{verb} {storage.VOLUME.resource}" for verb in verbs if not await may(storage.VOLUME, verb)]
    names = grouped((secret.namespace, secret.name) for secret in secrets if is_saved(secret))
    if not names:
        return missing
    if not await may(kinds.SECRET, "get"):
        for namespace in names:
            if await may(kinds.SECRET, "get", namespace):
                continue
            for name in names[namespace]:
                if not await may(kinds.SECRET, "get", namespace, name):
                    missing.append(f"get secrets in namespace {namespace}")
                    break
    for verb in ("get", "create"):
        if not await may(kinds.SECRET, verb, state_namespace):
            missing.append(f"{verb} secrets in namespace {state_namespace}")
    if await _is_absent(api, state_namespace) and not await may(kinds.NAMESPACE, "create"):
        missing.append(f"create namespace {state_namespace}")
    return missing


async def retain_volumes(api: Api, volumes: Sequence[Obj], package: str, uninstall: str) -> None:
    retaining = partial(kept_volumes.retaining, package=package, uninstall=uninstall)
    await for_each(volumes, lambda volume: kept_volumes.change(api, volume.name, retaining))


async def release_surviving_volumes(api: Api, package: str) -> None:
    """Put the old reclaim policy back on each volume whose claim has survived the uninstall."""
    try:
        volumes = await kept_volumes.retained_for(api, package)
    except ApiError as error:
        # Without permission to list volumes, the uninstall cannot have retained any.
        if error.code == 403:
            return
        raise
    lookup = Lookup(api)
    await for_each(volumes, lambda volume: kept_volumes.release_if_bound(lookup, volume.name))


async def save_secrets(
    api: Api, state_namespace: str, secrets: Sequence[Obj], package: str, uninstall: str
) -> None:
    wanted = list(filter(is_saved, secrets))

    async def check_type(secret: Obj) -> None:
        # Any Secret can have a token's annotation. Only its type shows that it is issued again.
        try:
            live = await api.get(saved_secrets.SECRETS, secret.namespace, secret.name)
        except ApiError as error:
            if error.code != 403:
                raise
        else:
            if live and live["type"] not in (kinds.TOKEN_TYPE, kinds.PULL_SECRET_TYPE):
                wanted.append(secret)

    await for_each(filter(account_of, secrets), check_type)
    if not wanted:
        return
    if await _is_absent(api, state_namespace):
        body = {"apiVersion": "v1", "kind": kinds.NAMESPACE.name, "metadata": {"name": state_namespace}}
        try:
            await api.create(_NAMESPACES, "", body)
        except ApiError as error:
            if error.code != 409:
                raise
    await for_each(
        wanted,
        lambda secret: saved_secrets.save(api, state_namespace, secret, package, uninstall),
    )


async def _is_absent(api: Api, namespace: str) -> bool:
    """If the namespace may not be read, assume that it exists. Creating a Secret in it will show."""
    with suppress(ApiError):
        return not await api.get(_NAMESPACES, "", namespace)
    return False


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
    """A few at a time. The first error stops the rest, and is raised as it is."""
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await act(item)

    try:
        async with anyio.create_task_group() as group:
            for _ in range(_CONCURRENT_REQUESTS):
                group.start_soon(work)
    except* UserError as errors:
        raise errors.exceptions[0] from None
