"""The kinds of request that olm-gc makes, as the proxy sees them."""

from collections.abc import Callable
from typing import NamedTuple

_WRITES = ("create", "update")


class Target(NamedTuple):
    verb: str | None
    resource: str | None
    when: Callable = lambda request: True
    # No orphan may go while it fails.
    essential: bool = False
    # The server acts on the request before the fault strikes.
    carried_out: bool = False
    # It strikes only once the orphans have a backup.
    after_backup: bool = False


def _writes(name):
    return lambda request: request.verb in _WRITES and f'"{name}'.encode() in request.body


DISCOVERY = Target("get", "discovery", essential=True)
OWNERS = Target("list", "clusterserviceversions", essential=True)
LATER_PAGE = Target("list", "clusterserviceversions", lambda r: "continue" in r.query, essential=True)
WORKLOADS = Target("list", "deployments", essential=True)
BINDINGS = Target("list", "rolebindings")
COLLECTED = Target("list", "serviceaccounts")
IDENTITY = Target("get", "namespaces")
LAST_CHECK = Target("list", "clusterserviceversions", essential=True, after_backup=True)
DELETE = Target("delete", None, essential=True)
DELETE_ANSWER = Target("delete", None, carried_out=True)
WATCH = Target("watch", "clusterserviceversions")
LEASE = Target(None, "leases", essential=True)
LEASE_WRITE = Target("update", "leases", essential=True)
LEDGER_READ = Target("list", "configmaps", lambda r: "ledger" in r.query.get("labelSelector", ""))
LEDGER_WRITE = Target(None, "configmaps", _writes("olm-gc-ledger"))
BREAKER_WRITE = Target(None, "configmaps", _writes("olm-gc-breaker"), essential=True)
BACKUP_WRITE = Target(None, "configmaps", _writes("olm-gc-backup"), essential=True)
EVENT_WRITE = Target(None, "events")
