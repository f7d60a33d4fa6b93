"""A PriorityClass is in use while a Pod or a template names it, or it is the default."""

from collections.abc import Iterator

from olm_gc.model.collectable import Collectable, Wave, used_by_pods
from olm_gc.model.kind import Kind
from olm_gc.model.objects import Obj


class PriorityClass(Obj):
    global_default: bool | None = None


def _is_default(priority_class: PriorityClass) -> Iterator[tuple[str, str]]:
    if priority_class.global_default:
        yield "globalDefault", "it is the default for every Pod that names no other"


KIND = Kind("PriorityClass", "scheduling.k8s.io", "priorityclasses", PriorityClass, short="pc", built_in=True)
COLLECTABLES = [Collectable(KIND, Wave.SWEPT, [used_by_pods(KIND)], _is_default)]
