"""Each install of a package: the OLM objects that keep it installed, and its CRDs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from olm_gc.judge import marks
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Csv, Extension, InstallPlan, Subscription


@dataclass(frozen=True)
class Install:
    """One package in one namespace. It has no objects once it has been removed."""

    package: str
    namespace: str
    subscriptions: tuple[Subscription, ...] = field(default=(), compare=False)
    csvs: tuple[Csv, ...] = field(default=(), compare=False)
    extensions: tuple[Extension, ...] = field(default=(), compare=False)
    crds: tuple[Crd, ...] = field(default=(), compare=False)

    @property
    def objects(self) -> tuple[Obj, ...]:
        """In the order of deletion. While a Subscription is left, OLM may install its CSV again."""
        return (*self.subscriptions, *self.csvs, *self.extensions)

    def __str__(self) -> str:
        return f"{self.package} in {self.namespace}" if self.namespace else self.package


def _package_of(csv: Csv, evidence: Evidence) -> str:
    """Two packages can ship CSVs with the same name, so prefer evidence about this particular CSV."""
    subscribed = (
        subscription.package
        for subscription in evidence.complete_list(kinds.SUBSCRIPTION)
        if subscription.namespace == csv.namespace and csv.name in subscription.wanted
    )
    named = sorted(filter(None, subscribed)) or sorted(marks.packages_in_labels(csv))
    return named[0] if named else packages(evidence).main(csv.name)


def _placed(evidence: Evidence) -> Iterator[tuple[tuple[str, str], Obj]]:
    for subscription in evidence.complete_list(kinds.SUBSCRIPTION):
        yield (subscription.package or "", subscription.namespace), subscription
    for csv in evidence.complete_list(kinds.CSV):
        yield (_package_of(csv, evidence), csv.namespace), csv
    for extension in evidence.complete_list(kinds.EXTENSION):
        yield (extension.package or "", (extension.spec and extension.spec.namespace) or ""), extension


@indexed
def _crds_by_label(evidence: Evidence) -> dict[tuple[str, str], list[Crd]]:
    return grouped(
        (label, crd)
        for crd in evidence.complete_list(kinds.CRD)
        for label in (
            *((key, "") for key in crd.labels if key.startswith(marks.PACKAGE_PREFIX)),
            (marks.EXTENSION_NAME, crd.labels.get(marks.EXTENSION_NAME) or ""),
        )
    )


def _install(package: str, namespace: str, objects: list[Obj], evidence: Evidence) -> Install:
    csvs = tuple(obj for obj in objects if isinstance(obj, Csv))
    extensions = tuple(obj for obj in objects if isinstance(obj, Extension))
    labels = [
        (f"{marks.PACKAGE_PREFIX}{package}.{namespace}", ""),
        *((marks.EXTENSION_NAME, extension.name) for extension in extensions),
    ]
    labelled = {crd.name for label in labels for crd in _crds_by_label(evidence).get(label, ())}
    required = {name for csv in csvs for name in csv.required_crds}
    names = (labelled - required).union(*(csv.owned_crds for csv in csvs))
    crds = tuple(crd for name in sorted(names) for crd in evidence.partial_by_name(kinds.CRD, name))
    subscriptions = tuple(obj for obj in objects if isinstance(obj, Subscription))
    return Install(package, namespace, subscriptions, csvs, extensions, crds)


@indexed
def installs(evidence: Evidence) -> list[Install]:
    """Every install in the cluster."""
    by_place = grouped(_placed(evidence))
    return [_install(*place, by_place[place], evidence) for place in sorted(by_place)]


def former_install(package: str, namespace: str, evidence: Evidence) -> Install:
    """What is left of an install whose Subscription and CSV, or ClusterExtension, are gone."""
    crds = (crd for crd in evidence.complete_list(kinds.CRD) if package in marks.packages_in_labels(crd))
    return Install(package, namespace, crds=tuple(crds))


@indexed
def owning_installs(evidence: Evidence) -> dict[str, list[Install]]:
    """By the name of each CRD."""
    return grouped((crd.name, install) for install in installs(evidence) for crd in install.crds)


def pending_plans(install: Install, evidence: Evidence) -> list[InstallPlan]:
    """InstallPlans that await approval and would reinstall the operator.

    OLM creates a new InstallPlan for the other operators in that namespace.
    """
    names = {csv.name for csv in install.csvs}.union(*(obj.wanted for obj in install.subscriptions))

    def installs_it(csv: str | None) -> bool:
        return csv in names or install.package in packages(evidence).recorded(csv or "")

    return [
        plan
        for plan in evidence.complete_list(kinds.INSTALL_PLAN)
        if plan.namespace == install.namespace and not (plan.spec and plan.spec.approved)
        if any(installs_it(step.resolving) for step in (plan.status and plan.status.plan) or ())
    ]
