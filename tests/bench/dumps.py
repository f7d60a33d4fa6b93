"""How the time and memory that a dump takes grow with the cluster."""

import json
import subprocess
import sys
from contextlib import ExitStack

from tests.bench import large_cluster, measure
from tests.support import aged, cases
from tests.support.process import OLM_GC

ROUNDS = 3
JUDGE_ROUNDS = 7
# For each line of input, it judges that many times and prints the mean.
_JUDGE_ALONE = """
import sys, time, anyio
from olm_gc.judge.verdicts import judge
from olm_gc.model.request import Request
from olm_gc.sources.base import read_cluster
from olm_gc.sources.dump.source import DumpSource
cluster = anyio.run(read_cluster, DumpSource([sys.argv[1]]), Request())
for count in map(int, sys.stdin):
    began = time.perf_counter()
    for _ in range(count):
        judge(cluster, Request())
    print((time.perf_counter() - began) / count, flush=True)
"""


def write(path, objects):
    with path.open("w") as file:
        for number, obj in enumerate(objects):
            file.write(("," if number else '{"apiVersion":"v1","kind":"List","items":[') + json.dumps(obj))
        file.write("]}")
    return path


def _sweeps(bench, dumps, orphans):
    """The runs on each dump, which are made in turns."""
    command = [OLM_GC, "--dry-run", "-o", "json", "-f"]
    turns = [[measure.run([*command, dump], bench.env) for dump in dumps] for _ in range(ROUNDS)]
    assert [len(cases.orphans(json.loads(run.output))) for run in turns[0]] == orphans
    return list(zip(*turns, strict=True))


def _judge_alone(bench, dumps):
    """Each dump has a process. A turn judges the small one ten times, so that both meet as much noise."""

    def mean_of(count, process):
        print(count, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": bench.env}
    with ExitStack() as stack:
        small, large = (
            stack.enter_context(subprocess.Popen([sys.executable, "-c", _JUDGE_ALONE, dump], **pipes))
            for dump in dumps
        )
        # The first turn waits for both to load, and warms them up.
        turns = [(mean_of(10, small), mean_of(1, large)) for _ in range(JUDGE_ROUNDS + 1)]
    return zip(*turns[1:], strict=True)


def scaling(bench):
    """More RBAC and CSVs."""
    scales, results = (1, 10), bench.results
    dumps = [write(bench.folder / f"{scale}.json", large_cluster.objects(scale)) for scale in scales]
    small, large = _sweeps(bench, dumps, [large_cluster.ORPHANS * scale for scale in scales])
    for dump, runs in zip(dumps, (small, large), strict=True):
        megabytes, peaks = dump.stat().st_size / 1e6, sorted(run.mebibytes for run in runs)
        detail = f"{peaks[0]:.1f} to {peaks[-1]:.1f} MiB"
        results.show(
            f"memory for a JSON dump of {megabytes:.0f} MB", peaks[-1] / megabytes, 1.5, " MiB/MB", detail
        )
    results.compare("--from-file at ten times, time", measure.seconds(large), measure.seconds(small), 11)
    small, large = _judge_alone(bench, dumps)
    results.compare("the judge at ten times, time", large, small, 11)


def aged_cluster(bench):
    """More packages, with their CRDs, roles and bundles."""
    clusters = {packages: aged.cluster(packages) for packages in (60, 600)}
    dumps = [write(bench.folder / f"{size}.json", cluster.after()) for size, cluster in clusters.items()]
    swept = _sweeps(bench, dumps, [len(cluster.orphans()) for cluster in clusters.values()])
    small, large = ([run.cpu_seconds for run in runs] for runs in swept)
    bench.results.compare("an aged cluster at ten times, CPU time", large, small, 11)
