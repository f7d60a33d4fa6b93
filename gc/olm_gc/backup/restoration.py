"""The state of one object during a restore."""

from dataclasses import dataclass, field
from enum import StrEnum

from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.restore_wait import Arrival
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model import kinds, storage
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Risk
from olm_gc.model.objects import Obj, OwnerReference

_HINTS = {
    403: "check your right to create it, and the cluster's admission policies",
    404: "check that its CRD still serves that version",
    422: "check it against its CRD's schema",
    500: "a webhook may be down; run this again once its operator runs",
}


class Step(StrEnum):
    CREATE = "create"
    EXISTS = "exists"
    # Something else recreates it, or it must not be recreated.
    SKIPPED = "skipped"
    # It is created only on request: see `Restoration.wider` and `Restorable.changed`.
    WITHHELD = "withheld"
    RESTORED = "restored"
    FAILED = "failed"
    # Its data was not kept.
    LOST = "lost"


@dataclass(eq=False)
class Restoration:
    item: Restorable
    step: Step = Step.CREATE
    note: str = ""
    warnings: list[str] = field(default_factory=list)
    # Commands for the admin to run once it is restored, by their purpose.
    follow_ups: dict[str, str] = field(default_factory=dict)
    risk: Risk | None = None
    # How it would grant more than was deleted or block requests, or why that is not known.
    wider: str = ""
    # Whether it gets the keep label.
    keep: bool = True
    # The deleted object still has the name, and its removal is waited for.
    waits: bool = False
    # The original object still exists, but its owners are gone, so Kubernetes will delete it.
    doomed: bool = False
    # An account's generated Secrets that went with it.
    dead_secrets: list[str] = field(default_factory=list)
    # The UIDs that it had. It has several if it was made again during one uninstall.
    old_uids: set[str] = field(default_factory=set)
    # Its UID now, if this or an earlier restore created it.
    live_uid: str = ""
    # It has been created, but lacks an ownerReference or its status, or its data is still kept.
    unfinished: bool = False
    # The installs in the plan that bring its operator back.
    installs: list["Restoration"] = field(default_factory=list, repr=False)
    # Who makes it again: "OLM" or "the operator".
    left_to: str = ""
    # It can be created only once its operator runs.
    after_operator: bool = False
    # For an install: how the wait for it ended.
    arrival: Arrival | None = None
    # For a claim: the volume to bind it to, or that its volume is gone.
    volume: str = ""
    data_lost: bool = False
    # For a Secret: the saved copy, which is no longer needed once the Secret is back.
    copies: list[Obj] = field(default_factory=list)
    # For a ConfigMap or Secret of a bundle: its data has yet to be put back, once OLM has written it.
    refill: bool = False

    @property
    def is_install(self) -> bool:
        return self.item.kind in kinds.INSTALLS and not self.left_to

    @property
    def is_waiting(self) -> bool:
        return self.after_operator and self.step is Step.CREATE

    @property
    def awaits_refill(self) -> bool:
        return self.refill and self.step in (Step.RESTORED, Step.EXISTS, Step.SKIPPED)

    @property
    def needs_finishing(self) -> bool:
        return self.unfinished or self.awaits_refill

    @property
    def holds_kept_data(self) -> bool:
        return self.item.kind in (kinds.SECRET, storage.CLAIM, storage.VOLUME)

    def skip(self, why: str) -> None:
        self.step, self.note = Step.SKIPPED, why

    def exists(self) -> None:
        """Someone else has created it since the plan was made."""
        self.step, self.note, self.warnings = Step.EXISTS, "", []
        self.volume, self.copies, self.data_lost = "", [], False

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def withhold(self, why: str) -> None:
        self.step, self.note = Step.WITHHELD, why

    def fail(self, error: UserError) -> None:
        """One object's failure does not stop the others, unless the server is unreachable."""
        self.step, self.note = Step.FAILED, str(error)
        if not isinstance(error, ApiError):
            return
        if error.code == 401 or isinstance(error, SilenceError | UnreachableError):
            raise error
        if self.item.obj.namespace and error.is_absent(self.item.obj.namespace):
            self.fail_for_namespace()
        elif error.verb in ("create", "patch") and error.code and self._may_hold_credentials:
            # A schema or a webhook quotes the values that it refuses.
            refused = "its status or its ownerReferences" if self.live_uid else "it"
            self.note = (
                f"the server refused {refused} with HTTP {error.code}; "
                f"{_HINTS.get(error.code, 'check the API server')}. The answer may quote its contents, so "
                "it is not shown"
            )
            if not self.live_uid and self.item.kind != kinds.SECRET:
                self.note += ": kubectl create --dry-run=server -f on the backup shows it"

    @property
    def _may_hold_credentials(self) -> bool:
        kind = self.item.kind
        return not kind.built_in or kind in (kinds.SECRET, kinds.CONFIG_MAP, *kinds.WORKLOADS)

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
