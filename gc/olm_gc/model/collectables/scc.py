"""An SCC is in use while it names a group, a user or an account, a role grants it, or a Pod runs under it."""

from collections.abc import Iterator

from msgspec import field

from olm_gc.model.collectable import EVERY, Collectable, Use, Wave, used_by_pods
from olm_gc.model.kind import Kind, informational
from olm_gc.model.objects import Obj, Ref, Role, Struct, account, accounts_among
from olm_gc.model.workloads import SCC_ANNOTATIONS

# OpenShift's own SCC names it even where builds are turned off, and no tenant can create that namespace.
STOCK_ENTRY = account("openshift-infra", "build-controller")


class _Strategy(Struct):
    type: str | None = None


class SecurityContextConstraints(Obj):
    users: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None
    allow_privileged_container: bool | None = None
    allow_host_pid: bool | None = field(default=None, name="allowHostPID")
    allow_host_dir_volume_plugin: bool | None = None
    allow_host_network: bool | None = None
    allowed_capabilities: tuple[str, ...] | None = None
    run_as_user: _Strategy | None = None

    @property
    def is_strong(self) -> bool:
        """Whether its Pods may run as root, or reach their node."""
        host = self.allow_host_pid or self.allow_host_network or self.allow_host_dir_volume_plugin
        root = self.run_as_user is not None and self.run_as_user.type == "RunAsAny"
        capable = set(self.allowed_capabilities or ()) - {"NET_BIND_SERVICE"}
        return bool(self.allow_privileged_container or host or root or capable)

    def accounts(self) -> list[Ref]:
        return accounts_among(self.users or ())

    def people(self) -> Iterator[tuple[str, str]]:
        users = (f"User {user}" for user in self.users or () if not accounts_among([user]))
        for person in (*users, *(f"Group {group}" for group in self.groups or ())):
            yield person, f"it names {person}"


KIND = informational(
    Kind(
        "SecurityContextConstraints",
        "security.openshift.io",
        "securitycontextconstraints",
        SecurityContextConstraints,
        short="scc",
    )
)


def granted(role: Role) -> Iterator[str]:
    """A role for admins, with every verb, shows no need of any one SCC."""
    for rule in role.rules:
        verbs, resources = set(rule.verbs or ()), set(rule.resources or ())
        if {KIND.group, "*"}.isdisjoint(rule.api_groups or ()):
            continue
        if rule.resource_names and verbs & {"use", "*"} and resources & {KIND.plural, "*"}:
            yield from rule.resource_names
        elif "use" in verbs and resources & {KIND.plural, "*"}:
            yield EVERY


COLLECTABLES = [
    Collectable(
        KIND,
        Wave.PURGED_EARLY,
        [Use(Role, granted, "grants the use of"), used_by_pods(KIND)],
        SecurityContextConstraints.people,
        SecurityContextConstraints.accounts,
        SCC_ANNOTATIONS,
    )
]
