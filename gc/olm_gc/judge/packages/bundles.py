"""What the bundles that OLM has unpacked say about an object."""

import hashlib
from collections.abc import Iterable

import msgspec

from olm_gc.judge import marks
from olm_gc.judge.packages import plans
from olm_gc.judge.reads.candidate import Candidate, Reads, in_namespaces, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.ledger import Shipment
from olm_gc.model.objects import Binding, Obj, Ref, Role
from olm_gc.model.olm import Bundle, Manifest
from olm_gc.model.text import series


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def content_digest(obj: Obj) -> str:
    """Of a role's rules, or a binding's role and subjects. Their order does not count."""
    if isinstance(obj, Binding):
        subjects = {(subject.kind, subject.namespace or "", subject.name) for subject in obj.subjects or ()}
        return _digest([obj.role_ref, sorted(subjects)])
    if not isinstance(obj, Role):
        return ""
    if obj.selectors:
        # Kubernetes fills in an aggregating role's rules.
        return _digest(sorted(map(_digest, obj.selectors)))
    return _digest(sorted([sorted(part or ()) for part in msgspec.structs.astuple(r)] for r in obj.rules))


def mark_digest(key: str, value: str | None) -> str:
    return _digest([key, value or ""])[:10]


def could_ship(obj: Obj) -> bool:
    """Whether a bundle may keep it. Older OLM wrote owner labels without `olm.managed`."""
    return marks.is_managed(obj) or marks.OWNER in obj.labels or any(map(marks.names_csv, obj.references))


def could_prove(obj: Obj) -> bool:
    return marks.is_managed(obj) and not obj.references


@indexed
def catalog_namespaces(evidence: Evidence) -> set[str]:
    """The namespaces that are known to have a catalog."""
    subscribed = (
        subscription.spec.catalog_namespace
        for subscription in evidence.partial_list(kinds.SUBSCRIPTION)
        if subscription.spec
    )
    return {
        *filter(None, subscribed),
        *(obj.namespace for obj in evidence.partial_list(kinds.CATALOG_SOURCE)),
    }


@indexed
def catalog_scopes(evidence: Evidence) -> list[Scope]:
    return in_namespaces(sorted({*evidence.policy.catalog_namespaces, *catalog_namespaces(evidence)}))


def _needed(candidate: Candidate) -> bool:
    return could_ship(candidate.obj) or (candidate.kind == kinds.CRD and candidate.entry is not None)


# A bundle never changes once it is written, and a new one matters only through its InstallPlan.
READS = (
    Reads((kinds.CATALOG_SOURCE, kinds.SUBSCRIPTION), when(_needed), recheck=False),
    Reads(
        (kinds.BUNDLE,), when(_needed, lambda candidate: catalog_scopes(candidate.evidence)), recheck=False
    ),
)


def is_trusted(bundle: Bundle, evidence: Evidence) -> bool:
    """Anyone who may create a CatalogSource can have any bundle unpacked in their own namespace."""
    return bundle.namespace in evidence.policy.catalog_namespaces


@indexed
def _shipped(evidence: Evidence) -> dict[tuple[str, str], list[tuple[Bundle, Manifest]]]:
    evidence.partial_list_or_raise(kinds.CATALOG_SOURCE)
    return grouped(
        ((manifest.kind, manifest.name), (bundle, manifest))
        for bundle in evidence.partial_list_or_raise(kinds.BUNDLE)
        for manifest in bundle.manifests
    )


def unpacked(obj: Obj, evidence: Evidence) -> list[Shipment]:
    """The bundles on the cluster that ship the object's kind and name."""

    def came_first(bundle: Bundle) -> bool:
        unpacked_at, created = bundle.metadata.creation_timestamp, obj.metadata.creation_timestamp
        return bool(unpacked_at and created and unpacked_at <= created)

    return [
        Shipment(
            bundle.package,
            bundle.csv,
            manifest.digest,
            manifest.marks,
            is_trusted(bundle, evidence),
            came_first(bundle),
            not bundle.damage,
        )
        for bundle, manifest in _shipped(evidence).get((obj.kind, obj.name), ())
    ]


def shipments(obj: Obj, evidence: Evidence) -> list[Shipment]:
    """With those that only the ledger remembers."""
    return sorted({*unpacked(obj, evidence), *evidence.cluster.ledger.entry(obj).shipments})


@indexed
def unaccounted_csvs(evidence: Evidence) -> list[Ref]:
    """The running CSVs whose objects are not recorded in any InstallPlan, bundle or ledger entry."""
    entries = evidence.cluster.ledger.entries.values()
    known = {installer[:2] for entry in entries for installer in entry.installers}
    known |= {("", shipment.csv) for entry in entries for shipment in entry.shipments if shipment.whole}
    for bundle in (bundle for bundle in evidence.partial_list(kinds.BUNDLE) if not bundle.damage):
        known.add(("" if is_trusted(bundle, evidence) else bundle.namespace, bundle.csv))
    planless = plans.planless_csvs(evidence)
    return sorted(
        csv.ref for csv in planless if known.isdisjoint({("", csv.name), (csv.namespace, csv.name)})
    )


@indexed
def refused(evidence: Evidence) -> list[str]:
    """The namespaces that may have bundles, and where they may not be listed."""
    listing = evidence.cluster.listing
    denied = listing(kinds.BUNDLE).denied
    if set(evidence.policy.catalog_namespaces) <= denied or listing(kinds.CATALOG_SOURCE).denied:
        return sorted(denied)
    # A refusal for a namespace that does not exist hides nothing, and most clusters have one of the defaults.
    return sorted(denied & catalog_namespaces(evidence))


def warnings(evidence: Evidence) -> Iterable[str]:
    listing = evidence.cluster.listing(kinds.BUNDLE)
    if denied := refused(evidence):
        yield (
            f"there is no permission to list ConfigMaps in {series(denied, 5)}, so unpacked bundles there "
            "prove nothing, and what they may ship is kept; grant it, as the chart's catalogNamespaces does"
        )
    for bundle in (bundle for bundle in listing.items if bundle.damage):
        yield f"the unpacked bundle {bundle.ref.path} of package {bundle.package} {bundle.damage}"
