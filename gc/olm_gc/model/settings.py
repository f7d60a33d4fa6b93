"""Every setting, once. Each field is a flag, an OLM_GC_* variable and a key of the --config file."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import durationpy
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from olm_gc.model import kinds
from olm_gc.model.errors import suggest
from olm_gc.model.findings import Rule
from olm_gc.model.manager_marks import MANAGER_MARKS, ManagerMark
from olm_gc.model.objects import Obj, is_namespace_name
from olm_gc.model.patterns import parse_pattern
from olm_gc.model.policy import CATALOG_NAMESPACES, OPERATOR_SDK, MarkRule, Policy
from olm_gc.model.request import PodReads, Request, Selection, Timing

STATE_NAMESPACE = "olm-gc"
TOKEN_IDLE = timedelta(days=90)
_DURATION = re.compile(r"0|(\d{1,9}(\.\d+)?(ms|s|m|h|d))+")


def parse_duration(value: Any) -> float:
    if not _DURATION.fullmatch(str(value)):
        raise ValueError(f"{value!r} is not a duration; give a unit, as in 0s, 90s or 1h30m")
    return float(durationpy.from_str(str(value)).total_seconds())


def format_duration(seconds: float) -> str:
    return str(durationpy.to_str(timedelta(seconds=seconds))) if seconds else "0s"


def readable_duration(seconds: float) -> str:
    """For people. Data keeps to hours, which Go can parse."""
    days, rest = divmod(round(seconds), 86400)
    hours = f"{rest // 3600}h" if rest >= 3600 else ""
    return f"{days}d{hours}" if days else format_duration(seconds)


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than 0s")
    return seconds


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _commas(value: Any) -> Any:
    items = _listed(value)
    if not isinstance(items, list | tuple):
        return items
    return [part.strip() for item in items for part in str(item).split(",")]


def _olm_versions(value: Any) -> Any:
    both = list(kinds.OLM_VERSIONS.values())
    switch = {"true": both, "1": both, "false": [], "0": []}
    words = _commas(value if isinstance(value, list | tuple) else str(value))
    return [version for word in map(str.lower, words) for version in switch.get(word, [word])]


def _checked(parser: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parser(text)
        return text

    return AfterValidator(check)


def parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"{text!r} is not HOST:PORT; write 127.0.0.1:8080, or :8080 for every address")
    return host.strip("[]"), int(port)


def _namespace(text: str) -> None:
    if not is_namespace_name(text):
        raise ValueError(f"{text!r} is not a namespace's name; use lower-case letters, digits and -")


def parse_group_kind(text: str) -> kinds.AnyKind:
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]*(\.[a-z0-9-]+)*\.?", text):
        raise ValueError(f"{text!r} is not Kind.group; write it as in Memcached.cache.example.com")
    name, _, group = text.partition(".")
    return kinds.kind_of(name, group.rstrip("."))


@dataclass(frozen=True)
class Flag:
    """How a setting is given, where its type does not say. The last in a field's annotation counts."""

    metavar: str = "NAME"
    short: str = ""
    # The value of the flag when it is given without one.
    bare: str = ""
    # The file, the variable and the flag all count, instead of the last outranking the others.
    adds_up: bool = False


DURATION, YAML = "DURATION", "YAML"

Duration = Annotated[float, BeforeValidator(parse_duration), Flag(DURATION)]
Period = Annotated[Duration, AfterValidator(_positive)]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Patterns = Annotated[
    tuple[Annotated[str, _checked(parse_pattern)], ...], BeforeValidator(_commas), Flag("PATTERN")
]
Kinds = Annotated[
    tuple[Annotated[str, _checked(kinds.parse_kind)], ...], BeforeValidator(_commas), Flag("KIND,...")
]
Names = Annotated[tuple[Text, ...], BeforeValidator(_commas)]
Namespaces = Annotated[
    tuple[Annotated[str, _checked(_namespace)], ...], BeforeValidator(_commas), Flag("NAME,...")
]
OlmVersions = Annotated[
    tuple[Literal["v0", "v1"], ...], BeforeValidator(_olm_versions), Flag("v0|v1", bare="v0,v1")
]


def key_of(field: str) -> str:
    return field.rstrip("_").replace("_", "-")


class _Keys(BaseModel):
    """Takes keys with dashes or underscores, and names the near one for any other."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _by_field(cls, given: Any) -> Any:
        return cls.by_field(given) if isinstance(given, dict) else given

    @classmethod
    def by_field(cls, given: dict[Any, Any]) -> dict[str, Any]:
        fields = {key_of(field): field for field in cls.model_fields}
        values: dict[str, Any] = {}
        for key, value in given.items():
            # YAML reads the key `yes` as a boolean.
            name = "yes" if key is True else key_of(str(key))
            if name not in fields:
                raise ValueError(f"unknown key {key!r}; {suggest(name, fields)}")
            if fields[name] in values:
                raise ValueError(f"{name} is given twice; keep one")
            if value is not None:
                values[fields[name]] = value
        return values

    @property
    def as_written(self) -> dict[str, Any]:
        return {key_of(field): value for field, value in self.model_dump(exclude_defaults=True).items()}


class Mark(_Keys):
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,62}$")]
    delete: bool = False
    owner_kind: Annotated[str, _checked(parse_group_kind)] = ""
    name_key: str = ""
    namespace_key: str = ""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.name in list(Rule):
            raise ValueError(f"{self.name} is one of OLM's rules; choose another name")
        if self.name == OPERATOR_SDK:
            if self.owner_kind or self.name_key or self.namespace_key:
                raise ValueError(f"{OPERATOR_SDK} is built in; give it only name and delete")
        elif not (self.owner_kind and self.name_key):
            raise ValueError(f"{self.name} needs owner-kind and name-key; only {OPERATOR_SDK} is built in")
        elif parse_group_kind(self.owner_kind) == kinds.SECRET:
            raise ValueError("olm-gc reads no Secrets but tokens, so they cannot be owners")
        return self

    @property
    def rule(self) -> MarkRule:
        kind = parse_group_kind(self.owner_kind) if self.owner_kind else None
        return MarkRule(self.name, self.delete, kind, self.name_key, self.namespace_key)


class Protection(_Keys):
    name: Text
    key: str = ""
    value: str = ""
    field_manager: str = ""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.key) == bool(self.field_manager) or (self.value and not self.key):
            raise ValueError(f"{self.name} needs either a key, with or without a value, or a field-manager")
        return self

    @property
    def manager_mark(self) -> ManagerMark:
        return ManagerMark(self.name, self.key, self.value, self.field_manager)


class Target(_Keys):
    """Which cluster, and as whom. A suggested command repeats these."""

    kubeconfig: Annotated[Text | None, Flag("PATH")] = Field(
        None, description="Path to the kubeconfig. The default is the same as kubectl's."
    )
    context: Texts = Field(
        (), description="Kubeconfig context. Repeatable for commands that have --all-contexts."
    )
    as_: Text | None = Field(None, description="User to impersonate.")
    as_group: Texts = Field((), description="Group to impersonate, with --as. Repeatable.")
    state_namespace: Annotated[str, _checked(_namespace)] = Field(
        STATE_NAMESPACE, description="Namespace in which the worker stores its state and backups."
    )


class Judging(_Keys):
    """What decides the verdicts. A suggested command repeats these too."""

    grace: Duration = Field(
        300.0, description="Skip objects younger than this (worker: time since orphaned)."
    )
    kinds: Kinds = Field((), description="Clean up only these kinds, named as in kubectl.")
    exclude: Annotated[Patterns, Flag("PATTERN", adds_up=True)] = Field(
        (), description="Never delete these objects, or what they own: [KIND/][NAMESPACE/]NAME. Accepts *."
    )
    protect: Annotated[tuple[Protection, ...], Flag(YAML, adds_up=True)] = Field(
        (), description="Extra labels, annotations or field managers that protect an object, as a YAML list."
    )
    olm_removed: OlmVersions = Field(
        (), description="Treat OLM v0 or v1 as removed on purpose. With no value, both."
    )
    marks: Annotated[tuple[Mark, ...], Flag(YAML)] = Field(
        (), description="Extra labels or annotations that name an object's owner, as a YAML list."
    )
    catalog_namespaces: Namespaces = Field(
        CATALOG_NAMESPACES,
        description="Namespaces whose bundle ConfigMaps are trusted to show which operator installed an "
        "object.",
    )
    ignore_other_installs: bool = Field(
        False, description="Use only --state-namespace, and do not search for other olm-gc installs."
    )


class Worker(_Keys):
    """What only `run` uses."""

    reap_kinds: Kinds = Field((), description="Delete only these kinds; the others are still reported.")
    listen: Annotated[str, _checked(parse_address), Flag("HOST:PORT")] = Field(
        "127.0.0.1:8080", description="Address of /metrics, /healthz and /readyz."
    )
    unseen_token_grace: Duration = Field(
        30 * 86400.0,
        description="Grace period for a ServiceAccount when the worker may not list its token Secrets.",
    )
    start_paused: bool = Field(
        False,
        description="Start paused until olm-gc resume. Applies only to the first start with this option.",
    )
    resync: Period = Field(600.0, description="Time between full passes.")
    lease_duration: Period = Field(
        15.0, ge=3, description="How long a standby waits before taking over from an unresponsive leader."
    )
    backup_retention: Period = Field(30 * 86400.0, description="How long the worker keeps backups.")
    breaker_max_deletes: int = Field(
        200, ge=0, description="Stop deleting after this many deletions in the delete window."
    )
    breaker_delete_window: Period = Field(3600.0, description="Time window for --breaker-max-deletes.")
    breaker_vanish_fraction: Annotated[float, Flag("SHARE")] = Field(
        0.5,
        ge=0,
        le=1,
        description="Stop deleting if more than this fraction of CSVs and ClusterExtensions disappear in "
        "the vanish window.",
    )
    breaker_vanish_min_owners: int = Field(
        10, ge=1, description="Apply --breaker-vanish-fraction only if there are at least this many owners."
    )
    breaker_vanish_window: Period = Field(600.0, description="Time window for --breaker-vanish-fraction.")
    breaker_max_returns: int = Field(
        3, ge=1, description="Stop deleting an object that has been recreated this many times."
    )
    breaker_return_window: Period = Field(86400.0, description="Time window for --breaker-max-returns.")


class Settings(Target, Judging, Worker):
    request_timeout: Period = Field(20.0, description="How long to wait for the API server to respond.")
    log_format: Literal["auto", "console", "json"] = Field(
        "auto", description="Format of the logs on stderr. auto is console on a terminal, and JSON otherwise."
    )
    qps: Annotated[float, Flag("N")] = Field(
        50, ge=0, description="Maximum deletions per second, or 0 for no limit."
    )

    dry_run: bool = Field(False, description="Only show what it would do.")
    yes: Annotated[bool, Flag(short="-y")] = Field(False, description="Do not ask for confirmation.")
    output: Annotated[Text, Flag(short="-o")] = Field("table", description="Output format.")
    from_file: Annotated[Texts, Flag("PATH", short="-f")] = Field(
        (),
        description="Read a dump instead of a cluster: a file, folder, archive, or - for stdin. Repeatable.",
    )
    all_contexts: bool = Field(False, description="Run on every context in the kubeconfig, in parallel.")
    owner: Patterns = Field((), description="Only objects of these owners: [NAMESPACE/]NAME. Accepts *.")
    operator: Annotated[Names, Flag("PACKAGE")] = Field(
        (), description="Only these packages' objects. Repeatable."
    )
    interactive: Annotated[bool, Flag(short="-i")] = Field(
        False, description="Review one operator at a time, including held and suspect objects."
    )
    grace_from: Literal["creation", "first-seen"] = Field(
        "creation",
        description="Count --grace from an object's creation, or from when a sweep first saw it orphaned.",
    )
    max_deletes: int = Field(
        200, ge=0, description="Delete nothing if the plan has more than this many objects."
    )
    backup_dir: Annotated[Path | None, Flag("DIR")] = Field(
        None, description="Folder for backups. The default is in your user's state folder."
    )
    fail_on_orphans: bool = Field(False, description="Exit 4 when orphans are found.")
    all_uninstalled: bool = Field(False, description="Every package that is no longer installed.")
    include_likely: bool = Field(
        False, description="Include objects that probably belong to the package, without proof."
    )
    since: Period = Field(0.0, description="Only records newer than this.")
    # Checked once the backup is read, since it may hold any kind.
    only: Annotated[tuple[str, ...], BeforeValidator(_commas), Flag("PATTERN")] = Field(
        (), description="Only these objects: [KIND/][NAMESPACE/]NAME. Accepts *."
    )
    keep: bool = Field(False, description="Leave the cluster running until Ctrl-C, to try things on.")

    @field_validator("marks")
    @classmethod
    def _distinct(cls, marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
        if len({mark.name for mark in marks}) < len(marks):
            raise ValueError("two marks share a name; rename one")
        return marks

    @classmethod
    def flag(cls, name: str) -> Flag:
        field = cls.model_fields[name]
        flags = [Flag("N") if field.annotation is int else Flag(), *field.metadata]
        return next(flag for flag in reversed(flags) if isinstance(flag, Flag))

    def written(self, names: Iterable[str]) -> dict[str, Any]:
        """These settings, with the keys and values of a configuration file."""
        return {key_of(name): self._written(name) for name in names}

    def _written(self, name: str) -> Any:
        value, metavar = getattr(self, name), self.flag(name).metavar
        if metavar == YAML:
            return [rule.as_written for rule in value]
        if metavar == DURATION:
            return format_duration(value)
        return list(value) if isinstance(value, tuple) else value

    @property
    def policy(self) -> Policy:
        return Policy(
            kinds=tuple(dict.fromkeys(map(kinds.parse_kind, self.kinds))) or kinds.COLLECTED,
            removed=frozenset(group for group, v in kinds.OLM_VERSIONS.items() if v in self.olm_removed),
            excludes=tuple(map(parse_pattern, self.exclude)),
            marks=tuple(mark.rule for mark in self.marks),
            manager_marks=(*MANAGER_MARKS, *(protection.manager_mark for protection in self.protect)),
            catalog_namespaces=self.catalog_namespaces,
            reap_kinds=tuple(map(kinds.parse_kind, self.reap_kinds)) or kinds.COLLECTED,
        )

    @property
    def selection(self) -> Selection:
        return Selection(tuple(map(parse_pattern, self.owner)), self.operator)

    @property
    def timing(self) -> Timing:
        """The timing for a sweep, in which grace counts from an object's creation."""
        idle_since = (datetime.now(UTC) - TOKEN_IDLE).date().isoformat()
        return Timing(self._grace_ends, tokens_idle_since=idle_since)

    @property
    def request(self) -> Request:
        """The request for a sweep's report."""
        pods = PodReads.CLUSTER_WIDE if self.interactive else PodReads.IN_NAMESPACES
        return Request(self.policy, self.selection, self.timing, inventory=True, pods=pods)

    def _grace_ends(self, obj: Obj) -> datetime | None:
        created = obj.metadata.creation_timestamp
        ends = created + timedelta(seconds=self.grace) if self.grace and created else None
        return ends if ends and ends > datetime.now(UTC) else None
