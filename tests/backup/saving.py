"""Backups of any objects, as the deleter would write them."""

import msgspec

from olm_gc.backup.backup_format import Saved
from olm_gc.model.findings import Attribution, Finding, Level, Reason, Risk, Verdict
from olm_gc.model.objects import Obj


def saved(live, package="widget", **more):
    finding = Finding(
        msgspec.convert(live, Obj),
        Verdict.REMOVED,
        Reason.UNINSTALLED,
        "",
        claims=(),
        objections=(),
        problems=(),
        risk=Risk(Level.LOW, ""),
        deletable=True,
        waiting=False,
        attribution=Attribution(package, True, "it is part of that package"),
    )
    return Saved(finding, msgspec.json.encode(live), **more)
