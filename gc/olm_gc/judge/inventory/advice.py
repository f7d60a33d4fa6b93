"""The commands that olm-gc prints for people to paste. One that destroys something names what goes."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from olm_gc.judge import users
from olm_gc.judge.guards import dependents
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages.attribution import attribute
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, NotReadError, UncheckedError, grouped
from olm_gc.model import kinds
from olm_gc.model.cluster import EVERYWHERE, Scope
from olm_gc.model.findings import Advice, Command, Lookup, Objection, Reason
from olm_gc.model.objects import Binding, Obj, Ref, Role
from olm_gc.model.text import plural, printable, series

# Deleting these loses nothing beyond the workload that made them.
_NOT_WORTH_NAMING = ("ReplicaSet", "ReplicationController", "EndpointSlice")
_FIRST_NAMED = (kinds.CLAIM.name, kinds.CRD.name, *(kind.name for kind in kinds.WORKLOADS))


class WithheldError(Exception):
    """A command would destroy something that is kept or in use. The text is a clause that says so."""


def kubectl(*words: str, destroys: str) -> Command:
    return Command(shlex.join(["kubectl", *map(printable, words)]), destroys)


def address(obj: Obj | Ref, resource: str = "") -> list[str]:
    """kubectl's words for an object. As TYPE/NAME, a name that starts with a dash cannot pass for a flag."""
    kind = kinds.of(obj) if isinstance(obj, Obj) else kinds.BY_NAME[obj.kind]
    resource = resource or kind.resource
    return [f"{resource}/{obj.name}", *([f"--namespace={obj.namespace}"] if obj.namespace else [])]


def delete_command(ref: Ref) -> Command:
    """For an unused namespace or OperatorGroup, which olm-gc never deletes itself."""
    destroys = {
        kinds.NAMESPACE.name: "everything in that namespace, with its Secrets and ConfigMaps",
        kinds.OPERATOR_GROUP.name: "its three roles; no operator can be installed there without a new group",
    }
    return kubectl("delete", *address(ref), destroys=destroys[ref.kind])


def look_command(namespace: Ref) -> Command:
    """For an unused namespace that may hold something of someone else's."""
    return Command(shlex.join(["olm-gc", "explain", printable(f"namespace/{namespace.name}")]), "nothing")


def _command(name: str, candidate: Candidate) -> str:
    found = attribute(candidate)
    package = [printable(found.package)] if found else []
    likely = ["--include-likely"] if candidate.made and not candidate.made.proven else []
    return shlex.join(["olm-gc", name, *package, *likely])


def purge_command(candidate: Candidate) -> str:
    return _command("purge", candidate)


def uninstall_command(candidate: Candidate) -> str:
    return _command("uninstall", candidate)


def dependent_lookups(owners: Sequence[Obj]) -> Iterator[Lookup]:
    """What `and_dependents` reads beside `dependents.SEARCH`."""
    for namespace in sorted({owner.namespace for owner in owners}):
        yield (kinds.CLAIM, *kinds.CHILD_WORKLOADS), Scope(namespace)
        yield (kinds.ALL_OTHER_KINDS,), EVERYWHERE


def _users(obj: Obj, evidence: Evidence) -> Iterator[Ref]:
    """Those that run as an account, or have a binding's or a role's rights, as far as they have been read."""
    bindings = (
        [obj]
        if isinstance(obj, Binding)
        else evidence.bindings.get(obj.ref, ())
        if isinstance(obj, Role)
        else ()
    )
    for used in (obj.ref, *(account for binding in bindings for account in binding.all_accounts)):
        with suppress(NotReadError):
            yield from users.users_of(used, evidence)


def and_dependents(what: str, owners: Sequence[Obj], evidence: Evidence) -> str:
    """`what`, and all that Kubernetes would delete with those owners. Raises if one is kept or in use."""
    evidence.require(kinds.ALL_OTHER_KINDS)
    found = dependents.all_dependents(owners, evidence)
    for obj in (obj for obj in found if obj.kind == kinds.NAMESPACE.name):
        raise WithheldError(f"{obj.ref} would be deleted, with all that is in it")
    for obj in (*owners, *found):
        if manager := manager_of(obj, evidence, Who.ADMIN, Who.TOOL):
            raise WithheldError(f"{obj.ref} would be deleted, and {manager.why}")
    deleted = {obj.ref for obj in (*owners, *found)}
    for obj in found:
        for user in (user for user in _users(obj, evidence) if user not in deleted):
            raise WithheldError(f"{obj.ref} would be deleted, and {user} uses it")
    by_kind = grouped(sorted((obj.kind, obj.ref.path) for obj in found if obj.kind not in _NOT_WORTH_NAMING))
    ordered = sorted(by_kind.items(), key=lambda pair: pair[0] not in _FIRST_NAMED)
    named = [f"{kind if len(names) == 1 else plural(kind)} {series(names, 5)}" for kind, names in ordered]
    if kinds.CRD.name in by_kind:
        named.append("every resource of those CRDs")
    has_claims = evidence.cluster.listing(kinds.CLAIM).served
    unseen = "" if has_claims else ", PersistentVolumeClaims included"
    rest = f"whatever else {'it owns' if len(owners) == 1 else 'they own'}{unseen}"
    return f"{what}. Also deletes {'; '.join([*named, f'and {rest}']) if named else rest}"


def about_workloads(objections: Sequence[Objection], evidence: Evidence) -> Advice | None:
    """For what a purge keeps because the operator's own workload was left running."""
    commands = []
    for ref in (found.ref for found in objections if found.reason is Reason.WORKLOAD_RUNNING and found.ref):
        with suppress(UncheckedError, WithheldError):
            workload = evidence.get(kinds.BY_NAME[ref.kind], ref)
            # One with an owner is an operand that has copied its operator's labels.
            if workload and not (workload.references or manager_of(workload, evidence)):
                destroys = and_dependents("that workload and its Pods", [workload], evidence)
                commands.append(kubectl("delete", *address(ref), destroys=destroys))
    step = "If nothing needs that workload, delete it and purge again."
    return Advice(step, commands, destructive=True) if commands else None
