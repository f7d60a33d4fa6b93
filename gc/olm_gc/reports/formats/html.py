"""One self-contained page, with no scripts, that prints well."""

from typing import Any

from markupsafe import escape

from olm_gc.reports.pages import fill


def render(data: dict[str, Any]) -> str:
    return fill("report.html.j2", data, escape)
