"""The record of a deletion, which is stored beside its backup, as one line of JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum

import msgspec

from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action, Finding
from olm_gc.model.objects import Obj, OwnerReference, Ref, Timestamp

_LONGEST_TEXT = 500
# For more objects of a kind than this, one list of the kind is cheaper than a request for each.
_FEW = 8


class Outcome(StrEnum):
    DELETED = "deleted"
    # The server accepted the DELETE, and a finalizer kept the object.
    TERMINATING = "terminating"
    # A DELETE may have been sent, and no answer to it was recorded.
    UNCONFIRMED = "unconfirmed"
    NOT_DELETED = "not-deleted"


class Record(msgspec.Struct, rename="camel", kw_only=True, frozen=True, omit_defaults=True):
    at: Timestamp
    outcome: Outcome
    api_version: str
    kind: str
    namespace: str | None = None
    name: str
    uid: str
    resource_version: str | None = None
    user: str | None = None
    # worker, sweep, apply or purge.
    command: str | None = None
    # automatic, yes, prompt, review or plan.
    approval: str | None = None
    plan: str | None = None
    # The objections that a reviewer overruled.
    overruled: tuple[str, ...] = ()
    verdict: str | None = None
    reason: str | None = None
    rule: str | None = None
    message: str | None = None
    owner: str | None = None
    # The CRD or APIService with which Kubernetes deletes this role.
    deleted_with: OwnerReference | None = None
    # The UID of kube-system. Only files need it: one folder serves every cluster.
    cluster: str | None = None
    context: str | None = None
    # The bytes that its copy counts for toward the limit on the worker's backups.
    size: int = 0
    # Filled in when it is read, so that a folder of backups can be moved.
    backup: str | None = None

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)

    @property
    def confirmed(self) -> bool:
        return self.outcome in (Outcome.DELETED, Outcome.TERMINATING)

    @property
    def target(self) -> "Record":
        """The object that the DELETE is sent for."""
        if not (owner := self.deleted_with):
            return self
        address = {"api_version": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
        return msgspec.structs.replace(self, resource_version=None, **address)

    def ended(self, outcome: Outcome) -> "Record":
        return msgspec.structs.replace(self, outcome=outcome, at=datetime.now(UTC))


def of_object(obj: Obj, at: datetime, **more: str | None) -> Record:
    bare = Record(
        at=at,
        outcome=Outcome.UNCONFIRMED,
        api_version=obj.api_version,
        kind=obj.kind,
        namespace=obj.namespace or None,
        name=obj.name,
        uid=obj.uid,
        resource_version=obj.version or None,
    )
    return msgspec.structs.replace(bare, **more)


def of_finding(finding: Finding, **who: str | None) -> Record:
    record = of_object(
        finding.obj,
        datetime.now(UTC),
        verdict=finding.verdict,
        reason=finding.reason,
        rule=finding.rule,
        message=finding.message[:_LONGEST_TEXT],
        owner=finding.group[:_LONGEST_TEXT],
        **who,
    )
    overruled = tuple(f"{each.reason}: {each.message}"[:_LONGEST_TEXT] for each in finding.objections)
    # A companion comes with the finding of its CRD or APIService, and is among that finding's companions.
    owners = finding.obj.references if any(e.uid == record.uid for e in finding.companions) else ()
    cascading = [kind.name for kind in kinds.CASCADING]
    deleted_with = next((each for each in owners if each.kind in cascading), None)
    return msgspec.structs.replace(record, overruled=overruled, deleted_with=deleted_with)


def outcome_of(finding: Finding, failure: Failure | None) -> Outcome:
    """From the arguments of `DeleteHooks.record`. Any other failure leaves the outcome in doubt."""
    if finding.action is Action.DELETED:
        return Outcome.DELETED
    return Outcome.TERMINATING if failure is Failure.FINALIZER else Outcome.UNCONFIRMED


def render(records: Iterable[Record]) -> str:
    return msgspec.json.Encoder().encode_lines(records).decode()


def parse(text: str, backup: str) -> tuple[list[Record], int]:
    """The last record of each object, and the number of damaged lines."""
    found, damaged = {}, 0
    for line in filter(str.strip, text.split("\n")):
        try:
            record = msgspec.json.decode(line, type=Record)
            found[record.uid] = msgspec.structs.replace(record, backup=backup)
        except (msgspec.DecodeError, RecursionError):
            damaged += 1
    return list(found.values()), damaged


async def survivors(api: Api, records: Sequence[Record]) -> dict[str, Obj]:
    """By UID, those of the objects that still exist and are not terminating."""
    found: list[Obj] = []
    for (name, version), own in grouped(((each.kind, each.api_version), each) for each in records).items():
        group, _, version = version.rpartition("/")
        endpoint = Endpoint(replace(kinds.kind_of(name, group), shape=Obj), version)
        # By list, because the worker may not get the kinds that it collects.
        queries = [Query(each.namespace or "", name=each.name) for each in own]
        try:
            for query in queries if len(queries) <= _FEW else [Query()]:
                found += (await api.list(endpoint, query)).items
        except ApiError as error:
            if error.code != 404 or endpoint.kind.built_in:
                raise
    wanted = {each.uid for each in records}
    return {obj.uid: obj for obj in found if obj.uid in wanted and not obj.terminating}
