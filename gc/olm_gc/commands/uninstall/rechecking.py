"""The plan while it runs: judged again whenever the cluster changes, with new objects saved first."""

from collections.abc import Mapping, Sequence

import anyio
from msgspec import structs

from olm_gc.backup import uninstall_notes
from olm_gc.backup.backup_format import Saved
from olm_gc.commands.journal import Journal
from olm_gc.commands.uninstall import note
from olm_gc.commands.uninstall.plan import Plan, chosen, everything_checked
from olm_gc.commands.uninstall.saving import Saver
from olm_gc.judge.impact.walk import Deleter, Going, Step
from olm_gc.judge.removal.choices import Fate
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.removal.planning import plan_removal
from olm_gc.judge.scene import Scene
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds, storage
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Finding
from olm_gc.model.objects import Obj, Ref
from olm_gc.reports import uninstall_words
from olm_gc.sources.mirror import Mirror

# If judging takes more than this many seconds, wait that long again before repeating it.
_SLOW = 0.2
_NEVER_UNSEEN = (storage.CLAIM, storage.VOLUME, kinds.NAMESPACE, kinds.CRD, *kinds.INSTALLS)


class LivePlan:
    """The deleter's `requested.Plan`."""

    def __init__(self, mirror: Mirror, plan: Plan, journal: Journal) -> None:
        self._mirror = mirror
        self._plan = plan
        self._shown = plan.removal
        self._request = plan.removal.scene.evidence.request
        self._next_turn = 0.0
        # Whether the latest plan has yet to be checked for objections.
        self._unchecked = False
        self.removal = plan.removal
        self.note = plan.note
        # By UID, all that any version of the plan has held.
        self.planned: dict[str, Going] = dict(plan.removal.walk.going)
        self._saver = Saver(mirror, journal, plan.report.settings.state_namespace, plan.note.id)
        journal.annotate = lambda saved: self._saver.annotated(saved, self.removal)
        journal.after_backup = self.write_note

    def write_note(self) -> None:
        report = self._plan.report
        assert report.origin
        self.note = structs.replace(self.note, backups=report.backups if self.note.id else [])
        uninstall_notes.write(report.settings, report.origin.uid, self._shown.choices.package, self.note)

    def defer(self, defaults: Sequence[Ref]) -> None:
        self.note = structs.replace(self.note, defaults=sorted({*self.note.defaults, *defaults}))

    def endpoint(self, obj: Obj) -> Endpoint:
        return self._mirror.endpoint(obj)

    def is_planned(self, obj: Obj) -> bool:
        going = self.removal.walk.going.get(obj.uid)
        return going is not None and going.deleter is Deleter.OLM_GC

    async def saved(self, findings: Sequence[Finding]) -> list[Saved]:
        return await self._saver.read(findings, self.removal.scene)

    async def copies(self, nominees: Sequence[Finding], *, live: bool) -> Mapping[str, Saved | Finding]:
        copies = await self._saver.copies(nominees, self.removal.scene, live=live)
        if self._mirror.changed:
            self._next_turn = 0
        return copies

    async def judge_again(self) -> None:
        await self._mirror.catch_up()
        mirror = self._mirror
        changed = (
            mirror.changed or not mirror.deleted <= self.planned.keys() or mirror.refused or mirror.failures
        )
        if self._unchecked or (changed and anyio.current_time() >= self._next_turn):
            await self._replan()

    async def save_latecomers(self) -> list[Going]:
        """Save the claims, volumes and other dependents that appear while a finalizer runs.

        It is too late to object to them. Returns the new objects whose deletion is under way.
        """
        if not self._mirror.changed or anyio.current_time() < self._next_turn:
            return []
        await self._replan(strict=False)
        await self._saver.save(self.removal)
        late = [going for going in self.removal.walk if going.underway and going.obj.uid not in self.planned]
        self.planned |= {going.obj.uid: going for going in late}
        return late

    async def refresh(self, *, strict: bool = True) -> None:
        """List everything again, and plan again. Unless `strict`, the caller must check for objections."""
        await self._mirror.refresh(self._request)
        await self._replan(strict=strict)

    def _plan_for(self, scene: Scene) -> Removal:
        choices = self._shown.choices._replace(namespace=self._shown.install.namespace)
        install = chosen(choices, scene.evidence, self.note)
        return plan_removal(
            [install], self._shown.choices, scene, note.progress_of(self.note), self._plan.purged
        )

    async def _replan(self, *, strict: bool = True) -> None:
        mirror, began = self._mirror, anyio.current_time()
        # What can no longer be listed would look as if it had gone.
        if mirror.refused:
            raise UserError(
                f"there is no longer a right to list {mirror.refused[0]}; get it, and run this again"
            )
        if mirror.failures:
            raise UserError(f"cannot tell whether the uninstall is safe: {mirror.failures[0].message}")
        scene = mirror.scene(self._request, uninstall_notes.added_to(mirror.ledger, [self.note]))
        with everything_checked():
            removal = self._plan_for(scene)
            appeared = (one.obj for one in removal.deleted_resources if one.obj.uid not in self.planned)
            if remade := [obj.ref for obj in appeared if removal.is_default(obj) and self._has_begun()]:
                self.defer(remade)
                removal = self._plan_for(scene)
            self.removal, self._unchecked = removal, not strict
            took = anyio.current_time() - began
            self._next_turn = anyio.current_time() + (took if took > _SLOW else 0)
            if not strict:
                return
            self._stop_for_objections(removal)
            self.note = note.updated(self.note, removal)
        self.planned |= {uid: going for uid, going in removal.walk.going.items() if uid not in self.planned}
        await self._saver.save(removal)
        self.write_note()

    def _has_begun(self) -> bool:
        return bool(self._plan.report.backups)

    def _stop_for_objections(self, removal: Removal) -> None:
        if removal.impact.objections:
            raise UserError(uninstall_words.refusal(removal))
        for gap in removal.impact.gaps:
            raise UserError(f"cannot tell whether the uninstall is safe: {gap.message}")
        resources = {resource.obj.uid for resource in removal.deleted_resources}
        for uid, going in removal.walk.going.items():
            if uid not in self.planned and self._needs_a_new_plan(going, removal, uid in resources):
                raise UserError(
                    f"{going.obj.ref} has appeared since the plan was made; run this again for a new plan"
                )

    def _needs_a_new_plan(self, going: Going, removal: Removal, is_resource: bool) -> bool:
        """Whether a new object stops the uninstall. Any other is saved, and deleted with the rest."""
        obj, kind = going.obj, kinds.of(going.obj)
        if going.underway or going.step is Step.DEFAULTS or not going.root.certain:
            return False
        if removal.is_default(obj) and kind not in (storage.CLAIM, storage.VOLUME):
            return kind == kinds.SECRET and removal.choices.data is Fate.DELETE and going.parent is not None
        return is_resource or obj.uid in removal.theirs or kind in (*_NEVER_UNSEEN, kinds.SECRET)
