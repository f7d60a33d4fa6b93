"""Guards for what only `purge` deletes: CRDs, Operator objects and revisions."""

from collections.abc import Iterator

from olm_gc.judge import marks, services, users
from olm_gc.judge.guards import backends
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import RECORDS, packages
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.judge.rules import ownership
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import EVERYWHERE, Problem, Scope
from olm_gc.model.findings import Lookup, Reason
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Binding, Obj, Ref, Role
from olm_gc.model.text import counted, series

_NAMESPACE_GROUP = "system:serviceaccounts:"
_ALL_ACCOUNTS = ("system:serviceaccounts", "system:authenticated")
_LONGEST_LABEL_NAME = 63


def instance_kind(crd: Obj, evidence: Evidence) -> AnyKind | None:
    whole = services.with_spec(crd, evidence)
    if whole is None or not whole.defined_kind:
        return None
    known = kinds.kind_of(whole.defined_kind, whole.group)
    if known in kinds.JUDGED:
        return known
    return kinds.informational(Kind(whole.defined_kind, whole.group, whole.plural, Obj, whole.namespaced))


def instances(crd: Obj, evidence: Evidence) -> list[Obj]:
    """Its custom resources. Raises unless a list has shown them all."""
    kind, cluster = instance_kind(crd, evidence), evidence.cluster
    if kind is None:
        raise UncheckedError(Problem(kinds.CRD.plural, f"the spec of {crd.ref} could not be read"))
    evidence.require(kind)
    found = list(cluster.items(kind))
    if not found and (cluster.from_dump or not cluster.listing(kind).served):
        cause = "a dump may have left them out" if cluster.from_dump else "none of its versions is served"
        raise UncheckedError(Problem(kind.plural, f"cannot count {kind.resource}: {cause}"))
    return found


def _instance_lookups(it: Candidate) -> Iterator[Lookup]:
    if kind := instance_kind(it.obj, it.evidence):
        yield (kind,), EVERYWHERE


@guard(Reason.IN_USE, Reads((kinds.CRD_SPEC,), recheck=False), Reads((), select=_instance_lookups))
def has_instances(it: Candidate) -> Causes:
    if found := instances(it.obj, it.evidence):
        names = series(sorted(each.ref.path for each in found), 3)
        yield "instances", f"it holds {counted(len(found), 'custom resource')}: {names}"


@indexed
def _csvs_needing(evidence: Evidence) -> dict[str, list[Ref]]:
    listed = evidence.all(kinds.CSV)
    return grouped((name, csv.ref) for csv in listed for name in {*csv.owned_crds, *csv.required_crds})


def sharers(crd: Obj, evidence: Evidence) -> Causes:
    """The installs that need a CRD."""
    for csv in _csvs_needing(evidence).get(crd.name, ()):
        yield csv, f"{csv} owns or requires it"
    if whole := services.with_spec(crd, evidence):
        for each in evidence.seen(kinds.CSV):
            if (whole.group, whole.defined_kind) in each.native_apis:
                yield each.ref, f"{each.ref} requires it as a native API"
    named = {*marks.packages_in_labels(crd), *(each.package for each in bundles.shipments(crd, evidence))}
    for package in sorted(named):
        for install in packages(evidence).installs(package):
            yield install.ref, f"package {package} labelled or ships it, and is installed as {install.ref}"
    for owner in crd.references:
        yield f"{owner.kind} {owner.name}", f"its ownerReference names {owner.kind} {owner.name}"


@guard(Reason.PACKAGE_INSTALLED, RECORDS, *bundles.READS, Reads(kinds.INSTALLS))
def needed_by_package(it: Candidate) -> Causes:
    yield from sharers(it.obj, it.evidence)


@indexed
def _roles_by_group(evidence: Evidence) -> dict[str, list[tuple[Role, set[str]]]]:
    """Bound roles, with the resources that they name in each API group. Aggregating roles are left out."""
    return grouped(
        (group, (role, {each.partition("/")[0] for each in rule.resources or ()}))
        for role in evidence.all(*kinds.ROLES)
        if role.ref in evidence.bindings and not role.aggregation_rule
        for rule in role.rules
        for group in rule.api_groups or ()
    )


def _bindings_naming(crd: Obj, evidence: Evidence) -> list[Binding]:
    assert isinstance(crd, Crd)
    roles = {
        role.ref for role, named in _roles_by_group(evidence).get(crd.group, ()) if named & {crd.plural, "*"}
    }
    return [binding for role in sorted(roles) for binding in evidence.bindings[role]]


def _whole_namespaces(binding: Binding) -> list[str]:
    groups = (each.name for each in binding.people if each.kind == "Group")
    return [name.removeprefix(_NAMESPACE_GROUP) for name in groups if name.startswith(_NAMESPACE_GROUP)]


def _subject_scopes(it: Candidate) -> list[Scope]:
    bindings = _bindings_naming(it.obj, it.evidence)
    accounts = {account.namespace for each in bindings for account in each.all_accounts}
    return in_namespaces(accounts.union(*map(_whole_namespaces, bindings)))


@guard(Reason.IN_USE, Reads((*kinds.ROLES, *kinds.BINDINGS)), Reads(users.CONSUMERS, _subject_scopes))
def named_by_running_role(it: Candidate) -> Causes:
    """A controller that watches a kind fails to start once its CRD is gone."""
    evidence = it.evidence
    for binding in _bindings_naming(it.obj, evidence):
        everyone = [each for each in binding.people if each.kind == "Group" and each.name in _ALL_ACCOUNTS]
        # The uninstalled package's own binding shows no need of anyone else's.
        if everyone and not ownership.leftover(binding, evidence):
            yield binding.ref, f"{binding.ref} gives every workload {binding.role}, which names its resources"
        running = [user for each in binding.all_accounts for user in users.users(evidence).get(each, ())]
        for namespace in _whole_namespaces(binding):
            running += map(users.shown_as, users.by_namespace(evidence).get(namespace, ()))
        for user in running:
            yield user, f"{user} has {binding.role}, which names its resources"


@indexed
def _labelled(evidence: Evidence) -> dict[str, list[Obj]]:
    return grouped(
        (key, obj)
        for obj in backends.everything_read(evidence)
        for key in obj.labels
        if key.startswith(marks.PACKAGE_PREFIX)
    )


@guard(Reason.IN_USE, *backends.SEARCH, while_it_survives=True)
def label_carried(it: Candidate) -> Causes:
    """OLM makes an Operator object again while anything carries its label."""
    key = marks.PACKAGE_PREFIX + it.obj.name[:_LONGEST_LABEL_NAME].rstrip("-_.")
    carriers = _labelled(it.evidence).get(key, ())
    deleted_along = {role.uid for each in carriers for role in backends.companions(each, it.evidence)}
    for carrier in carriers:
        if carrier.uid not in deleted_along and carrier.ref != it.obj.ref:
            yield carrier.ref, f"{carrier.ref} still carries its label"


@guard(Reason.PROTECTED)
def has_finalizer(it: Candidate) -> Causes:
    """Under a revision's finalizer OLM may delete all that it owns, and a terminating CRD cannot be saved."""
    for finalizer in it.obj.metadata.finalizers or ():
        yield finalizer, f"it has the finalizer {finalizer}, so another controller acts on its deletion"
