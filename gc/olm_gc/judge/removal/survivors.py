"""The workloads that outlive an uninstall, and what they need of all that it removes."""

from collections.abc import Iterator

from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal.plan import Removal
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.objects import Ref
from olm_gc.model.workloads import Workload

_USED_BY_PODS = {kind.name for kind in (kinds.SERVICE_ACCOUNT, kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM)}
_WORKLOADS = {(kind.group, kind.name) for kind in kinds.WORKLOADS}


def scopes(removal: Removal) -> set[Scope]:
    """Where to read Pods and Jobs. A Pod can use only what is in its own namespace."""
    return {Scope(obj.namespace) for obj in removal.objects if obj.kind in _USED_BY_PODS}


def workloads(removal: Removal, evidence: Evidence) -> Iterator[Workload]:
    """A workload stands for the Pods and Jobs that it made."""
    for scope in scopes(removal):
        evidence.require(*kinds.NUMEROUS, scope=scope)
    gone = {obj.ref for obj in removal.objects}
    emptied = {ref.name for ref in gone if ref.kind == kinds.NAMESPACE.name}
    for found in (*evidence.all(*kinds.TOP_LEVEL), *evidence.so_far(*kinds.NUMEROUS)):
        made = any((owner.group, owner.kind) in _WORKLOADS for owner in found.references)
        if not (made or found.terminating or found.ref in gone or found.namespace in emptied):
            yield found


def needs(removal: Removal, evidence: Evidence) -> Iterator[tuple[Ref, Ref]]:
    """Each (workload that stays, what it uses of all that goes)."""
    gone = {obj.ref for obj in removal.objects}
    for workload in workloads(removal, evidence):
        yield from ((workload.ref, used) for used in workload.uses() if used in gone)
