"""Runs the parts that are named as arguments, or all. Exits 1 if a target is missed."""

import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from olm_gc.demo import programs
from tests.bench import large_cluster, measure, sweeps, workers
from tests.support import build
from tests.support.cluster import STATE, audited_cluster
from tests.support.process import Cli, environment

SMALL = {"latency": workers.latency, "scaling": sweeps.scaling}
LARGE = {"dry": sweeps.dry, "deleting": sweeps.deleting, "worker": workers.cost}


def run(parts, results, *, large):
    tools = programs.find({"kubectl": "kubernetes-client=1.34", "jq": "jq"})
    with tempfile.TemporaryDirectory() as scratch, audited_cluster(Path(scratch)) as cluster:
        folder = Path(scratch)
        path = f"{tools}{os.pathsep}{os.environ['PATH']}"
        env = environment(folder, cluster.kubeconfig, PATH=path, KUBECACHEDIR=str(folder / "cache"))
        cli = Cli(folder, cluster.kubeconfig)
        if large:
            objects = [build.namespace(STATE), *large_cluster.objects()]
            print(f"Loading {len(objects)} objects", flush=True)
            large_cluster.create(cluster.plane, objects)
        try:
            for part in parts:
                cluster.client.close()
                part(SimpleNamespace(cluster=cluster, cli=cli, env=env, folder=folder, results=results))
        finally:
            cli.close()


def main(names):
    if unknown := set(names) - SMALL.keys() - LARGE.keys():
        sys.exit(f"unknown part {unknown.pop()}; use any of {', '.join(SMALL | LARGE)}")
    results = measure.Results()
    for group in (SMALL, LARGE):
        if parts := [part for name, part in group.items() if name in names or not names]:
            run(parts, results, large=group is LARGE)
    sys.exit(1 if results.missed else 0)


main(sys.argv[1:])
