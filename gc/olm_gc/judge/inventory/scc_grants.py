"""Entries in an SCC, or in a binding of `oc adm policy add-scc-to-user`, for an account that is gone.

The entry is what is broken. The object serves others too, so the advice takes out only that entry.
"""

import json
from collections.abc import Iterator

from olm_gc.judge import risk
from olm_gc.judge.guards import GUARDS, protection
from olm_gc.judge.inventory.advice import address, kubectl, purge_command
from olm_gc.judge.inventory.finder import finder, may_have_living_owner
from olm_gc.judge.reads.candidate import Candidate, Entry, Reads, in_namespaces
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.rules import references
from olm_gc.judge.whose import made
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.collectables.scc import STOCK_ENTRY, SecurityContextConstraints
from olm_gc.model.findings import Advice, Reason, Verdict
from olm_gc.model.objects import Binding, Obj, Ref, account, accounts_among, is_namespace_name
from olm_gc.model.text import series


def _entries(obj: Obj, _: object = None) -> list[tuple[str, dict[str, str], Ref]]:
    """Each entry for an account: its path, the values that identify it, and the account."""
    return [entry for entry in _all_entries(obj) if entry[2] != STOCK_ENTRY]


def _all_entries(obj: Obj) -> Iterator[tuple[str, dict[str, str], Ref]]:
    if isinstance(obj, SecurityContextConstraints):
        for index, user in enumerate(obj.users or ()):
            yield from ((f"/users/{index}", {"": user}, named) for named in accounts_among([user]))
    elif isinstance(obj, Binding) and obj.name.startswith(risk.SCC_ROLE):
        for index, subject in enumerate(obj.subjects or ()):
            values = {"/name": subject.name} | (
                {"/namespace": subject.namespace} if subject.namespace else {}
            )
            namespace = subject.namespace or obj.namespace
            if subject.kind == "User":
                yield from ((f"/subjects/{index}", values, named) for named in accounts_among([subject.name]))
            elif subject.kind == kinds.SERVICE_ACCOUNT.name and is_namespace_name(namespace):
                yield f"/subjects/{index}", values, account(namespace, subject.name)


def _missing(obj: Obj, evidence: Evidence) -> list[Ref]:
    return risk.missing_accounts([named for _, _, named in _entries(obj)], evidence)


def _advise(candidate: Candidate) -> Advice:
    obj, missing = candidate.obj, _missing(candidate.obj, candidate.evidence)
    commands = []
    # The last comes first, since each removal shifts the entries after it. The test fails if another has.
    for path, values, named in reversed(_entries(obj)):
        if named in missing:
            tests = [{"op": "test", "path": path + field, "value": value} for field, value in values.items()]
            patch = json.dumps([*tests, {"op": "remove", "path": path}], separators=(",", ":"))
            destroys = f"only the entry for {named.path}"
            commands.append(
                kubectl("patch", *address(obj), "--type=json", f"--patch={patch}", destroys=destroys)
            )
    step = f"Remove {'that entry' if len(commands) == 1 else 'those entries, in this order'}"
    purge = f", or run {purge_command(candidate)}" if candidate.made else ""
    return Advice(f"{step}{purge}.", commands, destructive=True)


def _scopes(candidate: Candidate) -> list[Scope]:
    return in_namespaces(named.namespace for _, _, named in _entries(candidate.obj))


@finder(
    (kinds.SCC, *kinds.BINDINGS),
    _entries,
    Reads((kinds.SERVICE_ACCOUNT,), _scopes),
    Reads((kinds.NAMESPACE,), recheck=False),
)
def stale_entries(candidate: Candidate) -> Entry | None:
    obj, evidence = candidate.obj, candidate.evidence
    missing = _missing(obj, evidence)
    if not missing or obj.terminating or may_have_living_owner(candidate):
        return None
    # A running operator's SCC often names the accounts of operands that it has yet to create.
    if references.is_collected_by_kubernetes(obj, evidence) and not made.left_by(obj, evidence):
        return None
    clause = f"it names accounts that do not exist: {series((named.path for named in missing), 3)}"
    despite = [check for check in GUARDS[candidate.kind] if check is not protection.kept]
    return Entry(Verdict.BROKEN, Reason.ACCOUNT_GONE, clause, risk.assess(obj, evidence), _advise, despite)
