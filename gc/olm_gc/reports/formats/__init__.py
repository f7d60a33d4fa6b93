"""The values of `-o`. A renderer is imported only when it is used, since some take long to load."""

from importlib import import_module

# The module here whose `render(report) -> str` writes each format.
_RENDERERS = {
    "table": "table",
    "wide": "wide",
    "json": "json",
    "yaml": "yaml",
    "csv": "csv",
    "html": "html",
    "markdown": "markdown",
    "openreports": "openreports",
    "junit": "junit",
}
NAMES = tuple(_RENDERERS)
# These are for a person at a terminal, so they may be coloured.
TERMINAL = ("table", "wide")
# These write any data. The others take a report's `Document` or `Fleet`.
DATA = ("json", "yaml")


def render(name: str, report: object) -> str:
    return str(import_module(f"{__name__}.{_RENDERERS[name]}").render(report))
