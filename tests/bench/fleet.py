"""Forty contexts against the slowest one alone. One server stands for all, behind a proxy that delays."""

import json
import time

from tests.bench import measure
from tests.support import build
from tests.support.process import OLM_GC
from tests.support.proxy import Proxy

CONTEXTS = 40
ROUNDS = 2
# Seconds that each request to the slowest cluster, and to the others, waits.
SLOWEST, USUAL = 1.0, 0.2
COMMANDS = (["status"], ["sweep", "--dry-run"])


def _kubeconfig(bench, servers):
    config = json.loads(bench.cluster.kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["name"]
    config["clusters"] = [
        {"name": name, "cluster": cluster | {"server": url}} for name, url in servers.items()
    ]
    config["contexts"] = [{"name": name, "context": {"cluster": name, "user": user}} for name in servers]
    path = bench.folder / "fleet"
    path.write_text(json.dumps(config))
    return path


def fleet(bench):
    bench.cluster.load([*build.base(), *build.grant("gone")])
    bench.cli.worker("--dry-run").leading()
    slow, usual = (Proxy(bench.cluster.plane, bench.folder) for _ in range(2))
    slow.on(lambda _: time.sleep(SLOWEST))
    usual.on(lambda _: time.sleep(USUAL))
    servers = {f"c{number}": usual.url for number in range(1, CONTEXTS)} | {"slowest": slow.url}
    kubeconfig = _kubeconfig(bench, servers)
    try:
        for words in COMMANDS:
            command = [OLM_GC, *words, "-o", "json", f"--kubeconfig={kubeconfig}"]
            flags = ("--context=slowest", "--all-contexts")
            turns = [[measure.run([*command, flag], bench.env) for flag in flags] for _ in range(ROUNDS)]
            one, every = zip(*turns, strict=True)
            assert all(len(json.loads(run.output)["clusters"]) == CONTEXTS for run in every)
            work = f"{' '.join(words)} on {CONTEXTS} contexts, against the slowest"
            bench.results.compare(work, measure.seconds(every), measure.seconds(one), 1.5)
    finally:
        slow.close()
        usual.close()
