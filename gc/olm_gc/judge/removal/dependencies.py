"""Which installs require which, and the dependencies that OLM installed by itself."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from olm_gc.judge import services
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.model.objects import Obj
from olm_gc.model.olm import GENERATED_BY, Csv, Definition, Definitions
from olm_gc.model.requirements import api_key, crd_key, package_key


class Requirement(NamedTuple):
    by: Install
    # The package, CRD or API.
    what: str


def _keys(definitions: tuple[Definition, ...] | None, *, crds: bool) -> Iterator[str]:
    for definition in definitions or ():
        name = definition.name or ""
        if crds:
            yield crd_key(name)
        if definition.kind:
            yield api_key(name.partition(".")[2] if crds else definition.group or "", definition.kind)


def _definitions(csv: Csv) -> tuple[Definitions, Definitions]:
    """Of CRDs, and of aggregated APIs."""
    crds, apis = (
        (csv.spec.customresourcedefinitions, csv.spec.apiservicedefinitions) if csv.spec else (None, None)
    )
    return crds or Definitions(), apis or Definitions()


def _crd_keys(crd: Obj, evidence: Evidence) -> Iterator[str]:
    yield crd_key(crd.name)
    if whole := services.with_spec(crd, evidence):
        yield api_key(whole.group, whole.defined_kind)


def _provided(install: Install, evidence: Evidence) -> Iterator[str]:
    yield package_key(install.package)
    for crd in install.crds:
        yield from _crd_keys(crd, evidence)
    for csv in install.csvs:
        crds, apis = _definitions(csv)
        yield from csv.metadata.provides
        yield from _keys(crds.owned, crds=True)
        yield from _keys(apis.owned, crds=False)


def _required(csv: Csv) -> Iterator[str]:
    crds, apis = _definitions(csv)
    yield from csv.metadata.requires
    yield from _keys(crds.required, crds=True)
    yield from _keys(apis.required, crds=False)
    yield from (api_key(group or "", kind or "") for group, kind in csv.native_apis)


@indexed
def _requirements(evidence: Evidence) -> dict[Install, list[Requirement]]:
    """Requirements, grouped by the install that meets each."""
    everything = installs(evidence)
    providers = grouped((key, install) for install in everything for key in set(_provided(install, evidence)))
    found = []
    for install in everything:
        for key in sorted({key for csv in install.csvs for key in _required(csv)}, reverse=True):
            meeting = providers.get(key, [])
            # OLM resolves each namespace separately, so a provider in the same namespace is the one that
            # counts.
            beside = [provider for provider in meeting if provider.namespace == install.namespace]
            if install not in meeting:
                found += [(provider, Requirement(install, key)) for provider in beside or meeting]
    return grouped(found)


def requirements_on(
    install: Install, evidence: Evidence, leaving: Collection[Install] = ()
) -> list[Requirement]:
    """What the surviving installs require from this one."""
    return [needed for needed in _requirements(evidence).get(install, ()) if needed.by not in leaving]


def requiring(crd: Obj, evidence: Evidence) -> list[Install]:
    """The installs that require a CRD, whether or not OLM installed it."""
    keys = set(_crd_keys(crd, evidence))
    return [
        install
        for install in installs(evidence)
        if any(not keys.isdisjoint(_required(csv)) for csv in install.csvs)
    ]


def is_dependency(install: Install) -> bool:
    return bool(install.subscriptions) and all(
        GENERATED_BY in obj.annotations for obj in install.subscriptions
    )


def unrequired_dependencies(evidence: Evidence) -> set[str]:
    """The packages that OLM installed for another, and that nothing requires any more."""
    # An install that has no CSV yet does not say what it requires.
    unsettled = {
        install.namespace for install in installs(evidence) if install.subscriptions and not install.csvs
    }
    return {
        install.package
        for install in installs(evidence)
        if is_dependency(install)
        and install.namespace not in unsettled
        and not requirements_on(install, evidence)
    }


def freed_by(leaving: Collection[Install], evidence: Evidence) -> list[Install]:
    """The dependencies that only these installs require."""
    return [
        install
        for install in installs(evidence)
        if install not in leaving
        and is_dependency(install)
        and requirements_on(install, evidence)
        and not requirements_on(install, evidence, leaving)
    ]
