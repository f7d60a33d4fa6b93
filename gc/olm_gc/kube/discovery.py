"""Which kinds the server serves, and under which version."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from olm_gc.kube.errors import ApiError
from olm_gc.kube.transport import Request, Transport
from olm_gc.model.cluster import Problem
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Named, Struct

_AGGREGATED = ",".join(
    [
        *(
            f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList"
            for v in ("v2", "v2beta1")
        ),
        "application/json",
    ]
)


class Endpoint(NamedTuple):
    kind: AnyKind
    version: str

    @classmethod
    def of(cls, kind: AnyKind) -> "Endpoint":
        """A built-in kind's, which needs no discovery."""
        return cls(kind, "v1")

    @property
    def api_version(self) -> str:
        return f"{self.kind.group}/{self.version}".lstrip("/")

    def path(self, namespace: str = "", name: str | None = None) -> str:
        # Each of these would address the collection, or something above it.
        if name in ("", ".", "..") or namespace in (".", ".."):
            raise ApiError("address", self.kind.resource, f"{name or namespace!r} is not a name", 400)
        root = ["apis", self.kind.group] if self.kind.group else ["api"]
        scope = ["namespaces", namespace] if namespace else []
        parts = [*root, self.version, *scope, self.kind.plural, *([name] if name else [])]
        return "".join(f"/{quote(part, safe='')}" for part in parts)


class _ResponseKind(Struct):
    kind: str = ""


class _Resource(Struct):
    resource: str = ""
    response_kind: _ResponseKind | None = None
    # As servers before 1.27 put it.
    name: str = ""
    kind: str = ""


class _Version(Struct):
    version: str = ""
    resources: list[_Resource] | None = None
    freshness: str = ""


class _Group(Struct):
    metadata: Named | None = None
    name: str = ""
    versions: list[_Version] | None = None


class _Groups(Struct):
    kind: str
    items: list[_Group] | None = None
    groups: list[_Group] | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("APIGroupDiscoveryList", "APIGroupList"):
            raise ValueError("not a list of groups")


class _Resources(Struct):
    resources: list[_Resource]


@dataclass
class Discovery:
    groups: dict[str, list[_Version]] = field(default_factory=dict)
    error: ApiError | None = None

    @property
    def served_groups(self) -> frozenset[str] | Problem:
        return self.error.problem if self.error else frozenset(self.groups)

    def find(self, kind: AnyKind) -> Endpoint | Problem | None:
        """Where the kind is served, why that is not known, or None if it is not served."""
        if kind.built_in:
            return Endpoint.of(kind)
        if self.error:
            return self.error.problem
        versions = self.groups.get(kind.group, [])
        for version in versions:
            for each in version.resources or ():
                plural = each.resource or each.name
                if (each.response_kind or each).kind == kind.name and "/" not in plural:
                    return Endpoint(replace(kind, plural=plural), version.version)
        if any(version.freshness == "Stale" for version in versions):
            return Problem(kind.plural, f"cannot list {kind.resource}: its API is down; fix its APIService")
        return None


async def discover(transport: Transport, wanted: Collection[AnyKind]) -> Discovery:
    """Never raises: a failure is kept, and becomes the problem of each kind that needs discovery."""
    request = Request("get", "discovery", "/apis", accept=_AGGREGATED)
    try:
        answer = await transport.send(request, msgspec.json.Decoder(_Groups).decode)
    except ApiError as error:
        return Discovery(error=error)
    listed = answer.items or answer.groups or ()
    groups = {(group.metadata or group).name or "": group.versions or [] for group in listed} | {
        "": [_Version("v1")]
    }
    for group in {kind.group for kind in wanted if not kind.built_in}:
        for version in groups.get(group, ()) if answer.groups or not group else ():
            path = f"/apis/{quote(group)}/{quote(version.version)}" if group else "/api/v1"
            try:
                found = await transport.send(
                    Request("get", "discovery", path), msgspec.json.Decoder(_Resources).decode
                )
                version.resources = found.resources
            except ApiError:
                version.freshness = "Stale"
    return Discovery(groups)
