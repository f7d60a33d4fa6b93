"""Runs the benchmarks that are named, or all. Exits 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from olm_gc.demo import programs
from tests.bench import (
    bundles,
    dumps,
    fleet,
    large_cluster,
    measure,
    production,
    production_cluster,
    startup,
    sweeps,
    uninstalls,
    workers,
)
from tests.support import build
from tests.support.cluster import STATE, audited_cluster
from tests.support.process import Cli, environment


class Part(NamedTuple):
    # It is given `cluster`, `cli`, `env`, `folder` and `results`.
    run: Callable
    # Makes the objects of a cluster that several parts share. Without it, the part gets an empty cluster.
    objects: Callable | None = None
    # It mostly waits, and measures no wall time, so it runs beside the parts that do not need its cluster.
    waits: bool = False
    server: bool = True


# In the order in which they start. From `in-use` on, each has the machine to itself.
PARTS = {
    "backlog": Part(production.backlog, production_cluster.objects, waits=True),
    "worker": Part(workers.cost, large_cluster.objects, waits=True),
    "bundles": Part(bundles.bundles),
    "fleet": Part(fleet.fleet),
    "uninstall": Part(uninstalls.uninstall),
    "startup": Part(startup.startup, server=False),
    "aged": Part(dumps.aged_cluster, server=False),
    "scaling": Part(dumps.scaling, server=False),
    "in-use": Part(production.in_use, production_cluster.objects),
    "dry": Part(sweeps.dry, large_cluster.objects),
    "deleting": Part(sweeps.deleting, large_cluster.objects),
    "latency": Part(workers.latency),
}


class _Cli(Cli):
    def __init__(self, home, kubeconfig, variables):
        super().__init__(home, kubeconfig)
        self._variables = variables

    def start(self, *args, env=None, **options):
        return super().start(*args, env=self._variables | (env or {}), **options)


def set_up(part, stack, results, variables):
    """Closing `stack` stops all that this starts."""
    tools = programs.find({"kubectl": "kubernetes-client=1.34", "jq": "jq"})
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    cluster = stack.enter_context(audited_cluster(folder)) if part.server else None
    kubeconfig, path = cluster and cluster.kubeconfig, f"{tools}{os.pathsep}{os.environ['PATH']}"
    env = environment(folder, kubeconfig, PATH=path, KUBECACHEDIR=str(folder / "cache"), **variables)
    cli = _Cli(folder, kubeconfig, variables)
    stack.callback(cli.close)
    if part.objects:
        objects = list(part.objects())
        print(f"Loading {len(objects)} objects", flush=True)
        large_cluster.create(cluster.plane, [build.namespace(STATE), *objects])
    return SimpleNamespace(cluster=cluster, cli=cli, env=env, folder=folder, results=results)


def run(parts, results, variables):
    # The pool is left last, since stopping the servers is what ends its work after Ctrl-C.
    with ThreadPoolExecutor() as pool, ExitStack() as everything:
        last_users = {part.objects: part for part in parts if part.objects}
        stacks = {objects: everything.enter_context(ExitStack()) for objects in last_users}
        loaded = pool.map(
            lambda part: set_up(part, stacks[part.objects], results, variables), last_users.values()
        )
        shared, waiting = dict(zip(last_users, loaded, strict=True)), []
        for part in parts:
            if part.waits:
                waiting.append(pool.submit(part.run, shared[part.objects]))
            elif part.objects:
                for future in waiting:
                    future.result()
                shared[part.objects].cluster.client.close()
                part.run(shared[part.objects])
                if part is last_users[part.objects]:
                    stacks[part.objects].close()
            else:
                with ExitStack() as stack:
                    part.run(set_up(part, stack, results, variables))
        for future in waiting:
            future.result()


def main():
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--source", type=Path, metavar="DIR", help="measure the gc/ of another checkout")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}; use any of {', '.join(PARTS)}")
    if arguments.source and not (arguments.source / "olm_gc").is_dir():
        parser.error(f"{arguments.source} holds no olm_gc; name a checkout's gc folder")
    results = measure.Results()
    variables = {"PYTHONPATH": str(arguments.source.resolve())} if arguments.source else {}
    run([PARTS[name] for name in PARTS if name in (arguments.parts or PARTS)], results, variables)
    sys.exit(1 if results.missed else 0)


main()
