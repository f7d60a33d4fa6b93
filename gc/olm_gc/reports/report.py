"""What one run has found and done so far. `Report.document` writes that down in the report's schema."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec import UNSET

from olm_gc import __version__
from olm_gc.judge.inventory.advice import purge_with
from olm_gc.judge.inventory.operators import Operator
from olm_gc.judge.step_flags import NAMESPACES
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.errors import Exit
from olm_gc.model.findings import INVENTORY, Action, Finding, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Policy
from olm_gc.model.settings import Settings, format_duration
from olm_gc.model.text import series
from olm_gc.reports import schema
from olm_gc.reports.schema import Document, Entry, Fleet
from olm_gc.reports.suggestions import suggestions
from olm_gc.reports.uninstall_schema import Uninstall
from olm_gc.reports.words import stamp

# These delete a chosen set of objects, which the verdicts alone do not show.
_CHOOSING = ("apply", "plan", "purge", "uninstall")
_UNUSED = "the unused OperatorGroups and empty namespaces. It backs them up"


@dataclass(frozen=True)
class Origin:
    context: str
    server: str = ""
    # The UID of kube-system, which tells clusters apart.
    uid: str = ""
    # The username, according to the API server.
    user: str | None = None


@dataclass
class Report:
    settings: Settings
    # None for a dump.
    origin: Origin | None
    # The findings, what remains and what is broken.
    entries: list[Finding] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    # Every package that the cluster has a trace of, whatever narrows the report.
    packages: list[str] = field(default_factory=list)
    # The kinds that were listed without a failure.
    read: list[str] = field(default_factory=list)
    not_seen: list[schema.NotSeen] = field(default_factory=list)
    # For a preview: its package, and what would be deleted without olm-gc.
    previewed: str = ""
    removed: list[Finding] = field(default_factory=list)
    # For an uninstall: the package's custom resources.
    operands: list[schema.Operand] | None = None
    uninstall: Uninstall | None = None
    # The packages that OLM installed as dependencies, and that nothing requires any more.
    unrequired: Collection[str] = ()
    generated_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    backups: list[str] = field(default_factory=list)
    # Findings of a plan that are no longer leftovers, with why.
    skipped: list[tuple[Ref, str]] = field(default_factory=list)
    # A plan's vetoed entries. Those that lack the keep label, and those that `apply` has given it.
    vetoes: list[Entry] = field(default_factory=list)
    to_label: list[Entry] = field(default_factory=list)
    labelled: list[Entry] = field(default_factory=list)
    # All that a plan's reviewer keeps, in any way.
    kept: Collection[Ref] = ()
    # The UIDs of the retained volumes and saved Secrets that a purge deletes.
    data_to_delete: list[str] = field(default_factory=list)
    # The digest of the plan that is being applied.
    plan_digest: str = ""
    # Why unattended deletion was blocked when the cluster was read, such as a tripped breaker.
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
    def findings(self) -> list[Finding]:
        return [entry for entry in self.entries if entry.verdict not in INVENTORY]

    @property
    def remains(self) -> list[Finding]:
        return [entry for entry in self.entries if entry.verdict is Verdict.REMAINS]

    def record(self, outcomes: Mapping[str, Finding]) -> None:
        """Put the deleter's outcomes, by UID, in place of the entries that it was given."""
        self.entries = [
            outcomes.get(finding.obj.uid, finding) if finding.deletable else finding
            for finding in self.entries
        ]

    @property
    def deletable(self) -> list[Finding]:
        return [finding for finding in self.entries if finding.deletable]

    @property
    def status(self) -> Exit:
        if self.error or any(finding.action is Action.FAILED for finding in self.entries):
            return Exit.FAILED
        if not self.complete:
            return Exit.INCOMPLETE
        has_orphans = any(finding.verdict is Verdict.ORPHAN for finding in self.findings)
        return Exit.ORPHANS if has_orphans and self.settings.fail_on_orphans else Exit.COMPLETE

    def document(self, words: Sequence[str] = ("sweep",)) -> Document:
        """`words` are the command and its arguments."""
        origin, entries = self.origin, list(map(Entry.of, self.entries))
        comments = {veto.uid: veto.comment for veto in self.vetoes}
        for entry in entries:
            if entry.uid in comments:
                entry.approved, entry.comment = False, comments[entry.uid]
        document = Document(
            generated_at=stamp(self.generated_at),
            version=__version__,
            user=origin.user if origin else None,
            command=words[0],
            dry_run=self.dry_run,
            complete=self.complete,
            source="cluster" if origin else "dump",
            cluster=schema.Origin(origin.context, origin.server, origin.uid or None) if origin else None,
            files=list(self.settings.from_file),
            settings=_scope(self.settings),
            read=self.read,
            not_seen=self.not_seen,
            operators=[_operator(operator, self.unrequired) for operator in self.operators],
            findings=[entry for entry in entries if not entry.is_inventory],
            remains=[entry for entry in entries if entry.verdict is Verdict.REMAINS],
            broken=[entry for entry in entries if entry.verdict is Verdict.BROKEN],
            preview=schema.Preview(self.previewed) if self.previewed else UNSET,
            removed=list(map(Entry.of, self.removed)) if self.previewed else UNSET,
            operands=UNSET if self.operands is None else self.operands,
            uninstall=self.uninstall or UNSET,
            problems=[schema.Problem(problem.resource, problem.message) for problem in self.problems],
            warnings=self.warnings,
            skipped=[schema.Skipped.at(ref, note=note) for ref, note in self.skipped],
            labelled=[schema.Named.at(veto.ref) for veto in self.labelled] or UNSET,
            backups=self.backups,
            error=self.error or None,
            to_delete=[entry.obj.uid for entry in self.deletable] if words[0] in _CHOOSING else UNSET,
            data_to_delete=self.data_to_delete or UNSET,
        )
        document.suggestions = list(suggestions(document, self.settings, words))
        return document


def _scope(settings: Settings) -> schema.Scope:
    return schema.Scope(
        grace=format_duration(settings.grace),
        olm_removed=list(settings.olm_removed),
        exclude=list(settings.exclude),
        marks=[mark.as_written for mark in settings.marks],
        protect=[protection.as_written for protection in settings.protect],
        kinds=list(settings.kinds),
        owner=list(settings.owner),
        operator=list(settings.operator),
        catalog_namespaces=list(settings.catalog_namespaces),
    )


def _operator(operator: Operator, unrequired: Collection[str]) -> schema.Operator:
    return schema.Operator(
        package=operator.package,
        state="installed" if operator.installed else "uninstalled",
        namespaces=operator.namespaces,
        csvs=operator.csvs,
        counts={
            str(verdict): operator.counts[verdict] for verdict in Verdict if verdict is not Verdict.REMOVED
        },
        unused=[
            schema.Unused.at(ref, command=purge_with(operator.package, NAMESPACES), destroys=_UNUSED)
            for ref in operator.unused
        ],
        unrequired=operator.package in unrequired,
        abandoned=operator.abandoned,
    )


def idle_excludes(cluster: Cluster, findings: Sequence[Finding], policy: Policy) -> Iterator[str]:
    """The excludes that match nothing, and so may be mistyped."""
    owners = {claim.owner for finding in findings for claim in finding.claims}
    for pattern in policy.excludes:
        objects = (obj for listing in cluster.listings.values() for obj in listing.items)
        if not (any(map(pattern.matches_owner, owners)) or any(pattern.matches(obj.ref) for obj in objects)):
            yield pattern.text


def fleet_document(reports: Sequence[Report], words: Sequence[str] = ("sweep",)) -> Fleet:
    clusters = [report.document(words) for report in reports]
    for document in clusters:
        document.listed_as = document.context
    return Fleet(
        generated_at=stamp(datetime.now(UTC)),
        version=__version__,
        user=series(dict.fromkeys(document.user for document in clusters if document.user)) or None,
        dry_run=all(document.dry_run for document in clusters),
        complete=all(document.complete for document in clusters),
        clusters=clusters,
    )
