"""`pause`, `resume`, `doctor` and `snapshot`."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from olm_gc.cli import report_view, terminal
from olm_gc.judge.diagnosis import Severity
from olm_gc.kube.api import connect
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.sources import snapshot as snapshots
from olm_gc.sources.base import survey
from olm_gc.state.breaker import BreakerStore, Cause, Trip
from olm_gc.state.configmaps import ConfigMaps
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
    done = (
        "It would be paused."
        if settings.dry_run
        else "Paused: the worker deletes nothing until olm-gc resume."
    )
    terminal.show(terminal.wrapped(f"{_why(earlier)} It stays so until olm-gc resume." if earlier else done))
    return Exit.COMPLETE


async def resume(settings: Settings) -> Exit:
    async with connect(settings) as api:
        store = BreakerStore(ConfigMaps(api, settings.state_namespace))
        trip = (await store.read()).tripped if settings.dry_run else await store.resume()
    if trip is None:
        text = f"No breaker is tripped in namespace {settings.state_namespace}."
    else:
        text = f"{_why(trip)} " + (
            "It stays so." if settings.dry_run else f"Resumed. {_ACCEPTED.get(trip.cause, '')}"
        )
    terminal.show(terminal.wrapped(text))
    return Exit.COMPLETE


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
        terminal.show([*terminal.heading(f"Context {api.context}, server {api.server}"), "", *_table(result)])
    else:
        terminal.show_data(result.to_json(), settings.output)
    return result.status


async def snapshot(settings: Settings) -> Exit:
    policy = replace(settings.policy, kinds=kinds.COLLECTED)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            cluster = await survey(ReachableSource(api, settings), policy, every_workload=True)
    terminal.show_data(snapshots.render(cluster, policy), settings.output)
    problems = [*cluster.problems, *filter(None, [cluster.ledger.problem])]
    if problems:
        terminal.show(
            [*report_view.gaps(problems), "The snapshot is incomplete, and records that."], err=True
        )
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
