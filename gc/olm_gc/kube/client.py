"""The client library's REST client, on connections that are set up as kubectl's are."""

import os
import ssl
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from olm_gc import __version__
from olm_gc.kube.credentials import Identity
from olm_gc.kube.errors import PROXY_REFUSED, ConnectError, SocksError, StatusError
from olm_gc.kube.kubeconfig import Context
from olm_gc.kube.library import (
    ApiException,
    ConfigException,
    Configuration,
    KubeConfigLoader,
    RESTClientObject,
)
from olm_gc.kube.proxies import SOCKS, proxy_for
from olm_gc.model.errors import InputError

# An event holds a whole object, and etcd allows those 1.5 MiB.
_READ_BUFFER = 2**21


class _Tls(ssl.SSLContext):
    """Applies `tls-server-name` to every handshake. The SOCKS connector would ignore it on a request."""

    server_name: str | None = None

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.server_name or options.get("server_hostname")
        return super().wrap_bio(*args, **options)


def _load_pem(tls: ssl.SSLContext, pem: bytes) -> None:
    """OpenSSL takes a key only from a file. It is closed first, since Windows cannot open it twice."""
    with tempfile.TemporaryDirectory(prefix="olm-gc-") as folder:
        path = Path(folder, "client.pem")
        path.write_bytes(pem)
        tls.load_cert_chain(path, password="")


def _load_own_certificate(tls: ssl.SSLContext, user: Mapping[str, Any]) -> None:
    """The library would leave an inline key on disk until the process ends, and for ever if it is killed."""
    parts = ("client-certificate", "client-key")
    if any(f"{part}-data" in user for part in parts):
        pem = (
            b64decode(user[f"{part}-data"]) if f"{part}-data" in user else Path(user[part]).read_bytes()
            for part in parts
            if part in user or f"{part}-data" in user
        )
        _load_pem(tls, b"\n".join(pem))
    elif "client-certificate" in user:
        tls.load_cert_chain(user["client-certificate"], user.get("client-key"), password="")


class Client:
    def __init__(
        self, configuration: Any, proxy: URL | None, headers: list[tuple[str, str]], user: Mapping[str, Any]
    ) -> None:
        self._user = user
        self._configuration = configuration
        self._proxy = proxy
        self._headers = [("User-Agent", f"olm-gc/{__version__}"), *headers]
        if proxy and proxy.scheme not in SOCKS:
            self._use_http_proxy(proxy)
        # Loading certificates can fail, so it comes before any session that would have to be closed.
        tls = self._tls("")
        self._rest: Any = RESTClientObject(configuration)
        # The library's own session cannot use SOCKS or trust an intermediate authority, so it is replaced.
        self._retired: aiohttp.ClientSession = self._rest.pool_manager
        self._certificate = ""
        self._rest.pool_manager = self._session(tls)

    def _use_http_proxy(self, proxy: URL) -> None:
        self._configuration.proxy = proxy.with_user(None)
        if proxy.user:
            pair = f"{proxy.user}:{proxy.password or ''}"
            header = {"Proxy-Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
            if self._configuration.host.startswith("https://"):
                self._configuration.proxy_headers = header
            else:
                self._headers += header.items()

    def _tls(self, certificate: str) -> ssl.SSLContext:
        configuration, tls = self._configuration, _Tls(ssl.PROTOCOL_TLS_CLIENT)
        tls.server_name = configuration.tls_server_name
        # Go trusts every certificate in the authority's file. OpenSSL would insist on a self-signed root.
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not configuration.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif configuration.ssl_ca_cert:
            tls.load_verify_locations(configuration.ssl_ca_cert)
        else:
            tls.load_default_certs()
        if certificate:
            _load_pem(tls, certificate.encode())
        elif configuration.host.startswith("https://"):
            _load_own_certificate(tls, self._user)
        return tls

    def _connector(self, tls: ssl.SSLContext) -> aiohttp.TCPConnector:
        """It has no limit: each watch holds a connection, so enough of them would block every request."""
        if self._proxy and self._proxy.scheme in SOCKS:
            # Imported here, because it is slow to load and rarely needed.
            from olm_gc.kube import socks  # noqa: PLC0415

            return socks.Connector(self._proxy, tls)
        return aiohttp.TCPConnector(ssl=tls, limit=0)

    def _session(self, tls: ssl.SSLContext) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=self._connector(tls),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_READ_BUFFER,
            middlewares=[_delete_only_once],
        )

    async def _present(self, certificate: str) -> None:
        """A connection keeps the certificate that it began with, so a new certificate needs new connections.

        Requests in flight finish on the old ones, which are closed at the next renewal.
        """
        try:
            session = self._session(self._tls(certificate))
        except OSError:
            raise ConnectError(
                "cannot load the certificate and key that the credential plugin gave; "
                "check them, and that there is a writable temp folder"
            ) from None
        stale, self._retired = self._retired, self._rest.pool_manager
        self._rest.pool_manager, self._certificate = session, certificate
        await stale.close()

    async def request(
        self, identity: Identity, method: str, path: str, headers: dict[str, str], **options: Any
    ) -> aiohttp.ClientResponse:
        """A successful response, unread. It bypasses the library's `call_api`, which copies each argument."""
        if identity.certificate != self._certificate:
            await self._present(identity.certificate)
        if identity.authorization:
            headers["Authorization"] = identity.authorization
        try:
            response: aiohttp.ClientResponse = await self._rest.request(
                method, self._configuration.host + path, headers=headers, _preload_content=False, **options
            )
        except ApiException as error:
            # Today the library leaves the status to us, but a later release may raise.
            raise StatusError(error.status or 0, error.headers or {}, error.body or b"") from None
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, SocksError) as error:
            raise self._unreachable(error) from None
        except aiohttp.ClientOSError as error:
            # This is how a refused certificate arrives through SOCKS.
            if isinstance(error.__cause__, ssl.CertificateError):
                raise self._unreachable(error) from None
            raise
        if 200 <= response.status < 300:
            return response
        async with response:
            raise StatusError(response.status, response.headers, await response.read())

    def _unreachable(self, error: Exception) -> ConnectError:
        server = URL(self._configuration.host)
        address = f"{server.host}:{server.port}"
        proxy = f"the proxy {self._proxy.with_user(None).origin()}" if self._proxy else ""
        check = "check HTTPS_PROXY and NO_PROXY, or the kubeconfig's proxy-url"
        if isinstance(error.__cause__, ssl.CertificateError):
            why = error.__cause__.verify_message.rstrip(".")
            return ConnectError(
                f"the server's certificate is not trusted ({why}); "
                "check the kubeconfig's certificate authority and tls-server-name"
            )
        if isinstance(error, aiohttp.ClientHttpProxyError) and error.status == 407:
            return ConnectError(f"HTTP 407; {PROXY_REFUSED}", 407)
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return ConnectError(f"{proxy} answered HTTP {error.status} when asked for {address}; {check}")
        if isinstance(error, SocksError) and error.refusal is not None:
            return ConnectError(f"{proxy} did not connect to {address} ({error.refusal}); {check}")
        if isinstance(error, aiohttp.ClientProxyConnectionError | SocksError):
            return ConnectError(f"no connection to {proxy}; {check}")
        return ConnectError(f"no connection to {address}; check the server's address and the network")

    async def close(self) -> None:
        await self._retired.close()
        await self._rest.close()


async def _delete_only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a DELETE whose connection dropped. A 404 would then not show who deleted the object."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method != "DELETE" or isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError from None


async def open_client(context: Context, acting: Mapping[str, Any]) -> Client:
    """`acting` holds the kubeconfig's impersonation fields."""
    name = context.name
    cluster = {key: value for key, value in context.cluster.items() if key != "proxy-url"}
    document = {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    configuration: Any = Configuration()
    try:
        await KubeConfigLoader(document, name).load_and_set(configuration)
        headers = list(_impersonation(acting))
        if cluster.get("disable-compression"):
            headers.append(("Accept-Encoding", "identity"))
        return Client(configuration, proxy_for(context, os.environ), headers, context.user)
    except (ConfigException, OSError, ValueError, TypeError, AttributeError):
        # Their text can quote the kubeconfig.
        raise InputError(
            f"cannot load the server address, certificates or keys of context {name!r}; "
            "check them, and that there is a writable temp folder"
        ) from None


def _impersonation(user: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if key in user:
            yield header, str(user[key])
    yield from (("Impersonate-Group", str(group)) for group in user.get("as-groups", ()))
    for key, values in user.get("as-user-extra", {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values)
