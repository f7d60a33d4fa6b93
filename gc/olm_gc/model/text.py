"""Wording helpers."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Escape what a terminal would act on: names and labels from a cluster may hold anything."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plural(kind: str) -> str:
    return f"{kind}es" if kind.endswith("s") else f"{kind}s"


def series(words: Iterable[str], most: int | None = None) -> str:
    """`a, b and c`, cut to `most` words and a count of the rest."""
    items = list(words)
    if most is not None and len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."
