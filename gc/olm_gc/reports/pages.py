"""Filling a template. Every value passes through the format's escape function."""

from collections.abc import Callable
from typing import Any

import jinja2
from markupsafe import Markup

from olm_gc.model.text import counted, printable
from olm_gc.reports import sentences, summary, words
from olm_gc.reports.schema import Document, Fleet, clusters_of


def fill(template: str, escape: Callable[[str], str], **values: object) -> str:
    def finalize(value: object) -> Markup:
        return value if isinstance(value, Markup) else Markup(escape(printable(str(value))))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("olm_gc.reports"),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["printable"] = printable
    environment.globals |= {"summary": summary, "sentences": sentences, "words": words, "counted": counted}
    return environment.get_template(template).render(values)


def of_report(report: Document | Fleet) -> dict[str, Any]:
    """The values that a report's templates take."""
    documents = clusters_of(report)
    distinct = report.distinct if isinstance(report, Fleet) else documents
    return {
        "fleet": report if isinstance(report, Fleet) else None,
        "documents": documents,
        "distinct": distinct,
        "entries": [entry for document in distinct for entry in document.entries],
    }
