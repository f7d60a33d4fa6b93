"""The one way in which olm-gc deletes: read live, judge again, back up, and send preconditions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import anyio

from olm_gc.delete.hooks import DeleteHooks
from olm_gc.delete.reading import GONE, Dropped, Reader, Reading, is_evidence
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError, SilenceError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action, Finding
from olm_gc.model.text import series

# A batch holds what --qps allows and the server answers in this many seconds, so its recheck stays fresh.
_BATCH_SECONDS = 0.2
_FIRST_BATCH = 16
_LARGEST_BATCH = 64
_ATTEMPTS = 3
_IDLE_ROUNDS = 3
_SILENT_BATCHES = 3
# A recheck that takes longer than this many seconds is made again before deleting.
_SLOW_RECHECK = 5.0
# Once cancelled, requests under way get this long to finish, so that their outcome is known.
LINGER = 1.0

_FAILURES = {401: Failure.FORBIDDEN, 403: Failure.FORBIDDEN, 409: Failure.CONFLICT}
_STOPPED = Dropped("deleting stopped before its turn")


class Deleter:
    """Works in rounds. A round ends when its reading is old, a recheck fails, or something stays."""

    def __init__(self, api: Api, reader: Reader, hooks: DeleteHooks, qps: float) -> None:
        self._api = api
        self._reader = reader
        self._hooks = hooks
        self._qps = qps
        self._largest = max(1, min(_LARGEST_BATCH, int(qps * _BATCH_SECONDS))) if qps else _LARGEST_BATCH
        self._size = min(_FIRST_BATCH, self._largest)
        self._next_turn = 0.0
        self._pending: dict[str, Finding] = {}
        self._backed_up: set[tuple[str, str]] = set()
        self._attempts = Counter[str]()
        # The last failure of each request that may have been carried out all the same.
        self._in_doubt: dict[str, str] = {}
        self._silent_batches = 0
        self._last_recheck = 0.0
        # The UIDs that we deleted, or found that someone else had.
        self._gone: set[str] = set()
        # By UID. These are whole however `delete` ends, cancellation included.
        self.outcomes: dict[str, Finding] = {}
        self.problems: list[Problem] = []
        # The objects that a live reading ruled out, by UID.
        self.dropped: dict[str, Dropped] = {}

    async def delete(self, nominees: Sequence[Finding]) -> None:
        self._pending = {finding.obj.uid: finding for finding in nominees}
        idle = 0
        try:
            while self._pending:
                before = self._attempts.total(), len(self._pending)
                error = await self._round()
                self._keep_evidence()
                idle = idle + 1 if before == (self._attempts.total(), len(self._pending)) else 0
                if idle >= _IDLE_ROUNDS:
                    cause = error or "the server is too slow; try again later"
                    raise UserError(f"owners and users could not be checked just before deleting: {cause}")
        finally:
            for uid in list(self._pending):
                self._drop(uid, _STOPPED)

    def _keep_evidence(self) -> None:
        """Keep the evidence of ownership after a failure, so that a second run can attribute what is left."""
        failed = (outcome for outcome in self.outcomes.values() if outcome.action is Action.FAILED)
        left = {outcome.package: outcome.obj.ref for outcome in failed if not is_evidence(outcome)}
        for uid, finding in list(self._pending.items()):
            if is_evidence(finding) and finding.package in left:
                self._drop(
                    uid, Dropped(f"it must be deleted last, and {left[finding.package]} could not be deleted")
                )

    async def _verify(self) -> Reading:
        await anyio.sleep_until(self._next_turn)
        reading = await self._reader.verify(self._pending)
        self.dropped |= reading.dropped
        self.problems += reading.problems
        for uid, dropped in reading.dropped.items():
            self._drop(uid, dropped)
        return reading

    async def _round(self) -> str:
        """Returns why a recheck failed. The reading ends with the round, so two are never in memory."""
        reading = await self._verify()
        if not await self._back_up(reading):
            return ""
        ordered = sorted(reading.confirmed, key=lambda finding: (reading.wave(finding), finding.group))
        for _, wave in groupby(ordered, reading.wave):
            if not await self._wave(list(wave), reading):
                break
        return reading.recheck_error

    async def _back_up(self, reading: Reading) -> bool:
        """Returns whether everything has a backup. An object without one stays, and may keep others."""
        copies = (copy for saved in reading.saved.values() for copy in saved)
        unsaved = [copy for copy in copies if _version(copy.finding) not in self._backed_up]
        refused = await self._hooks.back_up(unsaved) if unsaved else {}
        self._backed_up.update(
            _version(copy.finding) for copy in unsaved if copy.finding.obj.uid not in refused
        )
        for uid, saved in reading.saved.items():
            if why := next(filter(None, (refused.get(copy.finding.obj.uid) for copy in saved)), None):
                self._close(self._pending[uid], Action.FAILED, why, Failure.BACKUP)
        return not refused

    async def _wave(self, waiting: list[Finding], reading: Reading) -> bool:
        """Returns whether all of it is gone. If not, what stays may hold something in a later wave."""
        uids = [finding.obj.uid for finding in waiting]
        # Deleting a CRD deletes its resources, so each is sent straight after its own recheck.
        singly = kinds.of(waiting[0].obj) == kinds.CRD
        while waiting:
            await anyio.sleep_until(self._next_turn)
            batch = await self._clear(waiting[: 1 if singly else self._size], reading)
            if not batch:
                return False
            if self._qps:
                earliest = anyio.current_time() - (self._size - 1) / self._qps
                self._next_turn = max(self._next_turn, earliest) + len(batch) / self._qps
            began = anyio.current_time()
            await self._send(batch, reading)
            self._resize(batch, anyio.current_time() - began)
            waiting = waiting[len(batch) :]
        return self._gone.issuperset(uids)

    def _resize(self, batch: Sequence[Finding], took: float) -> None:
        """Each batch costs a recheck of some twenty lists, so a quick server gets fewer and larger ones."""
        if took > _BATCH_SECONDS or not self._gone.issuperset(finding.obj.uid for finding in batch):
            self._size = min(self._size, max(_FIRST_BATCH, self._size // 2))
        elif len(batch) == self._size:
            self._size = min(self._largest, self._size + _FIRST_BATCH)

    async def _clear(self, batch: list[Finding], reading: Reading) -> list[Finding]:
        """The part of a batch that may be deleted at this very moment."""
        for _ in range(_ATTEMPTS):
            began = anyio.current_time()
            if began > reading.good_until or not await reading.recheck(batch, self._pending, self._gone):
                break
            admitted = await self._hooks.admit(batch)
            self._hooks.check()
            # One stalled request makes the other answers old. On a link that is always this slow, go on.
            took, usual = anyio.current_time() - began, self._last_recheck
            self._last_recheck = took
            if took <= max(_SLOW_RECHECK, 2 * usual):
                return batch[:admitted]
        return []

    async def _send(self, batch: list[Finding], reading: Reading) -> None:
        shield, done = anyio.CancelScope(shield=True), anyio.Event()
        errors: list[ApiError | None] = []

        async def one(finding: Finding) -> None:
            errors.append(await self._delete(finding, reading))

        async def shielded() -> None:
            with shield:
                async with anyio.create_task_group() as requests:
                    for finding in batch:
                        requests.start_soon(one, finding)
            done.set()

        async with anyio.create_task_group() as group:
            group.start_soon(shielded)
            try:
                await done.wait()
            finally:
                shield.deadline = anyio.current_time() + LINGER
        silent = all(isinstance(error, SilenceError) for error in errors)
        self._silent_batches = self._silent_batches + 1 if silent else 0
        if self._silent_batches > _SILENT_BATCHES:
            raise UserError("the server does not answer deletions; check it and run this again")
        if pauses := [error.retry_after or 0.2 for error in errors if error and _may_pass(error)]:
            self._next_turn = max(self._next_turn, anyio.current_time() + max(pauses))

    async def _delete(self, finding: Finding, reading: Reading) -> ApiError | None:
        obj, earlier_doubt = finding.obj, self._in_doubt.get(finding.obj.uid)
        self._attempts[obj.uid] += 1
        sent = False
        try:
            await reading.before_delete(obj)
            sent = True
            self._in_doubt[obj.uid] = "stopped while waiting for the answer; it may have been deleted"
            endpoint, propagation = reading.route(obj)
            finalizers = await self._api.delete(endpoint, obj, propagation)
        except ApiError as error:
            if sent:
                reading.after_error(obj, error)
            # A proxy can answer with an error of its own after it has passed the request on.
            unclear = error.may_have_landed or (_may_pass(error) and not error.is_absent(obj.name))
            if earlier_doubt or (sent and unclear):
                self._in_doubt[obj.uid] = earlier_doubt or str(error)
            else:
                self._in_doubt.pop(obj.uid, None)
                self._hooks.refused(finding)
            if error.is_absent(obj.name):
                self._drop(obj.uid, GONE)
            elif error.denied_by:
                self._close(finding, Action.FAILED, str(error), Failure.FORBIDDEN)
            elif self._attempts[obj.uid] >= _ATTEMPTS or not (error.code == 409 or _may_pass(error)):
                self._close(finding, Action.FAILED, str(error), _FAILURES.get(error.code, Failure.ERROR))
            return error
        if finalizers := await reading.after_delete(obj, finalizers):
            note = f"it is terminating, kept by {series(finalizers)}"
            self._close(finding, Action.FAILED, note, Failure.FINALIZER)
        else:
            self._close(finding, Action.DELETED)
        return None

    def _drop(self, uid: str, dropped: Dropped) -> None:
        """What is gone counts as our deletion only if a DELETE of ours may have landed."""
        finding = dropped.rejudged or self._pending[uid]
        if uid not in self._in_doubt:
            self._close(finding, Action.NONE, dropped.note)
        elif dropped.gone:
            self._close(finding, Action.DELETED)
        else:
            self._close(finding, Action.FAILED, self._in_doubt[uid], Failure.ERROR)
        if dropped.gone:
            self._gone.add(uid)

    def _close(
        self, finding: Finding, action: Action, note: str = "", failure: Failure | None = None
    ) -> None:
        nominee = self._pending.pop(finding.obj.uid)
        # The risk is the one that was shown, not what is left of it halfway through.
        outcome = self.outcomes[finding.obj.uid] = replace(
            finding, action=action, note=note, risk=nominee.risk
        )
        if action is Action.DELETED:
            self._gone.add(finding.obj.uid)
        if action is not Action.NONE:
            self._hooks.record(outcome, failure)


def _may_pass(error: ApiError) -> bool:
    return not error.denied_by and (error.code in (0, 401, 404, 410, 429) or error.code >= 500)


def _version(finding: Finding) -> tuple[str, str]:
    return finding.obj.uid, finding.obj.version
