"""Asking the API server what admission would refuse. A dry run of a DELETE changes nothing."""

from collections.abc import Sequence

from olm_gc.backup.kept_data import for_each
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model.objects import Obj


async def try_out(api: Api, targets: Sequence[tuple[Endpoint, Obj]]) -> dict[str, str]:
    """By UID, the webhook or policy that refuses each. Any other failure is left to the real DELETE."""
    refused = {}

    async def attempt(target: tuple[Endpoint, Obj]) -> None:
        try:
            await api.delete(*target, dry_run=True)
        except ApiError as error:
            if error.denied_by:
                refused[target[1].uid] = error.denied_by

    await for_each(targets, attempt)
    return refused
