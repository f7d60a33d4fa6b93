"""What no approval can delete: the platform's own objects, other tools', and what is marked or excluded."""

from olm_gc.judge import marks
from olm_gc.judge.managers import Who, managers
from olm_gc.judge.packages import bundles
from olm_gc.judge.reads.candidate import Candidate, Causes, Guard, Reads, guard, own_scope, when
from olm_gc.model import kinds
from olm_gc.model.findings import Reason

_READS = (
    *bundles.READS,
    Reads((kinds.INSTALL_PLAN,), when(lambda candidate: marks.is_managed(candidate.obj), own_scope)),
)


def _protected_by(*among: Who) -> Guard:
    @guard(Reason.PROTECTED, *_READS)
    def check(candidate: Candidate) -> Causes:
        for manager in managers(candidate.obj, candidate.evidence, *among, owners=candidate.owners):
            yield manager.by, manager.why

    return check


platforms = _protected_by(Who.RESERVED, Who.PLATFORM)
kept = _protected_by(Who.ADMIN, Who.TOOL)
protected = _protected_by(*Who)
