"""How a deletion can fail."""

from enum import StrEnum


class Failure(StrEnum):
    """The values are labels of a metric."""

    FORBIDDEN = "forbidden"
    BACKUP = "backup"
    CONFLICT = "conflict"
    FINALIZER = "finalizer"
    ERROR = "error"
