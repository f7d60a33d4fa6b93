"""Checking advice against the guards: a delete command is printed only if olm-gc would allow it."""

from collections.abc import Collection, Sequence

from olm_gc.judge import marks
from olm_gc.judge.cases import Case
from olm_gc.judge.inventory import advice
from olm_gc.judge.reads.evidence import UncheckedError
from olm_gc.model.findings import STEPS, Advice, Objection, Reason, Verdict
from olm_gc.model.objects import Ref

_PURGED = (
    Reason.CRD_LEFT,
    Reason.OPERATOR_LEFT,
    Reason.SERVICE_LEFT,
    Reason.INSTALLER_LEFT,
    Reason.OPERATOR_MADE,
)


def advise(case: Case, objections: Sequence[Objection], listed: Collection[Ref]) -> Advice | None:
    """`listed` holds every object of the report."""
    candidate, entry = case.candidate, case.candidate.entry
    in_purge = bool(candidate.approval.package)
    if candidate.evidence.request.by_worker:
        return None
    if entry is None:
        return advice.about_workloads(candidate, objections) if in_purge else None
    if entry.reason in STEPS and marks.is_marked_to_keep(candidate.obj):
        return Advice(f"Kept because it is marked {marks.KEEP}.")
    try:
        given = entry.advise(candidate)
    except (advice.WithheldError, UncheckedError) as why:
        given = Advice(f"Keep it for now: {why}.")
    # For these the advice is to purge, and a purge overrules no guard.
    for_purge = entry.verdict is Verdict.BROKEN and bool(candidate.made) and not given.commands
    answered = set() if for_purge else case.answered
    against = [found for found in objections if found.reason is not Reason.GRACE and found not in answered]
    if given.destructive:
        gaps = [*candidate.problems, *case.unchecked.values()]
        clauses = [
            *(found.message for found in against),
            *(gap.message for gap in gaps if gap not in case.answered),
        ]
    elif for_purge or entry.verdict is Verdict.REMAINS:
        # A purge deletes a package's leftovers together, so outside a purge they do not block each other.
        together = {found for ref, found in case.holders.items() if ref in listed and not in_purge}
        clauses = [found.message for found in against if found not in together]
    else:
        clauses = []
    if not clauses or (given.answers_use and all(found.reason is Reason.IN_USE for found in against)):
        return given
    step = f"Kept because {clauses[0]}."
    if (for_purge or entry.reason in _PURGED) and not any(
        found.reason is Reason.PROTECTED for found in against
    ):
        step += f" When that is resolved, run {advice.purge_command(candidate)}."
    return Advice(step, instances=given.instances)
