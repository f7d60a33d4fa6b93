"""Printing the answer of a command that works on one cluster or on a fleet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from olm_gc.cli import terminal
from olm_gc.cli.options import refuse_dump
from olm_gc.commands.fleet import Visit, Work, is_fleet, visit, worst
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports import lines


@dataclass(frozen=True)
class Answer:
    """What a command has to say of one cluster: `data` for JSON and YAML, and `table` for a person."""

    data: Mapping[str, object]
    table: Sequence[str]
    status: Exit = Exit.COMPLETE


async def answer(settings: Settings, work: Work[Answer], *, on_error: Exit = Exit.INCOMPLETE) -> Exit:
    """Run `work` on the chosen clusters, and print. `on_error` is the status of a fleet's failed cluster."""
    refuse_dump(settings)
    if not is_fleet(settings):
        async with connect(settings) as api:
            only = await work(api, settings)
        terminal.answer(settings.output, only.data, only.table)
        return only.status
    with terminal.progress("Asking the clusters"):
        visits = await visit(settings, work)
    return show(settings, visits, on_error)


def show(
    settings: Settings, visits: Sequence[Visit[Answer]], on_error: Exit, whole: Answer | None = None
) -> Exit:
    """`whole` is what there is to say of the fleet as a whole."""
    clusters = [
        {
            "context": cluster.context,
            "error": cluster.error or None,
            **(cluster.result.data if cluster.result else {}),
        }
        for cluster in visits
    ]
    failed = [cluster.context for cluster in visits if cluster.error]
    whole = whole or Answer({}, [])
    data = {"complete": not failed, **whole.data, "clusters": clusters}
    terminal.answer(settings.output, data, [*_sections(visits), *whole.table])
    if failed:
        terminal.note(f"Failed on {len(failed)} of {counted(len(visits), 'cluster')}: {series(failed)}.")
    return worst(cluster.result.status if cluster.result else on_error for cluster in visits)


def _sections(visits: Sequence[Visit[Answer]]) -> Iterator[str]:
    for number, cluster in enumerate(visits):
        if number:
            yield ""
        yield from lines.heading(f"Context {cluster.context}")
        yield from cluster.result.table if cluster.result else lines.wrapped(f"Failed: {cluster.error}")
