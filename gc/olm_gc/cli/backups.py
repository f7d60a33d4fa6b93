"""`backups`: list the worker's backups."""

from typing import Any

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports import lines
from olm_gc.sweep.report import SCHEMA


@click.command("backups", epilog=examples("olm-gc backups", "olm-gc backups -o json"))
@options("output", hidden=JUDGING)
def command(**_: object) -> Exit:
    """List the worker's backups."""
    return terminal.run(lambda: _list(one_cluster(load())))


async def _list(settings: Settings) -> Exit:
    from olm_gc.kube.api import connect
    from olm_gc.state import backup_files
    from olm_gc.state.backup_maps import BackupMaps
    from olm_gc.state.configmaps import ConfigMaps

    async with connect(settings) as api:
        found = await BackupMaps(ConfigMaps(api, settings.state_namespace)).summaries()
    rows: list[dict[str, Any]] = [
        each._asdict() | {"created": each.created and f"{each.created:%Y-%m-%dT%H:%M:%SZ}"} for each in found
    ]
    if settings.output != "table":
        terminal.show_data({"schema": SCHEMA, "backups": rows}, settings.output)
        return Exit.COMPLETE
    table = []
    for each in rows:
        table += lines.wrapped(f"{each['name']}  {each['created']}  {counted(each['objects'], 'object')}")
        table += lines.wrapped(each["owner"], "    ")
    table += lines.heading(f"{counted(len(found), 'backup')} in namespace {settings.state_namespace}.")
    table += lines.wrapped(f"A sweep's backups are files, by default in {backup_files.default_folder()}")
    if found:
        table += [
            "To restore the latest:",
            lines.command(settings, "restore", found[-1].name, judging=False),
        ]
    terminal.show(table)
    return Exit.COMPLETE
