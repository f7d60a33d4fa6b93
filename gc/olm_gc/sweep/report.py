"""A sweep's result, and its JSON. Scripts depend on these field names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.errors import Exit
from olm_gc.model.findings import Action, Finding, Verdict, finding_to_json, ref_to_json
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Policy
from olm_gc.model.settings import Settings, format_duration

SCHEMA = 1


@dataclass(frozen=True)
class Origin:
    context: str
    server: str = ""
    # The UID of kube-system, which tells clusters apart.
    uid: str = ""


@dataclass
class Report:
    settings: Settings
    # None for a dump.
    origin: Origin | None
    findings: list[Finding] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    backups: list[str] = field(default_factory=list)
    # Findings of a plan that are no longer leftovers, with why.
    skipped: list[tuple[Ref, str]] = field(default_factory=list)
    # What stood against deleting unattended when the cluster was read.
    halt: str = ""
    # Why deleting stopped early.
    error: str = ""

    @property
    def dry_run(self) -> bool:
        return self.settings.dry_run or self.origin is None

    @property
    def complete(self) -> bool:
        return not self.problems

    @property
    def deletable(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.deletable]

    @property
    def status(self) -> Exit:
        if self.error or any(finding.action is Action.FAILED for finding in self.findings):
            return Exit.FAILED
        if not self.complete:
            return Exit.INCOMPLETE
        found = any(finding.verdict is Verdict.ORPHAN for finding in self.findings)
        return Exit.ORPHANS if found and self.settings.fail_on_orphans else Exit.COMPLETE

    def to_json(self) -> dict[str, Any]:
        origin = self.origin
        return {
            "schema": SCHEMA,
            "dryRun": self.dry_run,
            "complete": self.complete,
            "source": "cluster" if origin else "dump",
            "cluster": origin
            and {"context": origin.context, "server": origin.server, "uid": origin.uid or None},
            "settings": {
                "grace": format_duration(self.settings.grace),
                "olmRemoved": list(self.settings.olm_removed),
                "exclude": list(self.settings.exclude),
                "marks": self.settings.marks_as_written,
            },
            "findings": [finding_to_json(finding) for finding in self.findings],
            "problems": [problem._asdict() for problem in self.problems],
            "warnings": self.warnings,
            "skipped": [ref_to_json(ref) | {"note": note} for ref, note in self.skipped],
            "backups": self.backups,
            "error": self.error or None,
        }


def idle_excludes(cluster: Cluster, findings: Sequence[Finding], policy: Policy) -> Iterator[str]:
    """Those that match nothing, and so may be mistyped."""
    owners = {claim.owner for finding in findings for claim in finding.claims}
    for pattern in policy.excludes:
        objects = (obj for listing in cluster.listings.values() for obj in listing.items)
        if not (any(map(pattern.matches_owner, owners)) or any(pattern.matches(obj.ref) for obj in objects)):
            yield pattern.text


def fleet_to_json(reports: Sequence[Report]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "dryRun": True,
        "complete": all(report.complete for report in reports),
        "clusters": [
            {"context": report.origin and report.origin.context} | report.to_json() for report in reports
        ],
    }


def fleet_status(reports: Sequence[Report]) -> Exit:
    statuses = {report.status for report in reports}
    return next((each for each in (Exit.INCOMPLETE, Exit.ORPHANS) if each in statuses), Exit.COMPLETE)
