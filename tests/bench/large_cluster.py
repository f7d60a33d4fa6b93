"""The large cluster: 250 namespaces and 200 operators, 20 of them gone and 20 copied everywhere."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

from olm_gc.demo import loader
from tests.support import build

NAMESPACES, OPERATORS, GRANTS, RULES = 250, 200, 15, 12
ORPHANS = OPERATORS // 10 * GRANTS * 3
_WORDS = ("the", "operator", "manages", "backup", "cluster", "replica", "storage", "upgrade", "for", "and")


def _csv(name, namespace, size, **fields):
    """Prose, since one repeated letter would compress to nothing."""
    csv = build.csv(name, namespace, account=f"{name.partition('.')[0]}-0", **fields)
    prose = " ".join(random.Random(name).choices(_WORDS, k=size // 4))
    csv["spec"]["description"] = prose[: size - len(json.dumps(csv))]
    return csv


def is_gone(number):
    return number % 10 == 0


def grants(number, scale=1):
    namespace = f"ns-{number % (NAMESPACES * scale)}"
    for index in range(GRANTS):
        rules = [
            {
                "apiGroups": [f"g{rule}.op{number}.example.com"],
                "resources": [f"things{index}", f"things{index}/status"],
                "verbs": ["get", "list", "watch", "update"],
            }
            for rule in range(RULES)
        ]
        yield from build.grant(f"op{number}-{index}", f"op{number}.v1.0.0", namespace, rules)


def orphans():
    return [grant for number in filter(is_gone, range(OPERATORS)) for grant in grants(number)]


def objects(scale=1):
    """At a larger scale there are more namespaces and operators, and still 20 copies in each namespace."""
    namespaces = [f"ns-{number}" for number in range(NAMESPACES * scale)]
    yield from (*build.olm_v0(), *map(build.namespace, namespaces))
    for number in range(OPERATORS * scale):
        name, home = f"op{number}.v1.0.0", namespaces[number]
        yield from grants(number, scale)
        if not is_gone(number):
            yield _csv(name, home, 30_000)
        if number % 10 == 1 and number < OPERATORS:
            copy = _csv(name, home, 10_000, labels={"olm.copiedFrom": home}, status={"reason": "Copied"})
            for namespace in (namespace for namespace in namespaces if namespace != home):
                yield copy | {"metadata": copy["metadata"] | {"namespace": namespace}}


def create(plane, items):
    first = [obj for obj in items if obj["kind"] in ("CustomResourceDefinition", "Namespace")]
    rest = [obj for obj in items if obj["kind"] not in ("CustomResourceDefinition", "Namespace")]
    loader.load(plane.client(), first)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: loader.load(plane.client(), rest[part::4]), range(4)))
