"""`explain`: the judge's reasoning about one object, as a tree."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import asdict

from olm_gc.cli import terminal
from olm_gc.cli.options import examples, load, one_cluster, options
from olm_gc.commands.explain import read_details, read_for
from olm_gc.commands.noted import NotedSource
from olm_gc.judge.details import Details
from olm_gc.judge.explanation import Explanation, explain, explaining
from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import Exit
from olm_gc.model.findings import GUARD_REASONS, INVENTORY, Claim, Finding, Presence, Reason, problems_of
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.model.text import sentence
from olm_gc.reports import lines, particulars
from olm_gc.reports.schema import SCHEMA, Entry, Named
from olm_gc.sources.dump.source import DumpSource
from olm_gc.sources.live import LiveSource

Branch = tuple[str, Sequence["Branch"]]


@click.command(
    "explain",
    epilog=examples(
        "olm-gc explain clusterrole/widget-metrics-reader",
        "olm-gc explain sa/operators/widget-agent",
        "olm-gc explain crd/things.widget.example.com",
        "olm-gc explain namespace/widgets",
        "olm-gc explain pc/widget-critical --from-file dump.json",
    ),
)
@click.argument("target", metavar="KIND/[NAMESPACE/]NAME")
@click.option("-n", "--namespace", metavar="NAME", help="The object's namespace, as in kubectl.")
@options("output", "from_file")
def command(target: str, namespace: str | None, **_: object) -> Exit:
    """Show why one object is deleted or kept.

    It also shows a role's rules and who is bound to it, a CRD's resources, and what a namespace still
    contains.
    """
    settings = one_cluster(load(), dumps=True)
    return terminal.run(lambda: _explain(settings, target, namespace))


def _leaves(texts: Sequence[str], otherwise: str) -> list[Branch]:
    return [(text, []) for text in texts or [otherwise]]


def _guard(reason: Reason, explanation: Explanation) -> Branch:
    causes = [cause.message for cause in explanation.objections if cause.reason is reason]
    if problem := explanation.unchecked.get(reason):
        return f"{reason}: unknown", _leaves([*causes, problem.message], "")
    if causes:
        return f"{reason}: objects", _leaves(causes, "")
    return f"{reason}: {'nothing to check' if reason in explanation.not_applicable else 'clear'}", []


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


def _checks(explanation: Explanation) -> list[Branch]:
    if explanation.finding and explanation.finding.verdict in INVENTORY:
        causes = [f"{cause.reason}: {cause.message}" for cause in explanation.finding.objections]
        return [("Objections to deleting it", _leaves(causes, "none"))]
    unused = "not checked" if Reason.IN_USE in explanation.not_applicable else "nothing that stays"
    users = _leaves(
        [user.message for user in explanation.users],
        "unknown" if Reason.IN_USE in explanation.unchecked else unused,
    )
    return [("Guards", [_guard(reason, explanation) for reason in GUARD_REASONS]), ("Used by", users)]


def _branches(explanation: Explanation) -> list[Branch]:
    finding = explanation.finding
    verdict = f"{finding.verdict} ({finding.reason})" if finding else "not listed"
    risk = [f"Risk {finding.risk.level}: {finding.risk.message}."] if finding else []
    last = "Next step" if finding and finding.advice else "What would change it"
    return [
        ("Marks", _leaves(explanation.marks, "none")),
        ("Owners", _leaves([_owner(claim) for claim in explanation.claims], "no rule names one")),
        *_package(finding),
        *_checks(explanation),
        (f"Verdict: {verdict}", _leaves([explanation.message, *risk], "")),
        (last, _leaves(explanation.changes, "Nothing that olm-gc looks at.")),
    ]


def _tree(branches: Sequence[Branch], indent: str = "") -> Iterator[str]:
    for number, (text, children) in enumerate(branches, 1):
        fork, stem = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        yield from lines.wrapped(text, indent + fork, indent + stem)
        yield from _tree(children, indent + stem)


def _to_json(explanation: Explanation) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        **asdict(Named.at(explanation.obj.ref)),
        "verdict": explanation.finding and str(explanation.finding.verdict),
        "message": explanation.message,
        "package": explanation.finding and explanation.finding.package,
        "marks": explanation.marks,
        "owners": [
            asdict(Named.at(c.owner.ref)) | {"state": str(c.presence), "rule": str(c.rule)}
            for c in explanation.claims
        ],
        "guards": [
            {"reason": str(cause.reason), "by": cause.by, "message": sentence(cause.message)}
            for cause in explanation.objections
        ],
        "notApplicable": sorted(map(str, explanation.not_applicable)),
        "changes": explanation.changes,
        "finding": explanation.finding and Entry.of(explanation.finding),
    }


async def _read(
    source: LiveSource | DumpSource, request: Request, target: str, namespace: str | None
) -> tuple[Cluster, Obj, Details]:
    cluster, obj = await read_for(source, request, target, namespace)
    inside = [obj.name] if obj.kind == kinds.NAMESPACE.name else []
    return cluster, obj, (await read_details(source, cluster, [obj], inside))[obj.ref]


async def _explain(settings: Settings, target: str, namespace: str | None) -> Exit:
    request = explaining(settings.policy, settings.timing, search_all_kinds=True)
    warnings: list[str] = []
    with terminal.progress("Reading"):
        if settings.from_file:
            dump = DumpSource(settings.from_file)
            (cluster, obj, details), warnings = await _read(dump, request, target, namespace), dump.warnings
        else:
            async with connect(settings) as api:
                cluster, obj, details = await _read(NotedSource(api, settings), request, target, namespace)
    explanation = explain(obj, cluster, request)
    finding = explanation.finding
    problems = problems_of(cluster, [finding] if finding else [])
    sections = particulars.sections(obj.ref, details, datetime.now(UTC))
    facts = [(title, _leaves(texts, "")) for title, texts in sections]
    commands = finding.advice.commands if finding and finding.advice else ()
    table = [
        *lines.gaps(problems, warnings),
        *lines.heading(str(obj.ref)),
        *_tree([*facts, *_branches(explanation)]),
        *(line for step in commands for line in lines.to_copy(step.command, step.destroys, " " * 6)),
    ]
    data = _to_json(explanation) | {
        "details": particulars.as_data(details),
        "complete": not problems,
        "problems": [problem._asdict() for problem in problems],
        "warnings": warnings,
    }
    terminal.answer(settings.output, data, table)
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
