"""Which package a finalizer, label or taint belongs to, judging by its domain. This is never proof."""

from collections.abc import Iterator

from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages import bundles, resources
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.whose import made
from olm_gc.model import kinds
from olm_gc.model.findings import Attribution

# In place of a package: the platform, or something that OLM did not install.
_SOMEONE_ELSE = ""


def domain_of(key: str) -> str:
    """`acme.io` of `acme.io/guard`. A finalizer such as `finalizer.acme.io` is all domain."""
    return key.partition("/")[0]


def is_within(domain: str, parent: str) -> bool:
    return domain == parent or domain.endswith(f".{parent}")


def _served_groups(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for crd in evidence.complete_list(kinds.CRD):
        named = list(resources.packages_of(crd, evidence))
        if not named and (maker := made.made_by(crd, evidence)):
            named = [maker.package]
        if not named or manager_of(crd, evidence, Who.PLATFORM, Who.TOOL):
            named = [_SOMEONE_ELSE]
        yield from ((crd.group, package) for package in named)


@indexed
def _packages_by_group(evidence: Evidence) -> dict[str, list[str]]:
    """A bundle still names the groups whose CRDs have been deleted."""
    shipped = (
        (manifest.name.partition(".")[2], bundle.package)
        for bundle in evidence.partial_list(kinds.BUNDLE)
        if bundles.is_trusted(bundle, evidence)
        for manifest in bundle.manifests
        if manifest.kind == kinds.CRD.name
    )
    return grouped(shipped) | grouped(_served_groups(evidence))


def _claimants(domain: str, evidence: Evidence) -> set[str]:
    by_group, parts = _packages_by_group(evidence), domain.split(".")
    for start in range(len(parts) - 1):
        if named := by_group.get(".".join(parts[start:])):
            return set(named)
    # netobserv.io is netobserv-operator's, whose group is flows.netobserv.io. But example.com is anyone's.
    return {
        package if parts[0] in package else _SOMEONE_ELSE
        for group, named in by_group.items()
        if parts[1:] and is_within(group, domain)
        for package in named
    }


@indexed
def _answers(_: Evidence) -> dict[str, set[str]]:
    return {}


def claimants(key: str, evidence: Evidence) -> set[str]:
    """Everyone who has an API group in the key's domain."""
    domain, answers = domain_of(key), _answers(evidence)
    if domain not in answers:
        answers[domain] = _claimants(domain, evidence)
    return answers[domain]


def left_by(key: str, evidence: Evidence) -> Attribution | None:
    """Only where all who have that domain are uninstalled packages."""
    named = sorted(claimants(key, evidence))
    if not named or _SOMEONE_ELSE in named or not all(map(packages(evidence).is_uninstalled, named)):
        return None
    return Attribution(named[0], False, f"that package's CRDs have the domain of {key}", tuple(named[1:]))
