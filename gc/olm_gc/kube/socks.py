"""Connecting through a SOCKS5 proxy."""

import ssl
from typing import Any

import aiohttp_socks
from aiohttp.connector import Connection
from yarl import URL

from olm_gc.kube.errors import SocksError

_DEFAULT_PORT = 1080


class Connector(aiohttp_socks.ProxyConnector):
    """Raises none of the SOCKS library's own errors, so that callers need not import it."""

    def __init__(self, proxy: URL, tls: ssl.SSLContext) -> None:
        host, port = proxy.raw_host or "", proxy.port or _DEFAULT_PORT
        super().__init__(
            host, port, username=proxy.user, password=proxy.password, rdns=True, ssl=tls, limit=0
        )

    async def connect(self, *args: Any, **options: Any) -> Connection:
        try:
            return await super().connect(*args, **options)
        except aiohttp_socks.ProxyTimeoutError:
            raise TimeoutError from None
        except aiohttp_socks.ProxyConnectionError:
            raise SocksError(refusal=None) from None
        except aiohttp_socks.ProxyError as error:
            raise SocksError(refusal=str(error)) from None
