"""What the JSON and the YAML reader both refuse."""

MAX_BYTES = 2**30
MAX_DEPTH = 200
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which no Kubernetes object is"


class MalformedError(Exception):
    """It gives a position and quotes nothing, since the text there may be a token."""

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(f"line {line}, column {column}: {cause}")
