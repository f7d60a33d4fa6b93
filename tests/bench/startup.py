"""The commands that should answer at once."""

import sys

from tests.bench import measure
from tests.support.process import OLM_GC

ROUNDS = 15
BASELINE = [sys.executable, "-c", "import asyncio, json, ssl"]


def startup(bench):
    for flag in ("--version", "--help"):
        turns = [
            [measure.run(command, bench.env) for command in (BASELINE, [OLM_GC, flag])] for _ in range(ROUNDS)
        ]
        theirs, mine = map(measure.seconds, zip(*turns, strict=True))
        bench.results.compare(f"olm-gc {flag}", mine, theirs, 2)
