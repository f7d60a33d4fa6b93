"""Carrying a plan out: the resources, then the installs, then the purge, then a fresh look."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import anyio
from msgspec import structs

from olm_gc.commands import deletion
from olm_gc.commands.journal import Tell
from olm_gc.commands.uninstall import leftovers, note, outcome, recheck
from olm_gc.commands.uninstall.plan import Plan
from olm_gc.commands.uninstall.survey import everything_checked, refuse
from olm_gc.commands.uninstall.waiting import Watcher, describe, wait_until_gone
from olm_gc.delete.requested import BeforeBatch, Target
from olm_gc.judge.removal import cascade, owners
from olm_gc.judge.removal.cascade import Removed
from olm_gc.judge.removal.installs import Install
from olm_gc.judge.removal.plan import Operands, can_hold_data
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.model.backends import Crd
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding, Reason
from olm_gc.model.objects import Obj
from olm_gc.model.settings import format_duration
from olm_gc.model.text import series
from olm_gc.reports.report import Report
from olm_gc.sources.reachable import ReachableSource
from olm_gc.state import uninstalls

# While resources are being deleted, new ones are looked for this often, in seconds.
_NEW_RESOURCES_EVERY = 2.0
# How many seconds all but the waiting may take, before a worker stops standing back.
_WORKING_TIME = 600
_ASK_THE_OPERATOR = "the operator is still installed. Read its log, then run this again"


class _Steps:
    def __init__(self, api: Api, plan: Plan, run: deletion.Deletion, watcher: Watcher) -> None:
        self._api = api
        self._plan = plan
        self._run = run
        self._watcher = watcher
        self._removal = plan.removal
        self._at_stake = {operand.obj.uid: operand.at_stake for operand in plan.removal.operands} | {
            obj.uid: list(filter(can_hold_data, awaited))
            for install, awaited in plan.removal.awaited.items()
            for obj in (*install.csvs, *install.extensions)
        }
        # By UID.
        self.outcomes: dict[str, Finding] = {}

    def _targets(self, objects: Sequence[Obj], package: str, why: str) -> list[Target]:
        def explained(obj: Obj) -> str:
            """The history has no record for what goes along, since no backup holds it."""
            along = series((str(owned.ref) for owned in self._at_stake.get(obj.uid, ())), 8)
            return f"{why}. Kubernetes deletes {along} with it" if along else why

        findings = (Removed(obj, Reason.UNINSTALLED, explained(obj)).finding(package) for obj in objects)
        return [
            Target(replace(found, deletable=True), self._plan.endpoints[found.obj.uid]) for found in findings
        ]

    def _operands(self, objects: Sequence[Obj]) -> list[Target]:
        why = "it is a resource of the package, and --operands delete was given"
        return self._targets(objects, self._removal.install.package, why)

    def _parts(self, install: Install, objects: Sequence[Obj]) -> list[Target]:
        return self._targets(objects, install.package, "it is part of the install that was removed")

    async def back_up(self) -> None:
        """All that `restore` needs to install it again, in one file."""
        removal = self._removal
        targets = self._operands([operand.obj for operand in removal.deleted_operands])
        for install in (install for install in removal.installs if install.objects):
            targets += self._parts(install, [*removal.crds_of(install), *install.objects])
        if targets:
            await self._run.back_up(targets)

    def _to_be_emptied(self, install: Install) -> list[Crd]:
        """The CRDs in which a new resource stops the uninstall."""
        crds = self._removal.crds_of(install)
        if install.extensions or install != self._removal.install:
            return list(crds)
        keeping = self._plan.choices.operands is Operands.KEEP
        return [crd for crd in crds if not (keeping or crd.name in self._removal.shared)]

    async def _delete(self, targets: Sequence[Target], before_batch: BeforeBatch) -> None:
        def objection(live: Obj) -> None:
            with everything_checked():
                refuse([owners.claim_on(live, self._plan.evidence)])

        if targets:
            await self._run.delete_requested(targets, objection, before_batch, self.outcomes)
        for failed in (found for found in self.outcomes.values() if found.action is Action.FAILED):
            raise UserError(f"{failed.obj.ref} was not deleted: {failed.note}; run this again to go on")

    async def _wait(
        self, objects: Sequence[Obj], fix: str, endpoints: Mapping[str, Endpoint] | None = None
    ) -> None:
        plan, asked_for = self._plan, {obj.uid for obj in self._removal.requested}
        dependents = {obj.uid: obj for obj in objects if obj.uid not in asked_for}
        left = await wait_until_gone(
            self._api,
            objects,
            endpoints or plan.endpoints,
            plan.choices.timeout,
            self._watcher,
            lambda obj: obj.uid in dependents and cascade.is_settled(dependents[obj.uid], obj),
        )
        if left:
            raise UserError(f"after {format_duration(plan.choices.timeout)}, {describe(left)}; {fix}")

    async def _wait_for_followers(self) -> None:
        """What the resources owned may have the operator's finalizers too, and may run as its accounts."""
        crds = self._to_be_emptied(self._removal.install)
        following, endpoints = await recheck.following(self._api, self._plan, crds)
        await self._wait(following, _ASK_THE_OPERATOR, endpoints)

    async def delete_operands(self) -> None:
        install, operands = self._removal.install, [operand.obj for operand in self._removal.deleted_operands]
        shown, checked_at = {obj.uid for obj in operands}, -_NEW_RESOURCES_EVERY

        async def before_batch() -> None:
            nonlocal checked_at
            if anyio.current_time() - checked_at > _NEW_RESOURCES_EVERY:
                await recheck.resources(self._api, self._plan, self._to_be_emptied(install), shown)
                checked_at = anyio.current_time()

        for objects in self._removal.rounds():
            checked_at = -_NEW_RESOURCES_EVERY
            await recheck.of_install(self._api, self._plan, install)
            await self._delete(self._operands(objects), before_batch)
            await self._wait(objects, _ASK_THE_OPERATOR)
            await self._wait_for_followers()
            await recheck.whole_plan(self._api, self._plan)
        installed = any(not obj.terminating for obj in (*install.csvs, *install.extensions))
        if installed and not operands and self._plan.resumed:
            # The earlier run may have stopped during that wait.
            await self._wait_for_followers()

    async def remove(self, install: Install) -> None:
        async def before_batch() -> None:
            await recheck.resources(self._api, self._plan, self._to_be_emptied(install))

        if install.objects:
            await recheck.of_install(self._api, self._plan, install)
        if any(not extension.terminating for extension in install.extensions):
            await before_batch()
            await self._run.watch_crds(self._parts(install, install.crds))
        for objects in filter(None, (install.subscriptions, install.csvs, install.extensions)):
            await self._delete(self._parts(install, objects), before_batch)
            await self._wait(objects, "check that OLM runs, with olm-gc doctor, then run this again")
        await self._wait(
            self._removal.awaited[install],
            "check Kubernetes' garbage collector in kube-controller-manager, then run this again",
        )

    async def purge(self) -> None:
        plan, report = self._plan, self._plan.report
        shown = {*(entry.obj.uid for entry in report.deletable), *plan.note.removed}
        source, found = ReachableSource(self._api, report.settings), Report(report.settings, report.origin)
        approvals, installed = await leftovers.look(source, found, plan.packages, plan.note, shown)
        for install in (install for install in installed if install in self._removal.installs):
            raise UserError(f"{install.objects[0].ref} has appeared meanwhile; run this again to remove it")
        try:
            await self._run.delete_leftovers(found, approvals, plan.note.added_to)
        finally:
            report.entries, report.skipped = found.entries, found.skipped
        final = Report(report.settings, report.origin)
        await leftovers.look(source, final, plan.packages, plan.note)
        outcome.add_final_look(report, final)


async def carry_out(api: Api, plan: Plan, tell: Tell, watcher: Watcher) -> None:
    """The plan's report then says what became of it, also after an error or Ctrl-C."""
    report, removal, settings = plan.report, plan.removal, plan.report.settings
    waits = 1 + 2 * len(list(removal.rounds())) + 3 * len(removal.installs)
    longest = waits * plan.choices.timeout + _WORKING_TIME

    def write_note(backups: list[str]) -> None:
        note.write(report, plan.choices.package, structs.replace(plan.note, backups=backups))

    async with deletion.begin(api, report, tell, command="uninstall") as run:
        steps = _Steps(api, plan, run, watcher)
        report.backups += plan.note.backups
        try:
            if not settings.yes:
                await recheck.whole_plan(api, plan)
            await steps.back_up()
            write_note(report.backups)
            async with uninstalls.announced(api, settings.state_namespace, plan.note.owners, longest):
                await steps.delete_operands()
                for install in removal.installs:
                    await steps.remove(install)
                await steps.purge()
            write_note([])
        except BaseException:
            if report.backups:
                with suppress(UserError):
                    write_note(report.backups)
            raise
        finally:
            outcome.add_deletions(report, steps.outcomes)
