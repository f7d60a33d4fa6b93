"""The record of what became of an object, which is stored beside its backup, as one line of JSON."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum

import msgspec

from olm_gc.backup.lookup import Lookup
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.failures import Failure
from olm_gc.model.findings import Action, Finding, Reason
from olm_gc.model.objects import Meta, Obj, OwnerReference, Ref, Timestamp
from olm_gc.model.text import sentence

_LONGEST_TEXT = 500
# For more objects of a kind than this, one list of the kind is cheaper than a request for each.
_FEW = 8
# The reason of an object that went during an uninstall, although the plan did not say so. It has no backup.
UNPLANNED = "unplanned"


class Outcome(StrEnum):
    DELETED = "deleted"
    # The server accepted the DELETE, and a finalizer kept the object.
    TERMINATING = "terminating"
    # A DELETE may have been sent, and no answer to it was recorded.
    UNCONFIRMED = "unconfirmed"
    NOT_DELETED = "not-deleted"
    # A command that deleted other objects listed this one, and left it.
    STAYED = "stayed"
    RESTORED = "restored"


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
    # worker, sweep, apply, purge, uninstall or restore.
    command: str | None = None
    # The same in all the records of one run of a command.
    run: str | None = None
    # automatic, yes, prompt, review or plan.
    approval: str | None = None
    plan: str | None = None
    # The SHA-256 of the plan's values as it was applied, with the reviewer's edits.
    plan_digest: str | None = None
    # A plan vetoed it, and `apply` labelled it olm-gc/keep. `comment` is the reviewer's.
    vetoed: bool = False
    comment: str | None = None
    # The objections that a reviewer overruled.
    overruled: tuple[str, ...] = ()
    verdict: str | None = None
    reason: str | None = None
    rule: str | None = None
    message: str | None = None
    # For one that stayed: what kept it, or what to do about it.
    note: str | None = None
    owner: str | None = None
    package: str | None = None
    # proven or likely.
    attribution: str | None = None
    package_evidence: str | None = None
    risk: str | None = None
    risk_message: str | None = None
    # The object with which Kubernetes deletes this one.
    deleted_with: OwnerReference | None = None
    # For a restored object: the UID of the one that was deleted.
    restored_from: str | None = None
    # The UID of kube-system. Only files need it: one folder serves every cluster.
    cluster: str | None = None
    context: str | None = None
    server: str | None = None
    # The bytes that its copy counts for toward the limit on the worker's backups.
    size: int = 0
    # A deletion's is filled in when it is read, so that a folder of backups can be moved.
    backup: str | None = None

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)

    @property
    def obj(self) -> Obj:
        return Obj(Meta(self.name, self.namespace, self.uid), self.api_version, self.kind)

    @property
    def confirmed(self) -> bool:
        return self.outcome in (Outcome.DELETED, Outcome.TERMINATING)

    @property
    def is_deletion(self) -> bool:
        return self.confirmed or self.outcome is Outcome.UNCONFIRMED

    @property
    def unplanned(self) -> bool:
        return self.is_deletion and self.reason == UNPLANNED

    @property
    def went_along(self) -> bool:
        """A stored record of a CRD's role may lack `deleted_with`, but it always has the CRD's reason."""
        return bool(self.deleted_with) or (self.reason == Reason.CRD_LEFT and self.kind != kinds.CRD.name)

    @property
    def target(self) -> "Record":
        """The object that the DELETE is sent for."""
        if not (owner := self.deleted_with):
            return self
        return msgspec.structs.replace(
            self,
            api_version=owner.api_version,
            kind=owner.kind,
            namespace=None,
            name=owner.name,
            uid=owner.uid,
            resource_version=None,
        )

    def ended(self, outcome: Outcome) -> "Record":
        return msgspec.structs.replace(self, outcome=outcome, at=datetime.now(UTC))


def new_run() -> str:
    return secrets.token_hex(4)


def of_object(obj: Obj, outcome: Outcome, **fields: str | None) -> Record:
    bare = Record(
        at=datetime.now(UTC),
        outcome=outcome,
        api_version=obj.api_version,
        kind=obj.kind,
        namespace=obj.namespace or None,
        name=obj.name,
        uid=obj.uid,
        resource_version=obj.version or None,
    )
    return msgspec.structs.replace(bare, **fields)


def _cut(text: str) -> str:
    return text[:_LONGEST_TEXT]


def of_finding(finding: Finding, **who: str | None) -> Record:
    attribution = finding.attribution
    record = of_object(
        finding.obj,
        Outcome.UNCONFIRMED,
        verdict=finding.verdict,
        reason=finding.reason,
        rule=finding.rule,
        message=_cut(finding.message),
        owner=_cut(finding.group),
        package=attribution and _cut(attribution.package),
        attribution=attribution and ("proven" if attribution.proven else "likely"),
        package_evidence=attribution and _cut(sentence(attribution.evidence)),
        risk=finding.risk.level,
        risk_message=_cut(finding.risk.message),
        **who,
    )
    overruled = tuple(_cut(f"{cause.reason}: {cause.message}") for cause in finding.objections)
    return msgspec.structs.replace(record, overruled=overruled, deleted_with=_carrier(finding))


def _carrier(finding: Finding) -> OwnerReference | None:
    """A role that is deleted with its CRD comes with the CRD's finding, as one of its companions."""
    if all(companion.uid != finding.obj.uid for companion in finding.companions):
        return None
    for reference in finding.obj.references:
        if (kind := kinds.kind_of(reference.kind or "", reference.group)) in kinds.CASCADING:
            return msgspec.structs.replace(reference, kind=kind.name)
    return None


def outcome_of(finding: Finding, failure: Failure | None) -> Outcome:
    """From the arguments of `DeleteHooks.record`. Any other failure leaves the outcome in doubt."""
    if finding.action is Action.DELETED:
        return Outcome.DELETED
    return Outcome.TERMINATING if failure is Failure.FINALIZER else Outcome.UNCONFIRMED


def render(records: Iterable[Record]) -> str:
    return msgspec.json.Encoder().encode_lines(records).decode()


def parse(text: str, backup: str) -> tuple[list[Record], int]:
    """The last record of each object, and the number of damaged lines."""
    latest, damaged = {}, 0
    for line in filter(str.strip, text.split("\n")):
        try:
            record = msgspec.json.decode(line, type=Record)
        except (msgspec.DecodeError, RecursionError):
            damaged += 1
            continue
        is_saved = record.is_deletion and not record.unplanned
        placed = msgspec.structs.replace(record, backup=backup) if is_saved else record
        latest[record.uid, record.ref] = placed
    return list(latest.values()), damaged


async def namesakes(api: Api, records: Sequence[Record]) -> list[Obj]:
    """The live objects with these records' names that are not terminating. The result may include others."""
    lookup, live = Lookup(api), []
    for kind, own in grouped((kinds.of(record.obj), record.ref) for record in records).items():
        # Use a list, because the worker has no `get` permission on the kinds that it collects.
        places = {(ref.namespace, ref.name) for ref in own}
        for namespace, name in places if len(places) <= _FEW else [("", "")]:
            live += await lookup.listed(kind, namespace, name)
    return [obj for obj in live if not obj.terminating]


async def survivors(api: Api, records: Sequence[Record]) -> dict[str, Obj]:
    """By UID, those of the objects that still exist and are not terminating."""
    wanted = {record.uid for record in records}
    return {obj.uid: obj for obj in await namesakes(api, records) if obj.uid in wanted}
