"""Saves every object that will or may be deleted, before the first deletion."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal

import msgspec

from olm_gc.backup import kept_data
from olm_gc.backup.backup_format import Saved
from olm_gc.commands.journal import Journal
from olm_gc.judge import marks, rbac, writers
from olm_gc.judge.impact.walk import Going, Step
from olm_gc.judge.reads.evidence import UncheckedError
from olm_gc.judge.removal.authorship import OLM
from olm_gc.judge.removal.choices import Fate
from olm_gc.judge.removal.plan import Removal, can_hold_data, is_worth_saving, volumes_of
from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Binding
from olm_gc.reports.uninstall_fields import finding_of
from olm_gc.sources.mirror import Mirror

# A backup is held in memory while it is written.
_OBJECTS_PER_FILE = 1000


def _holds_data(saved: Saved) -> bool:
    obj = saved.finding.obj
    if kinds.of(obj) in (kinds.SECRET, kinds.CONFIG_MAP):
        return not {"data", "binaryData"}.isdisjoint(
            msgspec.json.decode(saved.body, type=dict[str, msgspec.Raw])
        )
    return can_hold_data(obj)


def _remade_by(saved: Saved, removal: Removal) -> Literal["", "OLM", "operator"]:
    """Who will recreate it once the operator is reinstalled."""
    obj = saved.finding.obj
    kind, written, holds_data = kinds.of(obj), writers.writers(obj), _holds_data(saved)
    if kind in kinds.INSTALLS or kind == kinds.CRD:
        return ""
    by_olm = marks.is_managed(obj) or any(marks.labelled_owners(obj))
    edited = writers.person(obj) or any(name.startswith("kubectl") for name in written)
    # OLM undoes any change to a workload, and rebuilds its own kinds.
    if kind.group in kinds.OLM_VERSIONS and kind not in (kinds.OPERATOR_GROUP, kinds.CATALOG_SOURCE):
        return "OLM"
    if by_olm and (kind in kinds.WORKLOADS or not (holds_data or edited)):
        return "OLM"
    if holds_data or not written:
        return "OLM" if written and written <= set(OLM) and kind != kinds.NAMESPACE else ""
    return "operator" if written <= removal.programs() or kind == kinds.LEASE else ""


def _with_grants(saved: Saved, scene: Scene) -> Saved:
    """`restore` uses these to tell whether it would grant more than was deleted."""
    obj, evidence = saved.finding.obj, scene.evidence
    with suppress(UncheckedError):
        if isinstance(obj, Binding):
            role = evidence.role(obj.role)
            return saved._replace(role_rules=rbac.effective_rules(role, evidence) if role else ())
        if kinds.of(obj) == kinds.CLUSTER_ROLE:
            return saved._replace(aggregators=[role.name for role in rbac.all_aggregators(obj, evidence)])
    return saved


class Saver:
    def __init__(self, mirror: Mirror, journal: Journal, namespace: str, uninstall: str) -> None:
        self._mirror = mirror
        self._journal = journal
        self._namespace = namespace
        self._uninstall = uninstall
        # By UID, the resourceVersion that the latest backup holds.
        self._versions: dict[str, str] = {}
        self._retained: set[str] = set()
        # The UID and resourceVersion of each Secret whose data has been copied.
        self._copied: set[tuple[str, str]] = set()

    def annotated(self, saved: Saved, removal: Removal) -> Saved:
        return saved._replace(uninstall=self._uninstall, remade_by=_remade_by(saved, removal))

    async def copies(
        self, nominees: Sequence[Finding], scene: Scene, *, live: bool
    ) -> Mapping[str, Saved | Finding]:
        """As `requested.Plan.copies`. Unless `live`, an object whose saved version is current is not read."""
        known = ((finding, None if live else self._mirror.current(finding.obj)) for finding in nominees)
        same = {
            now.uid: replace(finding, obj=now)
            for finding, now in known
            if now and self._versions.get(now.uid) == now.version
        }
        others = await self.read([finding for finding in nominees if finding.obj.uid not in same], scene)
        return {**same, **{copy.finding.obj.uid: copy for copy in others}}

    async def read(self, findings: Sequence[Finding], scene: Scene) -> list[Saved]:
        """Those that still exist, as they are now."""
        live = await self._mirror.bodies([finding.obj for finding in findings])
        copies = ((finding, live.get(finding.obj.uid)) for finding in findings)
        saved = [
            _with_grants(Saved(replace(finding, obj=now[0]), now[1]), scene) for finding, now in copies if now
        ]
        self._versions |= {copy.finding.obj.uid: copy.finding.obj.version for copy in saved}
        return saved

    def _unsaved(self, removal: Removal) -> Iterable[Going]:
        crds = (crd for one in removal.installs for crd in (*one.crds, *removal.crds) if one.objects)
        why = "it is a CRD of the package"
        with_crds = {crd.uid: Going(crd, Step.INSTALL, removal.install.package, why) for crd in crds}
        everything = (with_crds | removal.walk.going).values()
        return [
            going
            for going in everything
            if going.obj.uid not in self._versions and is_worth_saving(going.obj)
        ]

    async def save(self, removal: Removal) -> None:
        """Whatever has not been saved yet, and each Secret that has changed since."""
        api, package, unsaved = self._mirror.source.api, removal.install.package, self._unsaved(removal)
        # The files come first. If they cannot be written, nothing in the cluster has changed.
        saved = iter(await self.read(list(map(finding_of, unsaved)), removal.scene))
        while part := list(islice(saved, _OBJECTS_PER_FILE)):
            await self._journal.back_up(part)
        if removal.choices.data is Fate.KEEP:
            volumes = {
                volume.uid: volume
                for _, volume in volumes_of(removal.walk, removal.scene)
                if volume.uid not in self._retained
            }
            await kept_data.retain_volumes(api, list(volumes.values()), package, self._uninstall)
            self._retained.update(volumes)
            every = (going.obj for going in removal.walk if kinds.of(going.obj) == kinds.SECRET)
            secrets = [obj for obj in every if (obj.uid, obj.version) not in self._copied]
            await kept_data.save_secrets(api, self._namespace, secrets, package, self._uninstall)
            self._copied.update((obj.uid, obj.version) for obj in secrets)
