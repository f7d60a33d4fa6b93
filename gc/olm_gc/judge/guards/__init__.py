"""Why an object stays although its owners are gone.

Each kind that olm-gc deletes names its guards here. There is no default: what "in use" means for a new kind
must be written down before one can be deleted.
"""

from collections.abc import Mapping

from olm_gc.judge.guards import accounts, backends, definitions, grants, installs
from olm_gc.judge.guards.protection import protected
from olm_gc.judge.reads.candidate import Guard
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind

_ANY_LEFTOVER = (
    protected,
    installs.plan_or_restore_running,
    installs.subscription_waiting,
    installs.package_installed,
    installs.likely_running,
    installs.purged_package_back,
    installs.workload_running,
)
_BINDING = (*_ANY_LEFTOVER, grants.subjects_need_it, grants.old_pair_needed, accounts.token_used)
_ROLE = (*_ANY_LEFTOVER, grants.old_pair_needed, grants.bound)
_PROXY = (*_ANY_LEFTOVER, backends.backend_alive)

GUARDS: Mapping[AnyKind, tuple[Guard, ...]] = {
    kinds.CLUSTER_ROLE_BINDING: (*_BINDING, installs.only_record),
    kinds.ROLE_BINDING: _BINDING,
    kinds.CLUSTER_ROLE: (*_ROLE, grants.aggregated),
    kinds.ROLE: _ROLE,
    kinds.SERVICE_ACCOUNT: (*_ANY_LEFTOVER, accounts.account_used, accounts.token_used, grants.bound),
    kinds.PRIORITY_CLASS: (*_ANY_LEFTOVER, accounts.class_used),
    **dict.fromkeys(kinds.WEBHOOKS, _PROXY),
    kinds.API_SERVICE: _PROXY,
    kinds.CONSOLE_PLUGIN: _PROXY,
    # Nothing on a cluster refers to a link, a download, a quick start or a sample.
    **dict.fromkeys(kinds.CONSOLE_CONTENT, _ANY_LEFTOVER),
    kinds.SERVICE: (*_ANY_LEFTOVER, backends.selects_workload, backends.is_backend),
    **dict.fromkeys(kinds.REVISIONS, (*_ANY_LEFTOVER, definitions.has_finalizer)),
    kinds.CRD: (
        *_ANY_LEFTOVER,
        definitions.has_finalizer,
        definitions.has_instances,
        definitions.needed_by_package,
        definitions.named_by_running_role,
        backends.has_dependents,
    ),
    kinds.OPERATOR: (*_ANY_LEFTOVER, definitions.label_carried),
}

if _unguarded := kinds.WAVE.keys() - {kind.name for kind in GUARDS}:
    raise TypeError(f"olm-gc may delete {', '.join(sorted(_unguarded))}, so GUARDS must name guards for it")
