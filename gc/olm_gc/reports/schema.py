"""The one shape of a report, which is written, read back, diffed and rendered.

Scripts depend on these field names, and plans and previews are stored in this shape. So a field may be
added, with a default, but never renamed or removed. A field that may be UNSET is written only where it
applies, and UNSET counts as false.
"""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, UnsetType

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.model.findings import INVENTORY, STEPS, Action, Effects, Finding, Level, Reason, Verdict
from olm_gc.model.objects import Meta, Obj, Ref
from olm_gc.model.text import sentence
from olm_gc.reports.uninstall_schema import Uninstall

SCHEMA = 1


class Struct(msgspec.Struct, rename="camel", gc=False):
    pass


class Named(Struct, kw_only=True):
    kind: str
    namespace: str | None = None
    name: str

    @classmethod
    def at(cls, ref: Ref, **fields: Any) -> Self:
        return cls(kind=ref.kind, namespace=ref.namespace or None, name=ref.name, **fields)

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)


class Skipped(Named, kw_only=True):
    note: str


class Objection(Struct):
    reason: str
    by: str
    message: str = ""


class Command(Struct):
    command: str
    destroys: str | None = None


class Entry(Named, kw_only=True):
    """One object of `findings`, `remains`, `broken` or `removed`."""

    api_version: str = ""
    uid: str = ""
    resource_version: str = ""
    verdict: Verdict
    rule: str | None = None
    # Not an enum, since a later olm-gc may know more reasons.
    reason: str
    message: str = ""
    action: Action = Action.NONE
    note: str | None = None
    owners: list[Named] = []
    package: str | None = None
    attribution: Literal["proven", "likely"] | None = None
    package_evidence: str | None = None
    risk: Level = Level.LOW
    risk_message: str = ""
    # Whether it grants a strong right to every user or every account.
    grants_everyone: bool | UnsetType = UNSET
    objections: list[Objection] = []
    next_step: str | UnsetType | None = UNSET
    commands: list[Command] | UnsetType = UNSET
    # Of a CRD: how many custom resources it holds, or None if they could not be listed.
    instances: int | UnsetType | None = UNSET
    # How many roles go along when it is deleted.
    roles: int | UnsetType = UNSET
    # Where a flag or an approval asks for steps: what goes with it, or the entry that it goes with.
    takes: list[Named] | UnsetType = UNSET
    goes_with: Named | UnsetType = UNSET
    # The package's finalizers that are removed, and the objects that lose an Operator object's label.
    removes_finalizers: list[str] | UnsetType = UNSET
    unlabels: list[Named] | UnsetType = UNSET
    # What a reviewer writes in a plan.
    approved: bool | UnsetType | None = UNSET
    approved_reasons: list[Reason] | UnsetType = UNSET
    comment: str | UnsetType = UNSET

    @classmethod
    def of(cls, finding: Finding) -> Self:
        obj, attribution, advice = finding.obj, finding.attribution, finding.advice
        is_crd, effects = obj.kind == kinds.CRD.name, finding.effects or Effects()
        return cls.at(
            obj.ref,
            api_version=obj.api_version,
            uid=obj.uid,
            resource_version=obj.version,
            verdict=finding.verdict,
            rule=finding.rule,
            reason=finding.reason,
            message=finding.message,
            action=finding.action,
            note=finding.note or None,
            owners=[Named.at(owner.ref) for owner in finding.owners],
            package=finding.package,
            attribution=attribution and ("proven" if attribution.proven else "likely"),
            package_evidence=attribution and sentence(attribution.evidence),
            risk=finding.risk.level,
            risk_message=finding.risk.message,
            grants_everyone=finding.risk.everyone or UNSET,
            objections=[Objection(cause.reason, cause.by, cause.message) for cause in finding.objections],
            next_step=advice.next_step if advice else UNSET,
            commands=[Command(step.command, step.destroys) for step in advice.commands] if advice else UNSET,
            instances=advice.instances if advice and is_crd else UNSET,
            roles=len(finding.companions) if finding.companions or (advice and is_crd) else UNSET,
            takes=list(map(Named.at, effects.takes)) or UNSET,
            goes_with=Named.at(effects.goes_with) if effects.goes_with else UNSET,
            removes_finalizers=list(effects.finalizers) or UNSET,
            unlabels=list(map(Named.at, effects.unlabels)) or UNSET,
        )

    @property
    def group(self) -> str:
        """Its API group."""
        return self.api_version.rpartition("/")[0]

    @property
    def obj(self) -> Obj:
        return Obj(Meta(self.name, self.namespace, self.uid), self.api_version, self.kind)

    @property
    def state(self) -> str:
        """What became of it, or else its verdict."""
        return self.verdict if self.action is Action.NONE else self.action

    @property
    def vetoed(self) -> bool:
        return self.approved is False

    @property
    def is_inventory(self) -> bool:
        return self.verdict in INVENTORY

    @property
    def is_step(self) -> bool:
        return self.is_inventory and self.reason in STEPS

    @property
    def was_skipped(self) -> bool:
        return self.action is Action.NONE and bool(self.note)

    def objects_with(self, reason: Reason) -> bool:
        return any(objection.reason == reason for objection in self.objections)


class Operand(Named, kw_only=True):
    """A custom resource of an operator that is to be uninstalled. Its contents never enter a report."""

    api_version: str = ""
    uid: str = ""
    created_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    finalizers: list[str] = []
    # The workloads, claims and namespaces that go with it.
    owns: list[Named] = []
    fate: Literal["delete", "keep"] = "keep"
    action: Action = Action.NONE
    note: str | None = None


class Unused(Named, kw_only=True):
    command: str = ""
    destroys: str | None = None


class Operator(Struct):
    package: str
    state: Literal["installed", "uninstalled"]
    namespaces: list[str] = []
    csvs: list[str] = []
    counts: dict[str, int] = {}
    unused: list[Unused] = []
    # OLM installed it as a dependency, and nothing requires it any more.
    unrequired: bool = False
    # Its CSV still runs, but its Subscription is gone.
    abandoned: bool = False


class Origin(Struct):
    context: str = ""
    server: str = ""
    # The UID of kube-system, which tells clusters apart.
    uid: str | None = None


class Scope(Struct):
    """The settings that the report was made with. None stands for one that it did not record."""

    grace: str | None = None
    olm_removed: list[str] = []
    exclude: list[str] = []
    marks: list[dict[str, Any]] = []
    protect: list[dict[str, Any]] = []
    kinds: list[str] = []
    owner: list[str] = []
    operator: list[str] = []
    catalog_namespaces: list[str] | None = None


class Problem(Struct):
    resource: str
    message: str


class NotSeen(Struct):
    """A kind that may hold more leftovers, although the verdicts that were given do not rest on it."""

    resource: str
    # The right that is missing, or None where the cause is another, such as a dump that lacks the kind.
    right: str | None = None

    @property
    def cause(self) -> str:
        return (
            f"there is no permission to {self.right}"
            if self.right
            else f"{self.resource} could not all be read"
        )


class Preview(Struct):
    package: str


class Suggestion(Struct):
    purpose: str
    arguments: list[str]


class Totals(Struct):
    """`reports/words.py` defines these words."""

    leftovers: int = 0
    deleted: int = 0
    went_along: int = 0
    failed: int = 0
    skipped: int = 0


class Document(Struct, kw_only=True):
    """The report on one cluster or dump."""

    # Its name in a fleet's report.
    listed_as: str | UnsetType | None = msgspec.field(name="context", default=UNSET)
    schema: int = SCHEMA
    generated_at: str | None = None
    version: str | None = None
    user: str | None = None
    command: str = "sweep"
    dry_run: bool = True
    complete: bool
    source: Literal["cluster", "dump"] = "cluster"
    cluster: Origin | None = None
    files: list[str] = []
    settings: Scope = msgspec.field(default_factory=Scope)
    totals: Totals = msgspec.field(default_factory=Totals)
    read: list[str] = []
    not_seen: list[NotSeen] = []
    operators: list[Operator] = []
    findings: list[Entry]
    remains: list[Entry] = []
    broken: list[Entry] = []
    preview: Preview | UnsetType = UNSET
    removed: list[Entry] | UnsetType = UNSET
    operands: list[Operand] | UnsetType = UNSET
    uninstall: Uninstall | UnsetType = UNSET
    problems: list[Problem] = []
    warnings: list[str] = []
    skipped: list[Skipped] = []
    # Under `apply`: the vetoed objects that it labelled olm-gc/keep.
    labelled: list[Named] | UnsetType = UNSET
    backups: list[str] = []
    error: str | None = None
    to_delete: list[str] | UnsetType = UNSET
    # Under `purge`: the UIDs of the retained volumes and saved Secrets that it deletes. `apply` never does.
    data_to_delete: list[str] | UnsetType = UNSET
    suggestions: list[Suggestion] = []
    # In a saved plan, so that `plan` can tell that it has been edited.
    digest: str | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.generated_at:
            # msgspec reports the ValueError as a fault in the file.
            datetime.fromisoformat(self.generated_at)
        # Counted again when it is read, so that they agree with the entries of an edited file.
        entries, deleted = self.entries, self.deleted
        self.totals = Totals(
            leftovers=len(self.leftovers),
            deleted=len(deleted),
            went_along=sum(obj.roles or 0 for obj in deleted if isinstance(obj, Entry)),
            failed=sum(obj.action is Action.FAILED for obj in (*entries, *self.uninstalled)),
            skipped=len(
                {obj.ref for obj in (*self.skipped, *(entry for entry in entries if entry.was_skipped))}
            ),
        )

    @property
    def entries(self) -> list[Entry]:
        return [*self.findings, *self.remains, *self.broken]

    @property
    def leftovers(self) -> list[Entry]:
        """Without what was deleted, and what an installed operator made and may still need."""
        installed = {operator.package for operator in self.operators if operator.state == "installed"}
        return [
            entry
            for entry in self.entries
            if entry.action is not Action.DELETED
            and not (entry.reason == Reason.OPERATOR_MADE and entry.package in installed)
        ]

    @property
    def uninstalled(self) -> list[Entry | Operand]:
        """What an uninstall deals with before its purge."""
        return [*(self.operands or ()), *(self.removed or ())]

    @property
    def deleted(self) -> list[Entry | Operand]:
        objects: list[Entry | Operand] = [*self.uninstalled, *self.entries]
        return [obj for obj in objects if obj.action is Action.DELETED]

    def only(self, uids: Collection[str]) -> Self:
        """As a plan of just these objects."""
        arrays = {
            name: [entry for entry in getattr(self, name) if entry.uid in uids]
            for name in ("findings", "remains", "broken")
        }
        return msgspec.structs.replace(self, **arrays, operators=[], to_delete=list(uids))

    @property
    def moment(self) -> datetime:
        """When it was made, or now if it does not say."""
        return (
            datetime.fromisoformat(self.generated_at).astimezone(UTC)
            if self.generated_at
            else datetime.now(UTC)
        )

    @property
    def context(self) -> str:
        return self.cluster.context if self.cluster else ""

    @property
    def reached(self) -> bool:
        return self.cluster is None or bool(self.cluster.server)

    @property
    def chooses(self) -> bool:
        """Whether its command deletes a chosen set of objects, and not just the orphans."""
        return self.to_delete is not UNSET

    @property
    def chosen(self) -> set[str]:
        """The UIDs of everything that its command deletes."""
        return {*(self.to_delete or ()), *(self.data_to_delete or ())}

    @property
    def is_reviewed(self) -> bool:
        """Whether an entry has a veto or an approval."""
        return any(entry.approved is not UNSET for entry in self.entries)

    @property
    def saw_all(self) -> bool:
        """Whether everything was read. Only then does an empty list mean that nothing is left."""
        return self.complete and not self.not_seen

    @property
    def lists_operators(self) -> bool:
        """Whether its subject is the packages, and not their objects."""
        return self.command == "operators" and not self.settings.operator


class Fleet(Struct, kw_only=True):
    schema: int = SCHEMA
    generated_at: str | None = None
    version: str | None = None
    user: str | None = None
    dry_run: bool = True
    complete: bool = False
    clusters: Annotated[list[Document], msgspec.Meta(min_length=1)]
    digest: str | UnsetType = UNSET

    @property
    def distinct(self) -> list[Document]:
        """For totals: the fullest report of each cluster. `oc project` adds a context for each namespace."""
        # Clones of one image share a UID, so the server must be the same too.
        by_cluster = grouped(
            ((origin.server, origin.uid) if (origin := document.cluster) and origin.uid else number, document)
            for number, document in enumerate(self.clusters)
        )
        return [
            max(same, key=lambda document: (len(document.deleted), document.complete, len(document.entries)))
            for same in by_cluster.values()
        ]


def clusters_of(report: Document | Fleet) -> list[Document]:
    return report.clusters if isinstance(report, Fleet) else [report]


def decode(data: dict[str, Any]) -> Document | Fleet:
    if "clusters" in data:
        return msgspec.convert(data, Fleet)
    return msgspec.convert(data, Document)


def parse(
    data: dict[str, Any],
    name: str,
    what: str = "report",
    fix: str = "save one with olm-gc sweep --dry-run -o json",
) -> Document | Fleet:
    """The data of the file with this name, which is meant to be a report, a plan or a preview."""
    if not isinstance(data.get("schema"), int):
        cause = f"is not an olm-gc {what}" if data else "is empty"
        raise InputError(f"{name}: {cause}; {fix}")
    if data["schema"] > SCHEMA:
        raise InputError(f"{name}: was written by a later olm-gc; upgrade this one")
    try:
        return decode(data)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: is not a {what}: {error}; fix it, or {fix}") from None
