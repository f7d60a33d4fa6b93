"""Who olm-gc is to the server. The client library would read a token file or run a plugin only once."""

import math
import time
from base64 import b64encode
from dataclasses import dataclass, field

import anyio

from olm_gc.kube.errors import ConnectError
from olm_gc.kube.kubeconfig import Context
from olm_gc.kube.plugin import run_plugin
from olm_gc.model.errors import InputError

_TOKEN_FILE_LIFE = 60
_EXPIRY_MARGIN = 10


@dataclass(eq=False)
class Identity:
    # The value of the Authorization header.
    authorization: str = field(default="", repr=False)
    # A plugin's client certificate and its key, as PEM.
    certificate: str = field(default="", repr=False)
    good_until: float = math.inf

    def expire(self) -> None:
        self.good_until = -math.inf


class Credentials:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = anyio.Lock()
        self._identity = Identity(good_until=-math.inf)

    @property
    def withheld(self) -> bool:
        """Like kubectl, olm-gc sends no credentials over plain HTTP, where others could read them."""
        return not self._context.cluster["server"].startswith("https://")

    async def current(self) -> Identity:
        # Checked before the lock too, since taking it costs every request a turn of the event loop.
        if time.time() >= self._identity.good_until:
            async with self._lock:
                if time.time() >= self._identity.good_until:
                    self._identity = await self._obtain()
        return self._identity

    async def _obtain(self) -> Identity:
        """In kubectl's order: a plugin runs only if the kubeconfig has no other credential."""
        user = self._context.user
        if self.withheld:
            return Identity()
        if "auth-provider" in user:
            raise InputError(
                f"context {self._context.name!r} uses a legacy auth-provider, which cannot be refreshed "
                "safely; switch it to an exec plugin such as kubelogin or gke-gcloud-auth-plugin"
            )
        if "tokenFile" in user:
            return Identity(self._bearer(await self._token_file()), "", time.time() + _TOKEN_FILE_LIFE)
        if "token" in user:
            return Identity(self._bearer(str(user["token"])))
        if "username" in user:
            pair = f"{user['username']}:{user.get('password', '')}"
            return Identity(f"Basic {b64encode(pair.encode()).decode()}")
        if "exec" in user and user.keys().isdisjoint(("client-certificate", "client-certificate-data")):
            return await self._from_plugin()
        return Identity()

    async def _token_file(self) -> str:
        user = self._context.user
        try:
            return await anyio.Path(user["tokenFile"]).read_text("utf-8-sig")
        except (OSError, UnicodeError):
            if "token" in user:
                return str(user["token"])
            raise ConnectError(f"cannot read the token file {user['tokenFile']}; check it") from None

    async def _from_plugin(self) -> Identity:
        issued = await run_plugin(self._context)
        pair = issued.client_certificate_data, issued.client_key_data
        expiry = issued.expiration_timestamp
        left = expiry.timestamp() - time.time() if expiry else math.inf
        return Identity(
            self._bearer(issued.token or ""),
            "{}\n{}".format(*pair) if all(pair) else "",
            time.time() + max(left - _EXPIRY_MARGIN, left / 2, 1),
        )

    def _bearer(self, token: str) -> str:
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise ConnectError(
                f"the token of context {self._context.name!r} is not plain text; get a new one"
            )
        return token and f"Bearer {token}"
