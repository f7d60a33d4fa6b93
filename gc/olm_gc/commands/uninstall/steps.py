"""Runs a plan step by step, then compares the cluster before and after."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import anyio

from olm_gc.backup import kept_data, uninstall_notes
from olm_gc.backup.history import Outcome
from olm_gc.commands import deletion
from olm_gc.commands.journal import Tell
from olm_gc.commands.uninstall import leftovers, note, patches
from olm_gc.commands.uninstall.plan import Plan, everything_checked
from olm_gc.commands.uninstall.rechecking import LivePlan
from olm_gc.commands.uninstall.waiting import Watcher, describe, wait_until_gone
from olm_gc.delete.requested import Requested
from olm_gc.delete.trial import try_out
from olm_gc.judge.impact.walk import Deleter, Going, Step
from olm_gc.judge.removal import order, outcome
from olm_gc.judge.removal.choices import Fate, address_of
from olm_gc.judge.removal.plan import volumes_of
from olm_gc.judge.ties import Tie
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding
from olm_gc.model.settings import format_duration
from olm_gc.reports import uninstall_fields
from olm_gc.reports.report import Report
from olm_gc.reports.uninstall_fields import finding_of
from olm_gc.sources.mirror import Mirror
from olm_gc.state import uninstalls

# Seconds allowed for the work itself, on top of the waits, before a worker resumes deleting.
_WORKING_TIME = 600
# The limit on passes of the purge, and of deleting what the operator created.
_MOST_PASSES = 5
# An API server may go on applying a deleted webhook or admission policy for this many seconds.
_ADMISSION_LAG = 5
_ASK_THE_OPERATOR = "the operator is still installed. Read its log, then run this again"
_ASK_OLM = "check that OLM runs, with olm-gc doctor, then run this again"
_ASK_KUBERNETES = "check whose finalizer that is, and Kubernetes' garbage collector, then run this again"


class _Steps:
    def __init__(self, mirror: Mirror, plan: Plan, run: deletion.Deletion, watcher: Watcher) -> None:
        self._mirror, self._plan, self._run, self._watcher = mirror, plan, run, watcher
        self.live = LivePlan(mirror, plan, run.journal)
        self._deleted: set[object] = set()
        # By UID.
        self.outcomes: dict[str, Finding] = {}
        self._recorded: dict[str, Going] = {}

    def _pending(self, step: Step) -> list[Going]:
        return [going for going in self.live.removal.requested(step) if not going.underway]

    def _count(self, findings: Sequence[Finding]) -> None:
        """An object that the operator recreates counts only once."""
        self._deleted.update((finding.obj.api_version, finding.obj.ref) for finding in findings)
        if len(self._deleted) > (limit := self._plan.report.settings.max_deletes):
            raise UserError(f"more has to go than --max-deletes {limit} allows; run this again to go on")

    def _following(self, roots: Sequence[Going]) -> list[Going]:
        uids = {root.obj.uid for root in roots}
        return [going for going in self.live.removal.walk if going.root.obj.uid in uids]

    def _record_along(self, following: Sequence[Going]) -> None:
        """Record dependents before the DELETE, so that a killed run leaves a trace of what may be gone."""
        for going in following:
            if going.deleter is not Deleter.OLM_GC and going.obj.uid not in self._recorded:
                self._recorded[going.obj.uid] = going
                self._run.journal.record_along(finding_of(going), going.root.obj, Outcome.UNCONFIRMED)

    async def _delete(self, roots: Sequence[Going]) -> list[Going]:
        """Returns the roots that were deleted, and their dependents."""
        findings, following = (
            [replace(finding_of(root), deletable=True) for root in roots],
            self._following(roots),
        )
        self._count(findings)
        self._record_along(
            [*following, *(going for going in self.live.removal.walk if not going.root.certain)]
        )
        if findings:
            await self._run.delete_requested(Requested(self.live), findings, self.outcomes)
        tried = [self.outcomes[root.obj.uid] for root in roots]
        for failed in (finding for finding in tried if finding.action is Action.FAILED):
            raise UserError(f"{failed.obj.ref} was not deleted: {failed.note}")
        spared = {finding.obj.uid for finding in tried if finding.action is not Action.DELETED}
        return [going for going in following if going.root.obj.uid not in spared]

    async def _save_latecomers(self) -> None:
        self._record_along(await self.live.save_latecomers())

    async def _wait(self, awaited: Sequence[Going], fix: str = "", *, storage_too: bool = False) -> None:
        """Without a `fix`, a timeout is not an error: the final comparison reports what is left."""
        timeout = self.live.removal.choices.timeout
        left = await wait_until_gone(
            self._mirror, awaited, timeout, self._watcher, self._save_latecomers, storage_too=storage_too
        )
        if left and fix:
            raise UserError(f"after {format_duration(timeout)}, {describe(left)}; {fix}")

    async def _settle(self, awaited: Sequence[Going], fix: str) -> None:
        """Wait for these, then list again and wait for anything else that is being deleted."""
        waited: set[str] = set()
        while awaited := [
            going
            for going in (*awaited, *(going for going in self.live.removal.walk if going.underway))
            if going.obj.uid not in waited and going.step is not Step.DEFAULTS
        ]:
            self._record_along(awaited)
            await self._wait(awaited, fix)
            waited.update(going.obj.uid for going in awaited)
            await self.live.refresh()

    async def _still_refused(self, roots: Sequence[Going]) -> dict[str, str]:
        doubted = [root.obj for root in roots if root.obj.uid in self._plan.refused]
        return await try_out(self._mirror.source.api, [(self._mirror.endpoint(obj), obj) for obj in doubted])

    async def delete_resources(self) -> None:
        if any(not obj.terminating for obj in self.live.removal.install.objects):
            await self._settle([], _ASK_THE_OPERATOR)
        while self._pending(Step.RESOURCES):
            refused = await self._still_refused(self._pending(Step.RESOURCES))
            roots = [
                root for root in next(order.rounds(self.live.removal, refused)) if root.obj.uid not in refused
            ]
            if roots:
                await self._settle(await self._delete(roots), _ASK_THE_OPERATOR)
                continue
            stuck = [root.obj for root in self._pending(Step.RESOURCES)]
            for obj in (obj for obj in stuck if not self.live.removal.is_default(obj)):
                raise UserError(
                    f"{refused[obj.uid]} still refuses to let {obj.ref} go, and the operator is still "
                    f"installed; kubectl delete --dry-run=server says why, or pass --keep {address_of(obj)}"
                )
            self.live.defer([obj.ref for obj in stuck])
            await self.live.refresh()

    async def delete_finalized(self) -> None:
        await self._settle(await self._delete(self._pending(Step.FINALIZED)), _ASK_THE_OPERATOR)

    async def delete_installs(self) -> None:
        awaited = []
        for package in [install.package for install in self.live.removal.installs]:
            # While a Subscription or its plan is left, OLM may install the CSV again.
            for kind in (kinds.SUBSCRIPTION, kinds.INSTALL_PLAN, *kinds.RUNNING_INSTALLS):
                own = (
                    going for going in self.live.removal.requested(Step.INSTALL) if going.package == package
                )
                roots = [going for going in own if kinds.of(going.obj) == kind]
                if roots and kind in kinds.RUNNING_INSTALLS:
                    await self._before_the_operator_goes(roots)
                awaited += await self._delete(roots)
                await self._wait(roots, _ASK_OLM)
        await self._settle(awaited, _ASK_KUBERNETES)

    async def _before_the_operator_goes(self, roots: Sequence[Going]) -> None:
        await patches.release(self._mirror, self.live.removal)
        following = self._following(roots)
        # A CRD is watched to check that it stays empty, so skip those that still have resources.
        occupied = {
            going.parent.obj.uid for going in following if going.parent and going.tie is Tie.DEFINED_BY
        }
        occupied.update(resource.crd.uid for resource in self.live.removal.resources)
        crds = [
            g
            for g in following
            if kinds.of(g.obj) == kinds.CRD and not g.underway and g.obj.uid not in occupied
        ]
        await self._run.watch_crds(await self.live.saved(list(map(finding_of, crds))))

    async def delete_defaults(self) -> None:
        roots = self.live.removal.requested(Step.DEFAULTS)
        if not roots:
            return
        # Delete the operator's webhooks first: they would deny the request, or fail with no backend.
        hooks = [going for going in self._pending(Step.MADE) if kinds.of(going.obj) in kinds.WEBHOOKS]
        await self._wait(await self._delete(hooks))
        with anyio.move_on_after(_ADMISSION_LAG):
            while await self._still_refused(roots):  # noqa: ASYNC110
                await anyio.sleep(0.25)
        # A default resource that cannot be deleted does not stop the rest. The final comparison names it.
        with suppress(UserError):
            awaited = await self._delete(roots)
            await patches.remove_finalizers(self._mirror, self.live.removal, [root.obj for root in roots])
            await self._wait(awaited)
        await self.live.refresh()

    async def delete_made(self) -> None:
        for _ in range(_MOST_PASSES):
            tried = self.outcomes
            late = [g for g in self._pending(Step.FINALIZED) if g.obj.uid not in tried]
            waves = [
                [g for g in wave if g.obj.uid not in tried] for wave in order.made_waves(self.live.removal)
            ]
            if not (late or any(waves)):
                return
            for wave in filter(None, (*waves, late)):
                await self._wait(await self._delete(wave))
            await self.live.refresh()

    async def purge(self) -> leftovers.Look:
        """Repeat the purge until a pass deletes nothing."""
        report, live, done = self._plan.report, self.live, dict[str, Finding]()
        report.entries = []
        for number in range(_MOST_PASSES + 1):
            found = Report(report.settings, report.origin)
            kept = {*live.removal.kept, *live.removal.staying, *done}
            look = await leftovers.look(self._mirror.source, found, self._plan.packages, live.note, kept)
            for install in (install for install in look.installs if install in self._plan.removal.installs):
                raise UserError(
                    f"{install.objects[0].ref} has appeared meanwhile; run this again to remove it"
                )
            if not found.deletable or number == _MOST_PASSES:
                break
            self._count(found.deletable)
            try:
                await self._run.delete_leftovers(
                    found, look.approvals, lambda state: uninstall_notes.added_to(state, [live.note])
                )
            finally:
                done |= {entry.obj.uid: entry for entry in found.entries if entry.action is not Action.NONE}
                report.entries = list(done.values())
        report.entries += (entry for entry in found.entries if entry.obj.uid not in done)
        report.operators, report.unrequired = found.operators, found.unrequired
        report.problems, report.not_seen = found.problems, found.not_seen
        return look

    async def observe(self, look: leftovers.Look) -> None:
        live, plan, report = self.live, self._plan, self._plan.report
        await self._wait([going for going in live.removal.walk if going.underway], storage_too=True)
        await live.refresh(strict=False)
        now = live.removal.scene.objects
        purged = {
            obj.uid
            for entry in report.entries
            if entry.action is not Action.NONE
            for obj in (entry.obj, *entry.companions)
        }
        # Kubernetes removes the roles of a purged CRD a moment after the CRD.
        along = [Going(now[uid], Step.MADE, "", deleter=Deleter.KUBERNETES) for uid in purged & now.keys()]
        if along:
            await self._wait(along)
            await live.refresh(strict=False)
            now = live.removal.scene.objects
        with everything_checked():
            staying = [entry for entry in (*look.staying, *report.deletable) if entry.obj.uid in now]
            left = outcome.left(live.removal, staying, live.note.finalizers, live.note.left)
        planned = {*live.planned, *purged, *plan.purged}
        volumes = {volume.uid for _, volume in volumes_of(plan.removal.walk, plan.removal.scene)}
        unplanned = list(outcome.unplanned(plan.removal.scene.objects, planned | volumes, now))
        self._run.journal.record_unsaved(
            [uninstall_fields.unplanned(obj, plan.packages[0]) for obj in unplanned]
        )
        objects = plan.removal.scene.objects | {uid: going.obj for uid, going in live.planned.items()}
        gone = [objects[uid] for uid in planned - now.keys() if uid in objects]
        uninstall_fields.add_comparison(report, gone, left, unplanned)

    def settle_history(self) -> None:
        for going in self._recorded.values():
            now = self._mirror.current(going.obj)
            root = self._mirror.current(going.root.obj)
            if now is None or now.terminating:
                ended = Outcome.TERMINATING if now else Outcome.DELETED
            elif (self._plan.report.uninstall and self._plan.report.uninstall.gone is not None) or (
                going.parent and root and not root.terminating
            ):
                ended = Outcome.NOT_DELETED
            else:
                continue
            if going.obj.uid not in self.outcomes and all(
                e.obj.uid != going.obj.uid for e in self._plan.report.entries if e.action is Action.DELETED
            ):
                self._run.journal.record_along(finding_of(going), going.root.obj, ended)


async def carry_out(mirror: Mirror, plan: Plan, tell: Tell, watcher: Watcher) -> None:
    """Writes the outcome into the plan's report, even after an error or Ctrl-C."""
    api, report, removal = mirror.source.api, plan.report, plan.removal
    waits = 6 + 2 * len(list(order.rounds(removal))) + 3 * len(removal.installs)
    longest = waits * removal.choices.timeout + _WORKING_TIME + plan.deletions
    going_kinds = {kinds.of(going.obj) for going in removal.walk}
    async with deletion.begin(api, report, tell, command="uninstall") as run, mirror.watching(going_kinds):
        steps = _Steps(mirror, plan, run, watcher)
        report.backups += plan.note.backups
        try:
            await steps.live.refresh()
            async with uninstalls.announced(api, report.settings.state_namespace, plan.note.owners, longest):
                await steps.delete_resources()
                await steps.delete_finalized()
                await steps.delete_installs()
                await steps.delete_defaults()
                await steps.delete_made()
                await steps.observe(await steps.purge())
            if removal.choices.data is Fate.KEEP and any(
                g.obj.kind == kinds.CLAIM.name for g in steps.live.planned.values()
            ):
                await kept_data.release_surviving_volumes(api, removal.choices.package)
            steps.live.note = note.finished(steps.live.note)
            steps.live.write_note()
        finally:
            steps.settle_history()
            uninstall_fields.add_deletions(report, steps.outcomes)
