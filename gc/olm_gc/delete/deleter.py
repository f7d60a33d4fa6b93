"""The one way in which olm-gc deletes: read live, judge again, back up, and send preconditions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import anyio

from olm_gc.delete.hooks import DeleteHooks
from olm_gc.delete.recheck import nothing_new
from olm_gc.delete.verify import GONE, Verified, Verifier
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError, SilenceError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding, problems_of
from olm_gc.model.text import series

_LARGEST_BATCH = 16
_ATTEMPTS = 3
_IDLE_ROUNDS = 3
_SILENT_BATCHES = 3
# Once cancelled, requests under way get this long to finish, so that their outcome is known.
LINGER = 1.0

FORBIDDEN, BACKUP_FAILURE = "forbidden", "backup"
FAILURES = (FORBIDDEN, BACKUP_FAILURE, "conflict", "finalizer", "error")
_FAILURES = {401: FORBIDDEN, 403: FORBIDDEN, 409: "conflict"}


class Deleter:
    """Works in rounds. A round ends when its reading is stale, an owner is back, or a deletion failed."""

    def __init__(self, verifier: Verifier, hooks: DeleteHooks, qps: float) -> None:
        self._verifier = verifier
        self._hooks = hooks
        self._qps = qps
        self._size = max(1, min(_LARGEST_BATCH, int(qps / 5))) if qps else _LARGEST_BATCH
        self._next_turn = 0.0
        self._pending: dict[str, Finding] = {}
        self._backed_up: set[tuple[str, str]] = set()
        self._attempts = Counter[str]()
        # The last failure of each request that may have been carried out all the same.
        self._in_doubt: dict[str, str] = {}
        self._silent_batches = 0
        # By UID. These are whole however `reap` ends, cancellation included.
        self.outcomes: dict[str, Finding] = {}
        self.problems: list[Problem] = []
        # The UIDs that a live reading showed to be no orphans.
        self.no_longer_orphans: set[str] = set()

    async def delete(self, nominees: Sequence[Finding]) -> None:
        self._pending = {finding.obj.uid: finding for finding in nominees}
        idle = 0
        try:
            while self._pending:
                before = self._attempts.total(), len(self._pending)
                error = await self._round()
                idle = idle + 1 if before == (self._attempts.total(), len(self._pending)) else 0
                if idle >= _IDLE_ROUNDS:
                    cause = error or "the server is too slow; try again later"
                    raise UserError(f"owners and users could not be checked just before deleting: {cause}")
        finally:
            for uid in list(self._pending):
                self._drop(uid, "deleting stopped before its turn")

    async def _verify(self) -> Verified:
        # A slow --qps would otherwise spend the reading's whole shelf life waiting.
        await anyio.sleep_until(self._next_turn)
        verified = await self._verifier.verify(self._pending)
        self.no_longer_orphans.update(verified.dropped)
        if verified.dropped:
            self.problems += problems_of(verified.cluster, list(verified.rejudged.values()))
        for uid, why in verified.dropped.items():
            self._drop(uid, why, verified.rejudged.get(uid))
        return verified

    async def _round(self) -> str:
        """Returns why a last look failed. The reading ends with the round, so two are never in memory."""
        verified = await self._verify()
        if unsaved := [each for each in verified.confirmed if _version(each.finding) not in self._backed_up]:
            refused = await self._hooks.back_up(unsaved)
            self._backed_up.update(_version(each.finding) for each in unsaved)
            for uid, why in refused.items():
                self._close(self._pending[uid], Action.FAILED, why, BACKUP_FAILURE)
            if refused:
                return ""
        ordered = sorted((each.finding for each in verified.confirmed), key=lambda f: (_wave(f), f.group))
        for _, wave in groupby(ordered, _wave):
            if not await self._wave(list(wave), verified):
                break
        return verified.error

    async def _wave(self, waiting: list[Finding], verified: Verified) -> bool:
        """Returns whether all of it is gone. If not, what stays may hold something in a later wave."""
        uids = [finding.obj.uid for finding in waiting]
        while waiting:
            await anyio.sleep_until(self._next_turn)
            batch = await self._clear(waiting[: self._size], verified)
            if not batch:
                return False
            if self._qps:
                earliest = anyio.current_time() - (self._size - 1) / self._qps
                self._next_turn = max(self._next_turn, earliest) + len(batch) / self._qps
            await self._send(batch, verified)
            waiting = waiting[len(batch) :]
        return all(uid in self.outcomes and self.outcomes[uid].action is Action.DELETED for uid in uids)

    async def _clear(self, batch: list[Finding], verified: Verified) -> list[Finding]:
        """The part of a batch that may go at this very moment."""
        if anyio.current_time() > verified.good_until or not await nothing_new(verified, batch):
            return []
        admitted = await self._hooks.admit(batch)
        self._hooks.check()
        return batch[:admitted] if anyio.current_time() <= verified.good_until else []

    async def _send(self, batch: list[Finding], verified: Verified) -> None:
        shield, done = anyio.CancelScope(shield=True), anyio.Event()
        errors: list[ApiError | None] = []

        async def one(finding: Finding) -> None:
            errors.append(await self._delete(finding, verified))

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

    async def _delete(self, finding: Finding, verified: Verified) -> ApiError | None:
        obj = finding.obj
        endpoint = verified.source.discovery.find(kinds.BY_NAME[obj.kind])
        assert isinstance(endpoint, Endpoint), "it was just listed from there"
        self._attempts[obj.uid] += 1
        self._in_doubt[obj.uid] = "stopped while waiting for the answer; it may have been deleted"
        try:
            finalizers = await self._verifier.api.delete(endpoint, obj)
        except ApiError as error:
            self._in_doubt[obj.uid] = str(error)
            # The HTTP library repeats a request whose connection dropped, so this may be our own doing.
            if error.is_absent(obj.name):
                self._close(finding, Action.DELETED)
            elif error.code == 409 and self._attempts[obj.uid] < _ATTEMPTS:
                del self._in_doubt[obj.uid]
            elif not _may_pass(error) or self._attempts[obj.uid] >= _ATTEMPTS:
                self._close(finding, Action.FAILED, str(error), _FAILURES.get(error.code, "error"))
            return error
        if finalizers:
            self._close(
                finding, Action.FAILED, f"it is terminating, kept by {series(finalizers)}", "finalizer"
            )
        else:
            self._close(finding, Action.DELETED)
        return None

    def _drop(self, uid: str, why: str, rejudged: Finding | None = None) -> None:
        finding = rejudged or self._pending[uid]
        if uid not in self._in_doubt:
            self._close(finding, Action.NONE, why)
        elif why == GONE:
            self._close(finding, Action.DELETED)
        else:
            self._close(finding, Action.FAILED, self._in_doubt[uid], "error")

    def _close(self, finding: Finding, action: Action, note: str = "", failure: str = "") -> None:
        nominee = self._pending.pop(finding.obj.uid)
        # The risk is the one that was shown, not what is left of it halfway through.
        outcome = self.outcomes[finding.obj.uid] = replace(
            finding, action=action, note=note, risk=nominee.risk
        )
        if action is not Action.NONE:
            self._hooks.record(outcome, failure)


def _may_pass(error: ApiError) -> bool:
    return error.code in (0, 401, 404, 410, 429) or error.code >= 500


def _wave(finding: Finding) -> int:
    return kinds.WAVE[finding.obj.kind]


def _version(finding: Finding) -> tuple[str, str]:
    return finding.obj.uid, finding.obj.version
