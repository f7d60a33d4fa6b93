"""`pause`: trip the breaker by hand."""

import time

import click

from olm_gc.cli import fleet
from olm_gc.cli.options import JUDGING, examples, options
from olm_gc.cli.resume import breaker_answer, on_each_breaker, why_tripped
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.state.breaker import BreakerStore
from olm_gc.state.configmaps import ConfigMaps


@click.command("pause", epilog=examples("olm-gc pause", "olm-gc pause --all-contexts"))
@options("dry_run", "all_contexts", hidden=JUDGING)
def command(**_: object) -> Exit:
    """Pause deletions by the worker and by unattended sweeps."""
    return on_each_breaker(_pause)


async def _pause(api: Api, settings: Settings) -> fleet.Answer:
    namespace = settings.state_namespace
    store = BreakerStore(ConfigMaps(api, namespace))
    try:
        earlier = (await store.read()).tripped if settings.dry_run else await store.pause(time.time())
    except ApiError as error:
        if error.is_absent(namespace):
            raise UserError(
                f"there is no namespace {namespace}; pass the worker's --state-namespace"
            ) from None
        raise
    done = "Would pause" if settings.dry_run else "Paused"
    text = (
        f"{why_tripped(earlier)} It stays so"
        if earlier
        else f"{done} deletions in {api.context}, namespace {namespace},"
    )
    return await breaker_answer(api, settings, f"{text} until olm-gc resume.")
