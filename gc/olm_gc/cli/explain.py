"""`explain`: the judge's reasoning about one object, as a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import examples, load, one_cluster, options
from olm_gc.judge.explanation import Explanation, explain
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import Exit, InputError, UserError, nearest
from olm_gc.model.findings import GUARD_REASONS, Reason, finding_to_json, problems_of, ref_to_json
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings
from olm_gc.model.text import sentence, series
from olm_gc.reports import lines
from olm_gc.sweep.report import SCHEMA

Branch = tuple[str, Sequence["Branch"]]


@click.command(
    "explain",
    epilog=examples(
        "olm-gc explain clusterrole/widget-metrics-reader",
        "olm-gc explain sa/operators/widget-agent",
        "olm-gc explain pc/widget-critical --from-file dump.json",
    ),
)
@click.argument("target", metavar="KIND/[NAMESPACE/]NAME")
@click.option("-n", "--namespace", metavar="NAME", help="The object's namespace, as in kubectl.")
@options("output", "from_file")
def command(target: str, namespace: str | None, **_: object) -> Exit:
    """Show why one object is deleted or kept."""
    settings = one_cluster(load(), dumps=True)
    return terminal.run(lambda: _explain(settings, target, namespace))


def _parse(target: str, namespace: str | None) -> tuple[kinds.AnyKind, str | None, str]:
    spelling, *front = target.split("/")
    if len(front) not in (1, 2) or not all(front):
        raise InputError(
            f"{target!r} names no object; write KIND/NAME or KIND/NAMESPACE/NAME, as in sa/ops/builder"
        )
    try:
        kind = kinds.parse_kind(spelling, kinds.JUDGED)
    except ValueError as error:
        raise InputError(str(error)) from None
    if len(front) == 2 and not kind.namespaced:
        raise InputError(f"a {kind.name} has no namespace; write {spelling}/{front[1]}")
    return kind, front[0] if len(front) == 2 else namespace if kind.namespaced else None, front[-1]


def _find(cluster: Cluster, kind: kinds.AnyKind, namespace: str | None, name: str) -> Obj:
    listing = cluster.listing(kind)
    found: list[Obj] = [
        obj for obj in listing.items if obj.name == name and namespace in (None, obj.namespace)
    ]
    if len(found) > 1:
        places = series(sorted(obj.namespace for obj in found), 5)
        raise InputError(f"there is a {kind.name} {name} in {places}; write {kind.name}/NAMESPACE/{name}")
    if found:
        return found[0]
    if listing.problem:
        raise UserError(listing.problem.message)
    path = f"{namespace}/{name}" if namespace else name
    near = nearest(path, (obj.ref.path for obj in listing.items))
    raise UserError(
        f"there is no {kind.name} {path}; " + (f"did you mean {near}?" if near else "check its name")
    )


def _leaves(texts: Sequence[str], otherwise: str) -> list[Branch]:
    return [(text, []) for text in texts or [otherwise]]


def _guard(reason: Reason, it: Explanation) -> Branch:
    causes = [each.message for each in it.objections if each.reason is reason]
    if problem := it.unchecked.get(reason):
        return f"{reason}: unknown", _leaves([*causes, problem.message], "")
    return (f"{reason}: objects", _leaves(causes, "")) if causes else (f"{reason}: clear", [])


def _branches(it: Explanation) -> list[Branch]:
    finding = it.finding
    owners = [
        f"{claim.owner}: {claim.presence} (rule {claim.rule})"
        + (f"; {claim.problem.message}" if claim.problem else "")
        for claim in it.claims
    ]
    verdict = f"{finding.verdict} ({finding.reason})" if finding else "not listed"
    risk = [f"Risk {finding.risk.level}: {finding.risk.message}."] if finding else []
    return [
        ("Marks", _leaves(it.marks, "none")),
        ("Owners", _leaves(owners, "no rule names one")),
        ("Guards", [_guard(reason, it) for reason in GUARD_REASONS]),
        (
            "Used by",
            _leaves(
                [e.message for e in it.users],
                "unknown" if Reason.IN_USE in it.unchecked else "nothing that stays",
            ),
        ),
        (f"Verdict: {verdict}", _leaves([it.message, *risk], "")),
        ("What would change it", _leaves(it.changes, "Nothing that olm-gc looks at.")),
    ]


def _tree(branches: Sequence[Branch], indent: str = "") -> Iterator[str]:
    for number, (text, children) in enumerate(branches, 1):
        fork, stem = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        yield from lines.wrapped(text, indent + fork, indent + stem)
        yield from _tree(children, indent + stem)


def _to_json(it: Explanation) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        **ref_to_json(it.obj.ref),
        "verdict": it.finding and str(it.finding.verdict),
        "message": it.message,
        "marks": it.marks,
        "owners": [
            ref_to_json(c.owner.ref) | {"state": str(c.presence), "rule": str(c.rule)} for c in it.claims
        ],
        "guards": [
            {"reason": str(each.reason), "by": each.by, "message": sentence(each.message)}
            for each in it.objections
        ],
        "changes": it.changes,
        "finding": it.finding and finding_to_json(it.finding),
    }


async def _explain(settings: Settings, target: str, namespace: str | None) -> Exit:
    from olm_gc.kube.api import connect
    from olm_gc.sources.base import read_cluster
    from olm_gc.sources.dump import DumpSource
    from olm_gc.sweep.scan import ReachableSource

    kind, namespace, name = _parse(target, namespace)
    policy = replace(settings.policy, kinds=kinds.COLLECTED)
    warnings: list[str] = []
    with terminal.progress("Reading"):
        if settings.from_file:
            dump = DumpSource(settings.from_file)
            cluster, warnings = await read_cluster(dump, policy), dump.warnings
        else:
            async with connect(settings) as api:
                cluster = await read_cluster(ReachableSource(api, settings), policy, every_workload=True)
    it = explain(_find(cluster, kind, namespace, name), cluster, policy)
    problems = problems_of(cluster, [it.finding] if it.finding else [])
    if settings.output == "table":
        terminal.show(
            [*lines.gaps(problems, warnings), *lines.heading(str(it.obj.ref)), *_tree(_branches(it))]
        )
    else:
        gaps = {
            "complete": not problems,
            "problems": [each._asdict() for each in problems],
            "warnings": warnings,
        }
        terminal.show_data(_to_json(it) | gaps, settings.output)
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
