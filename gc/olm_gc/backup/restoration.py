"""One object on its way back from a backup."""

from dataclasses import dataclass, field
from enum import StrEnum

from olm_gc.backup.backup_format import Restorable
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Risk
from olm_gc.model.objects import OwnerReference

_HINTS = {
    403: "check your right to create it, and the cluster's admission policies",
    404: "check that its CRD still serves that version",
    422: "check it against its CRD's schema",
    500: "a webhook may be down; run this again once its operator runs",
}


class Step(StrEnum):
    CREATE = "create"
    EXISTS = "exists"
    # OLM creates it.
    SKIPPED = "skipped"
    # It is created only on request: see `Restoration.wider` and `Restorable.changed`.
    WITHHELD = "withheld"
    RESTORED = "restored"
    FAILED = "failed"


@dataclass
class Restoration:
    item: Restorable
    step: Step = Step.CREATE
    note: str = ""
    warnings: list[str] = field(default_factory=list)
    # Commands for the admin to run once it is restored, by their purpose.
    follow_ups: dict[str, str] = field(default_factory=dict)
    risk: Risk | None = None
    # How it would grant more than was deleted, or why that is not known.
    wider: str = ""
    # Whether it gets the keep label.
    keep: bool = True
    # The deleted object still has the name, and its removal is waited for.
    waits: bool = False
    # The very object of the backup is still there, but its owners are gone, so Kubernetes will delete it.
    doomed: bool = False
    # An account's generated Secrets that went with it.
    dead_secrets: list[str] = field(default_factory=list)
    new_uid: str = ""

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def withhold(self, why: str) -> None:
        self.step, self.note = Step.WITHHELD, why

    def fail(self, error: UserError) -> None:
        """One object's failure spares the others, unless the server itself is lost."""
        self.step, self.note = Step.FAILED, str(error)
        if not isinstance(error, ApiError):
            return
        if error.code == 401 or isinstance(error, SilenceError | UnreachableError):
            raise error
        if self.item.obj.namespace and error.is_absent(self.item.obj.namespace):
            self.fail_for_namespace()
        elif error.verb == "create" and error.code and not self.item.kind.built_in:
            # A schema or a webhook quotes the values that it refuses, and they may be credentials.
            self.note = (
                f"the server refused it with HTTP {error.code}; "
                f"{_HINTS.get(error.code, 'check the API server')}. The answer may quote its contents, so "
                "it is not shown: kubectl create --dry-run=server -f on the backup shows it"
            )

    def fail_for_namespace(self) -> None:
        self.step = Step.FAILED
        self.note = (
            f"its namespace {self.item.obj.namespace} is gone or terminating; create it and run this again"
        )

    def drop_reference(self, reference: OwnerReference) -> None:
        self.warn(
            f"its owner {reference.kind} {reference.name} is gone, so that ownerReference is dropped; "
            "with it, Kubernetes would delete the object at once"
        )
