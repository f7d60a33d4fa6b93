"""The Jobs with which OLM v0 unpacks a bundle into a ConfigMap."""

import re

from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.objects import Ref, is_label_value
from olm_gc.model.olm import Bundle
from olm_gc.model.workloads import Job, image_name

_UNPACK_REF = "operatorframework.io/bundle-unpack-ref"
_DIGEST = re.compile(r"[0-9a-f]{63}")


def _target(job: Job) -> Ref | None:
    """Its ConfigMap. Older OLM set no label, and named both after the digest of the bundle's image."""
    by_name = _DIGEST.fullmatch(job.name) and (
        job.bundle_image or any(owner.name == job.name for owner in job.references)
    )
    name = job.labels.get(_UNPACK_REF) or (job.name if by_name else None)
    return Ref(kinds.CONFIG_MAP.name, job.namespace, name) if name else None


@indexed
def failed(evidence: Evidence) -> dict[Ref, list[Job]]:
    """By ConfigMap, where all its Jobs have failed. OLM can be set to try again with another Job."""
    scopes = bundles.catalog_scopes(evidence)
    for scope in scopes:
        evidence.require(kinds.JOB, scope=scope)
    namespaces = {scope.namespace for scope in scopes}
    jobs = (job for job in evidence.partial_list(kinds.JOB) if job.namespace in namespaces)
    by_target = grouped((target, job) for job in jobs if (target := _target(job)))
    return {target: jobs for target, jobs in by_target.items() if all(job.failed for job in jobs)}


def bundle_in(target: Ref, evidence: Evidence) -> Bundle | None:
    named = evidence.partial_by_name(kinds.BUNDLE, target.name)
    return next((bundle for bundle in named if bundle.namespace == target.namespace), None)


def package_of(image: str, evidence: Evidence) -> str | None:
    """A guess, since only the bundle's content names its package."""
    name = image_name(image).removesuffix("-bundle")
    spellings = (name, name.removesuffix("-operator"), f"{name}-operator")
    known = (package for package in spellings if package in packages(evidence).known)
    return next(known, name if is_label_value(name) else None)
