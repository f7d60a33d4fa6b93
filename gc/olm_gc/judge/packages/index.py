"""The one index of packages: which CSVs and extensions are each package's, and what installs it now."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from olm_gc.judge import marks
from olm_gc.judge.packages import bundles
from olm_gc.judge.reads.candidate import Candidate, Reads, remembered, when
from olm_gc.judge.reads.evidence import Evidence, V, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Csv

# The index is built from these. Whether a package is installed can change, so a guard that asks also rechecks
# `kinds.INSTALLS` where it matters.
RECORDS = Reads(
    (*kinds.INSTALLS, *kinds.REVISIONS, kinds.CRD, kinds.CLUSTER_ROLE_BINDING),
    when(lambda candidate: candidate.installs or candidate.entry or marks.is_managed(candidate.obj)),
    recheck=False,
)


class Record(NamedTuple):
    """Proof that a CSV or ClusterExtension is a package's."""

    package: str
    source: str
    # False for a leftover binding's label, which is lost when a sweep deletes that binding.
    lasting: bool = True
    of_csv: bool = True


def _kept(build: Callable[["Packages"], V]) -> Callable[["Packages"], V]:
    """Keep an answer in the evidence. Keeping the `Packages` there would make a reference cycle."""
    index = indexed(lambda evidence: build(Packages(evidence)))
    return lambda self: index(self._evidence)


class Packages:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def _lasting_records(self) -> Iterator[tuple[str, Record]]:
        evidence, ledger = self._evidence, self._evidence.cluster.ledger
        evidence.require_ledger()
        for subscription in evidence.complete_list(kinds.SUBSCRIPTION):
            for name in filter(
                None, {subscription.starting, *subscription.wanted} if subscription.package else ()
            ):
                yield name, Record(subscription.package or "", str(subscription.ref))
        for extension in evidence.complete_list(kinds.EXTENSION):
            if extension.package:
                yield extension.name, Record(extension.package, str(extension.ref), of_csv=False)
        labelled: list[Obj] = evidence.complete_list(kinds.CSV, *kinds.REVISIONS)
        for obj in labelled:
            name = obj.labels.get(marks.EXTENSION_NAME) or obj.name
            yield from (
                (name, Record(label, f"OLM's mark on {obj.ref}", of_csv=name == obj.name))
                for label in marks.packages_in_labels(obj)
            )
        yield from self._on_crds()
        for bundle in evidence.partial_list(kinds.BUNDLE):
            if bundle.csv and bundles.is_trusted(bundle, evidence):
                yield bundle.csv, Record(bundle.package, "its unpacked bundle")
        remembered = (
            *(
                (installer.name, package)
                for entry in ledger.entries.values()
                for installer in entry.installers
                for package in installer.packages
            ),
            *(
                (shipment.csv, shipment.package)
                for entry in ledger.entries.values()
                for shipment in entry.shipments
            ),
        )
        yield from ((name, Record(package, "the ledger")) for name, package in set(remembered))
        for name, package in {
            installation
            for entry in ledger.entries.values()
            for installation in entry.installations
            if installation.package
        }:
            yield name, Record(package, "the ledger", of_csv=False)

    def _on_crds(self) -> Iterator[tuple[str, Record]]:
        """A CRD names packages and CSVs apart, so they pair up only where a namespace has one package."""
        for crd in self._evidence.complete_list(kinds.CRD):
            labelled = grouped(marks.installs_in_labels(crd))
            alongside = marks.csvs_alongside(crd)
            for csv in alongside:
                guesses = {
                    marks.package_in_name(owner.name)
                    for owner in alongside
                    if owner.namespace == csv.namespace
                }
                if len(found := labelled.get(csv.namespace, [])) == len(guesses) == 1:
                    yield csv.name, Record(found[0], f"OLM's label on {crd.ref}")

    @property
    @_kept
    def _records(self) -> dict[str, list[Record]]:
        # OLM labels a CSV's bindings with its package, but not what its bundle ships.
        on_bindings = {
            (owner, Record(package, "OLM's label on its bindings", self._has_live_owner(binding)))
            for binding in self._evidence.complete_list(kinds.CLUSTER_ROLE_BINDING)
            if (owner := binding.labels.get(marks.OWNER))
            for package in marks.packages_in_labels(binding)
        }
        return grouped(sorted({*self._lasting_records(), *on_bindings}))

    def _has_live_owner(self, binding: Obj) -> bool:
        owner = marks.full_owner(binding)
        return owner is not None and any(
            map(owner.is_named_by, self._evidence.partial_by_name(kinds.CSV, owner.name))
        )

    def _by_owned_crds(self, csv: Csv) -> list[str]:
        """For a CSV with no record: the packages that labelled its CRDs for its namespace."""
        owned = (crd for name in csv.owned_crds for crd in self._evidence.partial_by_name(kinds.CRD, name))
        labelled = (install for crd in owned for install in marks.installs_in_labels(crd))
        return (
            [] if self.records(csv.name) else [p for namespace, p in labelled if namespace == csv.namespace]
        )

    def records(self, name: str) -> list[Record]:
        """For the CSV or ClusterExtension with this name."""
        return self._records.get(name, [])

    def recorded(self, name: str) -> set[str]:
        return {record.package for record in self.records(name)}

    @property
    @_kept
    def _names(self) -> dict[str, list[str]]:
        return grouped(
            (record.package, name)
            for name, found in self._records.items()
            for record in found
            if record.of_csv
        )

    def csvs_of(self, package: str) -> list[str]:
        return self._names.get(package, [])

    def possible(self, name: str, *, lasting: bool = False) -> set[str]:
        """Includes a guess from its name, so use it only to keep objects, never to delete them."""
        recorded = (record.package for record in self.records(name) if record.lasting or not lasting)
        return {marks.package_in_name(name), *recorded}

    def main(self, name: str) -> str:
        """The one package under which it is shown."""
        recorded, guess = self.recorded(name), marks.package_in_name(name)
        return guess if guess in recorded or not recorded else min(recorded)

    @property
    @_kept
    def _installs(self) -> dict[str, list[Obj]]:
        evidence = self._evidence
        found: list[tuple[str | None, Obj]] = [
            *(
                (p, csv)
                for csv in evidence.complete_list(kinds.CSV)
                for p in self.possible(csv.name, lasting=True)
            ),
            *((p, csv) for csv in evidence.complete_list(kinds.CSV) for p in self._by_owned_crds(csv)),
            *((extension.package, extension) for extension in evidence.complete_list(kinds.EXTENSION)),
            *(
                (subscription.package, subscription)
                for subscription in evidence.complete_list(kinds.SUBSCRIPTION)
            ),
            # An untrusted bundle cannot name a CSV's package for display, but it can keep what it ships.
            *(
                (b.package, csv)
                for b in evidence.partial_list(kinds.BUNDLE)
                for csv in evidence.partial_by_name(kinds.CSV, b.csv)
            ),
        ]
        distinct = {(package, obj.ref): obj for package, obj in found if package}
        return grouped((package, obj) for (package, _), obj in sorted(distinct.items()))

    def installs(self, package: str, namespace: str = "") -> list[Obj]:
        """The package's CSVs, ClusterExtensions and Subscriptions, in one namespace or anywhere."""
        found = self._installs.get(package, ())
        return [obj for obj in found if not (namespace and obj.namespace) or obj.namespace == namespace]

    def is_uninstalled(self, package: str) -> bool:
        """Raises unless the lists of CSVs and ClusterExtensions can show that."""
        if self.installs(package):
            return False
        listings = {kind: self._evidence.cluster.listing(kind) for kind in kinds.RUNNING_INSTALLS}
        for kind in [kind for kind, found in listings.items() if found.served or found.uncovered] or [
            kinds.CSV
        ]:
            self._evidence.prove_absence(kind)
        return True

    @property
    @_kept
    def once_installed(self) -> set[str]:
        return {package for found in by_namespace(self._evidence).values() for package in found}

    @property
    @_kept
    def known(self) -> set[str]:
        """Every package that the cluster has a record of, and the guess for each CSV that has none."""
        evidence = self._evidence
        return {
            *(record.package for records in self._records.values() for record in records),
            *(self.main(csv.name) for csv in evidence.partial_list(kinds.CSV)),
            *filter(
                None, (subscription.package for subscription in evidence.partial_list(kinds.SUBSCRIPTION))
            ),
            *(
                package
                for crd in evidence.partial_list(kinds.CRD)
                for package in marks.packages_in_labels(crd)
            ),
            *(marks.split_operator_name(obj.name)[0] for obj in evidence.partial_list(kinds.OPERATOR)),
        }


def packages(evidence: Evidence) -> Packages:
    return Packages(evidence)


@indexed
def by_namespace(evidence: Evidence) -> dict[str, list[str]]:
    """By namespace, the packages that are or were installed there."""
    found = {install for crd in evidence.partial_list(kinds.CRD) for install in marks.installs_in_labels(crd)}
    named = (marks.split_operator_name(obj.name) for obj in evidence.partial_list(kinds.OPERATOR))
    found.update((namespace, package) for package, namespace in named)
    found.update(
        (csv.namespace, packages(evidence).main(csv.name)) for csv in evidence.partial_list(kinds.CSV)
    )
    found.update(
        (subscription.namespace, subscription.package)
        for subscription in evidence.partial_list(kinds.SUBSCRIPTION)
        if subscription.package
    )
    found.update(
        (extension.spec.namespace or "", extension.package)
        for extension in evidence.partial_list(kinds.EXTENSION)
        if extension.spec and extension.package
    )
    return grouped(sorted(pair for pair in found if pair[0]))


@remembered
def possible_packages(candidate: Candidate) -> list[str]:
    """Every package that a candidate's owners may be."""
    found = set(marks.packages_in_labels(candidate.obj)) if candidate.installs else set()
    return sorted(
        found.union(*(packages(candidate.evidence).possible(owner.name) for owner in candidate.installs))
    )
