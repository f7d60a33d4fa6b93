"""Why an object stays although its owners are gone.

Each kind that olm-gc deletes has its guards here. There is no default: what "in use" means for a new kind
must be written down before one can be deleted, here or in its file in `model/collectables/`.
"""

from collections.abc import Mapping

from olm_gc.judge.guards import (
    accounts,
    backends,
    collectables,
    definitions,
    delegation,
    dependents,
    grants,
    installs,
    operands,
    protection,
)
from olm_gc.judge.reads.candidate import Guard
from olm_gc.model import kinds
from olm_gc.model.collectables import COLLECTABLES
from olm_gc.model.kinds import AnyKind

_ANY_LEFTOVER = (
    protection.platforms,
    protection.kept,
    installs.plan_or_restore_running,
    installs.subscription_waiting,
    installs.package_installed,
    installs.likely_running,
    installs.purged_package_back,
    installs.workload_running,
    installs.bundles_seen,
    operands.maker_installed,
    operands.owner_acted_on,
)
_BINDING = (
    *_ANY_LEFTOVER,
    grants.subjects_need_it,
    grants.old_pair_needed,
    accounts.secrets_used,
    delegation.delegated,
)
_ROLE = (*_ANY_LEFTOVER, grants.old_pair_needed, grants.bound, delegation.delegated)
_PROXY = (*_ANY_LEFTOVER, backends.backend_alive)
_API_IN_USE = (definitions.policy_parameter, operands.api_used, operands.operands_run)

GUARDS: Mapping[AnyKind, tuple[Guard, ...]] = {
    kinds.CLUSTER_ROLE_BINDING: (*_BINDING, installs.only_record),
    kinds.ROLE_BINDING: _BINDING,
    kinds.CLUSTER_ROLE: (*_ROLE, grants.aggregated),
    kinds.ROLE: _ROLE,
    kinds.SERVICE_ACCOUNT: (
        *_ANY_LEFTOVER,
        accounts.account_used,
        accounts.secrets_used,
        accounts.tokens_seen,
        accounts.group_rights_remain,
        delegation.delegated,
        accounts.pull_secret_stranded,
        accounts.named_by_scc,
        grants.bound,
    ),
    **dict.fromkeys((*kinds.WEBHOOKS, kinds.API_SERVICE, kinds.CONSOLE_PLUGIN), _PROXY),
    kinds.SERVICE: (*_ANY_LEFTOVER, backends.selects_workload, backends.is_backend),
    **dict.fromkeys(kinds.REVISIONS, (*_ANY_LEFTOVER, definitions.has_finalizer, dependents.owns_secrets)),
    # A failed unpack's Job and ConfigMap have more, in `inventory/unpacking.py`.
    **dict.fromkeys(kinds.UNPACKING, (protection.platforms, protection.kept)),
    kinds.CRD: (
        *_ANY_LEFTOVER,
        *_API_IN_USE,
        definitions.has_finalizer,
        definitions.has_instances,
        definitions.needed_by_package,
        dependents.has_dependents,
        operands.last_evidence,
    ),
    kinds.OPERATOR: (*_ANY_LEFTOVER, dependents.label_carried, operands.last_evidence),
    **{entry.kind: (*_ANY_LEFTOVER, *collectables.guards_for(entry)) for entry in COLLECTABLES},
}
# A sweep or a purge deletes no custom resource, but advice that would is held to these.
RESOURCE_GUARDS = (protection.protected, definitions.crd_protected, *_API_IN_USE)

if _unguarded := kinds.WAVE.keys() - {kind.name for kind in GUARDS}:
    raise TypeError(f"olm-gc may delete {', '.join(sorted(_unguarded))}, so GUARDS must name guards for it")
