"""`demo`: the real commands, on a throw-away cluster."""

import shlex
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
import structlog

from olm_gc.cli import apply, operators, plan, sweep, terminal, uninstall
from olm_gc.cli.options import CONNECTION, JUDGING, examples, load, options
from olm_gc.commands import plan_file
from olm_gc.judge.removal.choices import Choices, Fate
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.reports import lines


@click.command("demo", epilog=examples("olm-gc demo", "olm-gc demo --keep"))
@options("keep", hidden=(*JUDGING, *CONNECTION))
def command(**_: object) -> Exit:
    """Try olm-gc on a throw-away cluster with sample operators. It never touches your own clusters."""
    return _demo(keep=load().keep)


def _clean_up_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _act(title: str, step: Callable[[Settings], Awaitable[Exit]], settings: Settings) -> Exit:
    terminal.show(["", *lines.heading(title), ""])
    return terminal.run(lambda: step(settings))


def _story(dry: Settings, real: Settings, file: Path) -> Iterator[Exit]:
    def apply_plan(settings: Settings) -> Awaitable[Exit]:
        return apply.apply_to_cluster(settings, plan_file.read_plan(str(file)), str(file))

    turbine = Choices("turbine", operands=Fate.DELETE)
    yield _act("1. The operators, and what each left: olm-gc operators", operators.show, dry)
    yield _act("2. Plan the clean-up: olm-gc plan plan.json", partial(plan.for_cluster, file=file), dry)
    yield _act("3. Carry it out: olm-gc apply plan.json --yes", apply_plan, real)
    yield _act(
        "4. Remove an operator that runs: olm-gc uninstall turbine --operands delete --yes",
        partial(uninstall.uninstall, choices=turbine),
        real,
    )
    yield _act("5. What is left: olm-gc --dry-run", sweep.sweep, dry)


def _demo(*, keep: bool) -> Exit:
    if sys.platform == "win32":
        raise UserError("the demo starts an API server, which needs Linux or macOS; use WSL")
    # These need the demo's extra, and --help must work without it.
    try:
        from olm_gc.demo import cluster, control_plane, loader, programs  # noqa: PLC0415
    except ModuleNotFoundError as error:
        raise UserError(
            f"the demo needs {error.name}; in olm-gc's checkout, run pip install '.[demo]'"
        ) from None
    _clean_up_on_signals()
    # When piped, audit log lines would be mixed in with tables that give the same information.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with terminal.progress("Fetching a Kubernetes control plane, the first time only"):
        folder = programs.find(programs.CONTROL_PLANE)
    with (
        tempfile.TemporaryDirectory(prefix="olm-gc-demo-") as scratch,
        control_plane.ControlPlane(Path(scratch), folder) as plane,
    ):
        with terminal.progress("Starting a throw-away cluster"):
            plane.start()
            loader.load(plane.client(), cluster.objects())
            plane.start_controller_manager()
            plane.wait_for_collector()
        terminal.show(lines.wrapped(cluster.STORY))
        # Built afresh, so that no variable or configuration can aim the demo at a real cluster.
        own = {"kubeconfig": str(plane.kubeconfig), "grace": "0s", "backup-dir": Path(scratch, "backups")}
        dry, real = (Settings.model_validate(own | {flag: True}) for flag in ("dry-run", "yes"))
        statuses = list(_story(dry, real, Path(scratch, "plan.json")))
        if keep:
            terminal.show(
                [
                    "",
                    *lines.heading("The cluster runs until Ctrl-C. In another terminal:"),
                    f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
                    f'  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
                    "  olm-gc explain clusterrole/metrics-reader",
                    "  olm-gc uninstall sprocket --dry-run",
                    f"  olm-gc history --backup-dir {shlex.quote(str(real.backup_dir))}",
                    f"  olm-gc restore {shlex.quote(str(real.backup_dir))}",
                ]
            )
            with suppress(KeyboardInterrupt):
                signal.pause()
    terminal.show(["", "The throw-away cluster is gone."])
    return max(statuses)
