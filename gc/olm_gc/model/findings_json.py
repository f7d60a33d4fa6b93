"""A finding as JSON. Scripts depend on these field names."""

from typing import Any

from olm_gc.model.findings import Finding
from olm_gc.model.kinds import CRD
from olm_gc.model.objects import Ref
from olm_gc.model.text import sentence


def ref_to_json(ref: Ref) -> dict[str, Any]:
    return {"kind": ref.kind, "namespace": ref.namespace or None, "name": ref.name}


def finding_to_json(finding: Finding) -> dict[str, Any]:
    obj, attribution, advice = finding.obj, finding.attribution, finding.advice
    fields = {
        "apiVersion": obj.api_version,
        **ref_to_json(obj.ref),
        "uid": obj.uid,
        "resourceVersion": obj.version,
        "verdict": str(finding.verdict),
        "rule": finding.rule and str(finding.rule),
        "reason": str(finding.reason),
        "message": finding.message,
        "action": str(finding.action),
        "note": finding.note or None,
        "owners": [ref_to_json(owner.ref) for owner in finding.owners],
        "package": finding.package,
        "attribution": attribution and ("proven" if attribution.proven else "likely"),
        "packageEvidence": attribution and sentence(attribution.evidence),
        "risk": str(finding.risk.level),
        "riskMessage": finding.risk.message,
        "objections": [
            {"reason": str(each.reason), "by": each.by, "message": each.message}
            for each in finding.objections
        ],
    }
    if advice:
        fields |= {"nextStep": advice.next_step, "commands": [each._asdict() for each in advice.commands]}
    if advice and obj.kind == CRD.name:
        fields |= {"instances": advice.instances, "roles": len(finding.companions)}
    return fields
