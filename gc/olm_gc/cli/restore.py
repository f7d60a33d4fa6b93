"""`restore`: create again what a backup holds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import asdict

from olm_gc.backup import file_store
from olm_gc.backup.backup_format import INTERCEPTING, Restorable
from olm_gc.backup.configmap_parts import BackupMaps
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore import Restorer
from olm_gc.backup.restore_log import RestoreLog
from olm_gc.backup.restore_plan import from_this_cluster, matching, plan_restore, refuse_incomplete
from olm_gc.backup.restore_risks import weigh
from olm_gc.backup.restore_wait import State
from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options, refuse_flags, timeout_seconds
from olm_gc.delete.saved_secrets import delete_copies
from olm_gc.judge.inventory import advice
from olm_gc.judge.marks import KEEP
from olm_gc.kube.api import Api, connect
from olm_gc.model import kinds
from olm_gc.model.errors import Exit
from olm_gc.model.findings import Action
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports import lines
from olm_gc.reports.schema import SCHEMA, Named
from olm_gc.state.configmaps import ConfigMaps

_COLOURS = {
    Step.CREATE: "cyan",
    Step.RESTORED: "green",
    Step.WITHHELD: "red",
    Step.FAILED: "red",
    Step.LOST: "red",
}


@click.command(
    "restore",
    epilog=examples(
        "olm-gc restore ~/.local/state/olm-gc/backups --operator widget",
        "olm-gc restore olm-gc-backup-20270104-3fa9c1d2e4b5",
        "olm-gc restore backup.yaml --only 'clusterrole/widget-*' --dry-run",
    ),
)
@click.argument("backups", metavar="BACKUP...", nargs=-1, required=True)
# These two are flags only, so that no variable or file turns the checks off for good.
@click.option("--allow-changed", is_flag=True, help="Also restore from a backup that has changed.")
@click.option(
    "--allow-wider",
    is_flag=True,
    help="Also restore RBAC that now grants more, and webhooks or APIServices with no backend.",
)
@click.option(
    "--timeout", default="5m", show_default=True, metavar="DURATION", help="How long to wait for an operator."
)
@options("only", "operator", "dry_run", "yes", "output", "backup_dir", hidden=JUDGING)
def command(
    backups: Sequence[str], allow_changed: bool, allow_wider: bool, timeout: str, **_: object
) -> Exit:
    """Restore deleted objects from a backup.

    BACKUP is a file, a folder of them, or a name from olm-gc history. Nothing is overwritten, except data
    that OLM has reset to a bundle's. Run it as an admin: olm-gc's own account cannot create RBAC.
    It restores the data first, then reinstalls the operator and waits. --yes never restores a copy that has
    changed, one that would grant more than was deleted, or a webhook that fails closed and has no backend.
    """
    refuse_flags("exclude", "kinds", fix="choose what to restore with --only")
    settings, seconds = one_cluster(load()), timeout_seconds(timeout)
    files = {backup: file_store.read(Path(backup).absolute()) for backup in backups if not _is_name(backup)}

    async def run() -> Exit:
        async with connect(settings) as api:
            with terminal.progress("Reading the cluster"):
                maps = BackupMaps(ConfigMaps(api, settings.state_namespace))
                items = [item for name in backups for item in files.get(name) or await maps.read(name)]
                saved = await from_this_cluster(api, items)
                chosen = matching(saved, settings.only, settings.operator)
                if not allow_changed:
                    refuse_incomplete(chosen)
                plan = await plan_restore(api, chosen, settings.state_namespace, allow_changed=allow_changed)
                await weigh(api, plan, saved)
            if len(saved) < len(items):
                terminal.note(f"Skipping {counted(len(items) - len(saved), 'object')} from other clusters.")
            await _carry_out(api, settings, plan, saved, seconds, allow_wider=allow_wider)
        if settings.output != "table":
            data = {"schema": SCHEMA, "dryRun": settings.dry_run, "objects": list(map(_as_data, plan))}
            terminal.show_data(data, settings.output)
        absent = any(entry.arrival and entry.arrival.state is State.FAILED for entry in plan)
        pending = not settings.dry_run and any(entry.awaits_refill for entry in plan)
        failed = absent or pending or _at(plan, Step.FAILED) or _at(plan, Step.WITHHELD)
        return Exit.FAILED if failed else Exit.COMPLETE

    return terminal.run(run)


def _is_name(backup: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9-]{1,253}", backup)) and not Path(backup).exists()


def _at(plan: Iterable[Restoration], step: Step) -> list[Restoration]:
    return [restoration for restoration in plan if restoration.step is step]


def _wider(plan: Iterable[Restoration]) -> list[Restoration]:
    return [restoration for restoration in _at(plan, Step.CREATE) if restoration.wider]


def _withhold(restorations: Iterable[Restoration]) -> None:
    for restoration in restorations:
        restoration.withhold("to restore it all the same, confirm on a terminal, or pass --allow-wider")


async def _carry_out(
    api: Api,
    settings: Settings,
    plan: Sequence[Restoration],
    saved: Sequence[Restorable],
    seconds: float,
    *,
    allow_wider: bool,
) -> None:
    on_stderr, asks = settings.output != "table", not (settings.yes or settings.dry_run)
    if not (allow_wider or asks):
        _withhold(_wider(plan))
    terminal.show([*lines.place(api.context, api.server), *_rows(plan)], err=on_stderr)
    creating = [] if settings.dry_run else _at(plan, Step.CREATE)
    unfinished = [entry for entry in plan if entry.needs_finishing and not settings.dry_run]
    if (creating or unfinished) and asks:
        _ask(api, plan, allow_wider=allow_wider)
        # A role may have changed while the question was open.
        agreed = [restoration.wider for restoration in creating]
        await weigh(api, plan, saved)
        changed = (now for now, shown in zip(creating, agreed, strict=True) if now.wider != shown)
        _withhold(() if allow_wider else _wider(changed))
    try:
        if not settings.dry_run:
            log = await RestoreLog.begin(api, file_store.folder_of(settings), "prompt" if asks else "yes")
            with terminal.progress("Restoring") as show:
                restorer = Restorer(api, plan, settings.state_namespace, log.record, show)
                await restorer.run(seconds, allow_wider=allow_wider, whole=not settings.only)
                if creating or unfinished:
                    await _delete_saved_copies(api, settings, plan)
            if log.error:
                terminal.note(f"Warning: this restore is not in the history: {log.error}")
    finally:
        outcomes = _rows([*creating, *unfinished]) if creating or unfinished else ()
        terminal.show([*outcomes, *_summary(plan, dry_run=settings.dry_run)], err=on_stderr)


async def _delete_saved_copies(api: Api, settings: Settings, plan: Sequence[Restoration]) -> None:
    """A Secret that never went needs its copy for as long as a finalizer may still delete it."""
    undone = not _at(plan, Step.FAILED) and any(entry.is_install for entry in _at(plan, Step.RESTORED))
    back = [entry for entry in plan if entry.live_uid or (undone and entry.step is Step.EXISTS)]
    outcomes = await delete_copies(api, [copy for entry in back for copy in entry.copies], settings.qps)
    for restoration in back:
        for outcome in (outcomes[copy.uid] for copy in restoration.copies):
            if outcome.action is Action.FAILED:
                restoration.warn(f"its saved copy, {outcome.obj.ref}, could not be deleted: {outcome.note}")


def _ask(api: Api, plan: Sequence[Restoration], *, allow_wider: bool) -> None:
    terminal.require_terminal("create objects")
    if not allow_wider and (wider := _wider(plan)):
        harms = (
            "block requests" if e.item.kind in INTERCEPTING else "grant more than was deleted" for e in wider
        )
        question = (
            f"Also restore {counted(len(wider), 'object')} that would {' or '.join(sorted(set(harms)))}?"
        )
        if terminal.ask(f"{question} [y/N]") not in ("y", "yes"):
            _withhold(wider)
    if creating := _at(plan, Step.CREATE):
        warned = sum(bool(_warnings(restoration)) for restoration in creating)
        despite = f" ({warned} with a warning)" if warned else ""
        terminal.confirm(f"Create {counted(len(creating), 'object')}{despite} in {api.context}?")
    elif unfinished := sum(restoration.needs_finishing for restoration in plan):
        terminal.confirm(f"Finish restoring {counted(unfinished, 'object')} in {api.context}?")


def _warnings(restoration: Restoration) -> list[str]:
    return list(filter(None, (restoration.wider, *restoration.warnings)))


def _rows(plan: Sequence[Restoration]) -> Iterator[str]:
    for restoration in plan:
        step = restoration.step
        yield from lines.tagged(f"{step:8}", _COLOURS.get(step), str(restoration.item.obj.ref))
        for warning in _warnings(restoration):
            yield from lines.tagged("Warning:", "yellow", warning, " " * 6)
        yield from lines.wrapped(restoration.note, " " * 6)
    yield ""


def _summary(plan: Sequence[Restoration], *, dry_run: bool) -> Iterator[str]:
    steps = Counter(restoration.step for restoration in plan)
    rare = Counter({"withheld": steps[Step.WITHHELD]})
    rare.update(
        f"left to {entry.left_to}" if entry.left_to else "skipped" for entry in _at(plan, Step.SKIPPED)
    )
    rare["whose data is lost"] = steps[Step.LOST] + sum(restoration.data_lost for restoration in plan)
    rare["not created"] = 0 if dry_run else steps[Step.CREATE]
    more = "".join(f", {number} {word}" for word, number in rare.items() if number)
    if dry_run:
        yield from lines.heading(
            f"{steps[Step.CREATE]} would be restored, {steps[Step.EXISTS]} already there, "
            f"{steps[Step.FAILED]} would fail{more}. Nothing was created."
        )
        return
    yield from lines.heading(
        f"{steps[Step.RESTORED]} restored, {steps[Step.EXISTS]} already there and left as they are, "
        f"{steps[Step.FAILED]} failed{more}."
    )
    for install in plan:
        if install.arrival:
            yield from lines.wrapped(f"{install.item.obj.ref}: {install.arrival.message}.")
    if pending := sum(restoration.awaits_refill for restoration in plan):
        yield from lines.wrapped(
            f"A second restore is needed once the operator is installed, for the data of "
            f"{counted(pending, 'object')} that its bundle ships."
        )
    restored = _at(plan, Step.RESTORED)
    if any(restoration.is_install for restoration in restored):
        yield from lines.wrapped("What the operator deleted in systems outside the cluster is not restored.")
    if kept := [restoration.item.obj for restoration in restored if restoration.keep]:
        names = series((str(obj.ref) for obj in kept), 10)
        how = "for each, run a command like this" if kept[1:] else "run"
        yield from lines.wrapped(f"Labelled {KEEP}=true: {names}. To allow deleting again, {how}:")
        yield "  " + advice.kubectl("label", *advice.address(kept[0]), f"{KEEP}-", destroys="").command
    if any(restoration.item.kind == kinds.SERVICE_ACCOUNT for restoration in restored):
        yield from lines.wrapped(
            "A restored ServiceAccount's old tokens stay invalid: restart its Pods and issue new ones."
        )
    for restoration in restored:
        for purpose, follow_up in restoration.follow_ups.items():
            yield from (*lines.wrapped(f"{purpose}:"), *lines.to_copy(follow_up, None, "  "))


def _as_data(restoration: Restoration) -> dict[str, object]:
    return asdict(Named.at(restoration.item.obj.ref)) | {
        "apiVersion": restoration.item.obj.api_version,
        "action": str(restoration.step),
        "note": restoration.note or None,
        "warnings": _warnings(restoration),
        "dataLost": restoration.data_lost or restoration.step is Step.LOST,
        "operator": restoration.arrival
        and {"state": str(restoration.arrival.state), "message": restoration.arrival.message},
        "commands": list(restoration.follow_ups.values()),
    }
