"""Output that nobody reads any more, as after `| head`, is dropped. It must never cut a deletion short."""

import errno
import io
import sys
from typing import Any, TextIO

# Windows reports a closed pipe as EINVAL.
_CLOSED = (errno.EPIPE, errno.EINVAL)


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _CLOSED:
                raise
            return len(data)


def _forgiving(stream: TextIO) -> TextIO:
    if stream is None or stream.isatty():
        return stream
    raw = _Pipe(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True)


def outlive_closed_pipes() -> None:
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)
