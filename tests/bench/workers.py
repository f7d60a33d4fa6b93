"""The worker: how soon it reaps, and what it costs on the large cluster."""

import re
import time
from pathlib import Path

import psutil

from olm_gc.demo import loader
from tests.bench import large_cluster
from tests.support import build
from tests.support.cluster import wait_for

ROUNDS = 21
IDLE_SECONDS = 120
DEFAULT_LEASE = {"OLM_GC_LEASE_DURATION": "15s"}


def cpu_seconds(worker):
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


def peak_mebibytes(worker):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[1]) / 1024


def _time_until_gone(cluster, owner, owned):
    time.sleep(1)
    began = time.perf_counter()
    cluster.client.delete(owner)
    for obj in owned:
        while cluster.client.get(obj):
            assert time.perf_counter() - began < 60
            time.sleep(0.005)
    return time.perf_counter() - began


def _by_reference(cluster, name):
    owner = cluster.client.create(loader.creatable(build.role(f"{name}-owner"), {}))
    owned = build.grant(name)
    for obj in owned:
        obj["metadata"] |= {"labels": {}, "ownerReferences": [build.reference(owner)]}
    cluster.add(*owned)
    return _time_until_gone(cluster, owner, owned)


def _by_labels(cluster, name):
    owner, owned = build.csv(f"{name}.v1.0.0"), build.grant(name)
    cluster.add(owner, *owned)
    return _time_until_gone(cluster, owner, owned)


def latency(bench):
    cluster = bench.cluster
    cluster.load(build.base())
    cluster.start_controllers()
    # Every round removes the only owner, which is what this limit exists to stop.
    worker = bench.cli.worker("--breaker-vanish-min-owners=100", env=DEFAULT_LEASE).leading()
    rounds = [(_by_reference(cluster, f"k{n}"), _by_labels(cluster, f"o{n}")) for n in range(ROUNDS + 1)]
    theirs, mine = zip(*rounds[1:], strict=True)
    bench.results.compare("worker, time to reap", mine, theirs, 6)
    worker.stop()


def cost(bench):
    """It reaps the 900 and resyncs before it idles, so that the peak covers all that it does."""
    cluster = bench.cluster
    options = ("--breaker-max-deletes=1000", "--breaker-vanish-min-owners=1000")
    worker = bench.cli.worker(*options, f"--resync={IDLE_SECONDS + 120}s", env=DEFAULT_LEASE).leading()
    started = time.time()
    wait_for(lambda: time.sleep(1) or len(worker.events("deleted")) == large_cluster.ORPHANS, 100)
    time.sleep(5)
    requests, before = cluster.audit(), cpu_seconds(worker)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(worker) - before) / IDLE_SECONDS
    others = [
        request
        for request in requests()
        if request["verb"] != "watch" and request.get("objectRef", {}).get("resource") != "leases"
    ]
    bench.results.show("idle worker, share of a core", share * 100, 1, "%")
    bench.results.show("idle worker, requests but watches and the Lease", len(others), 0, "")
    wait_for(
        lambda: time.sleep(1) or worker.metric("last_success_timestamp_seconds") > started + IDLE_SECONDS, 180
    )
    bench.results.show("worker, peak memory", peak_mebibytes(worker), 150, " MiB")
    worker.stop()
    cluster.client.close()
    # This finishes the deletions, as no controller runs yet.
    cluster.names()
    large_cluster.create(cluster.plane, large_cluster.orphans())
