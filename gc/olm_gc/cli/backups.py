"""`backups`: list the worker's backups."""

import click

from olm_gc.backup import catalog, file_store
from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports import lines
from olm_gc.reports.schema import SCHEMA
from olm_gc.state.configmaps import ConfigMaps


@click.command("backups", epilog=examples("olm-gc backups", "olm-gc backups -o json"))
@options("output", hidden=JUDGING)
def command(**_: object) -> Exit:
    """List the worker's backups.

    Each holds what the worker deleted of one owner. To see the objects, and what sweeps deleted, use
    olm-gc history.
    """
    return terminal.run(lambda: _list(one_cluster(load())))


async def _list(settings: Settings) -> Exit:

    async with connect(settings) as api:
        found = await catalog.summaries(ConfigMaps(api, settings.state_namespace))
    rows, table = [], []
    for each in found:
        created = each.created and f"{each.created:%Y-%m-%dT%H:%M:%SZ}"
        rows.append(each._asdict() | {"created": created})
        objects = counted(each.objects, "object") + ("" if each.exact else ", perhaps not all deleted")
        table += lines.wrapped(f"{each.name}  {created}  {objects}")
        table += lines.wrapped(each.owner, "    ")
    table += lines.heading(f"{counted(len(found), 'backup')} in namespace {settings.state_namespace}.")
    table += lines.wrapped(f"A sweep's backups are files, by default in {file_store.folder_of(settings)}")
    if found:
        table += ["To restore the latest:", lines.command(settings, "restore", found[-1].name, judging=False)]
    terminal.answer(settings.output, {"schema": SCHEMA, "backups": rows}, table)
    return Exit.COMPLETE
