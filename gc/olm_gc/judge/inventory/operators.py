"""The cluster by package: what is installed, and how much each package left."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from olm_gc.judge import marks
from olm_gc.judge.inventory import vacancies
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import in_namespaces
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Problem
from olm_gc.model.findings import Finding, Lookup, Verdict
from olm_gc.model.objects import Obj, Ref

# OLM installs this CSV of its own without a Subscription.
_PACKAGE_SERVER = "packageserver"


class Operator(NamedTuple):
    package: str
    installed: bool
    namespaces: list[str]
    csvs: list[str]
    counts: Counter[Verdict]
    # The admin's own namespaces and OperatorGroups, in which nothing runs any more.
    unused: list[Ref]
    # A CSV runs, but no Subscription or ClusterExtension installs the package, so nothing upgrades it.
    abandoned: bool = False


def lookups(evidence: Evidence) -> Iterator[Lookup]:
    yield (kinds.NAMESPACE,), EVERYWHERE
    with suppress(UncheckedError):
        for scope in in_namespaces(vacancies.vacated(evidence)):
            yield (*kinds.WORKLOADS, kinds.CLAIM), scope
    if evidence.searches_all_kinds:
        yield (kinds.ALL_OTHER_KINDS,), EVERYWHERE
    if evidence.request.selection.operators:
        # A package may have no trace but its bundle.
        yield from (((kinds.BUNDLE,), scope) for scope in bundles.catalog_scopes(evidence))


def _installed_by_extensions(evidence: Evidence) -> list[Obj]:
    among = (*kinds.COLLECTED, *kinds.REVISIONS, kinds.CRD, kinds.SERVICE, kinds.DEPLOYMENT)
    return [
        obj for kind in among for obj in evidence.partial_list(kind) if marks.EXTENSION_NAME in obj.labels
    ]


def _cannot_tell(evidence: Evidence, listed: Sequence[Operator]) -> dict[Problem, set[str]]:
    """The packages that only look uninstalled, since a dump may have left out what installs them."""
    found: dict[Problem, set[str]] = {}
    absent = {operator.package for operator in listed if not operator.installed}
    if (problem := evidence.cluster.listing(kinds.CSV).uncovered) and absent:
        found[problem] = absent
    if (problem := evidence.cluster.listing(kinds.EXTENSION).uncovered) and (
        marked := _installed_by_extensions(evidence)
    ):
        extensions = {obj.labels[marks.EXTENSION_NAME] or "" for obj in marked}
        named = {package for obj in marked for package in marks.packages_in_labels(obj)}
        found[problem] = absent & named.union(*map(packages(evidence).possible, extensions))
    return found


def operators(evidence: Evidence, findings: Sequence[Finding]) -> tuple[list[Operator], list[Problem]]:
    """Uninstalled packages first, and why any are left out. Raises if the installs could not be read."""
    listed = _every_operator(evidence, findings)
    doubts = _cannot_tell(evidence, listed)
    left_out = set[str]().union(*doubts.values())
    return [operator for operator in listed if operator.package not in left_out], list(doubts)


def _is_abandoned(package: str, evidence: Evidence) -> bool:
    index, subscriptions = packages(evidence), evidence.cluster.listing(kinds.SUBSCRIPTION)
    csvs = [obj for obj in index.installs(package) if obj.kind == kinds.CSV.name and not obj.terminating]
    # A dump may have left the Subscriptions out.
    if not csvs or package == _PACKAGE_SERVER or not subscriptions.served:
        return False
    names = {package}.union(*(index.possible(csv.name) for csv in csvs))
    return all(install.kind == kinds.CSV.name for name in names for install in index.installs(name))


def _every_operator(evidence: Evidence, findings: Sequence[Finding]) -> list[Operator]:
    index, unused = packages(evidence), vacancies.unused(evidence)
    by_package = grouped((finding.package, finding) for finding in findings if finding.package)
    namespaces = grouped(
        (package, name) for name, found in vacancies.places(evidence).items() for package in found
    )
    noted = (package for name in unused for package in vacancies.places(evidence)[name])
    listed = []
    for package in index.known.union(by_package, noted):
        own, installs = by_package.get(package, ()), index.installs(package)
        named = [owner for finding in own for owner in finding.owners if owner.kind == kinds.CSV]
        named = [
            owner for owner in named if index.main(owner.name) == package or not index.records(owner.name)
        ]
        # A bundle does not say in which namespace it ran.
        labelled = (c.owner for finding in own for c in finding.claims if c.owner in named and not c.package)
        places = sorted({*namespaces.get(package, ()), *(owner.namespace for owner in labelled)} - {""})
        csvs = {install.name for install in installs if install.kind == kinds.CSV.name}
        if not installs:
            csvs = {*index.csvs_of(package), *(owner.name for owner in named)}
        idle = [] if installs else [ref for place in places for ref in unused.get(place, ())]
        listed.append(
            Operator(
                package,
                bool(installs),
                places,
                sorted(csvs),
                Counter(finding.verdict for finding in own),
                idle,
                _is_abandoned(package, evidence),
            )
        )
    return sorted(listed, key=lambda operator: (operator.installed, operator.package))
