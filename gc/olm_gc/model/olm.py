"""OLM's own objects, cut down in the same way as those in `objects`."""

from collections.abc import Iterator, Sequence

from olm_gc.model.objects import Conditions, Named, Obj, Ref, Struct, account, condition
from olm_gc.model.requirements import CsvMeta
from olm_gc.model.workloads import AccountConsumer, PodSpec

COPIED_FROM = "olm.copiedFrom"
TARGET_NAMESPACES = "olm.targetNamespaces"
OPERATOR_NAMESPACE = "olm.operatorNamespace"
# On a Subscription that OLM made for a dependency.
GENERATED_BY = "olm.generated-by"


class Permission(Struct):
    service_account_name: str | None = None


class DeclaredDeployment(Struct):
    name: str | None = None
    spec: PodSpec | None = None


class Strategy(Struct):
    deployments: tuple[DeclaredDeployment, ...] | None = None
    permissions: tuple[Permission, ...] | None = None
    cluster_permissions: tuple[Permission, ...] | None = None

    @property
    def programs(self) -> list[str]:
        specs = (deployment.spec for deployment in self.deployments or ())
        return sorted({name for spec in specs if spec for name in spec.pod_programs})

    @property
    def aliases(self) -> list[str]:
        specs = (deployment.spec for deployment in self.deployments or () if deployment.spec)
        return sorted({name for spec in specs for name in spec.pod_aliases})


class Install(Struct):
    spec: Strategy | None = None


class Definition(Struct):
    """A CRD, whose name holds its group, or an aggregated API."""

    name: str | None = None
    group: str | None = None
    kind: str | None = None


class Definitions(Struct):
    owned: tuple[Definition, ...] | None = None
    required: tuple[Definition, ...] | None = None


class NativeApi(Struct):
    group: str | None = None
    kind: str | None = None


class CsvSpec(Struct, rename={"native_apis": "nativeAPIs"}):
    native_apis: tuple[NativeApi, ...] | None = None
    install: Install | None = None
    replaces: str | None = None
    skips: tuple[str, ...] | None = None
    customresourcedefinitions: Definitions | None = None
    apiservicedefinitions: Definitions | None = None


class CsvStatus(Struct):
    phase: str | None = None
    reason: str | None = None


class Csv(AccountConsumer):
    metadata: CsvMeta
    spec: CsvSpec | None = None
    status: CsvStatus | None = None

    @property
    def copied(self) -> bool:
        return (
            COPIED_FROM in self.labels
            or (self.status is not None and self.status.reason == "Copied")
            or (self.annotations.get(OPERATOR_NAMESPACE) or self.namespace) != self.namespace
        )

    @property
    def _strategy(self) -> Strategy:
        return (self.spec and self.spec.install and self.spec.install.spec) or Strategy()

    @property
    def services(self) -> list[Ref]:
        """The Service that OLM would make for each deployment."""
        return [
            Ref("Service", self.namespace, f"{name.replace('.', '-')}-service") for name in self.deployments
        ]

    @property
    def deployments(self) -> list[str]:
        return [deployment.name for deployment in self._strategy.deployments or () if deployment.name]

    @property
    def programs(self) -> list[str]:
        return self._strategy.programs

    @property
    def aliases(self) -> list[str]:
        return self._strategy.aliases

    @property
    def target_namespaces(self) -> list[str]:
        """Those that it serves, with its own. It is empty if it serves all."""
        targets = self.annotations.get(TARGET_NAMESPACES)
        return [self.namespace, *targets.split(",")] if targets else []

    @property
    def predecessors(self) -> set[str]:
        """The CSVs that it says it upgrades."""
        return set(filter(None, (self.spec.replaces, *(self.spec.skips or ())))) if self.spec else set()

    @property
    def native_apis(self) -> list[tuple[str | None, str | None]]:
        return [
            (native_api.group, native_api.kind) for native_api in (self.spec and self.spec.native_apis) or ()
        ]

    @property
    def required_crds(self) -> list[str]:
        definitions = self.spec and self.spec.customresourcedefinitions
        return [crd.name for crd in (definitions and definitions.required) or () if crd.name]

    @property
    def owned_crds(self) -> list[str]:
        definitions = self.spec and self.spec.customresourcedefinitions
        return sorted({crd.name for crd in (definitions and definitions.owned) or () if crd.name})

    def uses(self) -> Iterator[Ref]:
        strategy = self._strategy
        for deployment in strategy.deployments or ():
            if deployment.spec:
                yield from deployment.spec.uses(self.namespace)
        for permission in (*(strategy.permissions or ()), *(strategy.cluster_permissions or ())):
            if permission.service_account_name:
                yield account(self.namespace, permission.service_account_name)


def is_copy(obj: Obj) -> bool:
    return isinstance(obj, Csv) and obj.copied


class OperatorGroup(AccountConsumer):
    spec: Permission | None = None

    def uses(self) -> Iterator[Ref]:
        if self.spec and self.spec.service_account_name:
            yield account(self.namespace, self.spec.service_account_name)


class Catalog(Struct):
    package_name: str | None = None


class ExtensionSource(Struct):
    catalog: Catalog | None = None


class ExtensionSpec(Struct):
    namespace: str | None = None
    service_account: Named | None = None
    source: ExtensionSource | None = None


class Extension(AccountConsumer):
    spec: ExtensionSpec | None = None
    status: Conditions | None = None

    @property
    def failed_to_install(self) -> bool:
        installed, progressing = (condition(self.status, name) for name in ("Installed", "Progressing"))
        if installed and installed.status == "True":
            return False
        return any(
            state and state.reason in ("Failed", "Retrying", "Blocked") for state in (installed, progressing)
        )

    @property
    def package(self) -> str | None:
        catalog = self.spec and self.spec.source and self.spec.source.catalog
        return catalog.package_name if catalog else None

    def uses(self) -> Iterator[Ref]:
        if self.spec and self.spec.service_account and self.spec.service_account.name:
            yield account(self.spec.namespace or "", self.spec.service_account.name)


class RevisionSpec(Struct):
    lifecycle_state: str | None = None


class Revision(Obj):
    """A ClusterObjectSet, or a ClusterExtensionRevision as earlier releases call it."""

    spec: RevisionSpec | None = None
    status: Conditions | None = None

    @property
    def archived(self) -> bool:
        return self.spec is not None and self.spec.lifecycle_state == "Archived"


class SubscriptionSpec(Struct, rename={"starting": "startingCSV", "catalog_namespace": "sourceNamespace"}):
    name: str | None = None
    starting: str | None = None
    catalog_namespace: str | None = None


class SubscriptionStatus(
    Conditions, rename={"current": "currentCSV", "installed": "installedCSV", "plan": "installPlanRef"}
):
    current: str | None = None
    installed: str | None = None
    plan: Named | None = None


class Subscription(Obj):
    spec: SubscriptionSpec | None = None
    status: SubscriptionStatus | None = None

    @property
    def package(self) -> str | None:
        return self.spec.name if self.spec else None

    @property
    def starting(self) -> str | None:
        return self.spec.starting if self.spec else None

    @property
    def plan_name(self) -> str | None:
        return self.status.plan.name if self.status and self.status.plan else None

    @property
    def wanted(self) -> set[str]:
        """The CSVs that it has installed or is about to. `startingCSV` counts only before the first."""
        status = self.status or SubscriptionStatus()
        return {name for name in (status.current, status.installed or self.starting) if name}


class StepResource(Struct):
    kind: str | None = None
    name: str | None = None


class Step(Struct):
    resolving: str | None = None
    resource: StepResource | None = None
    status: str | None = None


class PlanSpec(Struct):
    approved: bool | None = None


class PlanStatus(Conditions):
    phase: str | None = None
    message: str | None = None
    plan: tuple[Step, ...] | None = None
    attenuated_service_account_ref: Named | None = None


class InstallPlan(Obj):
    spec: PlanSpec | None = None
    status: PlanStatus | None = None

    @property
    def approved_steps(self) -> Sequence[Step]:
        return (self.spec and self.spec.approved and self.status and self.status.plan) or ()

    @property
    def failure(self) -> str | None:
        """OLM's message, or None unless it has failed."""
        if not (self.status and self.status.phase == "Failed"):
            return None
        installed = condition(self.status, "Installed")
        return (installed and installed.message) or self.status.message or ""

    def ran(self, step: Step) -> bool:
        """A plan stops at its first error, so it may list objects that it never touched."""
        if step.status:
            return step.status in ("Created", "Present")
        return self.status is not None and self.status.phase == "Complete"

    @property
    def finished(self) -> bool:
        """OLM retries a Failed plan that runs under a scoped account, since its rights may be fixed."""
        status = self.status or PlanStatus()
        retried = status.attenuated_service_account_ref is not None
        return status.phase == "Complete" or (status.phase == "Failed" and not retried)


class Manifest(Struct, array_like=True):
    """One object that a bundle ships."""

    kind: str
    name: str
    # Of its rules, or of its role and subjects. Empty for other kinds.
    digest: str = ""
    # Its labels and annotations, each as a short digest of key and value.
    marks: tuple[str, ...] = ()


class Bundle(Obj):
    """What olm-gc keeps of the ConfigMap into which OLM unpacked a bundle."""

    package: str = ""
    csv: str = ""
    manifests: tuple[Manifest, ...] = ()
    # Why some or all of it could not be read. It may then ship more than `manifests`.
    damage: str = ""
    # What its CSV's containers run.
    programs: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
