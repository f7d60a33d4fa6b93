"""A failed unpack Job, with the empty ConfigMap that it was to fill.

While they exist, every Subscription to that bundle fails with BundleUnpackFailed.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from olm_gc.judge.guards import dependents, installs, protection
from olm_gc.judge.impact.walk import Going, Step, Walk
from olm_gc.judge.inventory.advice import purge_command
from olm_gc.judge.inventory.finder import is_narrowed
from olm_gc.judge.managers import manager_of
from olm_gc.judge.packages import bundles, unpack_jobs
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate, Causes, Entry, Holder, Reads, guard
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Advice, Attribution, Level, Lookup, Reason, Risk, Verdict
from olm_gc.model.kind import commands_only
from olm_gc.model.objects import ConfigMap, Obj, Ref
from olm_gc.model.openshift import is_generated_for
from olm_gc.model.workloads import Job

# Only ever read by name. Without the right to, the Job is listed alone.
CONFIG_MAP = commands_only(kinds.CONFIG_MAP)
_SOURCE_IMAGE = "olm.sourceImage"


def _is_asked_for(evidence: Evidence) -> bool:
    request = evidence.request
    if not (request.inventory and evidence.searches_all_kinds):
        return False
    if request.only is None:
        return not is_narrowed(request)
    return any(approval.listed is Reason.UNPACK_FAILED for approval in request.only.values())


def lookups(evidence: Evidence) -> Iterator[Lookup]:
    if not _is_asked_for(evidence):
        return
    yield (kinds.CATALOG_SOURCE, kinds.OPERATOR), EVERYWHERE
    yield from (((kinds.JOB, kinds.BUNDLE), scope) for scope in bundles.catalog_scopes(evidence))
    with suppress(UncheckedError):
        for target in unpack_jobs.failed(evidence):
            yield (CONFIG_MAP,), Scope(target.namespace, target.name)


def _empty_config_map(target: Ref, evidence: Evidence) -> Obj | None:
    """A dump keeps no ConfigMap's data, but its bundle shows whether there was any."""
    with suppress(UncheckedError):
        evidence.require(kinds.BUNDLE, scope=Scope(target.namespace))
        config_map = evidence.get(CONFIG_MAP, target)
        has_data = isinstance(config_map, ConfigMap) and (config_map.data or config_map.binary_data)
        bundle = unpack_jobs.bundle_in(target, evidence)
        if not (has_data or (bundle and (bundle.csv or bundle.damage))):
            return config_map
    return None


def _own_lookups(candidate: Candidate) -> Iterator[Lookup]:
    obj = candidate.obj
    yield kinds.CHILD_WORKLOADS, Scope(obj.namespace)
    if candidate.kind == kinds.CONFIG_MAP:
        yield (CONFIG_MAP,), Scope(obj.namespace, obj.name)


@guard(Reason.IN_USE, Reads((), select=_own_lookups), *dependents.SEARCH)
def _takes_only_its_own(candidate: Candidate) -> Causes:
    """The Job takes its Pods along, and the ConfigMap the RBAC, with the account's generated Secrets."""
    obj, evidence = candidate.obj, candidate.evidence
    companions = {companion.uid for companion in dependents.companions(obj, evidence)}
    walk = Walk(dependents.scene_of(evidence))
    walk.take([Going(obj, Step.MADE, "")])
    for dependent in (going.obj for going in walk if going.parent):
        of_account = dependent.kind == kinds.SECRET.name and is_generated_for(obj.name, dependent.name)
        is_its_own = dependent.kind == "Pod" or dependent.uid in companions or of_account
        if not is_its_own or manager_of(dependent, evidence):
            yield Holder(dependent.ref), f"Kubernetes would delete {dependent.ref} with it"
    if evidence.request.search_all_kinds:
        evidence.require(kinds.ALL_OTHER_KINDS)


_GUARDS = (protection.protected, installs.purged_package_back, _takes_only_its_own)


def _advice(candidate: Candidate) -> Advice:
    whose = attribute(candidate)
    if whose and not packages(candidate.evidence).installs(whose.package):
        return Advice(f"{purge_command(candidate)} deletes it.")
    return Advice("Approve the deletion of the Job and its ConfigMap in a plan. OLM then tries again.")


def _whose(target: Ref, jobs: Sequence[Job], evidence: Evidence) -> Attribution | None:
    bundle = unpack_jobs.bundle_in(target, evidence)
    if bundle:
        return Attribution(bundle.package, True, "OLM annotated the ConfigMap with that package")
    noted = (obj.annotations.get(_SOURCE_IMAGE) for obj in evidence.partial_by_name(CONFIG_MAP, target.name))
    image = next(filter(None, (*(job.bundle_image for job in jobs), *noted)), None)
    package = unpack_jobs.package_of(image, evidence) if image else None
    return Attribution(package, False, "the bundle's image is named like that package") if package else None


def _candidates(target: Ref, jobs: Sequence[Job], evidence: Evidence) -> Iterator[Candidate]:
    whose, config_map = _whose(target, jobs, evidence), _empty_config_map(target, evidence)
    clauses: list[tuple[Obj, str]] = [(job, "OLM ran it to unpack a bundle, and it failed") for job in jobs]
    if config_map:
        clauses.append((config_map, "it is empty, since the Job that was to unpack a bundle into it failed"))
    risk = Risk(Level.MEDIUM, "every Subscription to that bundle fails with BundleUnpackFailed")
    for obj, clause in clauses:
        entry = Entry(Verdict.BROKEN, Reason.UNPACK_FAILED, clause, risk, _advice, guards=_GUARDS)
        # It is of no use to any package, so a purge takes it even where the package is only likely.
        purged_with = whose and whose._replace(proven=True)
        yield Candidate(
            obj, evidence, examined_with=(), entry=entry, made=purged_with, memo={attribute: whose}
        )


def examine(evidence: Evidence) -> list[Candidate]:
    only = evidence.request.only
    with suppress(UncheckedError):
        failed = unpack_jobs.failed(evidence) if _is_asked_for(evidence) else {}
        return [
            candidate
            for target, jobs in failed.items()
            for candidate in _candidates(target, jobs, evidence)
            if not candidate.obj.terminating and (only is None or candidate.obj.uid in only)
        ]
    return []
