"""Fitting lists of any length into a fixed number of lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from olm_gc.reports.lines import wrapped

# A summary has at most 70 lines. This leaves room for a question, or a line of progress.
LINES = 68


@dataclass
class Section:
    """A list to cut short. Its blocks come most important first; more than `LINES` need not be made."""

    title: Sequence[str]
    blocks: Sequence[Sequence[str]]
    # Sums up the blocks from this index on.
    rest: Callable[[int], str]
    # How many lines it may take before every later section has had its share.
    share: int
    # How many it may take even where there is room.
    most: int = LINES
    # On a small screen: stands for the whole section while no block fits. No empty line then ends it.
    brief: Sequence[str] | None = None
    shown: int = field(default=0, init=False)

    def lines(self) -> list[str]:
        if not self.blocks:
            return []
        if self.brief is not None and not self.shown:
            return list(self.brief)
        gap = [""] if self.brief is None else []
        cut = wrapped(self.rest(self.shown), "  ", "    ") if self.shown < len(self.blocks) else []
        return [*self.title, *(line for block in self.blocks[: self.shown] for line in block), *cut, *gap]

    def grow(self, most: int) -> None:
        """Show as many blocks as fit in so many lines."""
        before, self.shown = self.shown, min(len(self.blocks), max(most, self.shown))
        while self.shown > before and len(self.lines()) > most:
            self.shown -= 1


def fit(sections: Sequence[Section], by_priority: Sequence[Section], room: int) -> list[str]:
    """The sections in their order. Each gets its share by priority, and then what room is left."""

    def limit(section: Section) -> int:
        return room - sum(len(other.lines()) for other in sections if other is not section)

    for section in sections:
        section.shown = 0
    for section in by_priority:
        section.grow(min(section.share, limit(section)))
    for section in by_priority:
        section.grow(min(section.most, limit(section)))
    return [line for section in sections for line in section.lines()]
