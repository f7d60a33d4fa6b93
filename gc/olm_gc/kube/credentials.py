"""Tokens that stay fresh, and a client built from a kubeconfig context."""

import ipaddress
import json
import math
import os
import subprocess
import sys
import time
import urllib.request
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import anyio
import msgspec
from kubernetes_asyncio.client import ApiClient, Configuration
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from olm_gc import __version__
from olm_gc.kube.kubeconfig import Context
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.objects import Struct, Timestamp

_TOKEN_FILE_LIFE = 60
_EXPIRY_MARGIN = 10
# Long enough to sign in through a browser.
_INTERACTIVE_PLUGIN_TIMEOUT = 300
_PLUGIN_TIMEOUT = 60


class CredentialError(UserError):
    pass


class _Variable(Struct):
    name: str
    value: str


class _Plugin(Struct):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    provide_cluster_info: bool | None = None


class _Issued(Struct):
    token: str | None = None
    expiration_timestamp: Timestamp | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _ExecCredential(Struct):
    status: _Issued


class Credentials:
    """The library runs an exec plugin and reads a token file only once; this renews them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = anyio.Lock()
        self._issued = _Issued()
        self._good_until = -math.inf

    def expire(self) -> None:
        self._good_until = -math.inf

    async def _current(self) -> _Issued:
        async with self._lock:
            if time.time() >= self._good_until:
                await self._renew()
            return self._issued

    async def _renew(self) -> None:
        user = self._context.user
        if "tokenFile" in user:
            try:
                token = await anyio.Path(user["tokenFile"]).read_text("utf-8-sig")
            except (OSError, UnicodeError):
                raise CredentialError(f"cannot read the token file {user['tokenFile']}; check it") from None
            self._issued, self._good_until = _Issued(token), time.time() + _TOKEN_FILE_LIFE
        elif "exec" in user and "token" not in user:
            self._issued = await _run_plugin(self._context)
            life = self._issued.expiration_timestamp
            left = life.timestamp() - time.time() if life else math.inf
            self._good_until = time.time() + max(left - _EXPIRY_MARGIN, left / 2, 1)
        else:
            self._issued, self._good_until = _Issued(str(user.get("token", ""))), math.inf

    async def _authorize(self, configuration: Any) -> None:
        token = ((await self._current()).token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise CredentialError(
                f"the token of context {self._context.name!r} is not plain text; get a new one"
            )
        if token:
            configuration.api_key["BearerToken"] = f"Bearer {token}"

    async def client(self, as_user: str | None, as_groups: Sequence[str]) -> Any:
        name, cluster, user = self._context.name, self._context.cluster, self._context.user
        if "auth-provider" in user:
            raise InputError(
                f"context {name!r} uses a legacy auth-provider, which cannot be refreshed safely; "
                "switch it to an exec plugin such as kubelogin or gke-gcloud-auth-plugin"
            )
        identity = {
            key: user[key] for key in user if key.startswith("client-") or key in ("username", "password")
        }
        issued = await self._current()
        if issued.client_certificate_data and issued.client_key_data:
            identity["client-certificate-data"] = b64encode(issued.client_certificate_data.encode()).decode()
            identity["client-key-data"] = b64encode(issued.client_key_data.encode()).decode()
        configuration: Any = Configuration()
        # Older cluster CAs fail Python 3.13's strict checks. A wrong CA is still refused.
        configuration.disable_strict_ssl_verification = True
        # The environment would also bring .netrc, whose default entry breaks bearer tokens.
        configuration.trust_env = False
        document = {
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": identity}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        try:
            configuration.proxy = _proxy_for(cluster["server"])
            await KubeConfigLoader(document, name).load_and_set(configuration)
            headers = list(_impersonation({"as": as_user, "as-groups": as_groups} if as_user else user))
            client: Any = ApiClient(configuration)
        except (ConfigException, OSError, ValueError, TypeError, AttributeError):
            # Their text can quote the kubeconfig.
            raise InputError(
                f"cannot load the server address, certificates or keys of context {name!r}; "
                "check them, and that there is a writable temp folder"
            ) from None
        if issued.token:
            await self._authorize(configuration)
            configuration.refresh_api_key_hook = self._authorize
        client.user_agent = f"olm-gc/{__version__}"
        # Only the session can repeat a header, as several groups need.
        client.rest_client.pool_manager.headers.extend(headers)
        return client


def _impersonation(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from (
        (f"Impersonate-{h}", str(user[k])) for k, h in (("as", "User"), ("as-uid", "Uid")) if k in user
    )
    yield from (("Impersonate-Group", str(group)) for group in user.get("as-groups", ()))
    for key, values in user.get("as-user-extra", {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values)


def _proxy_for(server: str) -> str | None:
    """HTTPS_PROXY and NO_PROXY as kubectl reads them: never for loopback, and with address ranges."""
    url, proxies = urlsplit(server), urllib.request.getproxies()
    host = url.hostname or ""
    if host == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return None
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxies.get(url.scheme)


async def _run_plugin(context: Context) -> _Issued:
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise InputError(f"the exec section of context {context.name!r} is not valid: {error}") from None
    interactive = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = {key: value for key, value in context.cluster.items() if key != "extensions"}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env or ()}
    # A person may have to answer it. Its output never goes to a log, as it may hold a token.
    terminal = None if interactive else subprocess.DEVNULL
    try:
        with anyio.fail_after(_INTERACTIVE_PLUGIN_TIMEOUT if interactive else _PLUGIN_TIMEOUT):
            result = await anyio.run_process(
                [plugin.command, *(plugin.args or ())],
                stdin=terminal,
                stderr=terminal,
                env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            )
        return msgspec.json.decode(result.stdout, type=_ExecCredential).status
    except TimeoutError:
        cause = "did not finish"
    except subprocess.CalledProcessError as error:
        cause = f"exited with {error.returncode}"
    except OSError as error:
        cause = f"cannot start: {error.strerror}"
    except msgspec.DecodeError:
        cause = "printed no ExecCredential"
    raise CredentialError(f"the credential plugin {plugin.command} {cause}; run it by hand to see why")
