"""Errors that reach the user as one line, and the exit statuses."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    COMPLETE = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3
    ORPHANS = 4


class UserError(Exception):
    """Something failed or was refused. The text names the cause and the fix."""

    status = Exit.FAILED


class InputError(UserError):
    """Wrong usage or unreadable input."""

    status = Exit.USAGE


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for an unknown word: the closest match, or else all valid words."""
    choices = list(known)
    near = nearest(word, choices)
    return f"did you mean {near!r}?" if near else f"use one of {', '.join(choices)}"
