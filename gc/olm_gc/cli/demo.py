"""`demo`: the real commands, on a throw-away cluster."""

import shlex
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import click

from olm_gc.cli import operators, purge, sweep, terminal
from olm_gc.cli.options import CONNECTION, JUDGING, examples, load, options
from olm_gc.demo import cluster, loader, programs
from olm_gc.demo.control_plane import ControlPlane
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.reports import lines


@click.command("demo", epilog=examples("olm-gc demo", "olm-gc demo --keep"))
@options("keep", hidden=(*JUDGING, *CONNECTION))
def command(**_: object) -> Exit:
    """Clean up after invented operators, on a throw-away cluster. It touches no other."""
    return _demo(keep=load().keep)


def _clean_up_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _act(title: str, step: Callable[[Settings], Awaitable[Exit]], settings: Settings) -> Exit:
    terminal.show(["", *lines.heading(title), ""])
    try:
        return terminal.run(lambda: step(settings))
    finally:
        # Deleting takes SIGTERM over, and leaves it at the default, which would strand the servers.
        _clean_up_on_signals()


def _demo(*, keep: bool) -> Exit:
    _clean_up_on_signals()
    with terminal.progress("Fetching a Kubernetes control plane, the first time only"):
        folder = programs.find(programs.CONTROL_PLANE)
    with (
        tempfile.TemporaryDirectory(prefix="olm-gc-demo-") as scratch,
        ControlPlane(Path(scratch), folder) as plane,
    ):
        with terminal.progress("Starting a throw-away cluster"):
            plane.start()
            loader.load(plane.client(), cluster.objects())
            plane.start_controller_manager()
            plane.wait_for_collector()
        terminal.show(lines.wrapped(cluster.STORY))
        # Built afresh, so that no variable or configuration can aim the demo at a real cluster.
        dry = Settings.model_validate({"kubeconfig": str(plane.kubeconfig), "grace": "0s", "dry-run": True})
        real = dry.model_copy(update={"dry_run": False, "yes": True, "backup_dir": Path(scratch, "backups")})
        everything = real.model_copy(update={"all_uninstalled": True})
        statuses = [
            _act("1. The operators, and what each left: olm-gc operators", operators.show, dry),
            _act("2. The orphans: olm-gc sweep --yes", sweep.sweep, real),
            _act("3. The rest: olm-gc purge --all-uninstalled --yes", purge.purge, everything),
            _act("4. What is left: olm-gc --dry-run", sweep.sweep, dry),
        ]
        if keep:
            terminal.show(
                [
                    "",
                    *lines.heading("The cluster runs until Ctrl-C. In another terminal:"),
                    f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
                    f'  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
                    "  olm-gc explain clusterrole/metrics-reader",
                    "  olm-gc preview sprocket",
                    f"  olm-gc restore {shlex.quote(str(real.backup_dir))}",
                ]
            )
            with suppress(KeyboardInterrupt):
                signal.pause()
    terminal.show(["", "The throw-away cluster is gone."])
    return max(statuses)
