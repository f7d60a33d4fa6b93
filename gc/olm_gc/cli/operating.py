"""`pause`, `resume`, `doctor` and `snapshot`."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from olm_gc.cli import report_view, terminal
from olm_gc.judge.diagnosis import Severity
from olm_gc.kube.api import Api, connect
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.sources import snapshot as snapshots
from olm_gc.sources.base import read_cluster
from olm_gc.state.breaker import BreakerState, BreakerStore, Cause, Trip
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.stored import load_state
from olm_gc.sweep.doctor import Diagnosis, diagnose
from olm_gc.sweep.scan import ReachableSource

_COLOURS = {Severity.OK: "green", Severity.WARNING: "yellow", Severity.ERROR: "red"}
_ACCEPTED = {
    Cause.DELETIONS: "The count starts over, and the orphans now waiting will go without counting.",
    Cause.VANISHED: "Those owners' loss is accepted, and the orphans now waiting will go.",
    Cause.RETURNS: "The names reaped so far are forgotten; stop what recreates them, or exclude them.",
}


def _why(trip: Trip) -> str:
    when = f" at {datetime.fromtimestamp(trip.at, UTC):%Y-%m-%d %H:%M:%S} UTC" if trip.at else ""
    return f"The breaker tripped{when} ({trip.cause}): {trip.message}."


async def _warn_of_no_worker(api: Api, namespace: str) -> None:
    state = await load_state(api, namespace)
    if state.problem:
        terminal.note(f"Warning: {state.problem.message}.")
    elif not state.found:
        terminal.note(
            f"Warning: no worker has run in {namespace}. One elsewhere needs its own --state-namespace."
        )


async def pause(settings: Settings) -> Exit:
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
        await _warn_of_no_worker(api, namespace)
    done = "Would pause" if settings.dry_run else "Paused"
    text = (
        f"{_why(earlier)} It stays so"
        if earlier
        else f"{done} deletions in {api.context}, namespace {namespace},"
    )
    terminal.show(terminal.wrapped(f"{text} until olm-gc resume."))
    return Exit.COMPLETE


async def resume(settings: Settings) -> Exit:
    def accept(state: BreakerState) -> tuple[list[Trip], Trip | None]:
        return state.resume(time.time()), state.tripped

    async with connect(settings) as api:
        store = BreakerStore(ConfigMaps(api, settings.state_namespace))
        accepted, still = accept(await store.read())
        if accepted and not settings.dry_run:
            accepted, still = await store.update(accept)
        await _warn_of_no_worker(api, settings.state_namespace)
    said = [_why(trip) for trip in (*accepted, *filter(None, [still]))]
    if not accepted:
        said = [f"No breaker is tripped in namespace {settings.state_namespace}."]
    elif settings.dry_run:
        said.append("It stays so.")
    elif still:
        said.append("The pause is over, but that still stops it; look into it and resume again.")
    else:
        said += ["Resumed.", *(_ACCEPTED[trip.cause] for trip in accepted if trip.cause in _ACCEPTED)]
    terminal.show(terminal.wrapped(" ".join(said)))
    return Exit.FAILED if still and not settings.dry_run else Exit.COMPLETE


def _table(result: Diagnosis) -> Iterator[str]:
    for check in result.checks:
        yield from terminal.tagged(
            f"{check.severity:7}", _COLOURS[check.severity], f"{check.subject}: {check.message}", ""
        )
        yield from terminal.wrapped(check.mend, "    ")
    yield from ("", *report_view.gaps(result.problems))
    counts = Counter(check.severity for check in result.checks)
    total = f"{counted(counts[Severity.ERROR], 'error')}, {counted(counts[Severity.WARNING], 'warning')}."
    yield from terminal.heading(total + (" Some checks could not run." if result.problems else ""))


async def doctor(settings: Settings) -> Exit:
    async with connect(settings) as api:
        with terminal.progress("Examining the cluster"):
            result = await diagnose(api, settings)
    if settings.output == "table":
        terminal.show([*report_view.place(api.context, api.server), *_table(result)])
    else:
        terminal.show_data(result.to_json(), settings.output)
    return result.status


async def snapshot(settings: Settings) -> Exit:
    policy = replace(settings.policy, kinds=kinds.COLLECTED)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            cluster = await read_cluster(ReachableSource(api, settings), policy, every_workload=True)
    terminal.show_data(snapshots.render(cluster, policy), settings.output)
    problems = [*cluster.problems, *filter(None, [cluster.ledger.problem])]
    if problems:
        terminal.show(
            [*report_view.gaps(problems), "The snapshot is incomplete, and records that."], err=True
        )
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
