"""Finds the objects that an operator created, from evidence that exists only while it is installed."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from olm_gc.judge import marks, rbac, services, writers
from olm_gc.judge.impact.walk import Step, Walk, is_derived
from olm_gc.judge.removal.authorship import OLM, creator, is_by_a_person_or_tool
from olm_gc.judge.removal.installs import Install
from olm_gc.judge.rules import ownership
from olm_gc.judge.scene import Scene
from olm_gc.judge.whose import programs
from olm_gc.model import kinds
from olm_gc.model.objects import Binding, Obj, PolicyRule, Ref, Struct
from olm_gc.model.workloads import Workload

# If the program has a common name, an object must be created within this many seconds of a proven one.
_NEAR = 5
_WITH_BACKEND = (*kinds.WEBHOOKS, kinds.API_SERVICE, kinds.CONSOLE_PLUGIN)
# Each is a namespace, or "" for all of them, and the rules that hold there.
Grants = tuple[tuple[str, tuple[PolicyRule, ...]], ...]


class Maker(Struct):
    """How to recognise an operator's objects. An uninstall records this before it deletes anything."""

    package: str
    programs: tuple[str, ...] = ()
    # When the install began, in seconds since the epoch.
    since: int | None = None
    grants: Grants = ()
    csv_uids: tuple[str, ...] = ()
    # The names of its Pods and its operands' Pods, and the accounts and Services that go with them.
    pods: tuple[str, ...] = ()
    going: tuple[Ref, ...] = ()
    # The creation times of the objects that are proven to be the operator's, sorted.
    moments: tuple[int, ...] = ()


class Made(NamedTuple):
    obj: Obj
    evidence: str
    proven: bool = True
    # The operator's program created it, so a finalizer may delete it too.
    by_program: bool = False
    package: str = ""


def grants_of(workloads: Sequence[Obj], scene: Scene) -> Grants:
    evidence = scene.evidence
    accounts = {ref for obj in workloads if isinstance(obj, Workload) for ref in obj.uses()}
    bindings = {binding.ref: binding for ref in accounts for binding in evidence.bindings.get(ref, ())}
    roles = ((ref.namespace, evidence.role(bindings[ref].role)) for ref in sorted(bindings))
    return tuple((place, tuple(rbac.effective_rules(role, evidence))) for place, role in roles if role)


def may(grants: Grants, verb: str, obj: Obj, scene: Scene) -> bool:
    kind = kinds.of(obj)
    right = rbac.Right(verb, kind.group, scene.plural(kind), obj.name)
    return any(place in ("", obj.namespace) and rbac.grants(rules, right) for place, rules in grants)


def _moment(obj: Obj) -> int:
    created = obj.metadata.creation_timestamp
    return int(created.timestamp()) if created else 0


def _is_restored(obj: Obj) -> bool:
    return marks.RESTORED_FROM in obj.annotations


def operator_workloads(install: Install, scene: Scene) -> list[Workload]:
    """The Deployments that OLM made for the install."""
    declared = {(csv.namespace, name) for csv in install.csvs for name in csv.deployments}
    uids, extensions = {obj.uid for obj in install.objects}, {obj.name for obj in install.extensions}
    return [
        deployment
        for deployment in scene.of_kind(kinds.DEPLOYMENT)
        if (deployment.namespace, deployment.name) in declared
        or any(owner.uid in uids for owner in deployment.references)
        or (
            deployment.labels.get(marks.EXTENSION_NAME) in extensions
            and deployment.namespace == install.namespace
        )
    ]


def recognise(install: Install, scene: Scene, earlier: Maker | None) -> Maker:
    """Once the operator's Deployment is gone, the only evidence left is the `earlier` record."""
    workloads = operator_workloads(install, scene)
    if not (install.objects and (workloads or not earlier)):
        return earlier or Maker(install.package)
    names = {install.package, *(name for csv in install.csvs for name in csv.aliases)}
    names.update(name for workload in workloads if workload.spec for name in workload.spec.pod_aliases)
    earlier = earlier or Maker(install.package)
    return Maker(
        install.package,
        tuple(sorted(names.union(earlier.programs) - {*OLM, ""})),
        earlier.since or min(filter(None, map(_moment, install.objects)), default=None),
        # OLM takes the rights away a moment before Kubernetes deletes the Deployment.
        max(grants_of(workloads, scene), earlier.grants, key=len),
        tuple(sorted({*earlier.csv_uids, *(csv.uid for csv in install.csvs if csv.uid)})),
        earlier.pods,
        earlier.going,
        earlier.moments,
    )


def with_what_goes(maker: Maker, walk: Walk) -> Maker:
    going = [going for going in walk if going.package == maker.package and going.certain]
    scene, named = walk.scene, (kinds.SERVICE_ACCOUNT, kinds.SERVICE)

    def shows_it_at_work(obj: Obj) -> bool:
        by_olm = (
            marks.is_managed(obj)
            or kinds.of(obj) in kinds.RUNNING_INSTALLS
            or any(marks.labelled_owners(obj))
        )
        return by_olm or creator(obj, scene, maker.programs) is not None

    # Skip objects proven only by their creation time, or each could prove the next, without end.
    moments = (
        _moment(g.obj) for g in going if (g.parent or g.step is not Step.MADE) and shows_it_at_work(g.obj)
    )
    return Maker(
        maker.package,
        maker.programs,
        maker.since,
        maker.grants,
        maker.csv_uids,
        tuple(sorted({*maker.pods, *(g.obj.name for g in going if kinds.of(g.obj) == kinds.WORKLOADS[-1])})),
        tuple(sorted({*maker.going, *(g.obj.ref for g in going if kinds.of(g.obj) in named)})),
        tuple(sorted({*maker.moments, *moments})),
    )


class Search:
    """Searches for the operator's objects among those that are not in the walk."""

    def __init__(self, maker: Maker, walk: Walk, skipped: Collection[str]) -> None:
        self._maker, self._walk, self._scene = maker, walk, walk.scene
        self._objects = [
            obj
            for key, obj in self._scene.objects.items()
            if key not in walk.going and key not in skipped and not is_derived(obj)
        ]

    def _is_no_older(self, obj: Obj) -> bool:
        # `restore` creates the operator's own objects a moment before its Subscription.
        return self._maker.since is not None and (_moment(obj) >= self._maker.since or _is_restored(obj))

    def _is_near_a_proven_one(self, obj: Obj) -> bool:
        moments, moment = self._maker.moments, _moment(obj)
        at = bisect_left(moments, moment - _NEAR)
        return _is_restored(obj) or (at < len(moments) and moments[at] <= moment + _NEAR)

    @cached_property
    def _rivals(self) -> dict[str, list[Grants]]:
        """By program, the rights of each other workload that runs it, or would if it were scaled up."""
        names, rivals = self._maker.programs, dict[str, list[Grants]]()
        images = {name for name in names if programs.is_named_after(name, self._maker.package)}
        for workload in self._objects:
            if not (isinstance(workload, Workload) and workload.spec):
                continue
            runs = set(workload.spec.pod_aliases)
            own = creator(workload, self._scene, names)
            # An operator may run its own image as an operand. Another copy of it may have no command.
            if not (own and (runs & images or not writers.is_generic(own.program))):
                for name in names if runs & images else runs.intersection(names):
                    rivals.setdefault(name, []).append(grants_of([workload], self._scene))
        return rivals

    def _by_program(self, obj: Obj) -> Made | None:
        maker, scene = self._maker, self._scene
        created = creator(obj, scene, maker.programs)
        if not (created and self._is_no_older(obj) and may(maker.grants, "create", obj, scene)):
            return None
        is_common, rivals = writers.is_generic(created.program), self._rivals.get(created.program, ())
        if rivals and not is_common:
            return None
        evidence = f"the operator's program, {created.program}, created it after the install began"
        if is_common or created.doubtful:
            if not self._is_near_a_proven_one(obj):
                return None
            evidence += ", within seconds of another object of the operator's"
        if any(may(grants, "create", obj, scene) for grants in rivals):
            return Made(obj, f"{evidence}; but another workload runs a program of that name", False, True)
        return Made(obj, evidence, by_program=True)

    def by_evidence(self) -> Iterator[Made]:
        for obj in self._objects:
            noted = self._scene.evidence.cluster.ledger.entry(obj).made_by
            if obj.references and all(owner.uid in self._maker.csv_uids for owner in obj.references):
                yield Made(obj, "its ownerReference names the CSV, in a way that Kubernetes cannot follow")
            elif made := self._by_program(obj):
                yield made
            elif noted and noted[0] == self._maker.package:
                yield Made(obj, noted[1])

    def _is_free(self, obj: Obj) -> bool:
        """Whether nobody else created or owns it. What OLM installed is left to the purge."""
        if obj.references or not self._is_no_older(obj):
            return False
        if kinds.of(obj) in kinds.COLLECTED and ownership.trace(obj, self._scene.evidence).claims:
            return False
        return not is_by_a_person_or_tool(obj, self._scene, self._maker.programs)

    def _serves_only(self, obj: Obj, going: Collection[Ref], pods: Collection[str]) -> str | None:
        kind = kinds.of(obj)
        if kind in _WITH_BACKEND:
            backends = services.backends(obj, self._scene.evidence)
            return "its backend goes" if backends and all(ref in going for ref in backends) else None
        if isinstance(obj, Binding):
            accounts = obj.all_accounts
            whole = (
                accounts
                and len(accounts) == len(obj.subjects or ())
                and all(ref in going for ref in accounts)
            )
            return "all of its subjects go" if whole else None
        # The holder is the Pod's name plus `_` and a UUID (controller-runtime, client-go) or a word
        # (cert-manager).
        holder = self._scene.details(obj).holder.partition("_")[0]
        held = holder in pods or any(holder[:at] in pods for at, char in enumerate(holder) if char == "-")
        return "a Pod that goes holds it" if holder and held else None

    def by_what_they_serve(self, bindings_gone: Collection[Ref]) -> Iterator[Made]:
        """Webhooks, RBAC, Leases and the like that serve only objects that will be deleted."""
        going, pods, bindings = set(self._maker.going), set(self._maker.pods), set(bindings_gone)
        for obj in self._objects:
            if (why := self._serves_only(obj, going, pods)) and self._is_free(obj):
                bindings.add(obj.ref)
                yield Made(obj, why)
        for role in (obj for obj in self._objects if kinds.of(obj) in kinds.ROLES):
            naming = self._scene.evidence.bindings.get(role.ref, ())
            if naming and all(binding.ref in bindings for binding in naming) and self._is_free(role):
                yield Made(role, "only bindings that go name it")
