"""How a check for `remains` or `broken` is declared."""

import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from olm_gc.judge.reads.candidate import Candidate, Entry, Reads
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.findings import Command, Presence
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.text import printable

Filter = Callable[[Obj, Evidence], object]
Check = Callable[[Candidate], Entry | None]


class Finder(NamedTuple):
    among: Sequence[AnyKind]
    # A quick test, on what is read for every report. Only objects that pass cause further reads.
    worth_a_look: Filter
    reads: Sequence[Reads]
    check: Check


def finder(among: Sequence[AnyKind], worth_a_look: Filter, *reads: Reads) -> Callable[[Check], Finder]:
    return lambda check: Finder(among, worth_a_look, reads, check)


def may_have_living_owner(it: Candidate) -> bool:
    return bool(it.problems) or any(claim.presence is not Presence.ABSENT for claim in it.claims)


def kubectl(*words: str, destroys: str) -> Command:
    return Command(shlex.join(["kubectl", *map(printable, words)]), destroys)


def address(obj: Obj | Ref, resource: str = "") -> list[str]:
    """kubectl's words for an object. As TYPE/NAME, a name that starts with a dash cannot pass for a flag."""
    resource = resource or kinds.BY_NAME[obj.kind].resource
    return [f"{resource}/{obj.name}", *([f"--namespace={obj.namespace}"] if obj.namespace else [])]


def delete_command(ref: Ref) -> Command:
    """For a namespace, an OperatorGroup or a workload, which olm-gc never deletes itself."""
    destroys = {
        kinds.NAMESPACE.name: "everything in that namespace, with its volumes and Secrets",
        kinds.OPERATOR_GROUP.name: "its three roles; no operator can be installed there without a new group",
    }
    return kubectl("delete", *address(ref), destroys=destroys.get(ref.kind, "that workload and its Pods"))


def purge_command(package: str | None) -> str:
    return f"olm-gc purge {shlex.quote(printable(package))}" if package else "olm-gc purge"
