"""`restore`: create again what a backup holds."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import asdict

from olm_gc.backup import file_store
from olm_gc.backup.configmap_parts import BackupMaps
from olm_gc.backup.restore import restore
from olm_gc.backup.restore_plan import Restoration, Step, from_this_cluster, matching, plan_restore
from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.judge.marks import KEEP
from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports import lines
from olm_gc.reports.schema import SCHEMA, Named
from olm_gc.state.configmaps import ConfigMaps


@click.command(
    "restore",
    epilog=examples(
        "olm-gc restore ~/.local/state/olm-gc/backups",
        "olm-gc restore olm-gc-backup-20270104-3fa9c1d2e4b5",
        "olm-gc restore backup.yaml --only 'clusterrole/widget-*' --dry-run",
    ),
)
@click.argument("backup")
@options("only", "dry_run", "yes", "output", hidden=JUDGING)
def command(backup: str, **_: object) -> Exit:
    """Create again what a backup holds.

    BACKUP is a file, a folder of them, or a name from olm-gc history. Nothing is overwritten. It takes an
    admin's credentials, since olm-gc's own may not create RBAC.
    """
    settings = one_cluster(load())
    return terminal.run(lambda: _restore(settings, backup))


def _rows(plan: Sequence[Restoration]) -> Iterator[str]:

    colours = {Step.CREATE: "cyan", Step.EXISTS: None, Step.RESTORED: "green", Step.FAILED: "red"}
    for each in plan:
        yield from lines.tagged(f"{each.step:8}", colours[each.step], str(each.item.obj.ref))
        yield from lines.wrapped(each.note, " " * 6)
        for warning in each.warnings:
            yield from lines.tagged("Warning:", "yellow", warning, " " * 6)
    yield ""


def _summary(plan: Sequence[Restoration], *, dry_run: bool) -> Iterator[str]:

    steps = Counter(each.step for each in plan)
    if dry_run:
        yield from lines.heading(
            f"{steps[Step.CREATE]} would be restored, {steps[Step.EXISTS]} already there, "
            f"{steps[Step.FAILED]} would fail. Nothing was created."
        )
        return
    yield from lines.heading(
        f"{steps[Step.RESTORED]} restored, {steps[Step.EXISTS]} already there and left as they are, "
        f"{steps[Step.FAILED]} failed"
        + (f", {steps[Step.CREATE]} not created." if steps[Step.CREATE] else ".")
    )
    restored = {each.item.obj.kind for each in plan if each.step is Step.RESTORED}
    if restored:
        yield from lines.wrapped(f"Each is labelled {KEEP}=true, so olm-gc keeps it until that is removed.")
    if kinds.SERVICE_ACCOUNT.name in restored:
        yield from lines.wrapped(
            "A restored ServiceAccount's old tokens stay invalid: restart its Pods and issue new ones."
        )


async def _restore(settings: Settings, backup: str) -> Exit:

    path = Path(backup)
    is_name = re.fullmatch(r"[a-z0-9-]{1,253}", backup) and not path.exists()  # noqa: ASYNC240
    items = None if is_name else file_store.read(path)
    table = settings.output == "table"
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            items = items or await BackupMaps(ConfigMaps(api, settings.state_namespace)).read(backup)
            own = await from_this_cluster(api, items)
            plan = await plan_restore(api, matching(own, settings.only))
        if len(own) < len(items):
            terminal.note(f"Skipping {counted(len(items) - len(own), 'object')} from other clusters.")
        terminal.show([*lines.place(api.context, api.server), *_rows(plan)], err=not table)
        creating = [] if settings.dry_run else [each for each in plan if each.step is Step.CREATE]
        if creating and not settings.yes:
            terminal.require_terminal("create objects")
            warned = sum(bool(each.warnings) for each in creating)
            despite = f" ({warned} with a warning)" if warned else ""
            terminal.confirm(f"Create {counted(len(creating), 'object')}{despite} in {api.context}?")
        try:
            with terminal.progress("Restoring"):
                await restore(api, creating)
        finally:
            outcomes = _rows(creating) if creating else ()
            terminal.show([*outcomes, *_summary(plan, dry_run=settings.dry_run)], err=not table)
    if not table:
        objects = [
            asdict(Named.at(each.item.obj.ref))
            | {"action": str(each.step), "note": each.note or None, "warnings": each.warnings}
            for each in plan
        ]
        terminal.show_data(
            {"schema": SCHEMA, "dryRun": settings.dry_run, "objects": objects}, settings.output
        )
    return Exit.FAILED if any(each.step is Step.FAILED for each in plan) else Exit.COMPLETE
