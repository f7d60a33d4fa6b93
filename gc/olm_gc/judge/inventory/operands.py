"""A package's custom resources, and what its operator made of the kinds that a plain purge never deletes."""

from collections.abc import Iterator
from contextlib import suppress

from olm_gc.judge import marks
from olm_gc.judge.guards.definitions import instances, sharers
from olm_gc.judge.impact.walk import foreign_finalizers, is_derived
from olm_gc.judge.inventory.advice import purge_command, uninstall_command
from olm_gc.judge.inventory.finder import listed_only, may_have_living_owner
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.rules import ownership, references
from olm_gc.judge.step_flags import FINALIZERS, NAMESPACES, OPERANDS
from olm_gc.judge.whose import made, related
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.findings import Attribution, Level, Reason, Risk
from olm_gc.model.objects import Obj
from olm_gc.model.stock import is_stock
from olm_gc.model.workloads import Workload


def resources_of(crd: Candidate) -> Iterator[Candidate]:
    """For a CRD that an uninstalled package left."""
    evidence, whose = crd.evidence, attribute(crd)
    with suppress(UncheckedError):
        if not whose or any(sharers(crd.obj, evidence)):
            return
        if manager_of(crd.obj, evidence, Who.PLATFORM, Who.TOOL):
            return
        for resource in (obj for obj in instances(crd.obj, evidence) if not obj.terminating):
            purge = purge_command(crd, OPERANDS, *([FINALIZERS] if foreign_finalizers(resource) else []))
            yield listed_only(
                Candidate(resource, evidence, crd=crd.obj),
                whose._replace(evidence=f"it is a resource of that package's CRD {crd.obj.name}"),
                Reason.RESOURCE_LEFT,
                f"package {whose.package} is uninstalled, and this resource keeps its CRD in place",
                f"It may hold data, so a plain purge keeps it. {purge} saves and deletes it.",
                Risk(Level.LOW, "it may hold data"),
            )


def _may_be_operand(obj: Obj) -> bool:
    kind = kinds.of(obj)
    if obj.terminating or is_derived(obj) or is_stock(obj):
        return False
    # The judge tells objects apart by their kind's name, so another group's Service is left out.
    return kind not in (*made.KINDS, kinds.NODE) and kind == kinds.BY_NAME.get(obj.kind, kind)


def _by_olms_labels(obj: Obj, evidence: Evidence) -> Attribution | None:
    """As on the operator's own Deployment, after its CSV was deleted with orphan propagation."""
    if not any(marks.labelled_owners(obj)) or obj.api_version.rpartition("/")[0] in kinds.OLM_VERSIONS:
        return None
    if references.is_collected_by_kubernetes(obj, evidence) or manager_of(obj, evidence):
        return None
    candidate = ownership.trace(obj, evidence, every_rule=True)
    whose = attribute(candidate) if candidate.installs and not may_have_living_owner(candidate) else None
    return whose if whose and packages(evidence).is_uninstalled(whose.package) else None


def operand(obj: Obj, evidence: Evidence) -> Candidate | None:
    if not _may_be_operand(obj):
        return None
    whose = related.made_by(obj, evidence) or _by_olms_labels(obj, evidence)
    if whose is None:
        return None
    installed = not packages(evidence).is_uninstalled(whose.package)
    if installed and not evidence.request.of_installed:
        return None
    # Its other owner may be the one that made it.
    if obj.references[1:] and not evidence.cluster.ledger.entry(obj).made_by:
        whose = whose._replace(proven=False)
    candidate = Candidate(obj, evidence, made=whose)
    state = "" if installed else ", which is uninstalled,"
    clause = f"package {whose.package}{state} {'' if whose.proven else 'likely '}created it"
    purge = purge_command(candidate, NAMESPACES if kinds.of(obj) == kinds.NAMESPACE else OPERANDS)
    step = f"A plain purge keeps it. {purge} deletes it, unless something still uses it."
    runs = isinstance(obj, Workload) and not (installed or obj.scaled_to_zero or obj.finished)
    return listed_only(
        candidate,
        whose,
        Reason.OPERAND_LEFT,
        clause,
        f"{uninstall_command(candidate)} shows whether it goes with the operator." if installed else step,
        Risk(Level.MEDIUM, "it runs with no operator to update it")
        if runs
        else Risk(Level.LOW, "it grants no rights"),
    )
