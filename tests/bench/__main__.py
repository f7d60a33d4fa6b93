"""Runs the parts that are named as arguments, or all. Exits 1 if a target is missed."""

import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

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
    workers,
)
from tests.support import build
from tests.support.cluster import STATE, audited_cluster
from tests.support.process import Cli, environment

# Each line gets a new API server: what is loaded into it, and the parts that run on it, in this order.
CLUSTERS = (
    (tuple, {"startup": startup.startup, "scaling": dumps.scaling, "aged": dumps.aged_cluster}),
    (tuple, {"fleet": fleet.fleet}),
    (tuple, {"latency": workers.latency}),
    (tuple, {"bundles": bundles.bundles}),
    (large_cluster.objects, {"dry": sweeps.dry, "worker": workers.cost, "deleting": sweeps.deleting}),
    (production_cluster.objects, {"backlog": production.backlog, "in-use": production.in_use}),
)


def run(parts, results, objects):
    tools = programs.find({"kubectl": "kubernetes-client=1.34", "jq": "jq"})
    with tempfile.TemporaryDirectory() as scratch, audited_cluster(Path(scratch)) as cluster:
        folder = Path(scratch)
        path = f"{tools}{os.pathsep}{os.environ['PATH']}"
        env = environment(folder, cluster.kubeconfig, PATH=path, KUBECACHEDIR=str(folder / "cache"))
        cli = Cli(folder, cluster.kubeconfig)
        if objects:
            print(f"Loading {len(objects)} objects", flush=True)
            large_cluster.create(cluster.plane, [build.namespace(STATE), *objects])
        try:
            for part in parts:
                cluster.client.close()
                part(SimpleNamespace(cluster=cluster, cli=cli, env=env, folder=folder, results=results))
        finally:
            cli.close()


def main(names):
    known = [name for _, parts in CLUSTERS for name in parts]
    if unknown := set(names) - set(known):
        sys.exit(f"unknown part {unknown.pop()}; use any of {', '.join(known)}")
    results = measure.Results()
    for objects, parts in CLUSTERS:
        if chosen := [part for name, part in parts.items() if name in names or not names]:
            run(chosen, results, list(objects()))
    sys.exit(1 if results.missed else 0)


main(sys.argv[1:])
