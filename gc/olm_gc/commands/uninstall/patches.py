"""The two changes that an uninstall makes to objects that it does not simply delete."""

from collections.abc import Callable, Sequence

from olm_gc.judge import marks
from olm_gc.judge.guards import api_users
from olm_gc.judge.impact.in_use import Survivors
from olm_gc.judge.impact.walk import foreign_finalizers
from olm_gc.judge.removal.plan import Removal
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model.objects import Obj
from olm_gc.sources.mirror import Mirror

_ATTEMPTS = 3


async def change_metadata(mirror: Mirror, obj: Obj, changes: Callable[[Obj], Document]) -> None:
    """Patch only the resourceVersion that `changes` saw, so that no concurrent write is lost."""
    for attempt in range(1, _ATTEMPTS + 1):
        live = (await mirror.bodies([obj])).get(obj.uid)
        if not (live and (wanted := changes(live[0]))):
            return
        patch = {"metadata": wanted | {"uid": obj.uid, "resourceVersion": live[0].version}}
        try:
            await mirror.source.api.patch(mirror.endpoint(obj), obj.namespace, obj.name, patch)
        except ApiError as error:
            if not error.is_absent(obj.name) and (error.code != 409 or attempt == _ATTEMPTS):
                raise
        else:
            return


async def release(mirror: Mirror, removal: Removal) -> None:
    """Detach kept operands' accounts and RBAC from the CSV, or OLM or Kubernetes would delete them."""
    labels = (marks.OWNER, marks.OWNER_KIND, marks.OWNER_NAMESPACE)
    for obj in removal.released:
        await change_metadata(
            mirror, obj, lambda _: {"ownerReferences": None, "labels": dict.fromkeys(labels)}
        )


def without_finalizers(names: Sequence[str], obj: Obj) -> Document:
    """The change that removes them. It is empty unless the object is terminating and has one of them."""
    present = obj.metadata.finalizers or ()
    rest = [name for name in present if name not in names]
    return {"finalizers": rest} if obj.terminating and len(rest) < len(present) else {}


async def remove_finalizers(mirror: Mirror, removal: Removal, defaults: Sequence[Obj]) -> None:
    """From the operator's default resources, which could only be deleted once it was gone."""
    crds = {resource.obj.uid: resource.crd for resource in removal.resources}
    evidence = Survivors(removal.walk, ()).evidence
    for obj in defaults:
        # Another running workload may be the controller for these finalizers.
        if not any(api_users.with_rights(crds[obj.uid], evidence)):
            await change_metadata(
                mirror, obj, lambda live: without_finalizers(foreign_finalizers(live), live)
            )
