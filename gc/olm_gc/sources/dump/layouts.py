"""What a file's path reveals in a support bundle, a Velero backup or a must-gather."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind

_BUNDLE = r"(^|/)cluster-resources/"
_BUNDLE_LIST = re.compile(rf"{_BUNDLE}(?P<resource>[^/.]+)(/(?P<namespace>[^/.]+))?(\.json)?$")
_BUNDLE_CUSTOM = re.compile(rf"{_BUNDLE}custom-resources/(?P<resource>[^/]+?)(/[^/]+)?\.(json|yaml)$")
_BUNDLE_ERRORS = re.compile(rf"{_BUNDLE}(custom-resources/)?(?P<resource>[^/]+)-errors\.json$")
_VELERO = re.compile(
    r"(^|/)resources/(?P<resource>[^/]+)/(v[^/]+/)?(cluster|namespaces/[^/]+)/[^/]+\.json$",
)
_MUST_GATHER = re.compile(r"(^|/)cluster-scoped-resources/")
_RANCHER = re.compile(r"(^|/)(cluster|namespaced/[^/]+)/([^/]+/)?v\d[^/]*/[^/]+\.yaml$")
# What Rancher's support bundle writes for an empty string, and for null.
RANCHER_EMPTY = "null"
_CUSTOM_RESOURCES = "custom-resources"
_ACCESS_REVIEWS = "auth-cani-list"
_REAL_KINDS = [kind for kind in kinds.BY_NAME.values() if not kind.view_of]
_SPELLINGS = kinds.spellings(_REAL_KINDS)
_SPELLINGS |= {f"{kind.short}s": kind for kind in _REAL_KINDS if kind.short}


def _kind_called(word: str) -> AnyKind | None:
    """Also as in `custom-resource-definitions` and `clusterRoleBindings`."""
    return _SPELLINGS.get(re.sub("[-_]", "", word.lower()))


def resource_at(path: str) -> str | None:
    """The resource, such as `pods` or `volumes.example.com`, that a bundle or a backup keeps here."""
    if _BUNDLE_ERRORS.search(path):
        return None
    if match := _BUNDLE_CUSTOM.search(path) or _VELERO.search(path):
        return match["resource"]
    match = _BUNDLE_LIST.search(path)
    kind = match and _kind_called(match["resource"])
    return kind.resource if kind else None


def type_at(path: str) -> dict[str, str]:
    """The kind and apiVersion of the objects here, which support bundles often leave out."""
    kind = _SPELLINGS.get(resource_at(path) or "")
    return {"kind": kind.name, "apiVersion": f"{kind.group}/v1".lstrip("/")} if kind else {}


def resource_named(path: str) -> str | None:
    """The known resource that a file or its folder is named after, as in `csv.yaml` or `roles/a.yaml`."""
    place = PurePosixPath(path)
    kind = _kind_called(place.name.partition(".")[0]) or _kind_called(place.parent.name)
    return kind.resource if kind else None


def twin_key(path: str) -> str | None:
    """What the JSON and the YAML copy of a bundle's custom resources have in common."""
    return path.rpartition(".")[0] if _BUNDLE_CUSTOM.search(path) else None


def is_ranchers(path: str) -> bool:
    return _RANCHER.search(path) is not None


def without_null_strings(value: Any) -> Any:
    """An object of Rancher's support bundle, as the API server gave it."""
    if isinstance(value, list):
        return ["" if item == RANCHER_EMPTY else without_null_strings(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: None
        if item == RANCHER_EMPTY and key not in ("name", "namespace")
        else without_null_strings(item)
        for key, item in value.items()
    }


def is_error_log(path: str) -> bool:
    return _BUNDLE_ERRORS.search(path) is not None


def failed_lists(path: str, errors: Any) -> Iterable[str]:
    """The resources that a support bundle's `*-errors.json` says it could not list."""
    match = _BUNDLE_ERRORS.search(path)
    if not (match and errors):
        return ()
    if match["resource"] != _CUSTOM_RESOURCES:
        kind = _kind_called(match["resource"])
        return [kind.resource] if kind else ()
    # A key is a CRD's name, maybe with a namespace. Any other key, such as `crdList`, means all of them.
    names = [key.partition("/")[0] for key in errors] if isinstance(errors, dict) else [""]
    if all(re.fullmatch(r"[-\w]+(\.[-\w]+)+", name) for name in names):
        return names
    return [kind.resource for kind in _REAL_KINDS if not kind.built_in]


class Collection:
    """Which namespaces a collector took, as far as its files tell. It can be told to take only some."""

    def __init__(self) -> None:
        self.is_collected = False
        self.is_backup = False
        self.is_must_gather = False
        self.chosen_by_name = False
        # The kinds of which it holds a typed List, which shows that they were collected even if it is empty.
        self.listed_kinds: set[str] = set()
        self._reviewed: set[str] = set()
        self._listed: set[str] = set()

    def note(self, path: str, parsed: list[Any]) -> None:
        lists = (document for document in parsed if isinstance(document, dict) and "items" in document)
        self.listed_kinds.update(str(document.get("kind")).removesuffix("List") for document in lists)
        bundled = _BUNDLE_LIST.search(path)
        self.is_backup |= _VELERO.search(path) is not None
        self.is_must_gather |= _MUST_GATHER.search(path) is not None
        self.is_collected |= bool(bundled or self.is_backup or self.is_must_gather)
        if not bundled:
            return
        if bundled["namespace"]:
            reviewed = bundled["resource"] == _ACCESS_REVIEWS
            (self._reviewed if reviewed else self._listed).add(bundled["namespace"])
        elif bundled["resource"] == kinds.NAMESPACE.plural:
            # Listing all namespaces gives a List. Naming some gives an array, or one Namespace.
            self.chosen_by_name |= not any(isinstance(entry, dict) and "items" in entry for entry in parsed)

    @property
    def skipped(self) -> set[str]:
        """A support bundle reviews its access to every namespace, and skips those where it has too little."""
        return self._reviewed - self._listed
