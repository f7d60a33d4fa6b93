"""Running a kubeconfig's exec credential plugin as kubectl does."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from base64 import b64encode
from collections import deque
from contextlib import nullcontext
from typing import Any, Literal

import anyio
import msgspec

from olm_gc.kube.errors import ConnectError, without_tokens
from olm_gc.kube.kubeconfig import Context
from olm_gc.model.errors import InputError
from olm_gc.model.objects import Struct, Timestamp
from olm_gc.model.text import printable

_TIMEOUT = 60
# Long enough for a person to sign in through a browser.
_SIGN_IN_TIMEOUT = 300
_RELAY_INTERVAL = 0.5
_LAST_WORDS = 0.5
_CONFIG_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)
# A long run of letters and digits may be a secret of any form. A sign-in link must stay whole.
_OPAQUE = re.compile(r"(?P<url>https?://\S+)|(?<![\w+=])(?=[\w+=]{0,200}\d)[\w+=]{20}[\w+=/.~-]*")
# A fleet connects to several clusters at once, but a person answers one plugin at a time.
_KEYBOARD = anyio.Lock()


class _Variable(Struct):
    name: str
    value: str


class _Plugin(Struct):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None
    install_hint: str | None = None


class _Extension(Struct):
    name: str
    extension: Any = None


class Issued(Struct):
    token: str | None = None
    expiration_timestamp: Timestamp | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _ExecCredential(Struct):
    status: Issued


async def run_plugin(context: Context) -> Issued:
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
        cluster = {"cluster": await _cluster_info(context.cluster)} if plugin.provide_cluster_info else {}
    except msgspec.ValidationError as error:
        raise InputError(f"the exec settings of context {context.name!r} are not valid: {error}") from None
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    needs_keyboard = plugin.interactive_mode == "Always"
    spec = {"interactive": interactive, **cluster}
    fix = "run it by hand to see why"
    try:
        if needs_keyboard and not interactive:
            cause, fix = "has interactiveMode: Always", "run olm-gc with a terminal as its standard input"
        else:
            async with _KEYBOARD if needs_keyboard else nullcontext():
                issued = await _execute(plugin, spec)
            certificate = issued.client_certificate_data and issued.client_key_data
            if issued.token or certificate:
                return issued
            cause = "gave neither a token nor a certificate with its key"
    except TimeoutError:
        cause = "did not finish"
    except subprocess.CalledProcessError as error:
        cause = f"exited with {error.returncode}"
    except OSError as error:
        cause = f"cannot start: {error.strerror}"
        fix = " ".join(
            (plugin.install_hint or "install it, or correct its command in the kubeconfig").split()
        )
    except ValueError:
        cause = "printed no ExecCredential"
    raise ConnectError(f"the credential plugin {plugin.command} {cause}; {fix}")


async def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {key: cluster[key] for key in _CLUSTER_FIELDS if cluster.get(key)}
    if (path := cluster.get("certificate-authority")) and "certificate-authority-data" not in info:
        try:
            info["certificate-authority-data"] = b64encode(await anyio.Path(path).read_bytes()).decode()
        except OSError as error:
            raise InputError(f"cannot read the certificate authority {path}: {error.strerror}") from None
    extensions = msgspec.convert(cluster.get("extensions", []), list[_Extension])
    return info | {
        "config": next(
            (extension.extension for extension in extensions if extension.name == _CONFIG_EXTENSION), None
        )
    }


class _Stderr:
    """A pipe for the plugin's stderr. A thread reads it, since Windows has no pipes that do not block."""

    def __init__(self) -> None:
        reader, self.writer = os.pipe()
        self._unsaid: deque[bytes] = deque()
        self._thread = threading.Thread(target=self._read, args=(reader,), daemon=True)
        self._thread.start()

    def _read(self, reader: int) -> None:
        with os.fdopen(reader, "rb", buffering=0) as pipe:
            while chunk := pipe.read(2**16):
                self._unsaid.append(chunk)

    def relay(self, token: str | None = None) -> bool:
        """Copy what the plugin has said so far, without credentials. Returns whether there was anything."""
        text = b"".join(self._unsaid.popleft() for _ in range(len(self._unsaid))).decode(errors="replace")
        for line in without_tokens(text.replace(token, "[token]") if token else text).splitlines():
            print(
                printable(_OPAQUE.sub(lambda found: found["url"] or "[token]", line)),
                file=sys.stderr,
                flush=True,
            )
        return bool(text)

    def close(self) -> None:
        os.close(self.writer)
        # A browser that the plugin started can keep the pipe open for hours.
        self._thread.join(_LAST_WORDS)


async def _execute(plugin: _Plugin, spec: dict[str, Any]) -> Issued:
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {variable.name: variable.value for variable in plugin.env or ()}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    on_terminal = sys.stderr.isatty()
    issued, stderr = Issued(), _Stderr()
    try:
        with anyio.fail_after(_SIGN_IN_TIMEOUT if on_terminal or spec["interactive"] else _TIMEOUT) as limit:
            relay = asyncio.create_task(_relay_while_it_waits(stderr, limit))
            try:
                result = await anyio.run_process(
                    # Windows finds a .cmd or .bat, such as Azure's and Google's tools, only by its full name.
                    [shutil.which(plugin.command) or plugin.command, *(plugin.args or ())],
                    stdin=None if spec["interactive"] else subprocess.DEVNULL,
                    # Anything but a terminal may be a log, so it gets a filtered copy.
                    stderr=None if on_terminal else stderr.writer,
                    env=os.environ | variables,
                )
            finally:
                relay.cancel()
        issued = msgspec.json.decode(result.stdout, type=_ExecCredential).status
        return issued
    finally:
        stderr.close()
        stderr.relay(issued.token)


async def _relay_while_it_waits(stderr: _Stderr, limit: anyio.CancelScope) -> None:
    """A plugin that prints something and keeps running is probably waiting for a person to sign in."""
    deadline = anyio.current_time() + _SIGN_IN_TIMEOUT
    while True:
        await anyio.sleep(_RELAY_INTERVAL)
        if stderr.relay():
            limit.deadline = deadline
