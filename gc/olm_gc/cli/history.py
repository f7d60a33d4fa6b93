"""`history`: what olm-gc has deleted and restored, and the receipt for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import click

from olm_gc.backup import catalog, file_store, timeline
from olm_gc.backup.catalog import Backup
from olm_gc.backup.period import Period, parse_period
from olm_gc.backup.timeline import History
from olm_gc.cli import fleet, terminal
from olm_gc.cli.options import DATA_FORMATS, JUDGING, examples, load, options, refuse_dump
from olm_gc.commands.fleet import Visit, is_fleet, visit, worst
from olm_gc.kube.api import Api, connect
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.patterns import Pattern, parse_pattern_among
from olm_gc.model.settings import Settings, format_duration
from olm_gc.model.text import counted, series
from olm_gc.reports import lines, receipt_csv, receipt_formats
from olm_gc.reports.receipt import Receipt, distinct, fleet_totals, subject_of

# The formats that hold a whole fleet in one file.
_FILES = ("csv", *receipt_formats.PAGES)


@click.command(
    "history",
    epilog=examples(
        "olm-gc history --since 7d",
        "olm-gc history pvc/shop/data",
        "olm-gc history --since 2026-01-01 --until 2026-03-31 -o csv > quarter.csv",
        "olm-gc history --operator widget -o html > receipt.html",
        "olm-gc history --all-contexts --since 1d -o json",
    ),
)
@click.argument("target", metavar="[KIND/[NAMESPACE/]NAME]", required=False)
@click.option(
    "--since", "start", metavar="TIME", help="Start at this UTC date or time, or this long ago, such as 7d."
)
@click.option("--until", "end", metavar="TIME", help="Up to this time, or to the end of this UTC date.")
@options(
    *("operator", "backup_dir", "output", "all_contexts"),
    hidden=JUDGING,
    formats=(*DATA_FORMATS, *_FILES),
)
def command(target: str | None, start: str | None, end: str | None, **_: object) -> Exit:
    """Show what olm-gc deleted or restored: when, why and by whom.

    It covers the worker, and the commands whose backups are in --backup-dir. With -o html or markdown it is
    a receipt for a change ticket, which also says what stayed and how to undo it. A name may contain *.
    """
    settings = load()
    refuse_dump(settings)
    if start is None and settings.since:
        start = format_duration(settings.since)
    period = parse_period(start, end, datetime.now(UTC))
    folder = file_store.folder_of(settings)
    files = catalog.of_commands(folder)
    objects = (record.obj for backup in files for record in backup.records or ())
    reader = _Reader(folder, files, None if target is None else parse_pattern_among(target, objects), period)
    return terminal.run(lambda: reader.show_fleet(settings) if is_fleet(settings) else reader.show(settings))


def _status(history: History) -> Exit:
    return Exit.INCOMPLETE if history.problems else Exit.COMPLETE


@dataclass
class _Reader:
    folder: Path
    files: list[Backup]
    pattern: Pattern | None
    period: Period

    async def _read(self, api: Api, settings: Settings) -> Receipt:
        return Receipt(await timeline.read_history(api, settings, self.pattern, self.period, self.files))

    def _answer(self, receipt: Receipt) -> fleet.Answer:
        table = list(receipt_formats.table(receipt, self.folder))
        return fleet.Answer(receipt.data(), table, _status(receipt.history))

    def _write_file(self, settings: Settings, receipts: list[Receipt], failed: dict[str, str]) -> None:
        if settings.output == "csv":
            terminal.write(receipt_csv.render(receipts, failed))
            for warning in dict.fromkeys(text for receipt in receipts for text in receipt.history.warnings):
                terminal.note(f"Warning: {warning}")
        else:
            subject = subject_of(settings, self.pattern, self.period)
            terminal.write(receipt_formats.page(settings.output, receipts, subject, failed))

    async def show(self, settings: Settings) -> Exit:
        """If the cluster is unreachable, show the local files' history and report the problem."""
        try:
            with terminal.progress("Reading the history"):
                async with connect(settings) as api:
                    receipt = await self._read(api, settings)
        except UserError as error:
            if isinstance(error, InputError) and not any(backup.records for backup in self.files):
                raise
            receipt = Receipt(
                timeline.without_cluster(settings, self.pattern, self.period, self.files, error)
            )
        history = receipt.history
        if settings.backup_dir and not self.folder.exists():
            history.warnings.append(f"the folder {self.folder} does not exist; check --backup-dir")
        if history.foreign and settings.output not in receipt_formats.PAGES:
            history.warnings.append(
                f"left out {counted(history.foreign, 'record')} of other clusters; pass their --context"
            )
        if settings.output in _FILES:
            self._write_file(settings, [receipt], {})
        else:
            answer = self._answer(receipt)
            terminal.answer(settings.output, answer.data, answer.table)
        return _status(history)

    async def show_fleet(self, settings: Settings) -> Exit:
        with terminal.progress("Asking the clusters"):
            visits = await visit(settings, self._read)
        receipts = [cluster.result for cluster in visits if cluster.result]
        if settings.output not in _FILES:
            totals, shown = fleet_totals(receipts), distinct(receipts)
            whole = fleet.Answer({"totals": totals}, ["", *lines.heading(f"In all clusters: {totals}.")])
            answers = [self._part(cluster, shown) for cluster in visits]
            return fleet.show(settings, answers, Exit.INCOMPLETE, whole)
        failed = {cluster.context: cluster.error for cluster in visits if cluster.error}
        self._write_file(settings, receipts, failed)
        if failed:
            terminal.note(f"Failed on {len(failed)} of {counted(len(visits), 'cluster')}: {series(failed)}.")
        return worst(_status(one.result.history) if one.result else Exit.INCOMPLETE for one in visits)

    def _part(self, cluster: Visit[Receipt], shown: Sequence[Receipt]) -> Visit[fleet.Answer]:
        answer = self._answer(cluster.result) if cluster.result else None
        if answer and not any(receipt is cluster.result for receipt in shown):
            answer = replace(answer, table=["Another context in this list shows the same cluster."])
        return Visit(cluster.context, cluster.settings, answer, cluster.error)
