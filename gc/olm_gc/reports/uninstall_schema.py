"""The `uninstall` field of a report: the plan, and afterwards what a second listing of the cluster showed."""

from typing import Literal

import msgspec

from olm_gc.model.objects import Ref


class _Object(msgspec.Struct, rename="camel", gc=False, kw_only=True):
    api_version: str = ""
    kind: str
    namespace: str | None = None
    name: str
    uid: str = ""
    message: str = ""

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)


class Mentioned(_Object, kw_only=True):
    pass


class Going(_Object, kw_only=True):
    """An object that will or may be deleted."""

    step: str
    # For resources: those of one round have gone before the next begins.
    round: int = 0
    deleted_by: str
    certain: bool = True
    saved: Literal["backup", "secret", "volume"] | None = None
    # Of a claim or a volume.
    size: str | None = None
    # Someone other than OLM and the operator created it.
    theirs: bool = False
    holds_data: bool = False


class Objection(_Object, kw_only=True):
    reason: str
    # What it names as the cause, such as the workload that uses the object.
    by: str = ""
    fix: str = ""
    # The value of --accept that overrules it, if any does.
    accept: str | None = None


class Uninstall(msgspec.Struct, rename="camel", gc=False, kw_only=True):
    packages: list[str]
    data: Literal["keep", "delete"] = "keep"
    objects: list[Going] = []
    objections: list[Objection] = []
    # What the options keep.
    kept: list[Mentioned] = []
    # What a deployment tool manages, in the order in which to remove it there.
    remove_from_git: list[Mentioned] = []
    # The operator's objects that are not deleted. In a plan this is a prediction.
    left: list[Mentioned] = []
    # How many of the planned objects are gone. It is None until the cluster has been listed again.
    gone: int | None = None
    unplanned: list[Mentioned] = []
