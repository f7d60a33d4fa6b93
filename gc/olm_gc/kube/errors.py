"""How a request can fail."""

from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError


class ApiError(UserError):
    """A request that gave no usable answer. The text never quotes a credential."""

    def __init__(
        self, verb: str, resource: str, cause: str, code: int = 0, *, about: str = "", retry_after: float = 0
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

    @property
    def problem(self) -> Problem:
        return Problem(self.resource.partition(".")[0], str(self))

    def is_absent(self, name: str) -> bool:
        return self.code == 404 and self.about == name


class SilenceError(ApiError):
    """The server did not answer in time. It may still act on the request."""


class UnreachableError(ApiError):
    """No connection could be made."""
