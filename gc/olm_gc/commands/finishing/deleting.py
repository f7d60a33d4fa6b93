"""Taking the steps, and purging the rest around them: resources, operands, leftovers, namespaces, labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import anyio

from olm_gc.backup import kept_data
from olm_gc.backup.history import Outcome
from olm_gc.commands import deletion, left_by, purge
from olm_gc.commands.finishing.rechecking import LiveSteps
from olm_gc.commands.noted import NotedSource
from olm_gc.commands.uninstall.patches import change_metadata, without_finalizers
from olm_gc.commands.uninstall.waiting import describe, wait_until_gone
from olm_gc.delete.requested import Requested
from olm_gc.judge.finishing.finalizers import Finalizers
from olm_gc.judge.guards.dependents import label_of
from olm_gc.judge.impact.in_use import Survivors
from olm_gc.judge.impact.walk import Going, Walk, foreign_finalizers
from olm_gc.judge.inventory import remains
from olm_gc.judge.packages.index import packages
from olm_gc.judge.removal import order
from olm_gc.judge.removal.choices import Choices
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.step_flags import is_home
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action, Finding, Reason
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Approval
from olm_gc.reports.report import Report
from olm_gc.sources.mirror import Mirror

# How many seconds to wait for any more of a round to go, and for a workload that may yet run a finalizer.
_TIMEOUT = 120.0
_FINALIZING_TIME = 20.0
_INTERCEPTING = (*kinds.WEBHOOKS, kinds.API_SERVICE)


def _unlabelling(label: str) -> Callable[[Obj], Document]:
    return lambda _: {"labels": {label: None}}


class _Run:
    def __init__(
        self, mirror: Mirror, run: deletion.Deletion, report: Report, approvals: Mapping[str, Approval]
    ) -> None:
        self._mirror, self._run, self._report, self._approvals = mirror, run, report, approvals
        self.live = LiveSteps(mirror, report, run.journal)
        self._leftovers = list(self.live.purged)
        # By UID.
        self._outcomes: dict[str, Finding] = {}
        self._vanished: set[str] = set()
        # What went with a root, and was waited for in vain.
        self._overdue: set[str] = set()
        # The terminating namespaces and CRDs that something deleted had held.
        self._freed: dict[str, Going] = {}

    def _is_gone(self, entry: Finding) -> bool:
        outcome = self._outcomes.get(entry.obj.uid, entry)
        return outcome.action is Action.DELETED or entry.obj.uid in self._vanished

    async def purge(self, wanted: Callable[[Finding], bool] = lambda _: True) -> None:
        """Those of the leftovers that nothing needs by now. The others can be tried again."""
        due = [entry for entry in self._leftovers if wanted(entry) and not self._is_gone(entry)]
        if not due:
            return
        part = Report(self._report.settings, self._report.origin, due)
        try:
            await self._run.delete_leftovers(part, self._approvals, deletion.with_notes(part))
        finally:
            self._outcomes |= {entry.obj.uid: entry for entry in part.entries}
            self._vanished |= {entry.obj.uid for entry in due} - {entry.obj.uid for entry in part.entries}
            self._report.problems = list(dict.fromkeys([*self._report.problems, *part.problems]))

    def _rounds(self) -> Iterator[list[Going]]:
        """Resources go before the workloads that may serve them."""
        removal = Removal(Choices(""), [], self.live.steps.walk)
        for roots in (*order.rounds(removal), *order.made_waves(removal)):
            yield [root for root in roots if not is_home(self.live.asked[root.obj.uid].entry)]

    async def delete_operands(self) -> None:
        while any(self._rounds()):
            # A webhook with no backend would refuse the requests that follow.
            await self.purge(lambda entry: kinds.of(entry.obj) in _INTERCEPTING)
            await self.live.judge_again()
            await self._take(next(filter(None, self._rounds()), []))
            self.live.judge()
            await self.live.save()

    async def delete_homes(self) -> None:
        """Only what has really been purged counts as gone by now."""
        self.live.purged = list(filter(self._is_gone, self._leftovers))
        for kind in (kinds.OPERATOR_GROUP, kinds.NAMESPACE):
            if any(kinds.of(asked.entry.obj) == kind for asked in self.live.asked.values()):
                await self.live.refresh()
                await self.live.save()
                walk = self.live.steps.walk
                await self._take([one for one in walk if not one.parent and kinds.of(one.obj) == kind])

    def _following(self, roots: Sequence[Going]) -> list[Going]:
        uids = {root.obj.uid for root in roots}
        return [going for going in self.live.steps.walk if going.root.obj.uid in uids]

    async def _take(self, roots: Sequence[Going]) -> None:
        live, journal = self.live, self._run.journal
        following, finalizers = self._following(roots), dict(live.steps.finalizers)
        freed = live.steps.freed
        await live.begin_round(roots)
        for going in (going for going in following if going.parent):
            journal.record_along(live.finding_of(going), going.root.obj, Outcome.UNCONFIRMED)
        try:
            if fresh := [live.finding_of(root) for root in roots if not root.obj.terminating]:
                await self._run.delete_requested(Requested(live), fresh, self._outcomes)
            begun = (root for root in roots if root.obj.terminating or self._is_gone(live.finding_of(root)))
            held = [root for root in begun if root.obj.uid in finalizers]
            await self._let_operands_finalize(held, following)
            for root in held:
                await self._release(root, finalizers[root.obj.uid])
        finally:
            for root in roots:
                live.asked.pop(root.obj.uid, None)
            taken = {root.obj.uid for root in roots if self._is_gone(live.finding_of(root))}
            awaited = [going for going in following if going.root.obj.uid in taken]
            live.taken |= {going.obj.uid: going for going in awaited}
            self._freed |= {going.obj.uid: going for going in freed if going.root.obj.uid in taken}
            for going in (going for going in following if going.parent and going.root.obj.uid not in taken):
                if self._mirror.current(going.root.obj):
                    journal.record_along(live.finding_of(going), going.root.obj, Outcome.NOT_DELETED)
        try:
            await self._wait(awaited, finalizers)
        finally:
            live.taken |= {going.obj.uid: going for going in awaited}

    async def _add_latecomers(self, following: list[Going]) -> None:
        for going in await self.live.save_latecomers(following):
            following.append(going)
            self._run.journal.record_along(self.live.finding_of(going), going.root.obj, Outcome.UNCONFIRMED)

    async def _let_operands_finalize(self, roots: Sequence[Going], following: list[Going]) -> None:
        """A workload that goes later may be the one that acts on their finalizers."""
        if not roots:
            return
        scene, own = self.live.steps.walk.scene, {going.obj.uid for going in self._following(roots)}
        running = Finalizers(scene, Survivors(Walk(scene), {*own, *self.live.taken}))
        served = [root for root in roots if not root.obj.terminating and any(running.actors(root))]
        meanwhile = partial(self._add_latecomers, following)
        await wait_until_gone(self._mirror, served, _FINALIZING_TIME, lambda _: None, meanwhile)

    async def _release(self, root: Going, finalizers: Sequence[str]) -> None:
        live, journal, finding = self.live, self._run.journal, self.live.finding_of(root)
        await live.judge_again(root.obj)
        if not self._mirror.current(root.obj):
            return
        if not live.is_planned(root.obj):
            if not root.obj.terminating:
                self._fail(finding, f"it is terminating, and {live.skipped.get(root.obj.uid, 'it stays')}")
            return
        if root.obj.terminating:
            if not await journal.admit([finding]):
                raise UserError("the breaker could not be read; run this again")
            journal.check()
        try:
            await change_metadata(self._mirror, root.obj, partial(without_finalizers, finalizers))
        except ApiError as error:
            self._fail(finding, f"it is terminating, and its finalizer could not be removed: {error}")
            return
        if root.obj.terminating:
            self._outcomes[root.obj.uid] = replace(finding, action=Action.DELETED)
            journal.record(self._outcomes[root.obj.uid], None)

    def _fail(self, finding: Finding, note: str) -> None:
        self._outcomes[finding.obj.uid] = replace(finding, action=Action.FAILED, note=note)
        self._run.journal.record(self._outcomes[finding.obj.uid], Failure.FINALIZER)

    async def _wait(self, awaited: list[Going], finalizers: Mapping[str, Sequence[str]]) -> None:
        """Kubernetes deletes dependents after their owner, so their finalizers are removed as they go."""
        mirror, meanwhile = self._mirror, partial(self._add_latecomers, awaited)
        deadline, fewest = anyio.current_time() + _TIMEOUT, len(awaited)
        whole = any(kinds.of(going.root.obj) == kinds.NAMESPACE for going in awaited)
        while left := await wait_until_gone(mirror, awaited, 1, lambda _: None, meanwhile, storage_too=whole):
            for obj in (obj for obj in left if obj.terminating and obj.uid in finalizers):
                await change_metadata(mirror, obj, partial(without_finalizers, finalizers[obj.uid]))
            if len(left) < fewest:
                deadline, fewest = anyio.current_time() + _TIMEOUT, len(left)
            if anyio.current_time() > deadline:
                break
        stuck = {obj.uid: obj for obj in left}
        for going in (going for going in awaited if going.obj.uid in stuck):
            if going.parent:
                self._overdue.add(going.obj.uid)
            else:
                self._fail(self.live.finding_of(going), describe([stuck[going.obj.uid]]))

    async def unlabel(self) -> None:
        """Only of objects that the plan names, and that are still nobody's leftover and not protected."""
        entries = [entry for entry in self._leftovers if entry.effects and entry.effects.unlabels]
        if not entries:
            return
        request = purge.request_for(self._report.settings)
        await self._mirror.refresh(request)
        evidence = self._mirror.scene(request).evidence
        for entry in entries:
            if not packages(evidence).is_uninstalled(entry.package or ""):
                continue
            label, planned = label_of(entry.obj), entry.effects.unlabels if entry.effects else ()
            for obj in (obj for obj in remains.other_carriers(entry.obj, evidence) if obj.ref in planned):
                try:
                    await change_metadata(self._mirror, obj, _unlabelling(label))
                except ApiError as error:
                    self._run.journal.warn(f"the label {label} could not be taken off {obj.ref}: {error}")
                else:
                    self._run.journal.record_changed(obj, entry.package, f"Its label {label} was taken off.")

    def _conclude_along(self) -> None:
        """From what is there now. Storage that only Kubernetes still holds is on its way, and no failure."""
        report, live, journal = self._report, self.live, self._run.journal
        listed, unlisted = {entry.obj.uid for entry in report.deletable}, []
        for uid, going in ((uid, going) for uid, going in live.taken.items() if going.parent):
            now, finding = self._mirror.current(going.obj), live.finding_of(going)
            if now is None or now.terminating:
                self._outcomes[uid] = replace(finding, action=Action.DELETED)
                journal.record_along(finding, going.root.obj, Outcome.TERMINATING if now else Outcome.DELETED)
            if now and (uid in self._overdue or (now.terminating and foreign_finalizers(now))):
                self._outcomes[uid] = replace(finding, action=Action.FAILED, note=describe([now]))
                unlisted += [] if uid in listed else [now]
        # With no entry to show its failure, the run itself must.
        if unlisted:
            report.error = report.error or describe(unlisted)
        for going in self._freed.values():
            ended = Outcome.TERMINATING if self._mirror.current(going.obj) else Outcome.DELETED
            journal.record_along(live.finding_of(going), going.root.obj, ended)

    def conclude(self) -> None:
        """Write the outcomes into the report and the history."""
        report, live = self._report, self.live
        self._conclude_along()
        for entry in (entry for entry in report.deletable if entry.obj.uid not in self._vanished):
            outcome = self._outcomes.setdefault(entry.obj.uid, entry)
            if outcome.action is Action.NONE:
                note = live.skipped.get(entry.obj.uid) or outcome.note or self._why_untried(entry)
                self._outcomes[entry.obj.uid] = replace(outcome, note=note)
                report.skipped.append((entry.obj.ref, note))
        report.record(self._outcomes)
        report.entries = [entry for entry in report.entries if entry.obj.uid not in self._vanished]

    def _why_untried(self, entry: Finding) -> str:
        if not self._mirror.current(entry.obj):
            return "it is already gone"
        if entry.effects and entry.effects.goes_with:
            return f"it goes with {entry.effects.goes_with}"
        return "deleting stopped before its turn"


async def carry_out(
    api: Api, run: deletion.Deletion, report: Report, approvals: Mapping[str, Approval]
) -> None:
    """The report then says what became of each entry, also after an error or Ctrl-C."""
    mirror = Mirror(NotedSource(api, report.settings))
    steps = _Run(mirror, run, report, approvals)
    await run.journal.load_state()
    await steps.live.refresh()
    await steps.live.check_rights()
    for warning in await left_by.note(api, report, approvals):
        run.journal.warn(warning)
    async with mirror.watching({kinds.of(going.obj) for going in steps.live.steps.walk}):
        try:
            await steps.live.save()
            await steps.delete_operands()
            await steps.purge(lambda entry: entry.reason is not Reason.OPERATOR_LEFT)
            await steps.delete_homes()
            await steps.unlabel()
            await steps.purge()
            for package in steps.live.retained:
                await kept_data.release_surviving_volumes(api, package)
        finally:
            steps.conclude()
