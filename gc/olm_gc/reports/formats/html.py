"""One self-contained page, with no scripts, that prints well."""

from markupsafe import escape

from olm_gc.reports import pages
from olm_gc.reports.schema import Document, Fleet


def page(template: str, **values: object) -> str:
    return pages.fill(template, escape, **values)


def render(report: Document | Fleet) -> str:
    return page("report.html.j2", **pages.of_report(report))
