"""An uninstall on a terminal. The data at stake comes first, and the last line says what really happened."""

from collections.abc import Iterable, Iterator, Sequence

import click

from olm_gc.judge.impact.walk import Deleter, Step
from olm_gc.judge.reads.evidence import grouped
from olm_gc.model import kinds, storage
from olm_gc.model.findings import Action
from olm_gc.model.text import counted, printable, series
from olm_gc.reports import lines, sentences, summary, words
from olm_gc.reports.schema import Document, Operand
from olm_gc.reports.screen import LINES, Section, fit
from olm_gc.reports.uninstall_schema import Going, Mentioned, Uninstall

_STORAGE = (storage.CLAIM.name, storage.VOLUME.name)
_STEPS = {
    Step.RESOURCES: "Delete",
    Step.FINALIZED: "While the operator can still finalize them, delete",
    Step.INSTALL: "Delete",
    Step.DEFAULTS: "Delete the operator's own",
    Step.MADE: "Delete what the operator made itself:",
}
_UNITS: dict[str, int] = {
    suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi"), 1)
} | {suffix: 1000**power for power, suffix in enumerate("kMGTP", 1)}
_FEW = 12
_SMALL_SCREEN = 24
_SNAPSHOT = "VolumeSnapshot"


def _of(document: Document) -> Uninstall:
    assert document.uninstall
    return document.uninstall


def _bytes(size: str | None) -> float:
    number = (size or "0").rstrip("KkMGTPi")
    try:
        return float(number) * _UNITS.get((size or "")[len(number) :], 1)
    except ValueError:
        return 0


def _size(objects: Sequence[Going]) -> str:
    total = sum(_bytes(one.size) for one in objects)
    unit = next((unit for unit in ("Pi", "Ti", "Gi", "Mi") if total >= _UNITS[unit]), "Ki")
    return f"{round(total / _UNITS[unit], 1):g}{unit}"


def _volumes(objects: Sequence[Going]) -> str:
    return f"{counted(len(objects), 'volume')} ({_size(objects)})"


def _kinds(objects: Iterable[Going | Mentioned], most: int = 4) -> str:
    by_kind = sorted(grouped((one.kind, one) for one in objects).items(), key=lambda pair: -len(pair[1]))
    named = [words.of_kind(len(own), kind) for kind, own in by_kind[:most]]
    rest = sum(len(own) for _, own in by_kind[most:])
    return series([*named, *([counted(rest, "other object")] if rest else [])])


def _operand(operand: Operand, document: Document) -> str:
    facts = [sentences.fate(operand), f"age {words.age(operand.created_at, document.moment)}", operand.note]
    if operand.owns:
        facts.append(f"owns {series((str(owned.ref) for owned in operand.owns), 4)}")
    return f"{operand.ref}: {'; '.join(filter(None, facts))}"


def _named(objects: Sequence[Going]) -> str:
    return series(str(one.ref) for one in objects) if len(objects) <= 2 else _kinds(objects)


def stakes(document: Document) -> list[str]:
    """What is deleted, what is kept for an undo, and what cannot be brought back."""
    plan = _of(document)
    certain = [one for one in plan.objects if one.certain]
    claims = [one for one in plan.objects if one.kind in _STORAGE]
    secrets = [one for one in plan.objects if one.kind == kinds.SECRET.name]
    resources = [operand for operand in document.operands or () if operand.fate == "delete"]
    data = [one for one in certain if one.kind in (*_STORAGE, kinds.NAMESPACE.name, kinds.SECRET.name)]
    others = len(certain) + len(summary.selected(document)) - len(data) - len(resources)
    sized, unsized = ([one for one in data if bool(one.size) is wanted] for wanted in (True, False))
    deleted = [
        resources and counted(len(resources), "custom resource"),
        sized and f"{_kinds(sized)} ({_size(sized)})",
        unsized and _kinds(unsized),
        counted(max(others, 0), "other object" if resources or data else "object"),
    ]
    maybe = [one for one in plan.objects if not one.certain]
    retained, saved = [one for one in claims if one.saved == "volume"], [one for one in secrets if one.saved]
    kept = [
        retained and _volumes(retained),
        saved and counted(len(saved), "Secret"),
        "a backup of the objects",
    ]
    erased, unsaved = [one for one in claims if not one.saved], [one for one in secrets if not one.saved]
    snapshots = [one for one in plan.objects if one.kind == _SNAPSHOT]
    lost = [
        erased and f"the data in {_volumes(erased)}",
        unsaved
        and (
            counted(len(unsaved), "Secret")
            if plan.data == "delete"
            else "tokens and certificates that are issued again"
        ),
        snapshots and f"the data in {counted(len(snapshots), _SNAPSHOT)}",
        resources and "whatever the operator deletes in outside systems",
        "ServiceAccounts' old tokens" if not (unsaved or resources) else "",
    ]

    def listed(parts: Iterable[object]) -> str:
        return "; ".join(str(part) for part in parts if part)

    may = f" A finalizer may also delete {_kinds(maybe, 2)}." if maybe else ""
    return [
        f"Deletes: {listed(deleted)}.{may}",
        f"Kept for undo: {listed(kept)}.",
        f"Cannot be brought back: {listed(lost)}.",
    ]


def _section(title: str, texts: Sequence[str], noun: str, share: int, most: int | None) -> Section:
    blocks = [lines.wrapped(text, "  ", "      ") for text in texts[:most]]
    return Section(
        lines.heading(title),
        blocks,
        lambda start: f"and {counted(len(texts) - start, f'more {noun}')}",
        share,
    )


def _data(plan: Uninstall) -> list[str]:
    def rank(one: Going) -> tuple[object, ...]:
        return (
            one.kind not in _STORAGE,
            -_bytes(one.size),
            not one.theirs,
            one.kind != kinds.NAMESPACE.name,
            one.ref,
        )

    def fate(one: Going) -> str:
        saved = {"volume": "its volume is kept", "secret": "saved as a Secret", "backup": "in the backup"}
        facts = (
            one.size,
            one.theirs and "someone else's",
            not one.certain and "may go",
            saved.get(one.saved or "", "NOT SAVED"),
        )
        return ", ".join(fact for fact in facts if isinstance(fact, str))

    kept_apart = (*_STORAGE, kinds.NAMESPACE.name, _SNAPSHOT)
    at_stake = (
        one
        for one in plan.objects
        if one.theirs
        or one.kind in kept_apart
        or (one.kind == kinds.SECRET.name and (one.saved or plan.data == "delete"))
    )
    return [f"{one.ref}: {fate(one)}" for one in sorted(at_stake, key=rank)]


def _steps(document: Document) -> Iterator[str]:
    order = list(Step)
    certain = (one for one in _of(document).objects if one.certain)
    by_step = grouped(((order.index(Step(one.step)), one.round), one) for one in certain)
    for (index, _), objects in sorted(by_step.items()):
        own = [one for one in objects if one.deleted_by == Deleter.OLM_GC]
        along = [one for one in objects if one.deleted_by != Deleter.OLM_GC]
        if own:
            yield f"{_STEPS[order[index]]} {_named(own)}." + (
                f" That also deletes {_kinds(along)}." if along else ""
            )
        else:
            yield f"Wait for {_named(along)} to be deleted."
    if purged := summary.selected(document):
        few = len(purged) <= _FEW
        names = series(str(entry.ref) for entry in purged) if few else words.kinds_of(e.ref for e in purged)
        yield f"Purge {names}."


def _from_git(plan: Uninstall) -> Iterator[str]:
    for number, one in enumerate(plan.remove_from_git, 1):
        yield f"{number}. {one.ref}. {one.message}"
    if plan.remove_from_git:
        yield "Wait for each to be gone before you remove the next. Then run this again, for the rest."


def _everything(document: Document) -> list[str]:
    listed = [f"{one.ref}. {one.message}" for one in _of(document).objects]
    return [*listed, *(f"{entry.ref}. {entry.message}" for entry in summary.selected(document))]


def _with_reasons(objects: Sequence[Mentioned]) -> list[str]:
    return [f"{one.ref}. {one.message}" for one in objects]


def _gaps(document: Document, most: int | None) -> Section:
    blocks = [
        *(lines.tagged("Problem:", "red", problem.message, "") for problem in document.problems[:most]),
        *(lines.tagged("Warning:", "yellow", warning, "") for warning in document.warnings[:most]),
    ]
    count = len(document.problems) + len(document.warnings)
    return Section([], blocks, lambda start: f"and {counted(count - start, 'more warning')}", share=16)


def _fitted(sections: Sequence[Section], by_priority: Sequence[Section], room: int | None) -> list[str]:
    if room is not None:
        return fit(sections, by_priority, room)
    for section in sections:
        section.shown = len(section.blocks)
    return [line for section in sections for line in section.lines()]


def plan(document: Document, room: int | None) -> list[str]:
    """In so many lines, or else whole."""
    uninstall, most = _of(document), room and LINES
    top = [*lines.heading(sentences.subject(document)), ""]
    bottom = [line for text in stakes(document) for line in lines.heading(text)]
    operands = [_operand(one, document) for one in (document.operands or [])[:most]]
    operands += [""] * (len(document.operands or ()) - len(operands))
    steps = [f"{number}. {text}" for number, text in enumerate(_steps(document), 1)]
    data, gaps = _section("Data at stake:", _data(uninstall), "object", 12, most), _gaps(document, most)
    git = _section("Remove these from Git, in this order:", list(_from_git(uninstall)), "line", 14, most)
    resources = _section(sentences.operands_title(document), operands, "resource", 8, most)
    order = _section("Steps:", steps, "step", 16, most)
    left = _section(
        f"After the uninstall, {len(uninstall.left)} would be left:",
        _with_reasons(uninstall.left),
        "object",
        8,
        most,
    )
    everything = _section(
        "Every object to be deleted:", [] if room else _everything(document), "object", 0, most
    )
    kept = _section(
        "Kept by your options:", _with_reasons(uninstall.kept) if room is None else [], "object", 0, most
    )
    sections = [gaps, data, git, resources, order, everything, kept, left]
    hint = [*lines.wrapped("-o wide lists every object."), ""] if room and room > _SMALL_SCREEN else []
    room = room and room - len(top) - len(hint) - len(bottom)
    if room and room < _SMALL_SCREEN:
        # The last lines count what these sections list.
        order.brief, resources.brief, left.brief = [], [], left.title
    return [*top, *_fitted(sections, [data, gaps, git, order, left, resources], room), *hint, *bottom]


def suggestions(document: Document) -> Iterator[str]:
    for step in document.suggestions:
        yield from (*lines.wrapped(f"{step.purpose}:"), *lines.shell_line(step.arguments).split("\n"))


def last_line(document: Document) -> str:
    uninstall = _of(document)
    names = series(uninstall.packages)
    if uninstall.gone is None:
        deleted = document.totals.deleted
        return (
            f"The uninstall of {names} stopped after {counted(deleted, 'deletion')}."
            if deleted
            else "Nothing was deleted."
        )
    left = (
        f"{len(uninstall.left)} left"
        if uninstall.left
        else "nothing left"
        if document.complete
        else "no leftovers in the kinds that could be listed"
    )
    parts = (
        f"{counted(uninstall.gone, 'object')} gone",
        uninstall.kept and f"{len(uninstall.kept)} kept by your options",
        uninstall.unplanned and f"{len(uninstall.unplanned)} more deleted outside the plan",
        left,
    )
    return f"Uninstalled {names}: {', '.join(part for part in parts if isinstance(part, str))}."


def outcome(document: Document, *, whole: bool) -> Iterator[str]:
    """What is left, failed or went unplanned is never cut short."""
    uninstall = _of(document)
    tried = (*document.uninstalled, *document.entries)
    lists = {
        "Deleted": [str(obj.ref) for obj in document.deleted] if whole else [],
        "Failed": [f"{obj.ref}: {obj.note}" for obj in tried if obj.action is Action.FAILED],
        "Deleted, although not in the plan": _with_reasons(uninstall.unplanned),
        "Left": _with_reasons(uninstall.left) if uninstall.gone is not None else [],
    }
    yield from _fitted(
        [_section(f"{title}: {len(texts)}", texts, "", 0, None) for title, texts in lists.items()], (), None
    )
    yield from lines.gaps(document.problems)
    if uninstall.gone is not None:
        if any(one.saved in ("volume", "secret") for one in uninstall.objects):
            purge = f"olm-gc purge {uninstall.packages[0]} --data delete"
            yield from lines.wrapped(
                "Volumes and Secrets are saved so that they can be restored. To delete them permanently, "
                f"run {purge}."
            )
        if unused := summary.unused(document):
            yield from lines.wrapped(
                f"No longer used, so you can delete: {series((str(one.ref) for one in unused), 4)}."
            )
    yield from suggestions(document)
    # Never wrapped, so that a script can read the outcome with tail -1.
    yield click.style(printable(last_line(document)), bold=True)
