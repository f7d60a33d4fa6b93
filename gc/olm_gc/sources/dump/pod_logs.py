"""`kubectl cluster-info dump` prints Pods' logs between its lists."""

import re
from collections.abc import Iterable, Iterator

from olm_gc.model.errors import InputError

_START = re.compile(r"\n==== START (logs for [^\r\n]* ====)")
# Older versions of kubectl end with a remark.
_LAST_LINE = re.compile(r"Cluster info dumped to standard output\s*\Z")
# This much of a chunk waits for the next one, in case a marker spans both.
_LONGEST_MARKER = 1024


def without_logs(chunks: Iterable[str], name: str) -> Iterator[str]:
    """Blank lines take their place, which keeps the line numbers."""
    text = end_marker = ""
    for chunk in chunks:
        text, done = text + chunk, 0
        while True:
            if end_marker:
                # A log need not end in a newline, so its end marker can stand anywhere in a line.
                if (end := text.find(end_marker, done)) < 0:
                    break
                yield "\n" * text.count("\n", done, end)
                done, end_marker = end + len(end_marker), ""
            elif start := _START.search(text, done):
                yield text[done : start.start() + 1]
                done, end_marker = start.end(), f"==== END {start[1]}"
            else:
                break
        waiting = max(done, len(text) - _LONGEST_MARKER)
        yield "\n" * text.count("\n", done, waiting) if end_marker else text[done:waiting]
        text = text[waiting:]
    if end_marker:
        raise InputError(f"{name}: ends in the middle of a Pod's logs, so it is cut off; save it again")
    yield _LAST_LINE.sub("", text)
