"""What 300 unpacked bundles, each with 2 MB of CRD schemas, add to a dry sweep and to the worker."""

import json
import random
import re
import textwrap
import time

import yaml

from tests.bench import measure
from tests.bench.workers import DEFAULT_LEASE
from tests.support import build, cases
from tests.support.process import OLM_GC

BUNDLES, CRDS, SCHEMA_BYTES = 300, 8, 2_000_000
CATALOG = "olm"
ROUNDS = 3
# Each takes twenty seconds.
KUBECTL_ROUNDS = 2
_NOUNS = re.findall(
    r"\w+",
    "affinity backup bucket certificate claim container endpoint image key label limit metric mount node "
    "policy port probe replica resource retention route schedule secret selector service shard volume",
)
_PROSE = re.findall(r"\w+", "is the a of to that when must be set used by default if not for each which and")


def _property(pick):
    """One field, with its sub-fields, as controller-gen writes them."""

    def field(depth):
        words = (pick.choice(_NOUNS if pick.random() < 0.3 else _PROSE) for _ in range(pick.randint(5, 40)))
        schema = {"description": " ".join(words).capitalize() + "."}
        if depth and pick.random() < 0.6:
            names = (
                a + b.title() for a, b in zip(pick.sample(_NOUNS, 4), pick.sample(_NOUNS, 4), strict=True)
            )
            return schema | {"type": "object", "properties": {name: field(depth - 1) for name in names}}
        return schema | {"type": pick.choice(["string", "integer", "boolean"])}

    return textwrap.indent(yaml.dump(field(3), Dumper=yaml.CSafeDumper), " " * 12)


def _crd(package, number, pool, pick):
    """Real schemas repeat large parts, such as a Pod's template, so each draws on a few of the pool's."""
    crd = build.crd(f"Thing{number}", f"{package}.example.com")
    del crd["spec"]["versions"]
    crd["metadata"] = {"name": crd["metadata"]["name"]}
    head = "  versions:\n  - name: v1\n    schema:\n      openAPIV3Schema:\n        properties:\n"
    parts, size, own = [yaml.safe_dump(crd), head], 0, pick.sample(pool, 25)
    while size < SCHEMA_BYTES / CRDS:
        parts.append(f"          {pick.choice(_NOUNS)}{len(parts)}:\n{pick.choice(own)}")
        size += len(parts[-1])
    return "".join(parts)


def _shipped(package):
    return build.role(f"{package}-metrics-reader", labels=build.MANAGED)


def _bundle(package, catalog, pool):
    pick = random.Random(package)
    shipped = [_shipped(package), *(_crd(package, number, pool, pick) for number in range(CRDS))]
    return build.bundle(package, shipped, namespace=CATALOG, ownerReferences=[build.reference(catalog)])


def _sweeps(bench):
    runs = [measure.run([OLM_GC, "sweep", "--dry-run", "-o", "json"], bench.env) for _ in range(ROUNDS + 1)]
    return runs[1:], json.loads(runs[-1].output)


def _catalog_reads(requests):
    time.sleep(0.5)
    targets = (request.get("objectRef", {}) for request in requests())
    return sum(
        (target.get("resource"), target.get("namespace")) == ("configmaps", CATALOG) for target in targets
    )


def bundles(bench):
    cluster, show = bench.cluster, bench.results.show
    packages = [f"package{number}" for number in range(BUNDLES)]
    catalog, left = (
        build.obj(build.V0, "CatalogSource", "catalog", CATALOG),
        list(map(_shipped, packages[:30])),
    )
    cluster.load([*build.base(CATALOG), catalog, *left])
    without, _ = _sweeps(bench)
    cluster.remove(*left)
    pool = [_property(random.Random(number)) for number in range(400)]
    for package in packages:
        cluster.add(_bundle(package, catalog, pool))

    requests = cluster.audit()
    measure.run([OLM_GC, "sweep", "--dry-run"], bench.env)
    show("bundles that no object could need, requests", _catalog_reads(requests), 0, "")

    cluster.client.close()
    cluster.add(*left)
    ours, report = _sweeps(bench)
    assert cases.orphans(report) == build.names(left)
    command = ["bash", "-c", f"kubectl get configmaps -n {CATALOG} -o json > /dev/null"]
    theirs = [measure.run(command, bench.env) for _ in range(KUBECTL_ROUNDS)]
    times = [measure.spread(measure.seconds(runs)) for runs in (ours, without, theirs)]
    detail = "{} with them, {} without; kubectl takes {}".format(*times)
    ours, without, theirs = map(measure.median, (ours, without, theirs))
    show("bundles, time added", (ours.seconds - without.seconds) / theirs.seconds, 2, "x", detail)
    show("bundles, memory added", ours.mebibytes - without.mebibytes, 30, " MiB")

    worker = bench.cli.worker("--dry-run", "--resync=5s", env=DEFAULT_LEASE).leading()
    worker.until(lambda: worker.events("pass done"))
    requests, passes = cluster.audit(), len(worker.events("pass done"))
    worker.until(lambda: len(worker.events("pass done")) >= passes + 2)
    later = _catalog_reads(requests) / (len(worker.events("pass done")) - passes)
    show("bundles, the worker's requests in each later pass", later, 1, "", "one list of their metadata")
    worker.stop()
