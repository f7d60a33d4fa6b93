"""How the time and memory that a dump takes grow with the cluster."""

import json
import sys

from tests.bench import large_cluster, measure
from tests.support import aged, cases
from tests.support.process import OLM_GC

_JUDGE_ALONE = """
import sys, time, anyio
from olm_gc.judge.verdicts import judge
from olm_gc.model.request import Request
from olm_gc.sources.base import read_cluster
from olm_gc.sources.dump.source import DumpSource
cluster = anyio.run(read_cluster, DumpSource([sys.argv[1]]), Request())
times = []
for _ in range(5):
    began = time.perf_counter()
    judge(cluster, Request())
    times.append(time.perf_counter() - began)
print(sorted(times)[2])
"""


def write(path, objects):
    with path.open("w") as file:
        for number, obj in enumerate(objects):
            file.write(("," if number else '{"apiVersion":"v1","kind":"List","items":[') + json.dumps(obj))
        file.write("]}")
    return path


def _sweep(bench, dump, orphans):
    runs = [measure.run([OLM_GC, "--dry-run", "-o", "json", "-f", dump], bench.env) for _ in range(3)]
    assert len(cases.orphans(json.loads(runs[0].output))) == orphans
    return measure.median(runs)


def scaling(bench):
    """More RBAC and CSVs."""
    whole, alone, show = {}, {}, bench.results.show
    for scale in (1, 10):
        dump = write(bench.folder / "dump.json", large_cluster.objects(scale))
        whole[scale] = _sweep(bench, dump, large_cluster.ORPHANS * scale)
        alone[scale] = float(measure.run([sys.executable, "-c", _JUDGE_ALONE, dump], bench.env).output)
        megabytes = dump.stat().st_size / 1e6
        ratio = whole[scale].mebibytes / megabytes
        show(f"memory for a JSON dump of {megabytes:.0f} MB", ratio, 1.5, " MiB/MB", str(whole[scale]))
        dump.unlink()
    detail = f"{whole[10]} against {whole[1]}"
    show("--from-file at ten times, time", whole[10].seconds / whole[1].seconds, 11, "x", detail)
    detail = f"{alone[10]:.3f} s against {alone[1]:.3f} s"
    show("the judge at ten times, time", alone[10] / alone[1], 11, "x", detail)


def aged_cluster(bench):
    """More packages, with their CRDs, roles and bundles."""
    cpu = {}
    for packages in (60, 600):
        cluster = aged.cluster(packages)
        dump = write(bench.folder / "aged.json", cluster.after())
        cpu[packages] = _sweep(bench, dump, len(cluster.orphans())).cpu_seconds
    detail = f"{cpu[600]:.2f} s against {cpu[60]:.2f} s"
    bench.results.show("an aged cluster at ten times, CPU time", cpu[600] / cpu[60], 11, "x", detail)
