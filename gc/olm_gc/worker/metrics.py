"""The worker's metrics. No label ever holds an object's name."""

import re
from collections import Counter as Tally
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product

import structlog
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from olm_gc import __version__
from olm_gc.backup import configmap_store
from olm_gc.judge.needs import permissions
from olm_gc.model import kinds
from olm_gc.model.failures import Failure
from olm_gc.model.findings import INVENTORY_REASONS, REASONS, Finding, Level, Rule
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings

log = structlog.get_logger()

UNVERIFIED = "unverified"
# The label for custom resources, whose kinds would make the label unbounded.
_OTHER = "other"
# The most packages that `open_findings` names. Neither label below can be a package's name.
MOST_PACKAGES = 50
_NO_PACKAGE, _OTHER_PACKAGES = "(none)", "(other)"
# A tenant can label an object with any package, and an alert carries that text into a chat.
_PACKAGE = re.compile(r"[a-z0-9][-a-z0-9._]{0,62}")
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class _Counts:
    """A gauge of how many things have each set of labels. Its series stay at 0, so that alerts resolve."""

    def __init__(self, gauge: Gauge, from_the_start: Iterable[tuple[str, ...]]) -> None:
        self._gauge = gauge
        self._shown = Tally(from_the_start)

    def show(self, things: Iterable[tuple[str, ...]]) -> None:
        before, self._shown = self._shown, Tally(things)
        for labels in before.keys() | self._shown.keys():
            self._gauge.labels(*labels).set(self._shown[labels])


def _by_risk_and_package(findings: Collection[Finding]) -> Tally[tuple[str, str]]:
    """The worst packages keep their names: those with the most findings of high risk, then of medium."""
    counts = Tally((finding.risk.level, finding.package) for finding in findings)
    packages = {package for _, package in counts if package and _PACKAGE.fullmatch(package)}
    worst = sorted(packages, key=lambda package: ([-counts[level, package] for level in Level], package))
    labels = {None: _NO_PACKAGE} | {package: package for package in worst[:MOST_PACKAGES]}
    return Tally((str(level), labels.get(package, _OTHER_PACKAGES)) for level, package in counts.elements())


class Metrics:
    def __init__(self, settings: Settings) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"olm_gc_{name}", meaning, labels, registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"olm_gc_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"olm_gc_{name}", meaning, labels, registry=registry, buckets=_SECONDS)

        self.reaped = counter("reaped", "Objects that the worker deleted.", "kind", "rule")
        self.failures = counter("reap_failures", "Orphans that could not be deleted.", "kind", "reason")
        self.delay = histogram("reap_delay_seconds", "Time from the end of the grace period to deletion.")
        self.pass_duration = histogram(
            "pass_duration_seconds", "Duration of a pass, including its deletions.", "scope"
        )
        self.last_success = gauge("last_success_timestamp_seconds", "When a pass last checked everything.")
        self.complete = gauge("complete", "1 if the leader's last pass checked everything.")
        self.tripped = gauge("breaker_tripped", "1 while the breaker stops all deletion.")
        self.leader = gauge("leader", "1 on the replica that holds the Lease.")
        self.tracked = gauge(
            "tracked_objects", "Objects whose installing operator is recorded in the ledger."
        )
        collected = [kind.name for kind in kinds.COLLECTED]
        self._leftovers = _Counts(
            gauge(
                "leftovers",
                "Leftovers, excluding remains and broken objects.",
                "kind",
                "verdict",
                "reason",
            ),
            ((k, verdict, r) for k in collected for verdict, reasons in REASONS.items() for r in reasons),
        )
        self._open = gauge(
            "open_findings",
            f"Findings by package, for the {MOST_PACKAGES} worst packages.",
            "risk",
            "package",
        )
        self._open_series: set[tuple[str, str]] = set()
        self._inventory = {
            verdict: _Counts(
                gauge(
                    verdict,
                    f"Objects listed under {verdict} at the last full pass.",
                    "kind",
                    "reason",
                    "risk",
                ),
                product([_OTHER], reasons, Level),
            )
            for verdict, reasons in INVENTORY_REASONS.items()
        }
        self._set_aside = _Counts(
            gauge(
                "set_aside",
                "Orphans skipped because they keep being recreated, or their namespace is over its "
                "deletion limit.",
                "kind",
            ),
            product(collected),
        )
        self.backup_bytes = gauge("backup_bytes", "Total size of the leader's backups.")
        gauge("backup_limit_bytes", "Maximum total size of the backups.").set(configmap_store.MOST_BYTES)
        self._missing = gauge(
            "permission_missing",
            "1 while the API server forbids this verb on this resource.",
            "resource",
            "verb",
        )
        self._stuck = gauge("stuck_owners", "Owners terminating for over five minutes.", "kind")
        self._requests = counter(
            "api_requests", "Requests to the API server; code 0 means no response.", "verb", "code"
        )
        gauge("build_info", "Always 1.", "version").labels(__version__).set(1)
        gauge("dry_run", "1 if this worker only reports.").set(settings.dry_run)
        gauge("resync_seconds", "The time between full passes.").set(settings.resync)
        self.refused: set[tuple[str, str]] = set()

        for kind in kinds.COLLECTED:
            for rule in (*Rule, *(mark.name for mark in settings.marks)):
                self.reaped.labels(kind.name, rule)
            for reason in (*Failure, UNVERIFIED):
                self.failures.labels(kind.name, reason)
        for need in permissions.TO_REAP:
            self._missing.labels(need.kind.plural, need.verb)
            self._requests.labels(need.verb, "200")
        for scope in ("full", "partial"):
            self.pass_duration.labels(scope)
        self.step_down()
        self.show_stuck([])

    def step_down(self) -> None:
        """Zero what only the leader knows."""
        self.complete.set(0)
        self.tracked.set(0)
        self.show_findings({}, ())
        self.show_inventory([])

    def observe_request(self, verb: str, resource: str, code: int) -> None:
        self._requests.labels(verb, str(code)).inc()
        key = (resource.partition(".")[0], verb)
        # Before 1.28 the server has no way to say who we are, and refuses the question. No rule can help.
        if code == 403 and key not in self.refused and key[0] != "selfsubjectreviews":
            log.error("permission missing", verb=verb, resource=resource, fix="olm-gc doctor prints the rule")
            self.refused.add(key)
            self._missing.labels(*key).set(1)
        elif (200 <= code < 300 or code in (404, 409)) and key in self.refused:
            self.granted(key)

    def granted(self, key: tuple[str, str]) -> None:
        log.info("permission granted", verb=key[1], resource=key[0])
        self.refused.discard(key)
        self._missing.labels(*key).set(0)

    def show_findings(self, findings: Mapping[str, Finding], set_aside: Collection[str]) -> None:
        self._leftovers.show(
            (finding.obj.kind, finding.verdict, finding.reason) for finding in findings.values()
        )
        counts = _by_risk_and_package(findings.values())
        series = counts.keys() | {(str(level), _NO_PACKAGE) for level in Level}
        for labels in series:
            self._open.labels(*labels).set(counts[labels])
        for labels in self._open_series - series:
            self._open.remove(*labels)
        self._open_series = series
        self._set_aside.show((finding.obj.kind,) for uid, finding in findings.items() if uid in set_aside)

    def show_inventory(self, entries: Sequence[Finding]) -> None:
        for verdict, counts in self._inventory.items():
            counts.show(
                (
                    finding.obj.kind if finding.obj.kind in kinds.BY_NAME else _OTHER,
                    finding.reason,
                    finding.risk.level,
                )
                for finding in entries
                if finding.verdict is verdict
            )

    def show_stuck(self, owners: Sequence[Obj]) -> None:
        for kind in kinds.RUNNING_INSTALLS:
            self._stuck.labels(kind.name).set(sum(owner.kind == kind.name for owner in owners))
