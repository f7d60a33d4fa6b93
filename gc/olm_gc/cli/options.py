"""Flags, variables and the configuration file, merged into the settings."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
import pydantic
from click.shell_completion import CompletionItem

from olm_gc.cli import terminal
from olm_gc.files import documents
from olm_gc.model.errors import InputError, nearest, suggest
from olm_gc.model.settings import (
    DURATION,
    YAML,
    Judging,
    Settings,
    Target,
    key_of,
    parse_duration,
    readable_duration,
)
from olm_gc.reports.formats import NAMES

F = TypeVar("F", bound=Callable[..., Any])

PREFIX = "OLM_GC_"
CONNECTION = (*Target.model_fields, "request_timeout", "log_format")
JUDGING = (*Judging.model_fields, "qps")
DELETING = ("dry_run", "yes", "output", "max_deletes", "backup_dir")
DATA_FORMATS = ("table", "json", "yaml")
REPORT_FORMATS = (*DATA_FORMATS, *(name for name in NAMES if name not in (*DATA_FORMATS, "junit")))
# Kubernetes sets these in every Pod for a Service named olm-gc.
_SERVICE_LINK = re.compile(r"(^|_)(SERVICE_HOST|PORT)(_|$)")


class _Choices(click.Option):
    """Offers its words to the shell. `load` checks them, since a variable or the file may give one too."""

    @property
    def words(self) -> list[str]:
        return str(self.metavar).split("|")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(word) for word in self.words if word.startswith(incomplete)]


def examples(*lines: str, then: str = "") -> str:
    """A command's epilog."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines) + f"\n\n{then}"


def _is_repeatable(name: str) -> bool:
    return isinstance(Settings.model_fields[name].default, tuple) and Settings.flag(name).metavar != YAML


def _option(name: str, hidden: bool, formats: Sequence[str]) -> Callable[[F], F]:
    field, flag = Settings.model_fields[name], Settings.flag(name)
    flags = [*filter(None, [flag.short]), f"--{key_of(name)}", name]
    described, default, metavar = field.description or "", field.default, flag.metavar
    if field.annotation is bool:
        return click.option(*flags, is_flag=True, default=None, help=described, hidden=hidden)
    many = _is_repeatable(name)
    more: dict[str, Any] = {"is_flag": False, "flag_value": flag.bare} if flag.bare else {}
    if name == "output" or get_origin(field.annotation) is Literal:
        words = formats if name == "output" else get_args(field.annotation)
        metavar, default, more = "|".join(words), words[0], {"cls": _Choices}
    elif metavar in ("PATH", "DIR"):
        more = {"shell_complete": click.Path().shell_complete}
    if default:
        shown = readable_duration(default) if metavar == DURATION else ",".join(default) if many else default
        described += f"  [default: {shown}]"
    return click.option(*flags, metavar=metavar, multiple=many, help=described, hidden=hidden, **more)


def options(
    *own: str, hidden: tuple[str, ...] = (), formats: Sequence[str] = DATA_FORMATS
) -> Callable[[F], F]:
    """A command's own options, then those that every command takes. `formats` are those of its -o."""

    def decorate(command: F) -> F:
        config = click.option(
            "--config", metavar="PATH", help="YAML or JSON file that sets any of these options."
        )
        command = config(command)
        for name in reversed(dict.fromkeys((*own, *JUDGING, *CONNECTION, *hidden))):
            command = _option(name, name in hidden and name not in own, formats)(command)
        return command

    return decorate


def _check_format(output: object) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if (
            option.name == "output"
            and isinstance(option, _Choices)
            and output not in ("table", *option.words)
        ):
            raise InputError(
                f"{context.info_name} has no output {output!r}; {suggest(str(output), option.words)}"
            )


def _variable(name: str) -> str:
    return PREFIX + key_of(name).replace("-", "_").upper()


def _from_environment() -> dict[str, Any]:
    known = {_variable(name): name for name in (*Settings.model_fields, "config")}
    values: dict[str, Any] = {}
    for variable, value in os.environ.items():
        if variable in known and value:
            listed = known[variable] != "config" and _is_repeatable(known[variable])
            values[known[variable]] = value.split(",") if listed else value
        elif variable.startswith(PREFIX) and variable not in known and not _SERVICE_LINK.search(variable):
            # A mistyped OLM_GC_DRY_RUN must not turn a report into a deletion.
            suffixes = (name.removeprefix(PREFIX) for name in known)
            if near := nearest(variable.removeprefix(PREFIX), suffixes, cutoff=0.75):
                raise InputError(f"unknown variable {variable}; did you mean {PREFIX}{near}?")
            terminal.note(f"Ignoring {variable}, which is not a known setting.")
    return values


def _from_flags(context: click.Context | None) -> Iterator[dict[str, Any]]:
    """Flags given before the command's name, overridden by those given after it."""
    if context:
        yield from _from_flags(context.parent)
        names = (*Settings.model_fields, "config")
        yield {
            key: value for key, value in context.params.items() if key in names and value not in (None, ())
        }


def _validated(values: Mapping[str, Any], where: Callable[[str], str]) -> dict[str, Any]:
    """One source's settings, with errors that name the source."""
    try:
        given = Settings.by_field(dict(values))
        for name, value in given.items():
            if Settings.flag(name).metavar == YAML and isinstance(value, str):
                given[name] = next(iter(documents.parse(value, where(name))), ())
        if given.get("output", "table") not in NAMES:
            _check_format(given["output"])
        checked = Settings.model_validate(given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        name, *inside = map(str, first["loc"] or ("",))
        cause = first["msg"].removeprefix("Value error, ")
        path = "".join(f", {key_of(part)}" for part in inside if not part.isdecimal())
        raise InputError(f"{where(name)}{path}: {cause[:1].lower()}{cause[1:]}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{where('').rstrip(': ')}: {error}") from None
    return {name: getattr(checked, name) for name in given}


def load(defaults: Mapping[str, Any] = {}) -> Settings:
    """Flags outrank variables, which outrank the file. Excludes and protections add up."""
    variables, flags = _from_environment(), list(_from_flags(click.get_current_context()))
    path = [source.pop("config", None) for source in (variables, *flags)]
    config = next(filter(None, reversed(path)), None)
    stored = documents.read_mapping(config, "a configuration") if config else {}
    if config and not stored:
        terminal.note(f"Warning: {config} is empty, so it excludes nothing; check that it was saved whole.")
    layers = [
        _validated(defaults, lambda name: f"the plan's {key_of(name)}"),
        _validated(stored, lambda name: f"{config}: {key_of(name)}"),
        _validated(variables, _variable),
        *(_validated(given, lambda name: f"--{key_of(name)}") for given in flags),
    ]
    merged = {name: value for layer in layers for name, value in layer.items()}
    for name in (name for name in merged if Settings.flag(name).adds_up):
        merged[name] = tuple(dict.fromkeys(entry for layer in layers for entry in layer.get(name, ())))
    settings = Settings.model_validate({}).model_copy(update=merged)
    _check_format(settings.output)
    if settings.as_group and not settings.as_:
        raise InputError("--as-group needs a user; add --as")
    terminal.configure_logs(settings.log_format)
    return settings


def refuse_flags(*names: str, fix: str) -> None:
    """Refuse flags that this command would ignore. A variable or a file may set them for other commands."""
    context = click.get_current_context()
    if given := [name for flags in _from_flags(context) for name in names if name in flags]:
        raise InputError(f"--{key_of(given[0])} has no effect on {context.info_name}; {fix}")


def refuse_dump(settings: Settings) -> None:
    if settings.from_file:
        command = click.get_current_context().info_name
        raise InputError(f"{command} needs a live cluster, not a dump; drop --from-file")


def one_cluster(settings: Settings, *, dumps: bool = False) -> Settings:
    """Refuse what a command would otherwise ignore, since the user meant another target."""
    command = click.get_current_context().info_name
    if not dumps:
        refuse_dump(settings)
    if settings.all_contexts or len(set(settings.context)) > 1:
        raise InputError(f"{command} works on one cluster at a time; give one --context")
    return settings


def timeout_seconds(timeout: str) -> float:
    try:
        seconds = parse_duration(timeout)
    except (ValueError, OverflowError) as error:
        raise InputError(f"--timeout: {error}") from None
    if seconds <= 0:
        raise InputError("--timeout: must be longer than 0s")
    return seconds
