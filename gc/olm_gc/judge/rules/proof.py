"""When unpacked bundles prove that an uninstalled package, and no running operator, installed an object."""

from collections.abc import Sequence

from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import by_namespace, packages
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.ledger import Shipment
from olm_gc.model.objects import Obj
from olm_gc.model.text import series


def why_no_proof(obj: Obj, shipped: Sequence[Shipment], evidence: Evidence) -> str | None:
    """None if these bundles prove that one of their packages installed the object."""
    trusted = [shipment for shipment in shipped if shipment.trusted]
    if not trusted:
        return "that bundle is outside --catalog-namespaces"
    if not any(shipment.came_first for shipment in trusted):
        return "the object is older than that bundle"
    unaccounted = bundles.unaccounted_csvs(evidence)
    if not unaccounted:
        return None
    unknown = f"nothing says what {series(map(str, unaccounted), 2)} ships"
    if bundles.content_digest(obj) not in {shipment.digest for shipment in trusted}:
        return f"its content differs, and {unknown}"
    if denied := evidence.cluster.listing(kinds.BUNDLE).denied & bundles.catalog_namespaces(evidence):
        return f"the bundles in {series(sorted(denied), 2)} may not be read, and {unknown}"
    # Many operators ship the same leader-election Role, and an account has no content to tell it by.
    beside = any(csv.namespace == obj.namespace for csv in unaccounted)
    if beside and {shipment.package for shipment in trusted}.isdisjoint(
        by_namespace(evidence).get(obj.namespace, ())
    ):
        return f"there is no sign that it ran in namespace {obj.namespace}, and {unknown}"
    return None


def likeliest_first(obj: Obj, shipped: Sequence[Shipment], evidence: Evidence) -> list[Shipment]:
    """Some of the bundles that ship a name may have been unpacked and never installed."""
    if len(shipped) == 1:
        return list(shipped)
    digest, index = bundles.content_digest(obj), packages(evidence)
    return sorted(
        shipped,
        key=lambda shipment: (
            not shipment.came_first,
            shipment.digest != digest,
            shipment.package not in index.once_installed,
        ),
    )
