"""The steps while they are taken: judged again whenever the cluster changes, and saved first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import anyio

from olm_gc.backup import history, kept_data
from olm_gc.backup.backup_format import Saved
from olm_gc.commands import deletion, purge
from olm_gc.commands.journal import Journal
from olm_gc.commands.uninstall.saving import Saver
from olm_gc.judge.finishing.steps import Steps, judge_steps, with_what_follows
from olm_gc.judge.impact.walk import Going, Walk, is_in_every_namespace
from olm_gc.judge.reads.evidence import grouped
from olm_gc.judge.removal.plan import is_worth_saving, volumes_of
from olm_gc.judge.scene import Scene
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
        # By UID: the resourceVersion that was last saved, and the ID of each that had to be saved again.
        self._versions: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        self._volumes_kept: set[str] = set()
        # By the UID of each root whose turn has come: it and all that goes with it, as they were then.
        self._round: dict[str, list[Going]] = {}
        # Whether the mirror has given up changes that the steps have not been judged by.
        self._unjudged = False
        self._next_turn = 0.0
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
        journal.annotate = lambda saved: saved._replace(uninstall=self._id_of(saved.finding.obj))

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
        return await self._saver.copies(nominees, self.steps.walk.scene, live=live)

    async def judge_again(self, next_root: Obj | None = None) -> None:
        """And save again what has changed of this round, or only of its `next_root`."""
        mirror = self._mirror
        await mirror.catch_up()
        expected = {*self.taken, *self.steps.walk.going}
        changed = self._unjudged or mirror.changed or not mirror.deleted <= expected
        if changed or mirror.refused or mirror.failures:
            self.judge()
            await self.save()
        await self._save_changed([next_root.uid] if next_root else self._round)

    async def refresh(self) -> None:
        """From new lists."""
        await self._mirror.refresh(self._request)
        self.judge()

    def _gone(self, scene: Scene) -> set[str]:
        return {*self.taken, *with_what_follows(self.purged, scene)}

    def judge(self) -> None:
        scene, self._unjudged = self._mirror.scene(self._request), False
        self.steps = judge_steps(
            scene, self.asked, self._report.entries, self._gone(scene), self._report.kept
        )
        self._report.problems = list(dict.fromkeys([*self._report.problems, *sorted(self.steps.gaps)]))
        for uid, objection in self.steps.skipped.items():
            del self.asked[uid]
            self.skipped[uid] = f"judged again, it stays: {objection.message}"

    def _everything(self) -> list[Going]:
        return [*self.steps.walk, *self.steps.may_go, *self.steps.freed]

    def _volumes(self, objects: Sequence[Going], scene: Scene) -> list[tuple[Going, Obj]]:
        """Those that have yet to be retained."""
        volumes = volumes_of({going.obj.uid: going for going in objects}.values(), scene)
        return [(going, volume) for going, volume in volumes if volume.uid not in self._volumes_kept]

    def _unsaved(self, objects: Sequence[Going]) -> list[Going]:
        unsaved = (going for going in objects if going.obj.uid not in self._versions)
        return [going for going in unsaved if not going.parent or _needs_saving(going.obj)]

    def _has_changed(self, going: Going) -> bool:
        now, saved = self._mirror.current(going.obj), self._versions.get(going.obj.uid)
        # Retaining a volume changes it, and a restore should not bring that change back.
        return bool(now and saved and saved != now.version and now.uid not in self._volumes_kept)

    def _is_untouched(self, root: Obj) -> bool:
        now = self._mirror.current(root)
        return now is not None and now.terminating == root.terminating

    async def check_rights(self) -> None:
        api, walk, everything = self._mirror.source.api, self.steps.walk, self._everything()

        def with_kinds(objects: Sequence[Going]) -> list[tuple[kinds.AnyKind, Obj]]:
            return [(self.endpoint(going.obj).kind, going.obj) for going in objects]

        deleted = [going for going in walk if not (going.parent or going.obj.terminating)]
        patched = [walk.going[uid] for uid in self.steps.finalizers]
        secrets = [going.obj for going in self._unsaved(everything) if kinds.of(going.obj) == kinds.SECRET]
        volumes = bool(self._volumes(everything, walk.scene))
        missing = [
            *await deletion.missing_rights(api, with_kinds(deleted)),
            *await deletion.missing_rights(api, with_kinds(patched), "patch"),
            *await kept_data.missing_rights(
                api, self._report.settings.state_namespace, volumes=volumes, secrets=secrets
            ),
        ]
        if missing:
            raise UserError(
                f"no permission to {series(missing, 5)}, so nothing was deleted; get that, or use --as"
            )

    async def begin_round(self, roots: Sequence[Going]) -> None:
        by_root = grouped((going.root.obj.uid, going) for going in self._everything())
        self._round = {root.obj.uid: by_root[root.obj.uid] for root in roots}
        await self._save_changed(self._round)

    async def save(self) -> None:
        """Whatever has not been saved yet."""
        everything = self._everything()
        await self._save(self._unsaved(everything), everything, self.steps.walk.scene)

    async def _save_changed(self, roots: Iterable[str]) -> None:
        """So that a restore gives the state at deletion, and not what a finalizer then made of it."""
        due = (going for uid in roots for going in self._round[uid])
        changed = [going for going in due if self._has_changed(going) and self._is_untouched(going.root.obj)]
        self._supersede(changed)
        await self._save(changed, changed, self.steps.walk.scene)

    async def save_latecomers(self, following: Sequence[Going]) -> list[Going]:
        """While a finalizer runs, its object can gain a claim or a volume. That is too late to refuse.

        Returns what has joined those that are `following` a deletion.
        """
        began = anyio.current_time()
        if not self._mirror.changed or began < self._next_turn:
            return []
        scene, self._unjudged = self._mirror.scene(self._request), True
        walk = Walk(scene, self._gone(scene))
        walk.take(replace(going, obj=scene.objects.get(going.obj.uid, going.obj)) for going in following)
        # In a large cluster, this must leave time for the rest.
        self._next_turn = 2 * anyio.current_time() - began
        present = [going for going in walk if going.obj.uid in scene.objects]
        # A restore takes a Secret as it was before its finalizer ran, but no later data may be lost.
        rotated = [one for one in present if kinds.of(one.obj) == kinds.SECRET and self._has_changed(one)]
        # Only a copy that names its volume brings a claim's data back.
        bound = [claim for claim, _ in self._volumes(present, scene) if self._has_changed(claim)]
        self._supersede(bound)
        await self._save([*self._unsaved(present), *rotated, *bound], list(walk), scene)
        known = {going.obj.uid for going in following}
        return [going for going in present if going.certain and going.obj.uid not in known]

    def _supersede(self, changed: Sequence[Going]) -> None:
        """A restore takes the first copy under one ID, so a copy that is to win needs a new ID."""
        self._ids |= dict.fromkeys((going.obj.uid for going in changed), history.new_run())

    def _id_of(self, obj: Obj) -> str:
        return self._ids.get(obj.uid, self._id)

    async def _save(self, due: Sequence[Going], everything: Sequence[Going], scene: Scene) -> None:
        """The files come first, since writing them changes nothing."""
        api, namespace = self._mirror.source.api, self._report.settings.state_namespace
        copies = await self._saver.read(list(map(self.finding_of, due)), scene)
        for start in range(0, len(copies), _OBJECTS_PER_FILE):
            await self._journal.back_up(copies[start : start + _OBJECTS_PER_FILE])
        volumes = ((going.package, volume) for going, volume in self._volumes(everything, scene))
        for package, own in grouped(volumes).items():
            self.retained.add(package)
            distinct = {one.uid: one for one in own}
            await kept_data.retain_volumes(api, list(distinct.values()), package, self._id)
            self._volumes_kept.update(distinct)
        secrets = (going for going in due if kinds.of(going.obj) == kinds.SECRET)
        by_id = grouped(((going.package, self._id_of(going.obj)), going.obj) for going in secrets)
        for (package, uninstall), own in by_id.items():
            await kept_data.save_secrets(api, namespace, own, package, uninstall)
        self._versions |= {going.obj.uid: going.obj.version for going in due}
        self._versions |= {copy.finding.obj.uid: copy.finding.obj.version for copy in copies}
