"""Write the files that derive from others: the plain manifests, and the chart's copies."""

import subprocess
from pathlib import Path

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


def derived() -> dict[Path, str]:
    # A chart can read only files inside itself.
    copies = {CHART / "files" / name: DASHBOARDS / name for name in ("alerts.yaml", "olm-gc.json")}
    return {
        **{copy: source.read_text() for copy, source in copies.items()},
        **{DEPLOY / mode / "olm-gc.yaml": _manifest(mode) for mode in MODES},
    }


if __name__ == "__main__":
    for path, text in derived().items():
        path.write_text(text)
