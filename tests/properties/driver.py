"""The product's survey and judge, run in this process on a generated cluster."""

import asyncio
import json
import tempfile
from dataclasses import replace

import msgspec

from olm_gc.judge.verdicts import judge, judge_evidence
from olm_gc.model import kinds, ledger
from olm_gc.model.cluster import Listing, Problem, StoredState
from olm_gc.model.request import Request
from olm_gc.reports.schema import Entry
from olm_gc.sources.base import read_evidence
from olm_gc.sources.dump.source import DumpSource
from tests.support import build
from tests.support.cases import name_of

READS = ("discovery", "ledger", *(kind.plural for kind in kinds.JUDGED if not kind.informational))
_TENANTS_CATALOG = build.obj(build.V0, "CatalogSource", "own", "dev")


class Source:
    """Reads of `failing` fail. If `narrow`, only the scopes asked for come, as on a large cluster."""

    def __init__(self, world, failing=(), narrow=False):
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            file.write(
                json.dumps(
                    {
                        "apiVersion": "v1",
                        "kind": "List",
                        "items": [*world.objects, _TENANTS_CATALOG],
                    }
                )
            )
            file.flush()
            self._dump = DumpSource([file.name])
        self._installers = {
            uid: ledger.Entry("", tuple(ledger.InstallingCsv(*csv) for csv in csvs))
            for uid, csvs in world.ledger.items()
        }
        self._problems = {read: Problem(read, "injected") for read in failing}
        self._narrow = narrow

    async def begin(self):
        cluster, problem = await self._dump.begin(), self._problems.get("ledger")
        cluster.ledger = StoredState({} if problem else self._installers, problem=problem)
        cluster.groups = self._problems.get("discovery", cluster.groups)
        return cluster

    async def read(self, kind, scopes):
        if problem := self._problems.get(kind.plural):
            return Listing(problem=problem)
        listing = await self._dump.read(kind, scopes)
        if not self._narrow or scopes is None:
            return listing
        asked = replace(listing, scopes=frozenset(scopes))
        outside = {obj.uid for obj in asked.outside(listing.items)}
        return replace(asked, items=[obj for obj in listing.items if obj.uid not in outside])


def findings(world, request=None, nominees=None, afresh=False, **how):
    """The report's findings, in its order. `afresh` drops the indexes that reading built."""
    request = request or Request()
    evidence = asyncio.run(read_evidence(Source(world, **how), request, nominees=nominees))
    judged = judge(evidence.cluster, request) if afresh else judge_evidence(evidence)
    return [msgspec.to_builtins(Entry.of(finding)) for finding in judged]


def orphans(world, **how):
    """Each orphan's reason, by name."""
    return {
        name_of(entry): entry["reason"] for entry in findings(world, **how) if entry["verdict"] == "orphan"
    }
