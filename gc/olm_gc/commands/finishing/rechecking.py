"""The steps while they are taken: judged again whenever the cluster changes, and saved first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from olm_gc.backup import history, kept_data
from olm_gc.backup.backup_format import Saved
from olm_gc.commands import deletion, purge
from olm_gc.commands.journal import Journal
from olm_gc.commands.uninstall.saving import Saver
from olm_gc.judge.finishing.steps import Steps, judge_steps, with_what_follows
from olm_gc.judge.impact.walk import Going, Walk, is_in_every_namespace
from olm_gc.judge.reads.evidence import grouped
from olm_gc.judge.removal.choices import Choices
from olm_gc.judge.removal.plan import Removal, is_worth_saving
from olm_gc.judge.step_flags import Asked
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Attribution, Finding
from olm_gc.model.objects import Obj
from olm_gc.model.stock import is_stock
from olm_gc.model.text import series
from olm_gc.reports import uninstall_fields
from olm_gc.reports.report import Report
from olm_gc.sources.mirror import Mirror

# A backup is held in memory while it is written.
_OBJECTS_PER_FILE = 2500


def _needs_saving(obj: Obj) -> bool:
    """OLM copies a running operator's roles into a namespace again by itself."""
    return is_worth_saving(obj) and (is_stock(obj) or not is_in_every_namespace(obj))


class LiveSteps:
    """The deleter's `requested.Plan`."""

    def __init__(self, mirror: Mirror, report: Report, journal: Journal) -> None:
        self._mirror, self._report, self._journal = mirror, report, journal
        self._request = purge.request_for(report.settings)
        self._id = history.new_run()
        self._saver = Saver(mirror, journal, report.settings.state_namespace, self._id)
        self._entries = {entry.obj.uid: entry for entry in report.entries if entry.deletable}
        self._saved: set[str] = set()
        # By UID: the steps that are still to be taken, and the leftovers that count as gone.
        self.asked = {
            uid: Asked(entry, bool(entry.effects.finalizers), by_name=True, shown=set(entry.effects.takes))
            for uid, entry in self._entries.items()
            if entry.is_step and entry.effects
        }
        self.purged = [entry for entry in report.deletable if not entry.is_step and not entry.goes_along]
        # By UID: what follows the steps that have been taken, and why each step was given up.
        self.taken: dict[str, Going] = {}
        self.skipped: dict[str, str] = {}
        # The packages that have a retained volume.
        self.retained: set[str] = set()
        self.steps: Steps
        journal.annotate = lambda saved: saved._replace(uninstall=self._id)

    def finding_of(self, going: Going) -> Finding:
        if entry := self._entries.get(going.obj.uid):
            return replace(entry, obj=going.obj, companions=())
        whose = Attribution(going.package, True, f"it goes with {going.root.obj.ref}")
        return replace(uninstall_fields.finding_of(going), attribution=whose)

    def endpoint(self, obj: Obj) -> Endpoint:
        return self._mirror.endpoint(obj)

    def is_planned(self, obj: Obj) -> bool:
        going = self.steps.walk.going.get(obj.uid)
        return going is not None and going.parent is None

    async def copies(self, nominees: Sequence[Finding], *, live: bool) -> Mapping[str, Saved | Finding]:
        known = ((finding, None if live else self._mirror.current(finding.obj)) for finding in nominees)
        same = {now.uid: replace(finding, obj=now) for finding, now in known if now and self._saver.has(now)}
        changed = [finding for finding in nominees if finding.obj.uid not in same]
        return same | {
            copy.finding.obj.uid: copy for copy in await self._saver.read(changed, self.steps.walk.scene)
        }

    async def judge_again(self) -> None:
        mirror = self._mirror
        await mirror.catch_up()
        expected = {*self.taken, *self.steps.walk.going}
        if mirror.changed or not mirror.deleted <= expected or mirror.refused or mirror.failures:
            self.judge()
            await self.save()

    async def refresh(self) -> None:
        """From new lists."""
        await self._mirror.refresh(self._request)
        self.judge()

    def judge(self) -> None:
        scene = self._mirror.scene(self._request)
        gone = {*self.taken, *with_what_follows(self.purged, scene)}
        self.steps = judge_steps(scene, self.asked, self._report.entries, gone, self._report.kept)
        self._report.problems = list(dict.fromkeys([*self._report.problems, *sorted(self.steps.gaps)]))
        for uid, objection in self.steps.skipped.items():
            del self.asked[uid]
            self.skipped[uid] = f"judged again, it stays: {objection.message}"

    def _volumes(self) -> list[tuple[Going, Obj]]:
        unsaved = Walk(self.steps.walk.scene)
        unsaved.going = {going.obj.uid: going for going in self._unsaved()}
        return list(Removal(Choices(""), [], unsaved).volumes())

    def _unsaved(self) -> list[Going]:
        everything = (*self.steps.walk, *self.steps.may_go)
        unsaved = (going for going in everything if going.obj.uid not in self._saved)
        return [going for going in unsaved if not going.parent or _needs_saving(going.obj)]

    async def check_rights(self) -> None:
        api, walk = self._mirror.source.api, self.steps.walk

        def with_kinds(objects: Sequence[Going]) -> list[tuple[kinds.AnyKind, Obj]]:
            return [(self.endpoint(going.obj).kind, going.obj) for going in objects]

        deleted = [going for going in walk if not (going.parent or going.obj.terminating)]
        patched = [walk.going[uid] for uid in self.steps.finalizers]
        secrets = [going.obj for going in self._unsaved() if kinds.of(going.obj) == kinds.SECRET]
        missing = [
            *await deletion.missing_rights(api, with_kinds(deleted)),
            *await deletion.missing_rights(api, with_kinds(patched), "patch"),
            *await kept_data.missing_rights(
                api, self._report.settings.state_namespace, volumes=bool(self._volumes()), secrets=secrets
            ),
        ]
        if missing:
            raise UserError(
                f"there is no right to {series(missing, 5)}, so nothing was deleted; get that, or use --as"
            )

    async def save(self) -> None:
        """Whatever has not been saved yet. The files come first, since writing them changes nothing."""
        api, namespace = self._mirror.source.api, self._report.settings.state_namespace
        unsaved, volumes = self._unsaved(), self._volumes()
        copies = iter(await self._saver.read(list(map(self.finding_of, unsaved)), self.steps.walk.scene))
        while part := list(islice(copies, _OBJECTS_PER_FILE)):
            await self._journal.back_up(part)
        for package, own in grouped((going.package, volume) for going, volume in volumes).items():
            self.retained.add(package)
            await kept_data.retain_volumes(
                api, list({one.uid: one for one in own}.values()), package, self._id
            )
        secrets = ((going.package, going.obj) for going in unsaved if kinds.of(going.obj) == kinds.SECRET)
        for package, own in grouped(secrets).items():
            await kept_data.save_secrets(api, namespace, own, package, self._id)
        self._saved.update(going.obj.uid for going in unsaved)
