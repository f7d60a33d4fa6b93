"""The flags with which `purge` and `plan` finish the job. No variable or configuration file sets them."""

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
        help="Whether the package's custom resources, and its operands that still run, are deleted.",
    )
    finalizers = click.option(
        "--remove-finalizers",
        is_flag=True,
        help="Remove the package's finalizers from what is being deleted. No outside system is cleaned up.",
    )
    namespaces = click.option(
        "--namespaces",
        type=_FATES,
        default="keep",
        show_default=True,
        help="Whether its unused OperatorGroups, and its namespaces in which nothing is left, are deleted.",
    )
    return operands(finalizers(namespaces(command)))


def flags_of(given: dict[str, object]) -> Flags:
    return Flags(
        given["operands"] == "delete", bool(given["remove_finalizers"]), given["namespaces"] == "delete"
    )
