"""`pause`: trip the breaker by hand."""

import time

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.cli.resume import warn_of_no_worker, why_tripped
from olm_gc.kube.api import connect
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.reports import lines
from olm_gc.state.breaker import BreakerStore
from olm_gc.state.configmaps import ConfigMaps


@click.command("pause", epilog=examples("olm-gc pause"))
@options("dry_run", hidden=JUDGING)
def command(**_: object) -> Exit:
    """Stop the worker and unattended sweeps until resume."""
    return terminal.run(lambda: _pause(one_cluster(load())))


async def _pause(settings: Settings) -> Exit:

    namespace = settings.state_namespace
    async with connect(settings) as api:
        store = BreakerStore(ConfigMaps(api, namespace))
        try:
            earlier = (await store.read()).tripped if settings.dry_run else await store.pause(time.time())
        except ApiError as error:
            if error.is_absent(namespace):
                raise UserError(
                    f"there is no namespace {namespace}; pass the worker's --state-namespace"
                ) from None
            raise
        await warn_of_no_worker(api, settings)
    done = "Would pause" if settings.dry_run else "Paused"
    text = (
        f"{why_tripped(earlier)} It stays so"
        if earlier
        else f"{done} deletions in {api.context}, namespace {namespace},"
    )
    terminal.show(lines.wrapped(f"{text} until olm-gc resume."))
    return Exit.COMPLETE
