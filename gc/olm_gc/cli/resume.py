"""`resume`: accept why the breaker tripped, and reset it."""

import time
from datetime import UTC, datetime

import click

from olm_gc.cli import fleet, terminal
from olm_gc.cli.options import JUDGING, examples, load, options
from olm_gc.commands.fleet import Work
from olm_gc.kube.api import Api
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.reports import lines
from olm_gc.state.breaker import BreakerState, BreakerStore, Cause, Trip
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.stored import load_state

_EFFECTS: dict[str, str] = {
    Cause.DELETIONS: "The count starts over. The orphans now waiting will be deleted, and not counted.",
    Cause.VANISHED: (
        "Those owners are taken to be removed on purpose, and the orphans now waiting will be deleted."
    ),
}


@click.command(
    "resume", epilog=examples("olm-gc resume --dry-run    only say why it tripped", "olm-gc resume")
)
@options("dry_run", "all_contexts", hidden=JUDGING)
def command(**_: object) -> Exit:
    """Resume deletions after a pause or a circuit breaker trip.

    It shows why the breaker tripped and acknowledges that cause, so that it does not trip again at once.
    """
    return on_each_breaker(_resume)


def on_each_breaker(work: Work[fleet.Answer]) -> Exit:
    """It answers in words, whatever format the configuration gives for reports."""
    settings = load().model_copy(update={"output": "table"})
    return terminal.run(lambda: fleet.answer(settings, work, on_error=Exit.FAILED))


def why_tripped(trip: Trip) -> str:
    when = f" at {datetime.fromtimestamp(trip.at, UTC):%Y-%m-%d %H:%M:%S} UTC" if trip.at else ""
    return f"The breaker tripped{when} ({trip.cause}): {trip.message}."


async def breaker_answer(
    api: Api, settings: Settings, text: str, status: Exit = Exit.COMPLETE
) -> fleet.Answer:
    """Warns first if this namespace's breaker may not be the one that the worker uses."""
    namespace = settings.state_namespace
    state = await load_state(api, namespace, search=not settings.ignore_other_installs)
    if state.problem or not state.found:
        absent = f"no worker has run in {namespace}. One elsewhere needs its own --state-namespace"
        terminal.note(f"Warning: in {api.context}, {state.problem.message if state.problem else absent}.")
    return fleet.Answer({}, list(lines.wrapped(text)), status)


async def _resume(api: Api, settings: Settings) -> fleet.Answer:
    def accept(state: BreakerState) -> tuple[list[Trip], Trip | None]:
        return state.resume(time.time()), state.tripped

    store = BreakerStore(ConfigMaps(api, settings.state_namespace))
    accepted, still = accept(await store.read())
    if accepted and not settings.dry_run:
        accepted, still = await store.update(accept)
    said = [why_tripped(trip) for trip in (*accepted, *filter(None, [still]))]
    if not accepted:
        said = [f"No breaker is tripped in namespace {settings.state_namespace}."]
    elif settings.dry_run:
        said.append("It stays so.")
    elif still:
        said.append(
            "The pause is over, but the breaker still blocks deletions; look into it and resume again."
        )
    else:
        said += ["Resumed.", *(_EFFECTS[trip.cause] for trip in accepted if trip.cause in _EFFECTS)]
    status = Exit.FAILED if still and not settings.dry_run else Exit.COMPLETE
    return await breaker_answer(api, settings, " ".join(said), status)
