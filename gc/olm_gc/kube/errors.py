"""How a request can fail."""

import re
from collections.abc import Mapping

from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError

PROXY_REFUSED = (
    "the proxy wants a valid user and password; put them in its address, as http://USER:PASSWORD@HOST:PORT"
)

# A labelled token or password, a private key, and the tokens of Kubernetes, OpenShift, EKS and GKE.
_TOKEN = re.compile(
    r"""(?i:bearer\s+\S+|(?:token|secret|password)["']?[ \t]*[:=][ \t]*\S{8,})"""
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
    r"|\b(?:eyJ[\w-]+\.|sha256~|k8s-aws-v1\.|ya29\.)[\w.=-]+"
)


def without_tokens(text: str) -> str:
    """Text from another program, with whatever looks like a credential taken out."""
    return _TOKEN.sub("[token]", text)


class ConnectError(UserError):
    """Getting credentials or connecting failed, so the server saw no request."""

    def __init__(self, cause: str, code: int = 0) -> None:
        super().__init__(cause)
        self.code = code


class StatusError(Exception):
    """An answer with a failing status, as it came. `Transport` turns it into an `ApiError`."""

    def __init__(self, code: int, headers: Mapping[str, str], body: bytes | str) -> None:
        self.code = code
        self.headers = headers
        self.body = body


class ApiError(UserError):
    """A request that gave no usable answer. The text never quotes a credential."""

    def __init__(
        self,
        verb: str,
        resource: str,
        cause: str,
        code: int = 0,
        *,
        about: str = "",
        retry_after: float = 0,
        denied_by: str = "",
    ) -> None:
        super().__init__(f"cannot {verb} {resource}: {cause}")
        self.cause = cause
        self.verb = verb
        self.resource = resource
        # The HTTP status, or 0 if no whole answer came.
        self.code = code
        # The object that the server's own Status names. Without it, a 404 proves nothing.
        self.about = about
        self.retry_after = retry_after
        # The webhook or admission policy that refused the request. It can choose any status.
        self.denied_by = denied_by

    @property
    def problem(self) -> Problem:
        return Problem(self.resource.partition(".")[0], str(self))

    @property
    def may_have_landed(self) -> bool:
        """Whether the server may have carried out the request despite the error."""
        return not self.denied_by and (self.code == 0 or self.code >= 500)

    def is_absent(self, name: str) -> bool:
        return self.code == 404 and self.about == name


class SilenceError(ApiError):
    """The server did not answer in time. It may still act on the request."""


class UnreachableError(ApiError):
    """No connection could be made."""


class TooLargeError(ApiError):
    """The answer passed the request's `most_bytes`. Its status keeps it from being retried."""

    def __init__(self, verb: str, resource: str, most_bytes: int) -> None:
        cause = (
            f"the answer is over {most_bytes / 2**20:g} MiB; look for unusually large objects of that kind"
        )
        super().__init__(verb, resource, cause, 413)


class SocksError(Exception):
    def __init__(self, refusal: str | None) -> None:
        # What the proxy answered, or None if it could not be reached.
        self.refusal = refusal
