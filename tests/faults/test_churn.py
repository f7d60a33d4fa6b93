"""Installs and uninstalls without end. CHURN_SECONDS sets for how long."""

import os
import sys
import time
from collections import deque
from statistics import median

import psutil
import pytest

from tests.support import build

SECONDS = float(os.environ.get("CHURN_SECONDS", "600"))
_PACE = 0.5
_INSTALLED = 10
_MOST_GROWTH_MIB = 4
# The breaker remembers each deletion for its windows, which must fill early for the rest to be flat.
_OPTIONS = (
    "--grace=1s",
    "--resync=15s",
    "--backup-retention=30s",
    "--breaker-max-deletes=1000000",
    "--breaker-vanish-fraction=1",
    *(f"--breaker-{name}-window=15s" for name in ("delete", "vanish", "return")),
)


def operator(number):
    """What an uninstall removes, and what it leaves. No name is ever used again."""
    name = f"operator-{number}"
    shipped = build.role(f"{name}-metrics", labels=build.MANAGED)
    csv = build.csv(f"{name}.v1.0.0", account=name)
    removed = [build.deployment(name, name), build.install_plan(f"{name}.v1.0.0", [shipped]), csv]
    return removed, [shipped, *build.grant(name)]


@pytest.mark.soak
@pytest.mark.controllers
@pytest.mark.timeout(SECONDS + 300)
def test_memory_stays_flat_while_operators_come_and_go(cluster, cli, capfd):
    cluster.load(build.base())
    # Without Kubernetes' collector, everything that the worker deletes would stay in Terminating.
    cluster.start_controllers()
    cli.forks = False
    before = cluster.names()
    worker = cli.worker(*_OPTIONS, env={"OLM_GC_LEASE_DURATION": "15s"}).leading()
    process, installed, samples = psutil.Process(worker.process.pid), deque(), []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        installed.append(operator(len(samples)))
        cluster.add(*installed[-1][0], *installed[-1][1])
        if len(installed) > _INSTALLED:
            cluster.remove(*installed.popleft()[0])
        samples.append((process.memory_info().rss / 2**20, process.num_fds()))
        time.sleep(_PACE)

    staying = before | build.names(obj for _, left in installed for obj in left)
    worker.until(lambda: cluster.names() == staying)
    size = len(samples) // 4
    quarters = [samples[index * size : (index + 1) * size] for index in range(4)]
    memory, files = ([median(sample[column] for sample in part) for part in quarters] for column in (0, 1))
    # pytest-xdist passes on only a worker's stderr.
    with capfd.disabled():
        print(
            f"\nchurn: {len(samples)} installs and {worker.metric('reaped_total'):.0f} objects reaped "
            f"in {SECONDS:.0f} s; by quarter, MiB {' '.join(f'{size:.1f}' for size in memory)}, "
            f"open files {' '.join(f'{file:.0f}' for file in files)}",
            file=sys.stderr,
        )
    # The first quarter is warm-up.
    assert memory[3] - memory[1] < _MOST_GROWTH_MIB
    assert files[3] - files[1] < 10
    worker.until(lambda: worker.metric("tracked_objects") == len(installed))
    assert worker.metric("reaped_total") == 4 * (len(samples) - len(installed))
    assert worker.stop() == 0
