"""Remembering olm-gc/keep, which OLM erases when an install or an upgrade writes an object again.

Kubernetes does not record who removed a label. But OLM writes only for an InstallPlan, and sets labels and
annotations of its own. So the mark is forgotten if nothing else changed when it was removed, and remembered
otherwise.
"""

import hashlib
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from olm_gc.judge import marks
from olm_gc.judge.managers import is_released
from olm_gc.judge.packages import plans
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind
from olm_gc.model.ledger import Entries, Entry
from olm_gc.model.objects import Obj

KINDS: tuple[AnyKind, ...] = (*kinds.COLLECTED, kinds.CRD)
_CANNOT_TELL = ""


def learn(entries: Entries, evidence: Evidence) -> Entries:
    """The entries to add or replace."""
    namespaces = {csv.namespace for csv in evidence.partial_list(kinds.CSV)}
    learned: Entries = {}
    for obj in (obj for kind in KINDS for obj in evidence.partial_list(kind)):
        entry = entries.get(obj.uid)
        before = entry.keep if entry else None
        if marks.is_marked_to_keep(obj):
            after = _digest(obj, evidence) if before is not None or _olm_may_write(obj, namespaces) else None
        elif before is None or is_released(obj) or (before and before == _digest(obj, evidence)):
            after = None
        else:
            after = _CANNOT_TELL
        if after != before:
            learned[obj.uid] = replace(entry or Entry(obj.kind), keep=after)
    return learned


def _olm_may_write(obj: Obj, csv_namespaces: Collection[str]) -> bool:
    """Leaves out tenants' namespaces, so that a tenant cannot grow the ledger."""
    return not obj.namespace or (obj.namespace in csv_namespaces and marks.is_managed(obj))


def _digest(obj: Obj, evidence: Evidence) -> str:
    """Of its other labels and annotations, and of the InstallPlans that list it."""
    try:
        listing = [listed.plan for listed in plans.steps(evidence).get(obj.ref, ())]
    except UncheckedError:
        return _CANNOT_TELL
    if not all(plan.finished for plan in listing):
        return _CANNOT_TELL
    others = [
        sorted((key, value or "") for key, value in place.items() if key != marks.KEEP)
        for place in (obj.labels, obj.annotations)
    ]
    return hashlib.sha256(msgspec.json.encode([others, sorted(plan.uid for plan in listing)])).hexdigest()[
        :16
    ]
