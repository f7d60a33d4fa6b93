"""The names under which each package's operator writes objects, and since when."""

from collections.abc import Iterator
from datetime import datetime

from olm_gc.judge import marks, writers
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.ledger import Program, Programs
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Bundle
from olm_gc.model.workloads import Workload


def _declared(evidence: Evidence) -> Iterator[tuple[str, tuple[str, ...]]]:
    index = packages(evidence)
    for package, program in evidence.cluster.ledger.programs.items():
        yield package, program.names
    for csv in evidence.partial_list(kinds.CSV):
        yield index.main(csv.name), tuple(csv.programs)
    for bundle in evidence.partial_list(kinds.BUNDLE):
        if bundles.is_trusted(bundle, evidence):
            yield bundle.package, bundle.programs
    # OLM v1 keeps no CSV, but labels the Deployment that it made from one.
    for deployment in evidence.partial_list(kinds.DEPLOYMENT):
        for extension in evidence.partial_by_name(
            kinds.EXTENSION, deployment.labels.get(marks.EXTENSION_NAME) or ""
        ):
            if extension.package and deployment.spec:
                yield extension.package, deployment.spec.pod_programs


@indexed
def _packages_running(evidence: Evidence) -> dict[str, list[str]]:
    """By program."""
    return grouped(sorted({(name, package) for package, names in _declared(evidence) for name in names}))


def _traces(evidence: Evidence) -> Iterator[tuple[str, Obj]]:
    index = packages(evidence)
    for crd in evidence.partial_list(kinds.CRD):
        # OLM also labels a CRD that it finds in place, which may be far older.
        if writers.is_olms_work(crd):
            yield from ((package, crd) for package in marks.packages_in_labels(crd))
    for operator in evidence.partial_list(kinds.OPERATOR):
        yield marks.split_operator_name(operator.name)[0], operator
    for bundle in evidence.partial_list(kinds.BUNDLE):
        if bundles.is_trusted(bundle, evidence):
            yield bundle.package, bundle
    yield from ((package, install) for package in index.known for install in index.installs(package))


@indexed
def _first_traces(evidence: Evidence) -> dict[str, float]:
    times: list[tuple[str, float]] = [
        *((package, program.since) for package, program in evidence.cluster.ledger.programs.items()),
        *((package, at.timestamp()) for package, obj in _traces(evidence) if (at := _created(obj))),
    ]
    return {package: min(found) for package, found in grouped(times).items()}


def _created(obj: Obj) -> datetime | None:
    return obj.metadata.creation_timestamp


def is_no_older(obj: Obj, package: str, evidence: Evidence) -> bool:
    """Whether the object is known to be no older than the package's first trace."""
    created, first = _created(obj), _first_traces(evidence).get(package)
    return created is not None and first is not None and created.timestamp() >= first


def is_older(obj: Obj, package: str, evidence: Evidence) -> bool:
    """Whether it is known to be."""
    created, first = _created(obj), _first_traces(evidence).get(package)
    return created is not None and first is not None and created.timestamp() < first


@indexed
def _running(evidence: Evidence) -> dict[str, list[Workload]]:
    """By program. Pods are read only when needed, so only those read so far count."""
    evidence.require(*kinds.TOP_LEVEL)
    workloads = evidence.partial_list_or_raise(*kinds.WORKLOADS)
    return grouped((name, found) for found in workloads if found.spec for name in found.spec.pod_aliases)


def package_named(name: str, evidence: Evidence, *, or_itself: bool = False) -> str | None:
    """The one package whose program has this name, or with `or_itself` which has it itself.

    A name that is generic, or that another package or a running workload has too, identifies nothing.
    """
    if writers.is_generic(name):
        return None
    index = packages(evidence)
    found = {*_packages_running(evidence).get(name, ()), *({name} & index.known if or_itself else ())}
    if len(found) != 1:
        return None
    package = found.pop()
    if any(bundle.package != package for bundle in _bundles_running(evidence).get(name, ())):
        return None
    return None if _runs_elsewhere(name, package, evidence) else package


def _runs_elsewhere(program: str, package: str, evidence: Evidence) -> bool:
    """Whether a workload that is not the install's has this program, even one that is scaled to zero."""
    running = _running(evidence)
    # Another copy of the operator has the same image, and either no command or the same one.
    copies = (
        workload
        for image in _images(evidence).get(package, ())
        for workload in running.get(image, ())
        if workload.spec and not {image, program}.isdisjoint(workload.spec.pod_programs)
    )
    namesakes = () if writers.is_generic(program) else running.get(program, ())
    own = {marks.install_namespace(install) for install in packages(evidence).installs(package)}
    return any(
        workload.namespace not in own or _is_deployed_by_tool(workload, evidence)
        for workload in (*namesakes, *copies)
    )


def _is_deployed_by_tool(workload: Workload, evidence: Evidence) -> bool:
    if workload.references or marks.is_managed(workload) or marks.EXTENSION_NAME in workload.labels:
        return False
    return manager_of(workload, evidence, Who.TOOL) is not None


def may_write_as(package: str, field_manager: str, evidence: Evidence) -> bool:
    """Whether that can be the package's operator, and neither another client nor another copy of it."""
    if field_manager in writers.SCAFFOLDED:
        return not _runs_elsewhere(field_manager, package, evidence)
    return package_named(field_manager, evidence, or_itself=True) == package


def is_named_after(image: str, package: str) -> bool:
    return (package in image or image in package) and not writers.is_generic(image)


@indexed
def _images(evidence: Evidence) -> dict[str, list[str]]:
    """By package, those of its images that are named after it. Others may be sidecars that many run."""
    index = packages(evidence)
    declared = (
        *((index.main(csv.name), csv.aliases) for csv in evidence.partial_list(kinds.CSV)),
        *((bundle.package, bundle.aliases) for bundle in evidence.partial_list(kinds.BUNDLE)),
    )
    return grouped(
        (package, name) for package, names in declared for name in names if is_named_after(name, package)
    )


@indexed
def _bundles_running(evidence: Evidence) -> dict[str, list[Bundle]]:
    """By program. A bundle that is not trusted names no program, but can show that a name is shared."""
    return grouped(
        (name, bundle) for bundle in evidence.partial_list_or_raise(kinds.BUNDLE) for name in bundle.programs
    )


def to_remember(evidence: Evidence) -> Programs:
    """The programs of the installed packages, with those that the ledger has already."""
    index, first = packages(evidence), _first_traces(evidence)
    wanted = {*evidence.cluster.ledger.programs, *filter(index.installs, index.known)} & first.keys()
    names = grouped(
        (package, name) for name, found in _packages_running(evidence).items() for package in found
    )
    distinct = {
        package: [name for name in names.get(package, ()) if not writers.is_generic(name)]
        for package in wanted
    }
    return {
        package: Program(tuple(found), first[package]) for package, found in sorted(distinct.items()) if found
    }
