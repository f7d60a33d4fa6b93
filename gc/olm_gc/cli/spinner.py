"""The spinner that a terminal shows during long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from olm_gc.model.text import printable


@contextmanager
def spinning(label: str) -> Iterator[Callable[[str], None]]:
    with Console(stderr=True).status(Text(printable(label)), spinner="line") as status:
        yield lambda text: status.update(Text(printable(text)))
