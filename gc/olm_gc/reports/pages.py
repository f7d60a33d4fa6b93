"""Filling a template with a report. Every value passes through the format's escape function."""

from collections.abc import Callable
from typing import Any

import jinja2
from markupsafe import Markup

from olm_gc.model.text import printable
from olm_gc.reports import summary
from olm_gc.reports.document import Fleet, clusters_of, decode


def fill(template: str, data: dict[str, Any], escape: Callable[[str], str]) -> str:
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
    report = decode(data)
    documents = clusters_of(report)
    return environment.get_template(template).render(
        summary=summary,
        fleet=report if isinstance(report, Fleet) else None,
        documents=documents,
        entries=[entry for document in documents for entry in document.entries],
    )
