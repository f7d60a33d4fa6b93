"""The pull Secret that OpenShift generates for an account, from 4.16.

The account owns it, and nothing else ever removes it, so orphan propagation would strand it. A cascade
would take whatever else the account owns. So it is judged and backed up with the account, and gets its own
DELETE once the account is gone: until then OpenShift would create it again.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import anyio
import msgspec

from olm_gc.backup.backup_format import Saved
from olm_gc.delete.deleter import Deleter
from olm_gc.delete.hooks import DeleteHooks
from olm_gc.delete.reading import GONE, Dropped, Reading, Route
from olm_gc.judge import marks
from olm_gc.judge.guards.accounts import pull_secret_to_delete
from olm_gc.judge.needs.permissions import Need, Where
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding, Level, Risk
from olm_gc.model.objects import Obj

# Only their metadata is listed.
_SECRETS = Endpoint.of(replace(kinds.SECRET, fields=kinds.PULL_SECRET.fields))
# How many seconds Kubernetes' garbage collector gets to release an account.
_RELEASE = 5
_READING_LIFE = 60.0


def saved_pull_secret(account: Finding, evidence: Evidence) -> Saved | None:
    """The backup holds neither its data nor its annotations, in which OpenShift has kept the token too."""
    secret = pull_secret_to_delete(account.obj, evidence)
    if not secret:
        return None
    finding = replace(
        account,
        obj=secret,
        message=f"It is the generated pull Secret of {account.obj.ref}. A restored account gets a new one.",
        objections=(),
        risk=Risk(Level.LOW, "It is useless without its ServiceAccount."),
    )
    metadata = msgspec.structs.replace(secret.metadata, annotations=None, managed_fields=None)
    return Saved(finding, msgspec.json.encode({"metadata": metadata, "type": kinds.PULL_SECRET_TYPE}))


async def _find(api: Api, endpoint: Endpoint, obj: Obj) -> Obj | None:
    listed = await api.list(endpoint, Query(obj.namespace, name=obj.name))
    return next((live for live in listed.items if live.uid == obj.uid), None)


class _SecretReading(Reading):
    async def recheck(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        return True

    def route(self, obj: Obj) -> Route:
        return Route(_SECRETS, "Orphan")


class _SecretReader:
    """Reads one judged Secret again, since its account's deletion has changed it."""

    def __init__(self, api: Api, account: Obj, saved: Saved) -> None:
        self._api = api
        self._account = account
        self._saved = saved

    async def verify(self, nominees: Mapping[str, Finding]) -> Reading:
        judged = self._saved.finding
        live = await _find(self._api, _SECRETS, judged.obj)
        reading = _SecretReading(anyio.current_time() + _READING_LIFE)
        if live is None or live.terminating:
            reading.dropped[judged.obj.uid] = GONE
        elif marks.is_marked_to_keep(live) or any(ref.uid != self._account.uid for ref in live.references):
            reading.dropped[judged.obj.uid] = Dropped("it now has another owner, or is marked to keep")
        else:
            reading.confirmed.append(replace(judged, obj=live))
            reading.saved[live.uid] = [self._saved]
        return reading


class PullSecrets:
    def __init__(self, api: Api, hooks: DeleteHooks, warn: Callable[[str], None]) -> None:
        self._api = api
        self._hooks = hooks
        self._warn = warn
        # By the UID of each account whose DELETE may have been sent: the account, and its Secret.
        self._expected: dict[str, tuple[Obj, Saved]] = {}

    async def why_stranded(self, account: Obj) -> str | None:
        name = account.annotations.get(marks.PULL_SECRET)
        need = Need(kinds.SECRET, "delete", "", Where.CATALOGS, name or "")
        if name and not await self._api.may(need, account.namespace):
            return f"it stays, since there is no permission to delete its pull Secret {name} along with it"
        return None

    def expect(self, account: Obj, secret: Saved) -> None:
        self._expected[account.uid] = account, secret

    async def follow(self, account_uid: str) -> None:
        """Delete the account's Secret, if the account was deleted."""
        if account_uid not in self._expected:
            return
        account, saved = self._expected[account_uid]
        deleter = Deleter(self._api, _SecretReader(self._api, account, saved), self._hooks, qps=0)
        try:
            if await self._was_deleted(account):
                await deleter.delete([saved.finding])
            errors = [failed.note for failed in deleter.outcomes.values() if failed.action is Action.FAILED]
        except UserError as error:
            errors = [str(error)]
        if errors:
            secret = saved.finding.obj.ref
            self._warn(f"{secret} may be left behind by {account.ref}; delete it if so ({errors[0]})")
        del self._expected[account_uid]

    async def follow_the_rest(self) -> None:
        """For the accounts whose DELETE got no answer, also after Ctrl-C."""
        with anyio.move_on_after(2 * _RELEASE, shield=True):
            for uid in list(self._expected):
                await self.follow(uid)

    async def _was_deleted(self, account: Obj) -> bool:
        deadline = anyio.current_time() + _RELEASE
        while live := await _find(self._api, Endpoint.of(kinds.SERVICE_ACCOUNT), account):
            if not live.terminating or anyio.current_time() > deadline:
                return live.deleted
            await anyio.sleep(0.1)
        return True
