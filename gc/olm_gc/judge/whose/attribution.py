"""Which package an object belongs to: proven by a record, or likely from hints.

A hint is never enough to make an object an orphan.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from olm_gc.judge import marks
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import by_namespace, packages
from olm_gc.judge.reads.candidate import Candidate, remembered
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped, indexed
from olm_gc.judge.rules.proof import why_no_proof
from olm_gc.model import kinds
from olm_gc.model.findings import Attribution
from olm_gc.model.objects import Binding, Obj, Role
from olm_gc.model.text import series

_NAMING_LABELS = tuple(f"app.kubernetes.io/{key}" for key in ("name", "part-of", "created-by", "instance"))
_SUFFIXES = ("-operator", "-controller")
_COMMON_WORDS = ("", "operator", "controller", "manager", "controller-manager", "metrics", "system")
_SAME_INSTALL_SECONDS = 3
# A hint of at least this weight is enough to warn that the object may be a running operator's.
_STRONG = 2


class Hint(NamedTuple):
    package: str
    weight: int
    clause: str


@indexed
def _stems(evidence: Evidence) -> dict[str, list[str]]:
    """By the words that a package's objects tend to start with."""
    index = packages(evidence)
    names = [(package, package) for package in index.known]
    names += (
        (marks.package_in_name(csv.name), index.main(csv.name)) for csv in evidence.partial_list(kinds.CSV)
    )
    return grouped(
        sorted({(n.removesuffix(end), package) for n, package in names for end in ("", *_SUFFIXES)})
    )


@indexed
def _crd_packages(evidence: Evidence) -> list[tuple[str, str, datetime | None]]:
    """(package, API group, creation time) for each CRD that OLM labelled."""
    return [
        (package, crd.group, crd.metadata.creation_timestamp)
        for crd in evidence.partial_list(kinds.CRD)
        for package in marks.packages_in_labels(crd)
    ]


@indexed
def _by_group(evidence: Evidence) -> dict[str, list[str]]:
    return grouped({(group, package) for package, group, _ in _crd_packages(evidence)})


@indexed
def _by_second(evidence: Evidence) -> dict[int, list[str]]:
    return grouped({(int(at.timestamp()), package) for package, _, at in _crd_packages(evidence) if at})


def _prefixes(text: str) -> list[str]:
    """The text, and then ever fewer of its first words."""
    return [text, *(text[:at] for at in range(len(text) - 1, 0, -1) if text[at] in "-.:")]


def _named_like(text: str, evidence: Evidence) -> list[str]:
    """The packages with the longest name that the text starts with."""
    return next(filter(None, map(_stems(evidence).get, _prefixes(text))), [])


@indexed
def _loose_stems(evidence: Evidence) -> dict[str, list[str]]:
    """By a package's name without its vendor, and by the first words of the names that its bundles ship."""
    known = packages(evidence).known
    found = {(package.partition("-")[2], package) for package in known}
    for bundle in (bundle for bundle in evidence.partial_list(kinds.BUNDLE) if bundle.package in known):
        found.update(
            (prefix, bundle.package)
            for manifest in bundle.manifests
            for prefix in _prefixes(manifest.name)[1:]
        )
    return grouped(sorted((stem, package) for stem, package in found if stem.strip("-") not in _COMMON_WORDS))


def own_hints(obj: Obj, evidence: Evidence) -> Iterator[Hint]:
    yield from (
        Hint(package, 4, "its name starts with that package's name")
        for package in _named_like(obj.name, evidence)
    )
    similar = next(filter(None, map(_loose_stems(evidence).get, _prefixes(obj.name))), [])
    if len(similar) == 1 and not _named_like(obj.name, evidence):
        yield Hint(similar[0], _STRONG, "it is named like that package's other objects")
    for key in (*_NAMING_LABELS, "app.kubernetes.io/managed-by"):
        for package in _named_like(obj.labels.get(key) or "", evidence):
            yield Hint(package, 3, "its app.kubernetes.io labels name that package")
    role = obj if isinstance(obj, Role) else evidence.role(obj.role) if isinstance(obj, Binding) else None
    groups = {group for rule in role.rules for group in rule.api_groups or ()} if role else ()
    if len(named := {package for group in groups for package in _by_group(evidence).get(group, ())}) == 1:
        yield Hint(named.pop(), 3, "its rules name no other package's API groups")
    places = (
        {obj.namespace, *(account.namespace for account in obj.accounts)}
        if isinstance(obj, Binding)
        else {obj.namespace}
    )
    for namespace in sorted(places):
        if len(installed := by_namespace(evidence).get(namespace, [])) == 1:
            yield Hint(installed[0], 3, f"no other package was installed in namespace {namespace}")
    if (created := obj.metadata.creation_timestamp) and marks.is_managed(obj):
        seconds = (int(created.timestamp()) - lag for lag in range(-1, _SAME_INSTALL_SECONDS + 1))
        near = {package for second in seconds for package in _by_second(evidence).get(second, ())}
        weight = _STRONG if len(near) == 1 else 1
        yield from (
            Hint(package, weight, "it was created within seconds of that package's CRDs") for package in near
        )


@remembered
def hints(candidate: Candidate) -> list[Hint]:
    obj, evidence = candidate.obj, candidate.evidence
    found = set(own_hints(obj, evidence))
    shipped = bundles.shipments(obj, evidence) if bundles.could_prove(obj) else []
    if shipped and (why := why_no_proof(obj, shipped, evidence)):
        known = {shipment.package for shipment in shipped} & packages(evidence).known
        found.update(Hint(package, 1, f"its bundle ships that name, though {why}") for package in known)
    return sorted(found, key=lambda hint: (-hint.weight, hint))


def _weights(candidate: Candidate) -> Counter[str]:
    weights = Counter[str]()
    for hint in hints(candidate):
        weights[hint.package] += hint.weight
    return weights


def likely_packages(candidate: Candidate) -> list[str]:
    """The packages that the hints point to most, and any other that one strong hint points to."""
    weights = _weights(candidate)
    best = max(weights.values(), default=0)
    return sorted(p for p, weight in weights.items() if weight == best or weight >= _STRONG)


def _from_records(candidate: Candidate) -> dict[str, str]:
    """By package, the evidence in words. Those that the object itself names come first."""
    obj, index = candidate.obj, packages(candidate.evidence)
    found = dict.fromkeys(sorted(marks.packages_in_labels(obj)), "OLM labelled it with that package")
    if candidate.kind == kinds.OPERATOR:
        found[marks.split_operator_name(obj.name)[0]] = "OLM named it after that package"
    for installation in candidate.evidence.cluster.ledger.entry(obj).installations:
        found.setdefault(
            installation.package,
            f"the ledger has it as the installer of ClusterExtension {installation.extension}",
        )
    for claim in candidate.claims:
        if claim.package:
            found.setdefault(claim.package, f"the unpacked bundle of {claim.owner.name} ships it")
        elif claim.owner in candidate.installs:
            for record in sorted(
                index.records(claim.owner.name),
                key=lambda record: record.package != index.main(claim.owner.name),
            ):
                found.setdefault(record.package, f"{record.source} ties {claim.owner.name} to that package")
    return found


@remembered
def attribute(candidate: Candidate) -> Attribution | None:
    if candidate.made:
        return candidate.made
    with suppress(UncheckedError):
        if proven := _from_records(candidate):
            # Of several packages, prefer an uninstalled one, since that is why the object is listed.
            first, *others = sorted(
                proven, key=lambda package: bool(packages(candidate.evidence).installs(package))
            )
            return Attribution(first, True, proven[first], tuple(others))
        for owner in candidate.installs:
            guess = marks.package_in_name(owner.name)
            # As the CSV etcdoperator.v0.9.4 is of the package etcd.
            shorter = list(packages(candidate.evidence).once_installed & {guess.removesuffix("operator")})
            known = _stems(candidate.evidence).get(guess, shorter)
            package = known[0] if len(known) == 1 else guess
            return Attribution(package, False, f"its owner {owner.name} is named like that package")
        # Hints choose among packages. They do not show that any package made an object.
        if not (candidate.claims or marks.is_managed(candidate.obj) or candidate.doubts):
            return None
        (best, weight), (_, next_weight) = [*_weights(candidate).most_common(2), ("", 0), ("", 0)][:2]
        # An object whose owner is gone does not belong to a running operator just because it was created near
        # it.
        if weight > next_weight and not (
            candidate.claims
            and packages(candidate.evidence).installs(best)
            and best not in _named_like(candidate.obj.name, candidate.evidence)
        ):
            return Attribution(
                best, False, series(hint.clause for hint in hints(candidate) if hint.package == best)
            )
    return None
