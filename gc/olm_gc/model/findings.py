"""The judge's conclusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from olm_gc.model.cluster import Cluster, Problem, Scope
from olm_gc.model.kinds import CSV, AnyKind
from olm_gc.model.objects import Obj, Ref


class Verdict(StrEnum):
    ORPHAN = "orphan"
    HELD = "held"
    SUSPECT = "suspect"
    UNKNOWN = "unknown"
    # These two have arrays of their own in a report, and no sweep or worker deletes them unasked.
    REMAINS = "remains"
    BROKEN = "broken"
    # In a preview: the uninstall itself would delete it.
    REMOVED = "removed"


INVENTORY = (Verdict.REMAINS, Verdict.BROKEN)


class Reason(StrEnum):
    OWNER_GONE = "owner-gone"
    SUPERSEDED = "superseded"
    PROTECTED = "protected"
    NO_OWNER = "no-owner"
    DAMAGED_MARKS = "damaged-marks"
    REPORT_ONLY = "report-only"
    LEDGER_LOST = "ledger-lost"
    UNFOLLOWED_REFERENCE = "unfollowed-reference"
    OTHER_MAKER = "other-maker"
    INSTALL_PENDING = "install-pending"
    PACKAGE_INSTALLED = "package-installed"
    WORKLOAD_RUNNING = "workload-running"
    IN_USE = "in-use"
    AGGREGATED = "aggregated"
    NOT_SEEN = "not-seen"
    GRACE = "grace"
    OWNER_UNKNOWN = "owner-unknown"
    GUARD_UNKNOWN = "guard-unknown"
    # Why something remains.
    CRD_LEFT = "crd-left"
    OPERATOR_LEFT = "operator-left"
    REVISION_LEFT = "revision-left"
    ARCHIVED_GRANT = "archived-grant"
    ABANDONED_ROLE = "abandoned-role"
    SERVICE_LEFT = "service-left"
    INSTALLER_LEFT = "installer-left"
    OPERATOR_MADE = "operator-made"
    OPERAND_LEFT = "operand-left"
    RESOURCE_LEFT = "resource-left"
    NODE_MARKED = "node-marked"
    MIGRATION_LEFT = "migration-left"
    KEPT_FOR_UNDO = "kept-for-undo"
    UNUSED = "unused"
    # Why something is broken.
    BACKEND_GONE = "backend-gone"
    ACCOUNT_GONE = "account-gone"
    STUCK_ON_FINALIZER = "stuck-on-finalizer"
    UNPACK_FAILED = "unpack-failed"
    # Why a preview expects something to be removed.
    UNINSTALLED = "uninstalled"
    DELETED_BY_OLM = "deleted-by-olm"
    DELETED_BY_KUBERNETES = "deleted-by-kubernetes"
    DELETED_BY_FINALIZER = "deleted-by-finalizer"
    UNPLANNED = "unplanned"


DOUBTS = (
    Reason.NO_OWNER,
    Reason.DAMAGED_MARKS,
    Reason.REPORT_ONLY,
    Reason.LEDGER_LOST,
    Reason.UNFOLLOWED_REFERENCE,
    Reason.OTHER_MAKER,
)
GUARD_REASONS = (
    Reason.PROTECTED,
    Reason.INSTALL_PENDING,
    Reason.PACKAGE_INSTALLED,
    Reason.WORKLOAD_RUNNING,
    Reason.IN_USE,
    Reason.AGGREGATED,
    Reason.NOT_SEEN,
    Reason.GRACE,
)
REASONS = {
    Verdict.ORPHAN: (Reason.OWNER_GONE, Reason.SUPERSEDED),
    Verdict.HELD: GUARD_REASONS,
    Verdict.SUSPECT: (Reason.PROTECTED, *DOUBTS),
    Verdict.UNKNOWN: (Reason.OWNER_UNKNOWN, Reason.GUARD_UNKNOWN),
}
INVENTORY_REASONS = {
    Verdict.REMAINS: (
        Reason.CRD_LEFT,
        Reason.OPERATOR_LEFT,
        Reason.REVISION_LEFT,
        Reason.ARCHIVED_GRANT,
        Reason.ABANDONED_ROLE,
        Reason.SERVICE_LEFT,
        Reason.INSTALLER_LEFT,
        Reason.OPERATOR_MADE,
        Reason.OPERAND_LEFT,
        Reason.RESOURCE_LEFT,
        Reason.NODE_MARKED,
        Reason.MIGRATION_LEFT,
        Reason.KEPT_FOR_UNDO,
        Reason.UNUSED,
    ),
    Verdict.BROKEN: (
        Reason.BACKEND_GONE,
        Reason.ACCOUNT_GONE,
        Reason.UNFOLLOWED_REFERENCE,
        Reason.STUCK_ON_FINALIZER,
        Reason.UNPACK_FAILED,
    ),
}
# No sweep or plain purge deletes what is listed for these reasons. A flag or an approval makes it a step.
STEPS = (Reason.RESOURCE_LEFT, Reason.OPERAND_LEFT, Reason.STUCK_ON_FINALIZER, Reason.UNUSED)


class Rule(StrEnum):
    OLM_LABELS = "olm-labels"
    OLM_NAME = "olm-name"
    EXTENSION_LABELS = "extension-labels"
    INSTALL_PLAN = "install-plan"
    UNPACKED_BUNDLE = "unpacked-bundle"
    AUTH_READER = "auth-reader"
    BINDING_SUBJECT = "binding-subject"
    API_ROLE = "api-role"
    INVALID_REFERENCE = "invalid-reference"


class Owner(NamedTuple):
    """An owner, as a rule names it. With no namespace, one of that name in any namespace counts."""

    kind: AnyKind
    namespace: str
    name: str
    uid: str = ""

    @property
    def ref(self) -> Ref:
        return Ref(self.kind.name, self.namespace, self.name)

    def is_named_by(self, obj: Obj) -> bool:
        """Whether this object of the owner's kind has its name, and its namespace if both have one."""
        placed = self.namespace and obj.namespace
        return obj.name == self.name and (not placed or obj.namespace == self.namespace)

    def __str__(self) -> str:
        return str(self.ref)


class Presence(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class Claim(NamedTuple):
    """What one rule found about one owner."""

    rule: str
    owner: Owner
    presence: Presence
    problem: Problem | None = None
    may_delete: bool = True
    # Set where the owner counts as present while any version of this package is installed.
    package: str = ""
    # What is really there, where the owner itself is gone but counts as present.
    through: Ref | None = None

    @property
    def why_present(self) -> str:
        if self.package:
            return f"package {self.package} ships it, and is installed as {self.through}"
        if self.through:
            return f"its owner {self.owner} is gone, but {self.through} still exists"
        return f"its owner {self.owner} exists"


class Objection(NamedTuple):
    """One cause for keeping an object. `by` names it, so that an approval covers no other."""

    reason: Reason
    by: str
    message: str
    # The object that `by` names, if it names one.
    ref: Ref | None = None


class Level(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class Risk(NamedTuple):
    level: Level
    message: str
    # Whether every user or every account can use it now, which is the worst of all.
    everyone: bool = False


class Action(StrEnum):
    NONE = "none"
    DELETED = "deleted"
    FAILED = "failed"


class Attribution(NamedTuple):
    """The package that an object belongs to, and the evidence in words."""

    package: str
    proven: bool
    evidence: str
    # Other packages with an equal claim.
    others: tuple[str, ...] = ()

    @property
    def packages(self) -> tuple[str, ...]:
        return (self.package, *self.others)


class Command(NamedTuple):
    """A kubectl command for what olm-gc never does itself."""

    command: str
    destroys: str


class Advice(NamedTuple):
    """What to do about something that remains or is broken."""

    next_step: str
    commands: Sequence[Command] = ()
    # For a CRD: how many custom resources it holds, or None if they could not be listed.
    instances: int | None = None
    # Whether a command deletes or changes something that may be needed. Then every guard must allow it.
    destructive: bool = False
    # Whether the purge that it names removes what uses the object, or else says why it cannot.
    answers_use: bool = False


class Effects(NamedTuple):
    """What else happens when an entry is deleted, where a flag or an approval has asked for steps."""

    # What Kubernetes or OLM deletes with it.
    takes: Sequence[Ref] = ()
    # The package's finalizers, which are removed from it or from those.
    finalizers: Sequence[str] = ()
    # For an Operator object: what stays, and loses its label.
    unlabels: Sequence[Ref] = ()
    # The entry whose deletion also deletes this one.
    goes_with: Ref | None = None


# Some kinds, and which of their objects.
Lookup = tuple[tuple[AnyKind, ...], Scope]


@dataclass(frozen=True)
class Finding:
    obj: Obj
    verdict: Verdict
    reason: Reason
    message: str
    claims: Sequence[Claim]
    objections: Sequence[Objection]
    problems: Sequence[Problem]
    risk: Risk
    # An orphan, or every objection to it was approved.
    deletable: bool
    # Deletable once the grace period ends: its own, or that of an object that needs it.
    waiting: bool
    # For an account: its token Secrets may not be listed, so the worker gives it a longer grace.
    tokens_unseen: bool = False
    action: Action = Action.NONE
    # Why a deletion failed or was skipped.
    note: str = ""
    attribution: Attribution | None = None
    # Set where the operator made it, not OLM. It is then the same as `attribution`.
    made: Attribution | None = None
    advice: Advice | None = None
    # OLM's roles for a CRD, which Kubernetes deletes with it.
    companions: Sequence[Obj] = ()
    # What must be listed again just before it is deleted.
    rechecked: Sequence[Lookup] = ()
    effects: Effects | None = None

    @property
    def key(self) -> tuple[str, Reason | None]:
        """One object can be listed twice, as left over and as broken."""
        return self.obj.uid, self.reason if self.verdict in INVENTORY else None

    @property
    def goes_along(self) -> bool:
        return bool(self.effects and self.effects.goes_with)

    @property
    def is_step(self) -> bool:
        return self.reason in STEPS and not self.goes_along

    @property
    def package(self) -> str | None:
        return self.attribution.package if self.attribution else None

    @property
    def likely_running(self) -> bool:
        """Whether it is a suspect that may well belong to a running operator."""
        reasons = (objection.reason for objection in self.objections)
        return self.verdict is Verdict.SUSPECT and Reason.PACKAGE_INSTALLED in reasons

    @property
    def rule(self) -> str | None:
        return self.claims[0].rule if self.claims else None

    @property
    def owners(self) -> list[Owner]:
        """Each owner once. A bare name is left out where another rule found its namespace."""
        owners = {claim.owner.ref: claim.owner for claim in self.claims}.values()
        placed = {(owner.kind, owner.name) for owner in owners if owner.namespace}
        return [owner for owner in owners if owner.namespace or (owner.kind, owner.name) not in placed]

    @property
    def made_with(self) -> tuple[Ref, ...]:
        """The owners that only a binding, which is deleted first, ties it to."""
        return tuple(claim.owner.ref for claim in self.claims if claim.rule == Rule.BINDING_SUBJECT)

    @property
    def group(self) -> str:
        """The one owner under which it is shown, queued and backed up."""
        if not self.claims:
            return f"package {self.package}" if self.package else "no known owner"
        first = self.claims[0].owner
        if first.kind == CSV:
            return str(next(owner for owner in self.owners if owner.name == first.name))
        return str(first)

    @property
    def rank(self) -> tuple[bool, int, int, Ref]:
        return self.likely_running, _VERDICT_RANK[self.verdict], _LEVEL_RANK[self.risk.level], self.obj.ref


_VERDICT_RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}
_LEVEL_RANK = {level: rank for rank, level in enumerate(Level)}


def problems_of(cluster: Cluster, findings: Sequence[Finding]) -> list[Problem]:
    """Every failed read, and whatever else left a verdict unknown."""
    unknown = (
        problem for finding in findings if finding.verdict is Verdict.UNKNOWN for problem in finding.problems
    )
    return list(dict.fromkeys([*cluster.problems, *unknown]))
