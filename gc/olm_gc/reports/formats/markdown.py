"""GitHub-flavoured Markdown, for a ticket or a pull request."""

import html
import re

from olm_gc.reports import pages
from olm_gc.reports.schema import Document, Fleet

# Markup, a table's cell border, and what would turn plain text into a link.
_ACTIVE = re.compile(r"[\\`*_\[\]|~#$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def _escape(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", html.escape(text, quote=False))


def page(template: str, **values: object) -> str:
    return pages.fill(template, _escape, **values)


def render(report: Document | Fleet) -> str:
    return page("report.md.j2", **pages.of_report(report))
