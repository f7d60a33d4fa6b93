"""The pull Secret that OpenShift generates for an account, from 4.16.

The account owns it, and nothing else ever removes it, so orphan propagation would strand it. A cascade
would take whatever else the account owns. So it is deleted by name, once the account is gone: until then
OpenShift would create it again. It is in no backup, and a restored account gets a new one.
"""

from collections.abc import Callable
from dataclasses import replace

import anyio

from olm_gc.judge import marks
from olm_gc.judge.marks import is_marked_to_keep
from olm_gc.judge.reads.permissions import Need, Where
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.objects import Obj

# Only their metadata is listed.
_SECRETS = Endpoint.of(replace(kinds.SECRET, fields=kinds.PULL_SECRET.fields))
# How many seconds Kubernetes' garbage collector gets to release an account.
_RELEASE = 5
_ATTEMPTS = 3


class PullSecrets:
    def __init__(self, api: Api, warn: Callable[[str], None]) -> None:
        self._api = api
        self._warn = warn
        # By the UID of each account that is about to be deleted: the account, and its Secret.
        self._noted: dict[str, tuple[Obj, Obj]] = {}

    async def why_stranded(self, account: Obj) -> str | None:
        name = account.annotations.get(marks.PULL_SECRET)
        need = Need(kinds.SECRET, "delete", "", Where.CATALOGS, name or "")
        if name and not await self._api.may(need, account.namespace):
            return f"it stays, since there is no right to delete its pull Secret {name} along with it"
        return None

    async def note(self, account: Obj) -> None:
        """Call it before the deletion, which erases the proof."""
        name = account.annotations.get(marks.PULL_SECRET)
        secret = await self._find(_SECRETS, account.namespace, name) if name else None
        if secret and secret.references and _is_only_for(account, secret):
            self._noted[account.uid] = account, secret

    async def follow(self, account_uid: str) -> None:
        """Delete the account's Secret, if the account was deleted."""
        if account_uid not in self._noted:
            return
        account, secret = self._noted[account_uid]
        try:
            if await self._was_deleted(account):
                await self._delete(account, secret.name)
        except ApiError as error:
            self._warn(f"{secret.ref} may be left behind by {account.ref}; delete it if so ({error})")
        del self._noted[account_uid]

    async def follow_the_rest(self) -> None:
        """For the accounts whose DELETE got no answer, also after Ctrl-C."""
        with anyio.move_on_after(2 * _RELEASE, shield=True):
            for uid in list(self._noted):
                await self.follow(uid)

    async def _find(self, endpoint: Endpoint, namespace: str, name: str) -> Obj | None:
        return next(iter((await self._api.list(endpoint, Query(namespace, name=name))).items), None)

    async def _was_deleted(self, account: Obj) -> bool:
        deadline = anyio.current_time() + _RELEASE
        while True:
            live = await self._find(Endpoint.of(kinds.SERVICE_ACCOUNT), account.namespace, account.name)
            if live is None or live.uid != account.uid:
                return True
            if not live.terminating or anyio.current_time() > deadline:
                return live.deleted
            await anyio.sleep(0.1)

    async def _delete(self, account: Obj, name: str) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            secret = await self._find(_SECRETS, account.namespace, name)
            try:
                if secret and not secret.terminating and _is_only_for(account, secret):
                    await self._api.delete(_SECRETS, secret, "Orphan")
            except ApiError as error:
                if attempt == _ATTEMPTS and not error.is_absent(name):
                    raise
            else:
                return


def _is_only_for(account: Obj, secret: Obj) -> bool:
    return all(owner.uid == account.uid for owner in secret.references) and not is_marked_to_keep(secret)
