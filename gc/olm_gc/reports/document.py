"""A report's JSON, decoded. Every renderer starts here, so a saved report looks as the live one did.

Fields that older reports lack have defaults.
"""

from typing import Annotated, Any, Literal

import msgspec

from olm_gc.files import documents
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import InputError
from olm_gc.model.findings import INVENTORY, Action, Level
from olm_gc.model.objects import Ref, Struct
from olm_gc.reports.report import SCHEMA

_SAVE_ONE = "save one with olm-gc sweep --dry-run -o json"


class Named(Struct, kw_only=True):
    kind: str
    namespace: str | None = None
    name: str

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)


class Skipped(Named, kw_only=True):
    note: str


class Objection(Struct):
    reason: str
    by: str
    message: str


class Command(Struct):
    command: str
    destroys: str | None = None


class Entry(Named, kw_only=True):
    """One object of `findings`, `remains`, `broken` or `removed`."""

    api_version: str = ""
    uid: str = ""
    verdict: str
    rule: str | None = None
    reason: str
    message: str
    risk: Level = Level.LOW
    risk_message: str = ""
    action: Action = Action.NONE
    note: str | None = None
    package: str | None = None
    attribution: Literal["proven", "likely"] | None = None
    package_evidence: str | None = None
    owners: list[Named] = []
    objections: list[Objection] = []
    next_step: str | None = None
    commands: list[Command] = []
    instances: int | None = None
    roles: int | None = None

    @property
    def state(self) -> str:
        """What became of it, or else its verdict."""
        return self.verdict if self.action is Action.NONE else str(self.action)

    @property
    def is_inventory(self) -> bool:
        return self.verdict in INVENTORY

    def objects_with(self, reason: str) -> bool:
        return any(each.reason == reason for each in self.objections)


class Unused(Named, kw_only=True):
    command: str = ""
    destroys: str | None = None


class Operator(Struct):
    package: str
    state: Literal["installed", "uninstalled"]
    namespaces: list[str] = []
    csvs: list[str] = []
    unused: list[Unused] = []


class Origin(Struct):
    context: str
    server: str = ""
    uid: str | None = None


class Scope(Struct):
    """The settings that the report was made with."""

    grace: str = ""
    kinds: list[str] = []
    owner: list[str] = []
    operator: list[str] = []
    exclude: list[str] = []
    marks: list[dict[str, Any]] = []


class _Problem(Struct):
    resource: str
    message: str


class Preview(Struct):
    package: str


class Suggestion(Struct):
    purpose: str
    arguments: list[str]


class Document(Struct):
    """The report on one cluster or dump."""

    findings: list[Entry]
    complete: bool
    dry_run: bool = True
    remains: list[Entry] = []
    broken: list[Entry] = []
    removed: list[Entry] = []
    operators: list[Operator] = []
    cluster: Origin | None = None
    files: list[str] = []
    settings: Scope = msgspec.field(default_factory=Scope)
    command: str = "sweep"
    preview: Preview | None = None
    generated_at: str | None = None
    version: str | None = None
    user: str | None = None
    read: list[str] | None = None
    unread: list[_Problem] = msgspec.field(name="problems", default=[])
    warnings: list[str] = []
    skipped: list[Skipped] = []
    backups: list[str] = []
    error: str | None = None
    to_delete: list[str] | None = None
    suggestions: list[Suggestion] = []

    def __post_init__(self) -> None:
        # Advice on how to get rid of an object would confuse where this very command deletes it.
        chosen = set(self.to_delete or ())
        for entries in (self.findings, self.remains, self.broken):
            for index, each in enumerate(entries):
                if each.action is Action.DELETED or (each.uid in chosen and each.action is Action.NONE):
                    entries[index] = msgspec.structs.replace(each, next_step=None, commands=[])

    @property
    def entries(self) -> list[Entry]:
        return [*self.findings, *self.remains, *self.broken]

    @property
    def problems(self) -> list[Problem]:
        return [Problem(each.resource, each.message) for each in self.unread]

    @property
    def context(self) -> str:
        return self.cluster.context if self.cluster else ""

    @property
    def reached(self) -> bool:
        return self.cluster is None or bool(self.cluster.server)

    @property
    def lists_operators(self) -> bool:
        """Whether its subject is the packages, and not their objects."""
        return self.command == "operators" and not self.settings.operator


class Fleet(Struct):
    clusters: Annotated[list[Document], msgspec.Meta(min_length=1)]


def decode_one(data: dict[str, Any]) -> Document:
    return msgspec.convert(data, Document)


def decode(data: dict[str, Any]) -> Document | Fleet:
    if "clusters" in data:
        return msgspec.convert(data, Fleet)
    return decode_one(data)


def clusters_of(report: Document | Fleet) -> list[Document]:
    return report.clusters if isinstance(report, Fleet) else [report]


def read_saved(path: str) -> dict[str, Any]:
    """A saved report's data, once it is known to decode."""
    name, data = documents.display_name(path), documents.read_mapping(path, "a report")
    if not isinstance(data.get("schema"), int):
        cause = "is not an olm-gc report" if data else "is empty"
        raise InputError(f"{name}: {cause}; {_SAVE_ONE}")
    if data["schema"] > SCHEMA:
        raise InputError(f"{name}: was written by a later olm-gc; upgrade this one")
    try:
        decode(data)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: is not a report: {error}; fix it, or {_SAVE_ONE}") from None
    return data
