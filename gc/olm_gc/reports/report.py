"""A sweep's result, and its JSON. Scripts depend on these field names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from olm_gc import __version__
from olm_gc.judge.inventory.finder import delete_command
from olm_gc.judge.inventory.operators import Operator
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.errors import Exit
from olm_gc.model.findings import INVENTORY, Action, Finding, Verdict
from olm_gc.model.findings_json import finding_to_json, ref_to_json
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Policy
from olm_gc.model.settings import Settings, format_duration
from olm_gc.model.text import series

SCHEMA = 1


@dataclass(frozen=True)
class Origin:
    context: str
    server: str = ""
    # The UID of kube-system, which tells clusters apart.
    uid: str = ""
    # Who the server took the credentials for.
    user: str | None = None


@dataclass
class Report:
    settings: Settings
    # None for a dump.
    origin: Origin | None
    findings: list[Finding] = field(default_factory=list)
    remains: list[Finding] = field(default_factory=list)
    broken: list[Finding] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    # Every package that the cluster has a trace of, whatever narrows the report.
    packages: list[str] = field(default_factory=list)
    # The kinds that were listed without a failure.
    read: list[str] = field(default_factory=list)
    # For a preview: its package, and what would be deleted without olm-gc.
    previewed: str = ""
    removed: list[Finding] = field(default_factory=list)
    generated_at: datetime = field(default_factory=lambda: datetime.now(UTC))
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
    def entries(self) -> list[Finding]:
        """The findings, what remains and what is broken, in one list."""
        return [*self.findings, *self.remains, *self.broken]

    @entries.setter
    def entries(self, entries: Sequence[Finding]) -> None:
        self.findings = [each for each in entries if each.verdict not in INVENTORY]
        self.remains = [each for each in entries if each.verdict is Verdict.REMAINS]
        self.broken = [each for each in entries if each.verdict is Verdict.BROKEN]

    def record(self, outcomes: Mapping[str, Finding]) -> None:
        """Put the deleter's outcomes, by UID, in place of the entries that it was given."""
        self.entries = [outcomes.get(each.obj.uid, each) if each.deletable else each for each in self.entries]

    @property
    def deletable(self) -> list[Finding]:
        return [finding for finding in self.entries if finding.deletable]

    @property
    def status(self) -> Exit:
        if self.error or any(finding.action is Action.FAILED for finding in self.entries):
            return Exit.FAILED
        if not self.complete:
            return Exit.INCOMPLETE
        found = any(finding.verdict is Verdict.ORPHAN for finding in self.findings)
        return Exit.ORPHANS if found and self.settings.fail_on_orphans else Exit.COMPLETE

    def to_json(self) -> dict[str, Any]:
        origin = self.origin
        previewed = {
            "preview": {"package": self.previewed},
            "removed": list(map(finding_to_json, self.removed)),
        }
        return {
            "schema": SCHEMA,
            "generatedAt": f"{self.generated_at:%Y-%m-%dT%H:%M:%SZ}",
            "version": __version__,
            "user": origin and origin.user,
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
                "protect": [each.as_written for each in self.settings.protect],
                "kinds": list(self.settings.kinds),
                "owner": list(self.settings.owner),
                "operator": list(self.settings.operator),
                "catalogNamespaces": list(self.settings.catalog_namespaces),
            },
            "read": self.read,
            "operators": list(map(_operator_to_json, self.operators)),
            "findings": [finding_to_json(finding) for finding in self.findings],
            "remains": [finding_to_json(each) for each in self.remains],
            "broken": [finding_to_json(each) for each in self.broken],
            **(previewed if self.previewed else {}),
            "problems": [problem._asdict() for problem in self.problems],
            "warnings": self.warnings,
            "skipped": [ref_to_json(ref) | {"note": note} for ref, note in self.skipped],
            "backups": self.backups,
            "error": self.error or None,
        }


def _operator_to_json(operator: Operator) -> dict[str, Any]:
    return {
        "package": operator.package,
        "state": "installed" if operator.installed else "uninstalled",
        "namespaces": operator.namespaces,
        "csvs": operator.csvs,
        "counts": {
            str(verdict): operator.counts[verdict] for verdict in Verdict if verdict is not Verdict.REMOVED
        },
        "unused": [ref_to_json(ref) | delete_command(ref)._asdict() for ref in operator.unused],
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
        "generatedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "version": __version__,
        "user": series(dict.fromkeys(e.origin.user for e in reports if e.origin and e.origin.user)) or None,
        "dryRun": True,
        "complete": all(report.complete for report in reports),
        "clusters": [
            {"context": report.origin and report.origin.context} | report.to_json() for report in reports
        ],
    }


def fleet_status(reports: Sequence[Report]) -> Exit:
    statuses = {report.status for report in reports}
    return next((each for each in (Exit.INCOMPLETE, Exit.ORPHANS) if each in statuses), Exit.COMPLETE)
