"""What olm-gc needs, derived from what the judge declares. The chart's RBAC and `doctor` come from this."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from olm_gc.judge.needs import plan
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind
from olm_gc.model.policy import Policy

CLUSTER_IDENTITY = "kube-system"


class Where(StrEnum):
    CLUSTER = "cluster"
    STATE = "state namespace"
    CATALOGS = "catalog namespaces"


class Need(NamedTuple):
    kind: AnyKind
    verb: str
    purpose: str
    where: Where = Where.CLUSTER
    name: str = ""
    # Without it a report is still complete.
    optional: bool = False

    @property
    def in_state_namespace(self) -> bool:
        return self.where is Where.STATE


def _needs(among: Iterable[AnyKind], verbs: str, purpose: str, where: Where = Where.CLUSTER) -> list[Need]:
    return [
        Need(kind, verb, purpose, where, optional=kind.optional) for kind in among for verb in verbs.split()
    ]


def needs(policy: Policy, *, reap: bool) -> tuple[Need, ...]:
    """What it takes to report on the policy's kinds, and with `reap` to delete them too."""
    listed = [kind for kind in plan.every_kind(policy) if not (kind.view_of or kind.commands_only)]
    reaped = [kind for kind in policy.kinds if reap and kind in policy.reap_kinds]
    return (
        *_needs((kind for kind in listed if not kind.optional), "list", "judge"),
        *_needs(
            (kind for kind in listed if kind.optional), "list", "find catalogs, remains and broken objects"
        ),
        Need(kinds.NAMESPACE, "get", "tell clusters apart", name=CLUSTER_IDENTITY),
        *_needs(plan.watched_kinds(policy.kinds), "watch", "run the worker"),
        *_needs((kinds.CONFIG_MAP,), "get list watch create update delete", "keep state", Where.STATE),
        *_needs((kinds.LEASE,), "get create update", "elect a leader", Where.STATE),
        *_needs((kinds.EVENT,), "create patch", "record Events", Where.STATE),
        *_needs(reaped, "delete", "delete orphans"),
    )


TO_REPORT = needs(Policy(), reap=False)
TO_REAP = needs(Policy(), reap=True)

# These two show more than olm-gc reads, so the chart grants them only by a value.
FOR_BUNDLES = Need(kinds.BUNDLE.served_as, "list", "read unpacked bundles", Where.CATALOGS, optional=True)
FOR_TOKENS = Need(kinds.TOKEN.served_as, "list", "see which accounts' tokens are in use", optional=True)
