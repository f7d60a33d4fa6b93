"""The cluster by package: what is installed, and how much each package left."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from olm_gc.judge import users
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import homes, packages
from olm_gc.judge.reads.candidate import in_namespaces
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Finding, Lookup, Verdict
from olm_gc.model.objects import Ref

_NEVER_UNUSED = ("default", "kube-system", "operators", "openshift-operators")


class Operator(NamedTuple):
    package: str
    installed: bool
    namespaces: list[str]
    csvs: list[str]
    counts: Counter[Verdict]
    # The admin's own namespaces and OperatorGroups, in which nothing runs any more.
    unused: list[Ref]


def _vacated(evidence: Evidence) -> list[str]:
    """The namespaces that had an operator, and have none now."""
    occupied = {obj.namespace for kind in kinds.INSTALLS for obj in evidence.all(kind)}
    occupied.update(each.spec.namespace or "" for each in evidence.seen(kinds.EXTENSION) if each.spec)
    return [name for name in homes(evidence) if name not in occupied and name not in _NEVER_UNUSED]


def lookups(evidence: Evidence) -> Iterator[Lookup]:
    with suppress(UncheckedError):
        for scope in in_namespaces(_vacated(evidence)):
            yield (kinds.NAMESPACE,), EVERYWHERE
            yield kinds.WORKLOADS, scope
    if evidence.request.selection.operators:
        # A package may have no trace but its bundle.
        yield from (((kinds.BUNDLE,), scope) for scope in bundles.catalog_scopes(evidence))


def _unused(evidence: Evidence) -> dict[str, list[Ref]]:
    """By namespace."""
    with suppress(UncheckedError):
        vacated = set(_vacated(evidence))
        found = [
            (each.namespace, each.ref)
            for each in evidence.seen(kinds.OPERATOR_GROUP)
            if each.namespace in vacated
        ]
        for each in (each for each in evidence.seen(kinds.NAMESPACE) if each.name in vacated):
            read = all(evidence.cluster.listing(kind).covers(Scope(each.name)) for kind in kinds.WORKLOADS)
            if read and each.name not in users.by_namespace(evidence):
                found.append((each.name, each.ref))
        return grouped(found)
    return {}


def operators(evidence: Evidence, findings: Sequence[Finding]) -> list[Operator]:
    """Uninstalled packages first. Raises if it cannot be told which are installed."""
    index, unused = packages(evidence), _unused(evidence)
    by_package = grouped((each.package, each) for each in findings if each.package)
    namespaces = grouped((package, name) for name, found in homes(evidence).items() for package in found)
    listed = []
    for package in index.known.union(by_package):
        own, installs = by_package.get(package, ()), index.installs(package)
        named = [owner for each in own for owner in each.owners if owner.kind == kinds.CSV]
        named = [
            owner for owner in named if index.main(owner.name) == package or not index.records(owner.name)
        ]
        # A bundle does not say in which namespace it ran.
        labelled = (c.owner for each in own for c in each.claims if c.owner in named and not c.package)
        places = sorted({*namespaces.get(package, ()), *(owner.namespace for owner in labelled)} - {""})
        csvs = {each.name for each in installs if each.kind == kinds.CSV.name}
        if not installs:
            csvs = {*index.csvs_of(package), *(owner.name for owner in named)}
        idle = [] if installs else [ref for place in places for ref in unused.get(place, ())]
        listed.append(
            Operator(package, bool(installs), places, sorted(csvs), Counter(e.verdict for e in own), idle)
        )
    return sorted(listed, key=lambda each: (each.installed, each.package))
