"""Creating again what a backup holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from olm_gc.judge.guards import KEEP
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj
from olm_gc.state.backup_format import Restorable, creatable

_IDENTITY = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")


class Step(StrEnum):
    CREATE = "create"
    EXISTS = "exists"
    RESTORED = "restored"
    FAILED = "failed"


@dataclass
class Restoration:
    item: Restorable
    step: Step = Step.CREATE
    note: str = ""

    def fail(self, error: ApiError) -> None:
        """One object's failure spares the others, unless the server itself is lost."""
        self.step, self.note = Step.FAILED, str(error)
        if error.is_absent(self.item.obj.namespace):
            self.note = f"its namespace {self.item.obj.namespace} is gone; create it and run this again"
        if error.code == 401 or isinstance(error, SilenceError | UnreachableError):
            raise error


def _endpoint(obj: Obj) -> Endpoint:
    return Endpoint(kinds.BY_NAME[obj.kind], obj.api_version.rpartition("/")[2])


async def from_this_cluster(api: Api, items: Sequence[Restorable]) -> list[Restorable]:
    """One folder holds the backups of every cluster that was swept from a machine."""
    uid = await api.cluster_uid() if any(item.cluster for item in items) else None
    if own := [item for item in items if item.cluster in (None, uid)]:
        return own
    raise UserError(
        f"the backup is from another cluster than {api.server}; pass its --context, "
        "or use kubectl create -f if this cluster replaces it"
    )


async def plan_restore(api: Api, items: Iterable[Restorable]) -> list[Restoration]:
    """What restoring would do. Of an object that was saved twice, the later copy counts."""
    latest = {item.obj.ref: item for item in items}.values()
    plan = [Restoration(item) for item in sorted(latest, key=lambda item: -kinds.WAVE[item.obj.kind])]
    for each in plan:
        obj = each.item.obj
        try:
            if await api.get(_endpoint(obj), obj.namespace, obj.name):
                each.step = Step.EXISTS
        except ApiError as error:
            each.fail(error)
    return plan


async def restore(api: Api, plan: Iterable[Restoration]) -> None:
    """Only ever creates, so nothing is overwritten."""
    for each in (each for each in plan if each.step is Step.CREATE):
        obj = each.item.obj
        body = creatable(each.item.document, *_IDENTITY)
        body["metadata"]["labels"] = {**obj.labels, KEEP: "true"}
        try:
            await api.create(_endpoint(obj), obj.namespace, body)
            each.step = Step.RESTORED
        except ApiError as error:
            if error.code == 409:
                each.step = Step.EXISTS
            else:
                each.fail(error)
