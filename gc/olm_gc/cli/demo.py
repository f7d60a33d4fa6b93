"""`demo`: the real commands, on a throw-away cluster."""

import json
import shlex
import signal
import sys
import tempfile
from contextlib import suppress
from importlib import resources
from pathlib import Path

import click

from olm_gc.cli import sweep, terminal
from olm_gc.cli.options import CONNECTION, JUDGING, examples, load, options
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.reports import lines


@click.command("demo", epilog=examples("olm-gc demo", "olm-gc demo --keep"))
@options("keep", hidden=(*JUDGING, *CONNECTION))
def command(**_: object) -> Exit:
    """Sweep a recorded cluster on a throw-away API server. It touches no other."""
    return _demo(keep=load().keep)


def _clean_up_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _act(title: str, settings: Settings) -> Exit:
    terminal.show(["", *lines.heading(title), ""])
    try:
        return terminal.run(lambda: sweep.sweep(settings))
    finally:
        # Deleting takes SIGTERM over, and leaves it at the default, which would strand the servers.
        _clean_up_on_signals()


def _demo(*, keep: bool) -> Exit:
    try:
        from olm_gc.demo import loader, programs
        from olm_gc.demo.control_plane import ControlPlane
    except ModuleNotFoundError as error:
        raise UserError(
            f"the demo needs {error.name}; in olm-gc's checkout, run pip install '.[demo]'"
        ) from None
    _clean_up_on_signals()
    with terminal.progress("Fetching etcd and kube-apiserver, the first time only"):
        folder = programs.find(programs.CONTROL_PLANE)
    with (
        tempfile.TemporaryDirectory(prefix="olm-gc-demo-") as scratch,
        ControlPlane(Path(scratch), folder) as plane,
    ):
        with terminal.progress("Starting a throw-away cluster"):
            plane.start()
            recorded = json.loads(resources.files("olm_gc.demo").joinpath("cluster.json").read_bytes())
            loader.load(plane.client(), recorded["items"])
        terminal.show(
            lines.wrapped(
                "This cluster was recorded from real OLM. Two operators were uninstalled by force, "
                "and their RBAC and webhooks stayed."
            )
        )
        # Built afresh, so that no variable or configuration can aim the demo at a real cluster.
        dry = Settings.model_validate({"kubeconfig": str(plane.kubeconfig), "grace": "0s", "dry-run": True})
        real = dry.model_copy(update={"dry_run": False, "yes": True, "backup_dir": Path(scratch, "backups")})
        statuses = [
            _act("1. What was left behind: olm-gc sweep --dry-run --grace 0s", dry),
            _act("2. The sweep: olm-gc sweep --yes --grace 0s", real),
            _act("3. What stays: olm-gc sweep --dry-run --grace 0s", dry),
        ]
        if keep:
            terminal.show(
                [
                    "",
                    *lines.heading("The cluster runs until Ctrl-C. In another terminal:"),
                    f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
                    f'  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
                    "  olm-gc explain clusterrole/widget-metrics-reader",
                ]
            )
            with suppress(KeyboardInterrupt):
                signal.pause()
    terminal.show(["", "The throw-away cluster is gone."])
    return max(statuses)
