"""Write the files that derive from others: the chart's rights, schema and copies, and the plain manifests."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from deploy import rights, schema
from olm_gc.demo import programs
from olm_gc.model.policy import CATALOG_NAMESPACES

DEPLOY = Path(__file__).parent
CHART = DEPLOY / "helm/olm-gc"
DASHBOARDS = DEPLOY.parent / "dashboards"
# Each variant, with the oldest Kubernetes that it is for. Reaping needs admission policies.
MODES = {"report": "1.25.0", "reap": "1.30.0"}
_HEADER = "# Rendered from deploy/helm/olm-gc by `make manifests`. Change the chart, not this file.\n"


def helm() -> Path:
    return programs.find({"helm": "kubernetes-helm"}) / "helm"


def _manifest(*options: str, kubernetes: str = MODES["report"]) -> str:
    command = [helm(), "template", "olm-gc", CHART, "--namespace=olm-gc", f"--kube-version={kubernetes}"]
    rendered = subprocess.run([*command, *options], stdout=subprocess.PIPE, text=True, check=True).stdout
    # Helm's releases differ in their blank lines.
    lines = (line for line in rendered.splitlines(True) if line.strip() and not line.startswith("# Source:"))
    return _HEADER + "".join(lines)


def derived() -> Iterator[tuple[Path, str]]:
    """The manifests come last, since they are rendered from the chart's files as they then are on disk."""
    yield CHART / "files/rights.yaml", rights.render()
    yield CHART / "values.schema.json", schema.render(yaml.safe_load((CHART / "values.yaml").read_text()))
    # A chart can read only files inside itself.
    for name in ("alerts.yaml", "olm-gc.json"):
        yield CHART / "files" / name, (DASHBOARDS / name).read_text()
    for mode in MODES:
        yield (
            DEPLOY / mode / "olm-gc.yaml",
            _manifest(f"--set=mode={mode}", "--set-json=catalogNamespaces=[]", kubernetes=MODES[mode]),
        )
    for namespace in CATALOG_NAMESPACES:
        only = (f"--set=catalogNamespaces={{{namespace}}}", "--show-only=templates/catalogs.yaml")
        yield DEPLOY / f"site/bundles-in-{namespace}.yaml", _manifest(*only)


if __name__ == "__main__":
    for path, text in derived():
        path.write_text(text)
