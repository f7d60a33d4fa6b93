"""`resume`: accept why the breaker tripped, and reset it."""

import time
from datetime import UTC, datetime

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.kube.api import Api, connect
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.reports import lines
from olm_gc.state.breaker import BreakerState, BreakerStore, Cause, Trip
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.stored import load_state


@click.command(
    "resume", epilog=examples("olm-gc resume --dry-run    only say why it tripped", "olm-gc resume")
)
@options("dry_run", hidden=JUDGING)
def command(**_: object) -> Exit:
    """Say why the breaker tripped, and let deletions continue.

    It accepts that cause, so that the breaker does not trip again at once.
    """
    return terminal.run(lambda: _resume(one_cluster(load())))


def why_tripped(trip: Trip) -> str:
    when = f" at {datetime.fromtimestamp(trip.at, UTC):%Y-%m-%d %H:%M:%S} UTC" if trip.at else ""
    return f"The breaker tripped{when} ({trip.cause}): {trip.message}."


async def warn_of_no_worker(api: Api, settings: Settings) -> None:

    namespace = settings.state_namespace
    state = await load_state(api, namespace, search=not settings.ignore_other_installs)
    if state.problem:
        terminal.note(f"Warning: {state.problem.message}.")
    elif not state.found:
        terminal.note(
            f"Warning: no worker has run in {namespace}. One elsewhere needs its own --state-namespace."
        )


async def _resume(settings: Settings) -> Exit:

    effects: dict[str, str] = {
        Cause.DELETIONS: "The count starts over. The orphans now waiting will be deleted, and not counted.",
        Cause.VANISHED: "Those owners' loss is accepted, and the orphans now waiting will be deleted.",
    }

    def accept(state: BreakerState) -> tuple[list[Trip], Trip | None]:
        return state.resume(time.time()), state.tripped

    async with connect(settings) as api:
        store = BreakerStore(ConfigMaps(api, settings.state_namespace))
        accepted, still = accept(await store.read())
        if accepted and not settings.dry_run:
            accepted, still = await store.update(accept)
        await warn_of_no_worker(api, settings)
    said = [why_tripped(trip) for trip in (*accepted, *filter(None, [still]))]
    if not accepted:
        said = [f"No breaker is tripped in namespace {settings.state_namespace}."]
    elif settings.dry_run:
        said.append("It stays so.")
    elif still:
        said.append("The pause is over, but that still stops it; look into it and resume again.")
    else:
        said += ["Resumed.", *(effects[trip.cause] for trip in accepted if trip.cause in effects)]
    terminal.show(lines.wrapped(" ".join(said)))
    return Exit.FAILED if still and not settings.dry_run else Exit.COMPLETE
