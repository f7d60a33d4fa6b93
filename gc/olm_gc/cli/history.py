"""`history`: what olm-gc has deleted and restored, and the receipt for it."""

from pathlib import Path

import click

from olm_gc.backup import catalog, file_store, timeline
from olm_gc.backup.catalog import Backup
from olm_gc.backup.timeline import History
from olm_gc.cli import fleet, terminal
from olm_gc.cli.options import DATA_FORMATS, JUDGING, examples, load, options, refuse_dump
from olm_gc.commands.fleet import is_fleet, visit, worst
from olm_gc.kube.api import Api, connect
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.patterns import Pattern, parse_pattern_among
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports import receipt_formats
from olm_gc.reports.receipt import Receipt, subject_of


@click.command(
    "history",
    epilog=examples(
        "olm-gc history --since 7d",
        "olm-gc history sa/ops/builder",
        "olm-gc history --operator widget -o html > receipt.html",
        "olm-gc history --all-contexts --since 1d -o json",
    ),
)
@click.argument("target", metavar="[KIND/[NAMESPACE/]NAME]", required=False)
@options(
    *("operator", "since", "backup_dir", "output", "all_contexts"),
    hidden=JUDGING,
    formats=(*DATA_FORMATS, *receipt_formats.PAGES),
)
def command(target: str | None, **_: object) -> Exit:
    """Show what olm-gc deleted and restored, when, why and as whom.

    It covers the worker, and the commands whose backups are in --backup-dir. With -o html or markdown it is
    a receipt for a change ticket, which also says what stayed and how to undo it. A name may hold *.
    """
    settings = load()
    refuse_dump(settings)
    folder = file_store.folder_of(settings)
    files = catalog.of_commands(folder)
    objects = (record.obj for backup in files for record in backup.records or ())
    reader = _Reader(folder, files, None if target is None else parse_pattern_among(target, objects))
    return terminal.run(lambda: reader.show_fleet(settings) if is_fleet(settings) else reader.show(settings))


def _status(history: History) -> Exit:
    return Exit.INCOMPLETE if history.problems else Exit.COMPLETE


class _Reader:
    def __init__(self, folder: Path, files: list[Backup], pattern: Pattern | None) -> None:
        self._folder = folder
        self._files = files
        self._pattern = pattern

    async def _read(self, api: Api, settings: Settings) -> History:
        return await timeline.read_history(api, settings, self._pattern, self._files)

    def _answer(self, history: History) -> fleet.Answer:
        receipt = Receipt(history)
        return fleet.Answer(
            receipt.data(), list(receipt_formats.table(receipt, self._folder)), _status(history)
        )

    def _show_page(self, settings: Settings, histories: list[History], failed: dict[str, str]) -> None:
        subject = subject_of(settings, self._pattern)
        page = receipt_formats.page(settings.output, list(map(Receipt, histories)), subject, failed)
        # As bytes, since a page is UTF-8 whatever the locale is.
        click.echo(page.encode(), nl=False)

    async def show(self, settings: Settings) -> Exit:
        """Without the cluster it still shows what the files hold, with a problem."""
        try:
            with terminal.progress("Reading the history"):
                async with connect(settings) as api:
                    history = await self._read(api, settings)
        except UserError as error:
            if isinstance(error, InputError) and not any(backup.records for backup in self._files):
                raise
            history = timeline.without_cluster(settings, self._pattern, self._files, error)
        if settings.backup_dir and not self._folder.exists():
            history.warnings.append(f"the folder {self._folder} does not exist; check --backup-dir")
        if history.foreign and settings.output not in receipt_formats.PAGES:
            history.warnings.append(
                f"left out {counted(history.foreign, 'record')} of other clusters; pass their --context"
            )
        if settings.output in receipt_formats.PAGES:
            self._show_page(settings, [history], {})
        else:
            answer = self._answer(history)
            terminal.answer(settings.output, answer.data, answer.table)
        return _status(history)

    async def show_fleet(self, settings: Settings) -> Exit:
        async def answer(api: Api, own: Settings) -> fleet.Answer:
            return self._answer(await self._read(api, own))

        if settings.output not in receipt_formats.PAGES:
            return await fleet.answer(settings, answer)
        with terminal.progress("Asking the clusters"):
            visits = await visit(settings, self._read)
        failed = {cluster.context: cluster.error for cluster in visits if cluster.error}
        self._show_page(settings, [cluster.result for cluster in visits if cluster.result], failed)
        if failed:
            terminal.note(f"Failed on {len(failed)} of {counted(len(visits), 'cluster')}: {series(failed)}.")
        return worst(_status(cluster.result) if cluster.result else Exit.INCOMPLETE for cluster in visits)
