"""`backups`: list the worker's backups, and export them."""

from functools import partial
from pathlib import Path

import click

from olm_gc.backup import catalog, file_store
from olm_gc.backup.export import Export, export
from olm_gc.cli import fleet, terminal
from olm_gc.cli.options import JUDGING, examples, load, options
from olm_gc.kube.api import Api
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports import lines
from olm_gc.reports.schema import SCHEMA
from olm_gc.reports.words import stamp
from olm_gc.state.configmaps import ConfigMaps


@click.command(
    "backups",
    epilog=examples(
        "olm-gc backups",
        "olm-gc backups --export saved/",
        "olm-gc backups --all-contexts --export saved/",
    ),
)
@click.option(
    "--export",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also copy the backups and their history to a folder, for use with restore.",
)
@options("output", "all_contexts", hidden=JUDGING)
def command(folder: Path | None, **_: object) -> Exit:
    """List the worker's backups, or export them.

    Each backup contains the deleted objects of one owner. To see the objects, and what sweeps deleted, use
    olm-gc history.
    """
    settings = load()
    return terminal.run(lambda: fleet.answer(settings, partial(_list, folder and folder.expanduser())))


async def _list(folder: Path | None, api: Api, settings: Settings) -> fleet.Answer:
    configmaps = ConfigMaps(api, settings.state_namespace)
    found = await catalog.summaries(configmaps)
    exported = await export(configmaps, folder) if folder else Export({}, [])
    rows, table = [], []
    for backup in found:
        created, file = backup.created and stamp(backup.created), exported.files.get(backup.name)
        rows.append(backup._asdict() | {"created": created, "file": file and str(file)})
        objects = counted(backup.objects, "object") + ("" if backup.exact else ", perhaps not all deleted")
        table += lines.wrapped(f"{backup.name}  {created}  {objects}")
        table += lines.wrapped(backup.owner, "    ")
    problems = [Problem("backups", problem) for problem in exported.problems]
    table += lines.gaps(problems)
    table += lines.heading(f"{counted(len(found), 'backup')} in namespace {settings.state_namespace}.")
    if folder:
        table += lines.wrapped(f"Exported {counted(len(exported.files), 'backup')} to {folder}.")
    else:
        table += lines.wrapped(f"A sweep's backups are files, by default in {file_store.folder_of(settings)}")
    if exported.files:
        dry_run = lines.command(settings, "restore", str(folder), "--dry-run", judging=False)
        table += ["To see what restoring them would do:", dry_run]
    elif found:
        table += ["To restore the latest:", lines.command(settings, "restore", found[-1].name, judging=False)]
    data = {
        "schema": SCHEMA,
        "backups": rows,
        "problems": [{"resource": gap.resource, "message": gap.message} for gap in problems],
    }
    return fleet.Answer(data, table, Exit.INCOMPLETE if problems else Exit.COMPLETE)
