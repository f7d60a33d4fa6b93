"""Sweeps of the large cluster, and of dumps of it."""

import json
import sys
import time
from collections import Counter

from tests.bench import large_cluster, measure
from tests.support import build, cases
from tests.support.cluster import wait_for
from tests.support.process import OLM_GC

ROUNDS = 5
# What an admin would write: it checks labels and nothing else.
BASELINE = r"""
set -e
kubectl get csv -A -l '!olm.copiedFrom' -o json > "$1/csvs.json" &
kubectl get clusterroles,clusterrolebindings,serviceaccounts -A -l olm.owner -o json > "$1/rbac.json"
wait $!
jq --slurpfile csvs "$1/csvs.json" '
  ($csvs[0].items | map({key: "\(.metadata.namespace)/\(.metadata.name)", value: true}) | from_entries)
  as $live | .items |=
  map(select($live[.metadata.labels | "\(.["olm.owner.namespace"])/\(.["olm.owner"])"] | not))
' "$1/rbac.json" > "$1/orphans.json"
"""
DELETE = 'kubectl delete --wait=false -f "$1/orphans.json"'
_JUDGE_ALONE = """
import sys, time, anyio
from olm_gc.judge.verdicts import judge
from olm_gc.model.request import Request
from olm_gc.sources.base import read_cluster
from olm_gc.sources.dump import DumpSource
cluster = anyio.run(read_cluster, DumpSource([sys.argv[1]]), Request())
times = []
for _ in range(5):
    began = time.perf_counter()
    judge(cluster, Request())
    times.append(time.perf_counter() - began)
print(sorted(times)[2])
"""


def dry(bench):
    baseline, ours = [], []
    # In turns, after one round that warms both up.
    for _ in range(ROUNDS + 1):
        baseline.append(measure.run(["bash", "-c", BASELINE, "-", bench.folder], bench.env))
        ours.append(measure.run([OLM_GC, "sweep", "--dry-run", "-o", "json"], bench.env))
        found = build.names(json.loads((bench.folder / "orphans.json").read_text())["items"])
        assert found == cases.orphans(json.loads(ours[-1].output)) == build.names(large_cluster.orphans())
    theirs, mine = measure.median(baseline[1:]), measure.median(ours[1:])
    bench.results.show(
        "dry sweep, time", mine.seconds / theirs.seconds, 0.75, "x", f"{mine} against {theirs}"
    )
    bench.results.show("dry sweep, memory", mine.mebibytes, 150, " MiB")
    requests = bench.cluster.audit()
    measure.run([OLM_GC, "sweep", "--dry-run"], bench.env)
    time.sleep(0.5)
    sent = Counter("continue=" in each["requestURI"] for each in requests())
    print(f"       dry sweep, requests: {sent[False]}, and {sent[True]} for further pages", flush=True)


def deleting(bench):
    """Each side is timed until its last DELETE is answered. Kubernetes' collector then finishes ours."""
    # At its default of 20 requests a second, the wait between runs would take minutes.
    bench.cluster.start_controllers("--kube-api-qps=500", "--kube-api-burst=500")
    commands = {
        "baseline": ["bash", "-c", BASELINE + DELETE, "-", bench.folder],
        "ours": [OLM_GC, "sweep", "--yes", "--qps=0", "--max-deletes=900"],
    }
    runs = {name: [] for name in commands}
    for name in list(commands) * 3:
        before = bench.cluster.names()
        runs[name].append(measure.run(commands[name], bench.env))
        left = before - build.names(large_cluster.orphans())
        wait_for(lambda left=left: time.sleep(2) or bench.cluster.names() == left, 120)
        large_cluster.create(bench.cluster.plane, large_cluster.orphans())
    theirs, mine = measure.median(runs["baseline"]), measure.median(runs["ours"])
    bench.results.show(
        "sweep of 900, time", mine.seconds / theirs.seconds, 1.5, "x", f"{mine} against {theirs}"
    )


def scaling(bench):
    whole, alone = {}, {}
    for scale in (1, 10):
        dump = bench.folder / "dump.json"
        with dump.open("w") as file:
            for number, each in enumerate(large_cluster.objects(scale)):
                file.write(
                    ("," if number else '{"apiVersion":"v1","kind":"List","items":[') + json.dumps(each)
                )
            file.write("]}")
        runs = [measure.run([OLM_GC, "--dry-run", "-o", "json", "-f", dump], bench.env) for _ in range(3)]
        assert len(cases.orphans(json.loads(runs[0].output))) == large_cluster.ORPHANS * scale
        whole[scale] = measure.median(runs)
        alone[scale] = float(measure.run([sys.executable, "-c", _JUDGE_ALONE, dump], bench.env).output)
        dump.unlink()
    show, detail = bench.results.show, f"{whole[10]} against {whole[1]}"
    show("--from-file at ten times, time", whole[10].seconds / whole[1].seconds, 12, "x", detail)
    show("--from-file at ten times, memory", whole[10].mebibytes / whole[1].mebibytes, 12, "x")
    show(
        "the judge at ten times, time",
        alone[10] / alone[1],
        12,
        "x",
        f"{alone[10]:.3f} s against {alone[1]:.3f} s",
    )
