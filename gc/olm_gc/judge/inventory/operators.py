"""The cluster by package: what is installed, and how much each package left."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from olm_gc.judge import marks, users
from olm_gc.judge.guards import protection
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import by_namespace, packages
from olm_gc.judge.reads.candidate import in_namespaces
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Problem, Scope
from olm_gc.model.findings import Finding, Lookup, Reason, Verdict
from olm_gc.model.objects import Obj, Ref, is_label_value

# Kubernetes and OpenShift put these into every namespace.
_STOCK_ACCOUNTS = ("default", "builder", "deployer", "pipeline")
# One of these shows that someone still uses the namespace.
_SIGNS_OF_USE = (kinds.SERVICE.name, "Ingress", "VolumeSnapshot")
_NEVER_UNUSED = ("default", "kube-system", "operators", "openshift-operators")


class Operator(NamedTuple):
    package: str
    installed: bool
    namespaces: list[str]
    csvs: list[str]
    counts: Counter[Verdict]
    # The admin's own namespaces and OperatorGroups, in which nothing runs any more.
    unused: list[Ref]
    # Those of the namespaces whose deletion is not advised, since something in them may be needed.
    doubtful: set[Ref]


@indexed
def _places(evidence: Evidence) -> dict[str, list[str]]:
    """By namespace, the packages that are or were installed there, by OLM's marks or a purge's note."""
    found = {(namespace, package) for namespace, known in by_namespace(evidence).items() for package in known}
    for obj in (*evidence.seen(kinds.NAMESPACE), *evidence.seen(kinds.OPERATOR_GROUP)):
        noted = (obj.annotations.get(marks.LEFT_BY) or "").split(",")
        found.update((obj.namespace or obj.name, package) for package in filter(is_label_value, noted))
    return grouped(sorted(found))


def _vacated(evidence: Evidence) -> list[str]:
    """The namespaces that had an operator, and have none now."""
    installs: list[Obj] = evidence.all(*kinds.INSTALLS)
    occupied = set(map(marks.install_namespace, installs))
    return [name for name in _places(evidence) if name not in occupied and name not in _NEVER_UNUSED]


def lookups(evidence: Evidence) -> Iterator[Lookup]:
    yield (kinds.NAMESPACE,), EVERYWHERE
    with suppress(UncheckedError):
        for scope in in_namespaces(_vacated(evidence)):
            yield (*kinds.WORKLOADS, kinds.CLAIM), scope
    # Advice needs this. It is one list for each kind, so a plain sweep of a live cluster does without.
    if evidence.request.search_all_kinds or evidence.request.of_installed or evidence.cluster.from_dump:
        yield (kinds.OTHERS,), EVERYWHERE
    if evidence.request.selection.operators:
        # A package may have no trace but its bundle.
        yield from (((kinds.BUNDLE,), scope) for scope in bundles.catalog_scopes(evidence))


@indexed
def _holding_something(evidence: Evidence) -> set[str]:
    """The namespaces in which a claim, a custom resource, a catalog or a kept object was seen."""
    data = (
        kinds.CLAIM,
        kinds.CATALOG_SOURCE,
        *(kind for kind in evidence.cluster.listings if kind not in kinds.JUDGED),
    )
    kept = (
        obj
        for kind in kinds.COLLECTED
        if kind.namespaced
        for obj in evidence.seen(kind)
        if protection.is_marked_to_keep(obj)
    )
    return {
        obj.namespace
        for obj in (*kept, *(obj for kind in data if kind != kinds.OTHERS for obj in evidence.seen(kind)))
    }


def _is_unused(obj: Obj, evidence: Evidence) -> bool:
    """Deleting it is advised, so it is held to the guards, and what could not be seen counts as a use."""
    with suppress(UncheckedError):
        if obj.terminating or protection.is_claimed(obj, evidence):
            return False
        if obj.kind == kinds.OPERATOR_GROUP.name:
            return True
        evidence.require(kinds.CLAIM, scope=Scope(obj.name))
        return obj.name not in _holding_something(evidence) and not any(
            users.workloads_in(obj.name, evidence)
        )
    return False


def _unused(evidence: Evidence) -> dict[str, list[Ref]]:
    """By namespace."""
    with suppress(UncheckedError):
        vacated = set(_vacated(evidence))
        placed = (
            (obj.namespace or obj.name, obj)
            for obj in (*evidence.seen(kinds.OPERATOR_GROUP), *evidence.seen(kinds.NAMESPACE))
        )
        return grouped(
            (name, obj.ref) for name, obj in placed if name in vacated and _is_unused(obj, evidence)
        )
    return {}


def _doubtful(unused: Collection[str], findings: Sequence[Finding], evidence: Evidence) -> set[str]:
    """The namespaces with something that stays or is someone else's. Without a search, that may be any."""
    if not unused:
        return set()
    try:
        evidence.require(kinds.OTHERS)
    except UncheckedError:
        return set(unused)
    spare = {
        finding.obj.ref
        for finding in findings
        if all(objection.reason is Reason.GRACE for objection in finding.objections)
    }
    listed = {finding.obj.ref for finding in findings}
    return {
        obj.namespace
        for listing in evidence.cluster.listings.values()
        for obj in listing.items
        if obj.namespace in unused and not obj.terminating and obj.ref not in spare
        if obj.ref in listed or _is_someones(obj)
    }


def _is_someones(obj: Obj) -> bool:
    if obj.kind == kinds.SERVICE_ACCOUNT.name:
        return obj.name not in _STOCK_ACCOUNTS
    return obj.kind in _SIGNS_OF_USE or kinds.is_custom(obj) or protection.is_marked_to_keep(obj)


def _installed_by_extensions(evidence: Evidence) -> list[Obj]:
    among = (*kinds.COLLECTED, *kinds.REVISIONS, kinds.CRD, kinds.SERVICE, kinds.DEPLOYMENT)
    return [obj for kind in among for obj in evidence.seen(kind) if marks.EXTENSION_NAME in obj.labels]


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


def _every_operator(evidence: Evidence, findings: Sequence[Finding]) -> list[Operator]:
    index, unused = packages(evidence), _unused(evidence)
    by_package = grouped((finding.package, finding) for finding in findings if finding.package)
    namespaces = grouped((package, name) for name, found in _places(evidence).items() for package in found)
    noted = (package for name in unused for package in _places(evidence)[name])
    doubtful = {Ref(kinds.NAMESPACE.name, "", name) for name in _doubtful(unused, findings, evidence)}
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
                doubtful.intersection(idle),
            )
        )
    return sorted(listed, key=lambda operator: (operator.installed, operator.package))
