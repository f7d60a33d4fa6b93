"""What the admin asked for beyond a plain purge. No variable or configuration file can set any of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from olm_gc.model import kinds
from olm_gc.model.findings import Finding, Reason
from olm_gc.model.objects import Ref

OPERANDS, FINALIZERS, NAMESPACES = "--operands=delete", "--remove-finalizers", "--namespaces=delete"


class Flags(NamedTuple):
    operands: bool = False
    finalizers: bool = False
    namespaces: bool = False

    @property
    def words(self) -> list[str]:
        return [word for word, given in zip((OPERANDS, FINALIZERS, NAMESPACES), self, strict=True) if given]

    def choose(self, entry: Finding, *, include_likely: bool) -> bool:
        if entry.reason is Reason.STUCK_ON_FINALIZER:
            return self.finalizers
        if not (include_likely or (entry.attribution and entry.attribution.proven)):
            return False
        if is_home(entry):
            return self.namespaces
        return self.operands and entry.reason in (Reason.RESOURCE_LEFT, Reason.OPERAND_LEFT)


NO_FLAGS = Flags()


def is_home(entry: Finding) -> bool:
    """Whether it is a namespace or an OperatorGroup, which is deleted after everything else."""
    made = entry.reason is Reason.OPERAND_LEFT and kinds.of(entry.obj) == kinds.NAMESPACE
    return made or entry.reason is Reason.UNUSED


class Asked(NamedTuple):
    """An entry that the admin asked to delete."""

    entry: Finding
    # Whether the package's finalizers may be removed from it, and from what goes with it.
    finalizers: bool = False
    # A reviewer approved this very entry.
    by_name: bool = False
    # What the admin was shown to go with it, if it has been shown.
    shown: Collection[Ref] | None = None


@dataclass
class Wishes:
    # By identity.
    asked: Mapping[str, Asked] = field(default_factory=dict)
    # The UIDs of the Operator objects whose label may be taken off what stays.
    unlabel: Collection[str] = ()
    # What a reviewer keeps.
    kept: Collection[Ref] = ()
    # Packages whose operands are all deleted, as in an uninstall. A saved plan already lists them.
    operands_of: Collection[str] = ()
