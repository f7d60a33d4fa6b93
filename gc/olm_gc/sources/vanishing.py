"""CRDs that someone else deletes while the cluster is being read."""

from dataclasses import replace

from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Listing
from olm_gc.model.objects import CRD_FINALIZER, Obj


def doubtful_crds(cluster: Cluster) -> list[Obj]:
    """Those that were listed, but whose spec or resources then could not be."""
    unlisted = {
        kind.resource
        for kind, listing in cluster.listings.items()
        if kind.informational and (listing.problem or not listing.served)
    }
    specs = cluster.listing(kinds.CRD_SPEC)
    specified = {crd.name for crd in specs.items} if specs.scopes is None and specs.items else None
    return [
        crd
        for crd in cluster.items(kinds.CRD)
        if crd.name in unlisted or (specified is not None and crd.name not in specified)
    ]


def _is_empty(listing: Listing[Obj]) -> bool:
    whole = listing.served and listing.scopes is None and not (listing.problem or listing.denied)
    return whole and not listing.items


def _is_about_to_go(crd: Obj) -> bool:
    """Whether only the API server's own clean-up keeps it."""
    return crd.terminating and set(crd.metadata.finalizers or ()) <= {CRD_FINALIZER}


def about_to_go(cluster: Cluster) -> set[str]:
    """The names of the CRDs that are empty, and will be gone in a moment."""
    empty = {kind.resource for kind, listing in cluster.listings.items() if _is_empty(listing)}
    return {crd.name for crd in cluster.items(kinds.CRD) if _is_about_to_go(crd) and crd.name in empty}


def forget_crds(cluster: Cluster, gone: set[str]) -> None:
    for kind, listing in cluster.listings.items():
        if kind in (kinds.CRD, kinds.CRD_SPEC):
            cluster.listings[kind] = replace(
                listing, items=[crd for crd in listing.items if crd.name not in gone]
            )
        elif kind.informational and kind.resource in gone:
            cluster.listings[kind] = Listing(served=False)
