"""The worker and a dry sweep on the production-shaped cluster. Requests are counted by the server."""

import json
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import yaml

from olm_gc.model.settings import Settings
from tests.bench import measure, production_cluster
from tests.bench.production_cluster import HELD, NUMEROUS, SUSPECTS
from tests.bench.workers import DEFAULT_LEASE, cpu_seconds, peak_mebibytes
from tests.support import build, cases
from tests.support.cluster import wait_for
from tests.support.process import OLM_GC

RESYNC = 75
# Longer than a watch lasts, so that the time between passes includes opening watches again.
QUIET = 62
RESYNCS = 2
ROUNDS = 5
_VALUES = Path(__file__).parents[2] / "deploy/helm/olm-gc/values.yaml"
# What an admin would write. The lists run at once. An old ReplicaSet counts, as a rollback uses it.
BASELINE = r"""
set -eo pipefail
cd "$1"
kubectl get csv -A -l '!olm.copiedFrom' -o json |
  jq '[.items[].metadata | "\(.namespace)/\(.name)"]' > live.json &
accounts='[.items[] | "\(.metadata.namespace)/\(.spec | .jobTemplate.spec // . | .template.spec // .
  | .serviceAccountName // "default")"] | unique'
kubectl get pods -A -o json | jq "$accounts" > pods.json &
kubectl get deploy,rs,sts,ds,jobs,cronjobs -A -o json | jq "$accounts" > workloads.json &
kubectl get clusterroles,clusterrolebindings,serviceaccounts -A -l olm.owner -o json > rbac.json
wait
jq --slurpfile live live.json --slurpfile pods pods.json --slurpfile workloads workloads.json '
  def among($list): . as $it | $list | index($it) != null;
  ($pods[0] + $workloads[0]) as $used
  | [.items[]
    | select(.metadata.labels | "\(.["olm.owner.namespace"])/\(.["olm.owner"])" | among($live[0]) | not)]
  | map(.busy = any((.subjects[]?, .metadata); "\(.namespace)/\(.name)" | among($used)))
  | [.[] | select(.busy) | .roleRef.name] as $bound
  | map(select((.busy or (.kind == "ClusterRole" and (.metadata.name | among($bound)))) | not))
' rbac.json > orphans.json
"""


def _returned(cluster, lists):
    """The namespace of each Pod and ReplicaSet that these lists return, found by sending them again.

    The server's own counters would include the lists with which it checks its cache every five minutes.
    """
    cluster.client.close()
    paths = (
        request["requestURI"]
        for request in lists
        if request["objectRef"]["resource"] in ("pods", "replicasets")
    )
    return [
        obj["metadata"]["namespace"] for path in paths for obj in cluster.client.request("GET", path)["items"]
    ]


def _lists(requests):
    return [request for request in requests() if request["verb"] == "list"]


def _bursts(lists):
    """Each pass shows as one burst of lists."""
    times = sorted(
        datetime.fromisoformat(request["requestReceivedTimestamp"]).timestamp() for request in lists
    )
    return bool(times) + sum(later - earlier > 5 for earlier, later in pairwise(times))


def _after_full_passes(worker, count):
    def done():
        return sum(event["full"] for event in worker.events("pass done"))

    wanted = done() + count
    wait_for(lambda: time.sleep(1) or done() >= wanted, 2 * count * RESYNC)
    time.sleep(2)


def _idle(bench, worker):
    cluster, show = bench.cluster, bench.results.show
    _after_full_passes(worker, 1)
    requests = cluster.audit()
    began, cpu = time.monotonic(), cpu_seconds(worker)
    time.sleep(QUIET)
    between = (cpu_seconds(worker) - cpu) / (time.monotonic() - began)
    _after_full_passes(worker, RESYNCS)
    per_pass = (cpu_seconds(worker) - cpu - between * (time.monotonic() - began)) / RESYNCS
    lists = _lists(requests)
    listed = len(_returned(cluster, lists)) / RESYNCS
    show(
        "idle with a backlog, passes for each resync",
        _bursts(lists) / RESYNCS,
        1,
        "",
        f"{len(lists) // RESYNCS} lists each",
    )
    show(
        "idle with a backlog, Pods and ReplicaSets listed",
        100 * listed / NUMEROUS,
        49,
        "%",
        f"{listed:.0f} of {NUMEROUS}",
    )
    detail = f"{between:.2%} between passes, and {per_pass:.2f} s for each"
    show(
        "idle with a backlog, share of a core at the default resync",
        100 * (between + per_pass / Settings().resync),
        1,
        "%",
        detail,
    )


def _uninstall(bench, worker):
    """Right after a resync, so that the next one is not counted."""
    cluster, home = bench.cluster, "ns-7"
    csv, _ = production_cluster.operator("running-7", home)
    cluster.client.close()
    requests = cluster.audit()
    cluster.remove(csv)
    worker.until(lambda: len(worker.events("deleted")) == 3)
    time.sleep(5)
    lists = _lists(requests)
    elsewhere = sum(namespace != home for namespace in _returned(cluster, lists))
    namespaces = (request["objectRef"].get("namespace", "") for request in lists)
    strays = [namespace for namespace in namespaces if namespace.startswith("ns-") and namespace != home]
    bench.results.show("one uninstall, Pods and ReplicaSets read elsewhere", elsewhere, 0, "")
    bench.results.show(
        "one uninstall, lists in other tenants' namespaces", len(strays), 0, "", f"{len(lists)} lists in all"
    )


def backlog(bench):
    options = (f"--resync={RESYNC}s", "--breaker-vanish-fraction=1")
    worker = bench.cli.worker(*options, env=DEFAULT_LEASE).leading()
    for number in range(HELD):
        bench.cluster.remove(production_cluster.held(number)[0])
        time.sleep(0.5)
    worker.until(lambda: worker.metric("leftovers", verdict="held") == 100)
    assert worker.metric("leftovers", verdict="suspect") == SUSPECTS
    # The back-off for newly held objects ends within two minutes.
    time.sleep(90)
    _idle(bench, worker)
    _uninstall(bench, worker)
    peak, requested = peak_mebibytes(worker), yaml.safe_load(_VALUES.read_text())["resources"]["requests"]
    bench.results.show("worker with a backlog, peak memory", peak, 150, " MiB")
    bench.results.show(
        "the same, against the chart's request", peak, int(requested["memory"].removesuffix("Mi")), " MiB"
    )
    worker.stop()


def in_use(bench):
    csv, left = production_cluster.operator("running-8", "ns-8")
    bench.cluster.remove(csv, *(production_cluster.held(number)[0] for number in range(HELD)))
    # This finishes the worker's deletions, as no controller runs.
    bench.cluster.names()
    baseline, ours = [], []
    # In turns, after one round that warms both up.
    for _ in range(ROUNDS + 1):
        baseline.append(measure.run(["bash", "-c", BASELINE, "-", bench.folder], bench.env))
        ours.append(measure.run([OLM_GC, "sweep", "--dry-run", "-o", "json"], bench.env))
        found = build.names(json.loads((bench.folder / "orphans.json").read_text()))
        assert found == cases.orphans(json.loads(ours[-1].output)) == build.names(left)
    mine, theirs = measure.seconds(ours[1:]), measure.seconds(baseline[1:])
    bench.results.compare("dry sweep among workloads, time", mine, theirs, 0.15)
