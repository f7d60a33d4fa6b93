"""Sweeps of the large cluster."""

import json
import time
from collections import Counter

from tests.bench import large_cluster, measure
from tests.support import build, cases
from tests.support.cluster import wait_for
from tests.support.process import OLM_GC

ROUNDS = 7
DELETING_ROUNDS = 5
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


def dry(bench):
    baseline, ours = [], []
    # In turns, after one round that warms both up.
    for _ in range(ROUNDS + 1):
        baseline.append(measure.run(["bash", "-c", BASELINE, "-", bench.folder], bench.env))
        ours.append(measure.run([OLM_GC, "sweep", "--dry-run", "-o", "json"], bench.env))
        found = build.names(json.loads((bench.folder / "orphans.json").read_text())["items"])
        assert found == cases.orphans(json.loads(ours[-1].output)) == build.names(large_cluster.orphans())
    bench.results.compare("dry sweep, time", measure.seconds(ours[1:]), measure.seconds(baseline[1:]), 0.45)
    bench.results.show("dry sweep, memory", measure.median(ours[1:]).mebibytes, 100, " MiB")
    requests = bench.cluster.audit()
    measure.run([OLM_GC, "sweep", "--dry-run"], bench.env)
    time.sleep(0.5)
    sent = Counter("continue=" in request["requestURI"] for request in requests())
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
    for name in list(commands) * DELETING_ROUNDS:
        before = bench.cluster.names()
        runs[name].append(measure.run(commands[name], bench.env))
        left = before - build.names(large_cluster.orphans())
        wait_for(lambda left=left: time.sleep(2) or bench.cluster.names() == left, 120)
        large_cluster.create(bench.cluster.plane, large_cluster.orphans())
    theirs, mine = map(measure.seconds, runs.values())
    bench.results.compare("sweep of 900, time", mine, theirs, 1.0)
