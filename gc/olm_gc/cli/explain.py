"""`explain`: the judge's reasoning about one object, as a tree."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import click
from msgspec.structs import asdict

from olm_gc.cli import terminal
from olm_gc.cli.options import examples, load, one_cluster, options
from olm_gc.commands.explain import read_for
from olm_gc.judge.explanation import Explanation, explain, explaining
from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import Exit, InputError, UserError, nearest
from olm_gc.model.findings import GUARD_REASONS, INVENTORY, Claim, Finding, Presence, Reason, problems_of
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.settings import Settings
from olm_gc.model.text import sentence, series
from olm_gc.reports import lines
from olm_gc.reports.schema import SCHEMA, Entry, Named
from olm_gc.sources.dump.source import DumpSource
from olm_gc.sources.reachable import ReachableSource

Branch = tuple[str, Sequence["Branch"]]


@click.command(
    "explain",
    epilog=examples(
        "olm-gc explain clusterrole/widget-metrics-reader",
        "olm-gc explain sa/operators/widget-agent",
        "olm-gc explain crd/things.widget.example.com",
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


def _parse(target: str) -> tuple[str, str | None, str]:
    """The kind as it is spelt, the namespace and the name."""
    spelling, *path = target.split("/")
    if len(path) not in (1, 2) or not all([spelling, *path]):
        raise InputError(
            f"{target!r} names no object; write KIND/NAME or KIND/NAMESPACE/NAME, as in sa/ops/builder"
        )
    return spelling, path[0] if len(path) == 2 else None, path[-1]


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
    if listing.denied:
        raise UserError(f"cannot list {kind.resource}: forbidden; grant list on them")
    path = f"{namespace}/{name}" if namespace else name
    near = nearest(path, (obj.ref.path for obj in listing.items))
    fix = f"did you mean {near}?" if near else "check its name."
    if kind.name in kinds.WAVE:
        pattern = shlex.quote(lines.pattern_for(Ref(kind.name, namespace or "", name)))
        fix += f" If olm-gc deleted it, olm-gc history {pattern} says when and why"
    raise UserError(f"there is no {kind.name} {path}; {fix.removesuffix('.')}")


def _leaves(texts: Sequence[str], otherwise: str) -> list[Branch]:
    return [(text, []) for text in texts or [otherwise]]


def _guard(reason: Reason, it: Explanation) -> Branch:
    causes = [each.message for each in it.objections if each.reason is reason]
    if problem := it.unchecked.get(reason):
        return f"{reason}: unknown", _leaves([*causes, problem.message], "")
    if causes:
        return f"{reason}: objects", _leaves(causes, "")
    return f"{reason}: {'nothing to check' if reason in it.not_applicable else 'clear'}", []


def _owner(claim: Claim) -> str:
    if claim.presence is Presence.PRESENT and claim.through:
        return f"{claim.owner}: {claim.why_present} (rule {claim.rule})"
    problem = f"; {claim.problem.message}" if claim.problem else ""
    return f"{claim.owner}: {claim.presence} (rule {claim.rule}){problem}"


def _package(finding: Finding | None) -> list[Branch]:
    if finding is None:
        return []
    if (known := finding.attribution) is None:
        return [("Package: not known", [])]
    certainty = "proven" if known.proven else "likely"
    return [(f"Package: {known.package} ({certainty})", [(sentence(known.evidence), [])])]


def _checks(it: Explanation) -> list[Branch]:
    if it.finding and it.finding.verdict in INVENTORY:
        causes = [f"{each.reason}: {each.message}" for each in it.finding.objections]
        return [("Objections to deleting it", _leaves(causes, "none"))]
    unused = "not checked" if Reason.IN_USE in it.not_applicable else "nothing that stays"
    users = _leaves([e.message for e in it.users], "unknown" if Reason.IN_USE in it.unchecked else unused)
    return [("Guards", [_guard(reason, it) for reason in GUARD_REASONS]), ("Used by", users)]


def _branches(it: Explanation) -> list[Branch]:
    finding = it.finding
    verdict = f"{finding.verdict} ({finding.reason})" if finding else "not listed"
    risk = [f"Risk {finding.risk.level}: {finding.risk.message}."] if finding else []
    last = "Next step" if finding and finding.advice else "What would change it"
    return [
        ("Marks", _leaves(it.marks, "none")),
        ("Owners", _leaves([_owner(claim) for claim in it.claims], "no rule names one")),
        *_package(finding),
        *_checks(it),
        (f"Verdict: {verdict}", _leaves([it.message, *risk], "")),
        (last, _leaves(it.changes, "Nothing that olm-gc looks at.")),
    ]


def _tree(branches: Sequence[Branch], indent: str = "") -> Iterator[str]:
    for number, (text, children) in enumerate(branches, 1):
        fork, stem = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        yield from lines.wrapped(text, indent + fork, indent + stem)
        yield from _tree(children, indent + stem)


def _to_json(it: Explanation) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        **asdict(Named.at(it.obj.ref)),
        "verdict": it.finding and str(it.finding.verdict),
        "message": it.message,
        "package": it.finding and it.finding.package,
        "marks": it.marks,
        "owners": [
            asdict(Named.at(c.owner.ref)) | {"state": str(c.presence), "rule": str(c.rule)} for c in it.claims
        ],
        "guards": [
            {"reason": str(each.reason), "by": each.by, "message": sentence(each.message)}
            for each in it.objections
        ],
        "notApplicable": sorted(map(str, it.not_applicable)),
        "changes": it.changes,
        "finding": it.finding and Entry.of(it.finding),
    }


async def _explain(settings: Settings, target: str, namespace: str | None) -> Exit:

    spelling, inside, name = _parse(target)
    request = explaining(settings.policy, settings.timing, search_all_kinds=True)
    warnings: list[str] = []
    with terminal.progress("Reading"):
        if settings.from_file:
            dump = DumpSource(settings.from_file)
            (cluster, kind), warnings = await read_for(dump, request, spelling), dump.warnings
        else:
            async with connect(settings) as api:
                cluster, kind = await read_for(ReachableSource(api, settings), request, spelling)
    # Only the objects tell whether a custom resource is namespaced.
    namespaced = kind.namespaced or any(obj.namespace for obj in cluster.items(kind))
    if inside and not namespaced and kind.name in kinds.BY_NAME:
        raise InputError(f"a {kind.name} has no namespace; write {spelling}/{name}")
    it = explain(_find(cluster, kind, (inside or namespace) if namespaced else None, name), cluster, request)
    problems = problems_of(cluster, [it.finding] if it.finding else [])
    commands = it.finding.advice.commands if it.finding and it.finding.advice else ()
    table = [
        *lines.gaps(problems, warnings),
        *lines.heading(str(it.obj.ref)),
        *_tree(_branches(it)),
        *(line for each in commands for line in lines.to_copy(each.command, each.destroys, " " * 6)),
    ]
    gaps = {"complete": not problems, "problems": [each._asdict() for each in problems], "warnings": warnings}
    terminal.answer(settings.output, _to_json(it) | gaps, table)
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
