"""An `openreports.io/v1alpha1` ClusterReport, which Policy Reporter and its like show."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from textwrap import shorten
from typing import Any

from olm_gc.files.documents import to_yaml
from olm_gc.model.findings import Action, Level, Verdict
from olm_gc.model.text import printable
from olm_gc.reports import sentences, summary
from olm_gc.reports.schema import Document, Entry, Fleet, Operand, clusters_of

_SOURCE = "olm-gc"
_RESULTS = ("pass", "fail", "warn", "error", "skip")
_BY_VERDICT = {Verdict.ORPHAN: "fail", Verdict.BROKEN: "fail", Verdict.UNKNOWN: "error"}
# etcd refuses an object over 1.5 MiB, and kubectl apply one over 256 KiB unless it is --server-side.
_MOST_RESULTS = 1000
_LONGEST_MESSAGE = 600


def render(report: Document | Fleet) -> str:
    documents = clusters_of(report)
    # Each has its own name, so that a fleet's reports can be applied to one hub.
    names = [f"{_SOURCE}-{_suffix(document, n)}" for n, document in enumerate(documents, 1)]
    # Two contexts can lead to one cluster.
    named = dict(zip(names if isinstance(report, Fleet) else [_SOURCE], documents, strict=True))
    return to_yaml([_cluster_report(document, name) for name, document in named.items()])


def _suffix(document: Document, position: int) -> str:
    return (document.cluster and document.cluster.uid) or str(position)


def _cluster_report(document: Document, name: str) -> dict[str, Any]:
    entries = sorted(document.entries, key=summary.severity)
    results = [*_gaps(document), *map(_result, entries), *_of_uninstall(document)]
    counts = Counter(result["result"] for result in results)
    common: dict[str, Any] = {"source": _SOURCE, "category": "Operator leftovers", "scored": True}
    common["timestamp"] = {"seconds": int(document.moment.timestamp()), "nanos": 0}
    return {
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "ClusterReport",
        "metadata": {
            "name": name,
            "labels": {"app.kubernetes.io/managed-by": _SOURCE},
            "annotations": {"olm-gc/subject": printable(sentences.subject(document))},
        },
        "source": _SOURCE,
        "configuration": {"limits": {"maxResults": _MOST_RESULTS}},
        "summary": {result: counts[result] for result in _RESULTS},
        "results": [result | deepcopy(common) for result in results[:_MOST_RESULTS]],
    }


def _gaps(document: Document) -> Iterator[dict[str, Any]]:
    """Without these, a cluster that could not be read would look clean."""
    for problem in document.problems:
        yield {
            "policy": "readable",
            "rule": problem.resource,
            "result": "error",
            "message": printable(problem.message),
        }
    for kind in document.not_seen:
        yield {
            "policy": "readable",
            "rule": kind.resource,
            "result": "skip",
            "message": printable(f"Not seen: {kind.cause}."),
        }


def _resources(obj: Entry | Operand) -> list[dict[str, str]]:
    fields = {"apiVersion": obj.api_version, **obj.ref._asdict(), "uid": obj.uid}
    return [{key: value for key, value in fields.items() if value}]


def _result(entry: Entry) -> dict[str, Any]:
    result = "fail" if entry.risk is Level.HIGH else _BY_VERDICT.get(entry.verdict, "warn")
    message = " ".join(map(str, sentences.details(entry, full=False)))
    properties = {"package": entry.package, "attribution": entry.attribution}
    return {
        "policy": str(entry.verdict),
        "rule": str(entry.reason),
        "result": "pass" if entry.action is Action.DELETED or entry.verdict is Verdict.REMOVED else result,
        "severity": str(entry.risk),
        "message": shorten(printable(message), _LONGEST_MESSAGE),
        "resources": _resources(entry),
        "properties": {key: printable(value) for key, value in properties.items() if value},
    }


def _of_uninstall(document: Document) -> Iterator[dict[str, Any]]:
    yield from map(_result, document.removed or ())
    for operand in document.operands or ():
        message = shorten(printable(sentences.of_operand(operand, document)), _LONGEST_MESSAGE)
        yield {"policy": "operand", "result": "warn", "message": message, "resources": _resources(operand)}
