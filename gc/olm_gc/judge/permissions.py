"""The one statement of what olm-gc needs. `doctor`, the metrics and the chart are held to it."""

from typing import NamedTuple

from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind

CLUSTER_IDENTITY = "kube-system"


class Need(NamedTuple):
    kind: AnyKind
    verb: str
    purpose: str
    in_state_namespace: bool = False
    name: str = ""


def _needs(among: tuple[AnyKind, ...], verbs: str, purpose: str, *, state: bool = False) -> list[Need]:
    return [Need(kind, verb, purpose, state) for kind in among for verb in verbs.split()]


TO_REPORT = (
    *_needs(kinds.JUDGED, "list", "judge"),
    Need(kinds.NAMESPACE, "get", "tell clusters apart", name=CLUSTER_IDENTITY),
    *_needs(kinds.WATCHED, "watch", "run the worker"),
    *_needs((kinds.CONFIG_MAP,), "get list watch create update delete", "keep state", state=True),
    *_needs((kinds.LEASE,), "get create update", "elect a leader", state=True),
    *_needs((kinds.EVENT,), "create patch", "record Events", state=True),
)
TO_REAP = (*TO_REPORT, *_needs(kinds.COLLECTED, "delete", "delete orphans"))
