"""Flags of `purge` and `plan` for operands, finalizers and namespaces.

No variable or configuration file sets them.
"""

from collections.abc import Callable
from typing import TypeVar

import click

from olm_gc.judge.step_flags import Flags

F = TypeVar("F", bound=Callable[..., object])

_FATES = click.Choice(["keep", "delete"])


def step_options(command: F) -> F:
    operands = click.option(
        "--operands",
        type=_FATES,
        default="keep",
        show_default=True,
        help="Keep or delete the package's custom resources, and the workloads and other objects that "
        "its operator created.",
    )
    finalizers = click.option(
        "--remove-finalizers",
        is_flag=True,
        help="Remove the package's finalizers from objects being deleted. External resources are not "
        "cleaned up.",
    )
    namespaces = click.option(
        "--namespaces",
        type=_FATES,
        default="keep",
        show_default=True,
        help="Keep or delete the package's unused OperatorGroups and empty namespaces.",
    )
    return operands(finalizers(namespaces(command)))


def flags_of(given: dict[str, object]) -> Flags:
    return Flags(
        given["operands"] == "delete", bool(given["remove_finalizers"]), given["namespaces"] == "delete"
    )
