"""The volumes and Secrets that an uninstall kept, so that `restore` can bring their data back."""

from collections.abc import Iterator
from datetime import UTC

from msgspec import structs

from olm_gc.judge.inventory.advice import purge_command
from olm_gc.judge.managers import Who, managers
from olm_gc.judge.reads.candidate import Candidate, Entry
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kept_data, kinds, storage
from olm_gc.model.findings import Advice, Attribution, Level, Objection, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request

_RISK = Risk(Level.LOW, "it holds data, and does nothing by itself")


def kinds_to_read(request: Request) -> tuple[AnyKind, ...]:
    """Only commands about whole packages look, so that a routine sweep needs no right to list Secrets."""
    about_packages = request.search_all_kinds or (request.of_installed and request.selection.operators)
    whole = request.inventory and request.only is None and set(kinds.COLLECTED) <= set(request.kinds)
    return (
        (storage.VOLUME, kept_data.SAVED_SECRET) if about_packages and whole and not request.by_worker else ()
    )


def _size_of_secret(secret: Obj) -> str:
    size = secret.annotations.get(kept_data.SIZE) or ""
    if not size.isdecimal():
        return "size unknown"
    return f"{size} bytes" if len(size) < 5 else f"{int(size) // 1024} KiB"


def _clause(obj: Obj) -> str:
    origin = obj.annotations.get(kept_data.SAVED_FROM) or "that is gone"
    if obj.kind == storage.VOLUME.name:
        size, day = (
            obj.annotations.get(kept_data.SIZE),
            (obj.annotations.get(kept_data.RETAINED_AT) or "")[:10],
        )
        return (
            f"it holds the data of the claim {origin} ({size or 'size unknown'}), kept for undo since {day}"
        )
    created = obj.metadata.creation_timestamp
    since = f" since {created.astimezone(UTC):%Y-%m-%d}" if created else ""
    return f"it is a copy of the Secret {origin} ({_size_of_secret(obj)}), kept for undo{since}"


def _advise(candidate: Candidate) -> Advice:
    return Advice(
        f"olm-gc restore brings it back. To delete it permanently, run {purge_command(candidate)} --data "
        "delete."
    )


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    for kind in kinds_to_read(evidence.request):
        for listed in evidence.cluster.items(kind):
            if not (package := listed.annotations.get(kept_data.PACKAGE)) or listed.terminating:
                continue
            obj = structs.replace(listed, api_version="v1", kind=kind.served_as.name)
            protectors = managers(obj, evidence, Who.ADMIN)
            yield Candidate(
                obj,
                evidence,
                doubts=[Objection(Reason.PROTECTED, str(manager.by), manager.why) for manager in protectors],
                examined_with=(),
                entry=Entry(Verdict.REMAINS, Reason.KEPT_FOR_UNDO, _clause(obj), _RISK, _advise),
                made=Attribution(package, True, "olm-gc saved it for restore"),
            )
