"""One request at a time, with the timeouts, retries and status checks that the library lacks."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp
import anyio
import msgspec

from olm_gc.kube.client import Client
from olm_gc.kube.credentials import Credentials
from olm_gc.kube.errors import (
    PROXY_REFUSED,
    ApiError,
    ConnectError,
    SilenceError,
    StatusError,
    TooLargeError,
    UnreachableError,
    without_tokens,
)
from olm_gc.model.objects import Named
from olm_gc.model.text import printable

T = TypeVar("T")

_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
_READ_ATTEMPTS = 3
_LONGEST_RETRY_AFTER = 10.0
# A response that trickles in may take this many timeouts in total.
_SLOWEST_ANSWER = 6
_FIXES = {
    401: "the credentials were refused; sign in again",
    403: "grant that verb on it (olm-gc doctor prints the rule)",
    404: "check that the server has it",
    407: PROXY_REFUSED,
    429: "the server is busy; try again later",
}
_WITHHELD = "no credentials are sent over http://, so change the kubeconfig's server to https://"
# How the API server words a denial. What follows is the denier's own text, which can quote the object.
_DENIAL = re.compile(
    r'^admission webhook "(?P<webhook>[^"]+)" denied the request'
    r"|ValidatingAdmissionPolicy '(?P<policy>[^']+)' (?:with binding '[^']+' )?denied request"
)

# Told the verb, the resource and the status of each request; the status is 0 where none came.
Observer = Callable[[str, str, int], None]


@dataclass(frozen=True)
class Request:
    verb: str
    resource: str
    # Already percent-encoded.
    path: str
    query: Mapping[str, str | int] = field(default_factory=dict)
    accept: str = "application/json"
    body: Any = None
    # The largest answer to accept, once decompressed. 0 means any.
    most_bytes: int = 0


class Status(msgspec.Struct):
    kind: str
    code: int = 0
    message: str = ""
    details: Named | None = None


class Transport:
    def __init__(self, client: Client, credentials: Credentials, timeout: float, observe: Observer) -> None:
        self._client = client
        self._credentials = credentials
        self._observe = observe
        self.timeout = timeout

    async def send(self, request: Request, decode: Callable[[bytes], T]) -> T:
        """Reads are retried. Writes are not, as only the caller knows whether its reasons still hold."""
        attempts = _READ_ATTEMPTS if request.verb in ("get", "list") else 1
        attempt = 0
        while True:
            attempt += 1
            try:
                return await self._exchange(request, decode)
            except ApiError as error:
                # A refused token has been dropped by now, and the request had no effect.
                if error.code == 401 and attempt == 1 and request.verb != "delete":
                    continue
                passing = error.code in (0, 429) or error.code >= 500
                if attempt >= attempts or not passing or isinstance(error, SilenceError):
                    raise
                await anyio.sleep(error.retry_after or 0.1 * attempt**2)

    async def _exchange(self, request: Request, decode: Callable[[bytes], T]) -> T:
        async with self.open(request, self.timeout, self.timeout * _SLOWEST_ANSWER) as response:
            if not request.most_bytes:
                return decode(await response.read())
            chunks, size = [], 0
            async for chunk in response.content.iter_any():
                chunks.append(chunk)
                if (size := size + len(chunk)) > request.most_bytes:
                    raise TooLargeError(request.verb, request.resource, request.most_bytes)
            body = b"".join(chunks)
            chunks.clear()
            return decode(body)

    @asynccontextmanager
    async def open(
        self, request: Request, silence: float, limit: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. Whatever goes wrong while it is read becomes an `ApiError`."""
        verb, resource = request.verb, request.resource
        timeout = aiohttp.ClientTimeout(total=limit, sock_connect=self.timeout, sock_read=silence)
        try:
            async with await self._call(request, timeout) as response:
                yield response
        except StatusError as error:
            raise self._refusal(request, error) from None
        except TimeoutError:
            cause = "the server did not answer in time; check it, or raise --request-timeout"
            raise SilenceError(verb, resource, cause) from None
        except ConnectError as error:
            raise UnreachableError(verb, resource, str(error), error.code) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(
                verb, resource, f"the connection broke ({type(error).__name__}); try again"
            ) from None
        except (ValueError, msgspec.DecodeError) as error:
            detail = f" ({error})" if isinstance(error, msgspec.ValidationError) else ""
            cause = f"the answer is not what Kubernetes sends{detail}; check any proxy in between"
            raise ApiError(verb, resource, cause) from None

    async def _call(self, request: Request, limits: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        content = "application/merge-patch+json" if request.verb == "patch" else "application/json"
        code = 0
        try:
            identity = await self._credentials.current()
            response = await self._client.request(
                identity,
                _METHODS.get(request.verb, "GET"),
                request.path,
                {"Accept": request.accept, "Content-Type": content},
                query_params=request.query,
                body=request.body,
                _request_timeout=limits,
            )
            code = response.status
            return response
        except StatusError as error:
            code = error.code
            # Only the identity that was refused: another request may have renewed it meanwhile.
            if code == 401:
                identity.expire()
            raise
        finally:
            self._observe(request.verb, request.resource, code)

    def _refusal(self, request: Request, answer: StatusError) -> ApiError:
        status = Status("")
        with suppress(msgspec.DecodeError, ValueError):
            status = msgspec.json.decode(answer.body, type=Status)
        pause = answer.headers.get("Retry-After", "")
        retry_after = min(float(pause), _LONGEST_RETRY_AFTER) if pause.isdecimal() else 0
        anonymous = answer.code == 401 or "system:anonymous" in status.message
        fix = _WITHHELD if anonymous and self._credentials.withheld else ""
        return refusal(request, answer.code, status, retry_after, fix)


def refusal(request: Request, code: int, status: Status, retry_after: float = 0, fix: str = "") -> ApiError:
    ours = status.kind == "Status"
    denial = _DENIAL.search(status.message) if ours else None
    if denial and (request.verb == "delete" or request.resource == "secrets"):
        denier = "webhook" if denial["webhook"] else "ValidatingAdmissionPolicy"
        denied_by = f"the {denier} {printable(denial['webhook'] or denial['policy'])[:253]}"
        cause = f"{denied_by} denied it; to see why, try it with kubectl and --dry-run=server"
        return ApiError(request.verb, request.resource, cause, code, denied_by=denied_by)
    # Any other body is not quoted: a proxy may echo the request's headers.
    said = without_tokens(printable(status.message))[:300] if ours and code != 401 else ""
    fix = fix or _FIXES.get(code, "check the API server and try again")
    cause = f"HTTP {code}{f' ({said})' if said else ''}; {fix}"
    about = status.details.name if ours and status.details else None
    return ApiError(request.verb, request.resource, cause, code, about=about or "", retry_after=retry_after)
