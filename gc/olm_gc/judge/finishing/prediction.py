"""What a purge deletes together with the steps that were asked for. Each decides what the other may take."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from olm_gc.judge import marks
from olm_gc.judge.finishing.steps import Steps, is_worth_naming, judge_steps, walk_from, with_what_follows
from olm_gc.judge.guards import dependents
from olm_gc.judge.impact.walk import Walk
from olm_gc.judge.inventory import remains
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.judge.removal import maker
from olm_gc.judge.scene import Scene, without
from olm_gc.judge.step_flags import Wishes, is_home
from olm_gc.judge.ties import identity
from olm_gc.judge.verdicts import judge
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.findings import STEPS, Advice, Effects, Finding, Objection, Reason, Verdict
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Approval
from olm_gc.model.request import Request
from olm_gc.model.text import sentence

_ANSWERED_BY_THE_CSV = (Reason.NO_OWNER, Reason.UNFOLLOWED_REFERENCE)


class Prediction(NamedTuple):
    entries: list[Finding]
    approvals: dict[str, Approval]
    steps: Steps
    # The cluster without the resources and operands that go.
    after: Cluster


def _remembering(approvals: Mapping[str, Approval], entries: Sequence[Finding]) -> dict[str, Approval]:
    """The steps delete the evidence for what the operator made, so each approval carries it."""
    made = {entry.obj.uid: entry.made for entry in entries if entry.made}
    return {
        uid: approval._replace(made=made.get(uid) if approval.package else None)
        for uid, approval in approvals.items()
        if approval.listed not in STEPS
    }


def _serving(walk: Walk, entries: Sequence[Finding]) -> Iterator[tuple[str, Approval]]:
    """What the operator likely made is proven to be its own if it can serve only objects that go."""
    likely = (
        entry for entry in entries if entry.made and not entry.made.proven and entry.reason not in STEPS
    )
    going = {one.package for one in walk}
    for package, own in grouped((entry.package, entry) for entry in likely).items():
        if package not in going:
            continue
        by_uid = {entry.obj.uid: entry for entry in own}
        search = maker.Search(maker.with_what_goes(maker.Maker(package, since=0), walk), walk, ())
        bindings = [one.obj.ref for one in walk if kinds.of(one.obj) in kinds.BINDINGS]
        with suppress(UncheckedError):
            for served in search.by_what_they_serve(bindings):
                if (entry := by_uid.get(served.obj.uid)) and entry.made:
                    evidence = f"{entry.made.evidence}, and {served.evidence}"
                    made = entry.made._replace(proven=True, evidence=evidence)
                    yield entry.obj.uid, Approval(listed=entry.reason, package=package, made=made)


def _of_the_csv(
    entries: Sequence[Finding], scene: Scene, packages: Collection[str]
) -> Iterator[tuple[str, Approval]]:
    """What names a package's deleted CSV as its owner, in a way that Kubernetes cannot follow."""
    for entry in (entry for entry in entries if entry.verdict is Verdict.SUSPECT and entry.obj.references):
        lost = all(
            marks.names_csv(owner) and owner.uid not in scene.objects for owner in entry.obj.references
        )
        if lost and entry.attribution and entry.attribution.proven and entry.package in packages:
            doubts = (one for one in entry.objections if one.reason in _ANSWERED_BY_THE_CSV)
            yield (
                entry.obj.uid,
                Approval(frozenset(one[:2] for one in doubts), package=entry.attribution.package),
            )


def _without(cluster: Cluster, gone: Collection[str]) -> Cluster:
    return replace(cluster, listings={kind: without(one, gone, ()) for kind, one in cluster.listings.items()})


def _to_unlabel(entries: Sequence[Finding], wishes: Wishes, evidence: Evidence) -> dict[str, list[Obj]]:
    """By the UID of an Operator object."""
    carriers = {}
    for operator in (entry.obj for entry in entries if entry.obj.uid in wishes.unlabel):
        with suppress(UncheckedError):
            staying = remains.other_carriers(operator, evidence)
            carriers[operator.uid] = [obj for obj in staying if obj.ref not in wishes.kept]
    return carriers


def _unlabelled(cluster: Cluster, entries: Sequence[Finding], carriers: Mapping[str, list[Obj]]) -> Cluster:
    labels = grouped(
        (identity(obj), dependents.label_of(entry.obj))
        for entry in entries
        for obj in carriers.get(entry.obj.uid, ())
    )

    def after(obj: Obj) -> Obj:
        if not (dropped := labels.get(identity(obj))):
            return obj
        rest = {key: value for key, value in obj.labels.items() if key not in dropped}
        return structs.replace(obj, metadata=structs.replace(obj.metadata, labels=rest))

    listings = {
        kind: replace(one, items=list(map(after, one.items))) for kind, one in cluster.listings.items()
    }
    return replace(cluster, listings=listings)


def _effects(steps: Steps) -> dict[str, Effects]:
    """By identity, for all that goes."""
    effects = {key: Effects(goes_with=going.root.obj.ref) for key, going in steps.walk.going.items()}
    for root, all_of_it in grouped((going.root, going) for going in steps.walk).items():
        finalizers = (name for going in all_of_it for name in steps.finalizers.get(identity(going.obj), ()))
        takes = sorted(going.obj.ref for going in all_of_it if going.parent and is_worth_naming(going.obj))
        effects[identity(root.obj)] = Effects(takes=takes, finalizers=sorted(set(finalizers)))
    return effects


def _concluded(
    entries: Sequence[Finding], judged: Sequence[Finding], steps: Steps, carriers: Mapping[str, list[Obj]]
) -> Iterator[Finding]:
    effects, by_key = _effects(steps), {finding.key: finding for finding in judged}
    for entry in entries:
        key, now = identity(entry.obj), by_key.get(entry.key)
        if going := effects.pop(key, None):
            yield replace(entry, deletable=True, objections=(), effects=going, note="")
        elif (objection := steps.skipped.get(key)) and entry.reason in STEPS:
            advice = Advice(sentence(f"kept because {objection.message}"))
            yield replace(
                entry, deletable=False, objections=[objection], note=objection.message, advice=advice
            )
        elif now and now.deletable and (carrying := carriers.get(entry.obj.uid)):
            yield replace(now, effects=Effects(unlabels=[obj.ref for obj in carrying]))
        else:
            # The risk is today's, not what is left of it once the steps are taken.
            yield replace(now, risk=entry.risk) if now else replace(entry, deletable=False)


def predict(
    scene: Scene,
    cluster: Cluster,
    request: Request,
    entries: Sequence[Finding],
    approvals: Mapping[str, Approval],
    wishes: Wishes,
) -> Prediction:
    """`entries` were judged from `cluster`. `scene` is the same cluster, with every object of every kind."""
    asked, skipped, gaps = dict(wishes.asked), dict[str, Objection](), set[Problem]()
    kept = {entry.obj.uid for entry in entries if entry.obj.ref in wishes.kept}
    while True:
        # A namespace goes only once it is empty, so nothing is purged because its namespace goes.
        walk = walk_from(scene, (one.entry for one in asked.values() if not is_home(one.entry))).walk
        serving = _serving(walk, [entry for entry in entries if entry.package in wishes.operands_of])
        approved = dict(serving) | _remembering(approvals, entries)
        approved |= _of_the_csv(entries, scene, wishes.operands_of)
        approved = {uid: approval for uid, approval in approved.items() if uid not in kept}
        after = _without(cluster, walk.going.keys())
        carriers = _to_unlabel(entries, wishes, Evidence(after, request))
        judged = judge(_unlabelled(after, entries, carriers), request.narrowed(approved))
        purged = with_what_follows((finding for finding in judged if finding.deletable), scene)
        steps = judge_steps(scene, asked, entries, purged, wishes.kept)
        gaps |= steps.gaps
        if not (dropped := {key for key in steps.skipped if not is_home(asked[key].entry)}):
            break
        skipped |= {key: steps.skipped[key] for key in dropped}
        asked = {key: one for key, one in asked.items() if key not in dropped}
    steps.skipped, steps.gaps = skipped | steps.skipped, gaps
    for one in asked.values():
        approved[one.entry.obj.uid] = Approval(listed=one.entry.reason, package=one.entry.package or "")
    carriers = {uid: [obj for obj in own if obj not in steps.walk] for uid, own in carriers.items()}
    return Prediction(list(_concluded(entries, judged, steps, carriers)), approved, steps, after)
