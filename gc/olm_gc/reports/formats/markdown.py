"""GitHub-flavoured Markdown, for a ticket or a pull request."""

import html
import re
from typing import Any

from olm_gc.reports.pages import fill

# Markup, a table's cell border, and what would turn plain text into a link.
_ACTIVE = re.compile(r"[\\`*_\[\]|~#$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def render(data: dict[str, Any]) -> str:
    return fill("report.md.j2", data, lambda text: _ACTIVE.sub(r"\\\g<0>", html.escape(text, quote=False)))
