"""Finding the object that `explain` names, and reading what it and a review show."""

import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from olm_gc.judge import details
from olm_gc.judge.details import Details
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import InputError, UserError, nearest, suggest
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.request import Request
from olm_gc.model.text import series
from olm_gc.reports import lines
from olm_gc.sources import namespaces
from olm_gc.sources.base import Source, read_cluster, read_into
from olm_gc.sources.dump.source import DumpSource
from olm_gc.sources.live import LiveSource
from olm_gc.sources.optional import search_other_kinds


def _parse(target: str) -> tuple[str, str | None, str]:
    """The kind as it is spelt, the namespace and the name."""
    spelling, *path = target.split("/")
    if len(path) not in (1, 2) or not all([spelling, *path]):
        raise InputError(
            f"{target!r} names no object; write KIND/NAME or KIND/NAMESPACE/NAME, as in sa/ops/builder"
        )
    return spelling, path[0] if len(path) == 2 else None, path[-1]


def _find(cluster: Cluster, kind: kinds.AnyKind, namespace: str | None, name: str) -> Obj:
    listing = cluster.listing(kind)
    matches: list[Obj] = [
        obj for obj in listing.items if obj.name == name and namespace in (None, obj.namespace)
    ]
    if len(matches) > 1:
        places = series(sorted(obj.namespace for obj in matches), 5)
        raise InputError(f"there is a {kind.name} {name} in {places}; write {kind.name}/NAMESPACE/{name}")
    if matches:
        return matches[0]
    if listing.problem:
        raise UserError(listing.problem.message)
    if listing.denied:
        raise UserError(f"cannot list {kind.resource}: forbidden; grant list on them")
    path = f"{namespace}/{name}" if namespace else name
    near = nearest(path, (obj.ref.path for obj in listing.items))
    fix = f"did you mean {near}?" if near else "check its name."
    if kind.name in kinds.WAVE:
        pattern = shlex.quote(lines.pattern_for(Ref(kind.name, namespace or "", name)))
        fix += f" If olm-gc deleted it, olm-gc history {pattern} says when and why"
    raise UserError(f"there is no {kind.name} {path}; {fix.removesuffix('.')}")


def _with_plurals(among: Iterable[kinds.AnyKind], cluster: Cluster) -> Iterator[kinds.AnyKind]:
    scene = Scene(Evidence(cluster, Request()))
    return (replace(kind, plural=scene.plural(kind)) for kind in dict.fromkeys(among))


async def _find_metadata(
    source: Source, cluster: Cluster, kind: kinds.AnyKind, namespace: str | None, name: str
) -> Obj:
    """For a kind that only the search reads, which keeps few objects and never a Secret's data."""
    listing = cluster.listing(kinds.ALL_OTHER_KINDS)
    if isinstance(source, LiveSource):
        listing = await search_other_kinds(source.api, source.discovery, lambda obj: obj.name == name)
    own = replace(listing, items=[obj for obj in listing.items if kinds.of(obj) == kind])
    placed = any(obj.namespace for obj in own.items)
    return _find(Cluster({kind: own}), kind, namespace if placed else None, name)


async def read_for(
    source: Source, request: Request, target: str, namespace: str | None
) -> tuple[Cluster, Obj]:
    """The cluster, and the object. Its kind is one that the judge knows, or that a report can list."""
    spelling, inside, name = _parse(target)
    cluster = await read_cluster(source, request, every_workload=True)
    searched = cluster.items(kinds.ALL_OTHER_KINDS)
    others = (*map(kinds.of, searched), kinds.CONFIG_MAP, kinds.SECRET, kinds.LEASE)
    # A later one wins, so Kubernetes' own kinds keep their names.
    known = kinds.spellings((*_with_plurals(others, cluster), *cluster.listings, *kinds.JUDGED))
    if (kind := known.get(spelling.lower())) is None:
        names = sorted({other.name.lower() for other in known.values()})
        raise InputError(f"{spelling!r} is not a kind that olm-gc reads; {suggest(spelling.lower(), names)}")
    if kind not in (*cluster.listings, *kinds.JUDGED):
        return cluster, await _find_metadata(source, cluster, kind, inside or namespace, name)
    await read_into(cluster, source, [kind])
    # Only the objects tell whether a custom resource is namespaced.
    namespaced = kind.namespaced or any(obj.namespace for obj in cluster.items(kind))
    if inside and not namespaced and kind.name in kinds.BY_NAME:
        raise InputError(f"a {kind.name} has no namespace; write {spelling}/{name}")
    return cluster, _find(cluster, kind, (inside or namespace) if namespaced else None, name)


async def read_details(
    source: LiveSource | DumpSource,
    judged: Cluster,
    objects: Collection[Obj],
    namespace_names: Collection[str],
) -> dict[Ref, Details]:
    """Of these objects and namespaces. What it reads besides stays out of the cluster that was judged."""
    cluster = replace(judged, listings=dict(judged.listings))
    crds = [obj for obj in objects if obj.kind == kinds.CRD.name]
    await read_into(cluster, source, [*details.READS, *([kinds.CRD_SPEC] if crds else [])])
    evidence = Evidence(cluster, Request())
    await read_into(cluster, source, [kind for crd in crds if (kind := instance_kind(crd, evidence))])
    evidence = Evidence(cluster, Request())
    by_ref = {obj.ref: details.details(obj, evidence) for obj in objects}
    if not namespace_names:
        return by_ref
    if isinstance(source, DumpSource):
        refs, unread = source.contents(namespace_names), ["a dump may have left out other kinds"]
    else:
        refs, unread = await namespaces.contents(source.api, source.discovery, namespace_names)
    held = grouped((ref.namespace, ref) for ref in refs)
    return by_ref | {
        Ref(kinds.NAMESPACE.name, "", name): Details(contents=held.get(name, []), unread=unread)
        for name in namespace_names
    }
