"""What an operator made itself, with none of OLM's marks."""

from olm_gc.judge import risk
from olm_gc.judge.guards import GUARDS
from olm_gc.judge.guards.definitions import has_instances
from olm_gc.judge.inventory import remains
from olm_gc.judge.inventory.advice import uninstall_command
from olm_gc.judge.inventory.finder import finder
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate, Entry
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.whose import made, related
from olm_gc.model import kinds
from olm_gc.model.findings import Advice, Reason, Verdict
from olm_gc.model.objects import Obj


def _while_installed(candidate: Candidate) -> Advice:
    return Advice(f"{uninstall_command(candidate)} removes the operator, and then this unless it is in use.")


def _has_lead(obj: Obj, evidence: Evidence) -> bool:
    return made.has_lead(obj, evidence) or related.has_lead(obj, evidence)


@finder(made.KINDS, _has_lead, *made.READS, related.READS)
def operator_made(candidate: Candidate) -> Entry | None:
    obj, evidence = candidate.obj, candidate.evidence
    whose = None if obj.terminating else related.made_by(obj, evidence)
    if whose is None:
        return None
    installed = not packages(evidence).is_uninstalled(whose.package)
    if installed and not evidence.request.of_installed:
        return None
    candidate.made = whose
    state = "" if installed else ", which is uninstalled,"
    clause = f"the operator of package {whose.package}{state} {'' if whose.proven else 'likely '}made it"
    advise = remains.crd_advice if candidate.kind == kinds.CRD else remains.purge_takes_it
    return Entry(
        Verdict.REMAINS,
        Reason.OPERATOR_MADE,
        clause,
        risk.assess(obj, evidence),
        _while_installed if installed else advise,
        despite=GUARDS[candidate.kind] if installed else [has_instances],
    )
