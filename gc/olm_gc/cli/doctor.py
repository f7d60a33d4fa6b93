"""`doctor`: the checks, as a table or as data."""

from collections import Counter
from collections.abc import Iterator

import click

from olm_gc.cli import fleet, terminal
from olm_gc.cli.options import JUDGING, examples, load, options
from olm_gc.doctor.checks import Severity
from olm_gc.doctor.diagnose import Diagnosis, diagnose
from olm_gc.kube.api import Api
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports import lines

_COLOURS = {Severity.OK: "green", Severity.WARNING: "yellow", Severity.ERROR: "red"}


@click.command(
    "doctor",
    epilog=examples(
        "olm-gc doctor",
        "olm-gc doctor --as system:serviceaccount:olm-gc:olm-gc",
        then="With --dry-run it does not check for permission to delete. It exits 1 when it finds an error.",
    ),
)
@options("output", "dry_run", "kinds", "reap_kinds", "marks", "all_contexts", hidden=JUDGING)
def command(**_: object) -> Exit:
    """Check OLM's APIs, olm-gc's permissions and stuck operators. It changes nothing."""
    return terminal.run(lambda: fleet.answer(load(), _doctor))


def _table(result: Diagnosis) -> Iterator[str]:
    for check in result.checks:
        yield from lines.tagged(
            f"{check.severity:7}", _COLOURS[check.severity], f"{check.subject}: {check.message}", ""
        )
        yield from lines.wrapped(check.fix, "    ")
    yield from ("", *lines.gaps(result.problems))
    counts = Counter(check.severity for check in result.checks)
    total = f"{counted(counts[Severity.ERROR], 'error')}, {counted(counts[Severity.WARNING], 'warning')}."
    yield from lines.heading(total + (" Some checks could not run." if result.problems else ""))


async def _doctor(api: Api, settings: Settings) -> fleet.Answer:
    result = await diagnose(api, settings)
    return fleet.Answer(
        result.to_json(), [*lines.place(api.context, api.server), *_table(result)], result.status
    )
