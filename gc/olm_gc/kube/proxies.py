"""Which proxy leads to a server. The rules are Go's, and so kubectl's; Python's own differ."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress

from yarl import URL

from olm_gc.kube.kubeconfig import Context
from olm_gc.model.errors import InputError

SOCKS = ("socks5", "socks5h")

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_for(context: Context, environment: Mapping[str, str]) -> URL | None:
    """The kubeconfig's `proxy-url`, which always applies, or else what the variables choose."""

    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.lower()) or ""

    if "proxy-url" in context.cluster:
        return _parse(str(context.cluster["proxy-url"]), f"the proxy-url of context {context.name!r}")
    server = URL(context.cluster["server"])
    name = f"{server.scheme.upper()}_PROXY"
    if not variable(name) or _is_exempt(server, variable("NO_PROXY")):
        return None
    return _parse(variable(name), name)


def _parse(text: str, setting: str) -> URL:
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in SOCKS and not f"{url.user}{url.password}".isascii():
            raise InputError(f"{setting} has a SOCKS user or password that is not ASCII; use another login")
        if url.host and url.scheme in ("http", "https", *SOCKS):
            return url
    # The value is not quoted, as it may hold a password.
    raise InputError(
        f"{setting} is not a proxy's address; write it as http://, https:// or socks5://HOST:PORT"
    )


def _is_exempt(server: URL, no_proxy: str) -> bool:
    address = _address(server.raw_host or "")
    if server.host == "localhost" or (address and address.is_loopback):
        return True
    return any(_matches(entry.strip(), server, address) for entry in no_proxy.lower().split(","))


def _matches(entry: str, server: URL, address: _Address | None) -> bool:
    if entry == "*":
        return True
    with suppress(ValueError):
        network = ipaddress.ip_network(entry, strict=False)
        return address is not None and address in network
    name, _, port = entry.rpartition(":") if ":" in entry else (entry, "", "")
    if not name or port not in ("", str(server.port)):
        return False
    if address:
        return address == _address(name.strip("[]"))
    host = server.host or ""
    # With a leading "." or "*.", an entry covers subdomains only.
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")


def _address(text: str) -> _Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
