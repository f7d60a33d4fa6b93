"""Which program created an object, as far as its field managers show that."""

from collections.abc import Collection
from typing import NamedTuple

from olm_gc.judge import writers
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.details import Write
from olm_gc.model.objects import Obj

OLM = (writers.CATALOG, "olm")
# A write within this many seconds of an object's creation may be the creation itself.
_AT_CREATION = 2
# Clients that act only on a person's behalf, in addition to those that `writers` knows.
_CLIENTS = ("rancher", "node-fetch", "lens", "freelens", "headlamp", "k9s", "dashboard", "ansible", "velero")
_FILLED_IN = (kinds.CONFIG_MAP, kinds.SECRET, kinds.SERVICE_ACCOUNT)
# The most that `Write.content` can be for a program that adds only a field or two.
_SMALL = 120


class Creator(NamedTuple):
    program: str
    # Someone else may have created the object empty, which leaves no field manager, for it to fill in.
    doubtful: bool


def _writes(obj: Obj, scene: Scene) -> list[Write]:
    """A dump has only the field managers' names, and whether each wrote after the object's creation."""
    listed = scene.details(obj).writes or (
        Write(entry.manager, _AT_CREATION + 1 if entry.edited else 0, 0, True)
        for entry in obj.metadata.managed_fields or ()
    )
    return [write for write in listed if write.manager in writers.authors(obj)]


def is_by_a_person_or_tool(obj: Obj, scene: Scene, programs: Collection[str]) -> bool:
    """Whether a client other than OLM and these programs created it, or a deployment tool manages it."""

    def is_client(name: str) -> bool:
        unnamed = writers.is_generic(name) and name not in (*writers.SCAFFOLDED, *OLM)
        return name not in programs and (unnamed or name.lower().startswith(_CLIENTS))

    by_client = any(is_client(write.manager) for write in _writes(obj, scene))
    return by_client or manager_of(obj, scene.evidence, Who.TOOL, Who.PLATFORM) is not None


def _came_later(other: Write, own: Write) -> bool:
    """Whether another writer only added to what the program created."""
    if "injector" in other.manager:
        return True
    if other.delay > _AT_CREATION >= own.delay and bool(own.content) >= bool(other.content):
        return other.content <= own.content + (0 if writers.is_generic(other.manager) else _SMALL)
    in_order = other.delay > _AT_CREATION or other.delay >= own.delay
    return in_order and other.content < own.content


def creator(obj: Obj, scene: Scene, programs: Collection[str]) -> Creator | None:
    """Which of these programs created it. Operators also patch their users' objects, which does not count."""
    if writers.writers(obj).isdisjoint(programs) or writers.person(obj):
        return None
    writes = _writes(obj, scene)
    own = max((write for write in writes if write.manager in programs), key=lambda w: w.content, default=None)
    if own is None or not all(_came_later(other, own) for other in writes if other.manager not in programs):
        return None
    # Kubernetes fills in other people's objects, but also creates some, such as a StatefulSet's claims.
    by_platform = max((w.content for w in scene.details(obj).writes if w not in writes), default=0)
    if by_platform > own.content + _SMALL:
        return None
    # People do create an empty ConfigMap or Secret, for an operator to fill.
    may_have_been_empty = not own.content or (kinds.of(obj) in _FILLED_IN and not own.has_metadata)
    return Creator(own.manager, own.delay > _AT_CREATION and may_have_been_empty)


def is_default_resource(obj: Obj, scene: Scene, programs: Collection[str]) -> bool:
    """Whether the operator created this custom resource itself. An admin may have configured it since."""
    if creator(obj, scene, programs):
        return True
    writes = _writes(obj, scene)
    others = [write for write in writes if write.manager not in programs]
    began = any(write.began_spec for write in writes if write.manager in programs)
    return began and all(write.delay > _AT_CREATION and not write.began_spec for write in others)
