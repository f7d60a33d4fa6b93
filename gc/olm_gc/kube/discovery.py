"""Which kinds the server serves, and under which version."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from olm_gc.kube.errors import ApiError
from olm_gc.kube.transport import Request, Transport
from olm_gc.model.cluster import Problem, Resources
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Named, Obj, Struct

_AGGREGATED = ",".join(
    [
        *(
            f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList"
            for v in ("v2", "v2beta1")
        ),
        "application/json",
    ]
)


def is_mirror(kind: AnyKind) -> bool:
    """OpenShift serves every role and binding a second time, with the same UID."""
    return kind.group == "authorization.openshift.io" and kind.name.endswith(("Role", "RoleBinding"))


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
        root = ["apis", group] if (group := self.kind.served_as.group) else ["api"]
        scope = ["namespaces", namespace] if namespace else []
        parts = [*root, self.version, *scope, self.kind.plural, *([name] if name else [])]
        return "".join(f"/{quote(part, safe='')}" for part in parts)


class _ResponseKind(Struct):
    kind: str = ""


class _Resource(Struct):
    resource: str = ""
    response_kind: _ResponseKind | None = None
    scope: str = ""
    verbs: list[str] | None = None
    # As servers before 1.27 put it.
    name: str = ""
    kind: str = ""
    namespaced: bool = False

    def as_kind(self, group: str) -> AnyKind:
        name, namespaced = (self.response_kind or self).kind, self.namespaced or self.scope == "Namespaced"
        return Kind(name, group, self.resource or self.name, Obj, namespaced)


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

    def knows(self, group: str) -> bool:
        """Whether this holds the group's kinds. Without aggregated discovery, only those asked for."""
        return all(version.resources is not None for version in self.groups.get(group, ()))

    def _served(self, group: str) -> Iterator[tuple[_Resource, Endpoint]]:
        for version in self.groups.get(group, ()):
            for resource in version.resources or ():
                if "/" not in (resource.resource or resource.name):
                    yield resource, Endpoint(resource.as_kind(group), version.version)

    @property
    def resources(self) -> Resources | None:
        def kinds_of(group: str) -> dict[str, bool] | None:
            fresh = self.knows(group) and all(version.freshness != "Stale" for version in self.groups[group])
            return (
                {f"{at.version}/{at.kind.name}".lower(): at.kind.namespaced for _, at in self._served(group)}
                if fresh
                else None
            )

        return None if self.error else {group: kinds_of(group) for group in self.groups}

    def listable(self) -> dict[AnyKind, list[Endpoint]]:
        """Each kind that Kubernetes' garbage collector would look at, with its preferred version first."""
        found: dict[AnyKind, list[Endpoint]] = {}
        for resource, endpoint in (endpoint for group in self.groups for endpoint in self._served(group)):
            if {"list", "delete"} <= set(resource.verbs or ()) and not is_mirror(endpoint.kind):
                found.setdefault(endpoint.kind, []).append(endpoint)
        return found

    def find(self, kind: AnyKind) -> Endpoint | Problem | None:
        """Where the kind is served, why that is not known, or None if it is not served."""
        if kind.built_in:
            return Endpoint.of(kind)
        if self.error:
            return self.error.problem
        versions = self.groups.get(kind.group, [])
        for _, found in self._served(kind.group):
            if found.kind.name.lower() == kind.name.lower():
                return Endpoint(replace(kind, plural=found.kind.plural), found.version)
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
    for group in {kind.group for kind in wanted if not (kind.built_in or kind.view_of)}:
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
