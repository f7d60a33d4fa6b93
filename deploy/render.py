"""Write the files that derive from others: the chart's rights and copies, and the plain manifests."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from deploy import rights
from olm_gc.demo import programs

DEPLOY = Path(__file__).parent
CHART = DEPLOY / "helm/olm-gc"
DASHBOARDS = DEPLOY.parent / "dashboards"
MODES = ("report", "reap")
_HEADER = "# Rendered from deploy/helm/olm-gc by `make manifests`. Change the chart, not this file.\n"


def helm() -> Path:
    return programs.find({"helm": "kubernetes-helm"}) / "helm"


def _manifest(mode: str) -> str:
    command = [helm(), "template", "olm-gc", CHART, "--namespace=olm-gc", f"--set=mode={mode}"]
    rendered = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    # Helm's releases differ in their blank lines.
    lines = (line for line in rendered.splitlines(True) if line.strip() and not line.startswith("# Source:"))
    return _HEADER + (DEPLOY / "namespace.yaml").read_text() + "".join(lines)


def derived() -> Iterator[tuple[Path, str]]:
    """The manifests come last, since they are rendered from the chart's files as they then are on disk."""
    yield CHART / "files/rights.yaml", rights.render()
    # A chart can read only files inside itself.
    for name in ("alerts.yaml", "olm-gc.json"):
        yield CHART / "files" / name, (DASHBOARDS / name).read_text()
    for mode in MODES:
        yield DEPLOY / mode / "olm-gc.yaml", _manifest(mode)


if __name__ == "__main__":
    for path, text in derived():
        path.write_text(text)
