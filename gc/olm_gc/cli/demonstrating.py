"""`demo`: the real commands, on a throw-away cluster."""

import json
import shlex
import signal
import sys
import tempfile
from contextlib import suppress
from importlib import resources
from pathlib import Path

from olm_gc.cli import sweeping, terminal
from olm_gc.demo import programs
from olm_gc.demo.control_plane import ControlPlane
from olm_gc.demo.loader import load
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings


def _clean_up_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _act(title: str, settings: Settings) -> Exit:
    terminal.show(["", *terminal.heading(title), ""])
    try:
        return terminal.run(lambda: sweeping.sweep(settings))
    finally:
        # Deleting takes SIGTERM over, and leaves it at the default, which would strand the servers.
        _clean_up_on_signals()


def run(*, keep: bool) -> Exit:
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
            load(plane.client(), recorded["items"])
        terminal.show(
            terminal.wrapped(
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
                    *terminal.heading("The cluster runs until Ctrl-C. In another terminal:"),
                    f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
                    f'  export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
                    "  olm-gc explain clusterrole/widget-metrics-reader",
                ]
            )
            with suppress(KeyboardInterrupt):
                signal.pause()
    terminal.show(["", "The throw-away cluster is gone."])
    return max(statuses)
