"""A real Prometheus on loopback, with the shipped rules as they are."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import platformdirs

from deploy.render import DASHBOARDS
from olm_gc.demo import programs
from olm_gc.demo.control_plane import free_port
from tests.support.cluster import wait_for
from tests.support.process import http_get


def promtool():
    """From PATH, or else unpacked once from the distribution's package, which needs no root.

    conda-forge's Prometheus does not include it.
    """
    cached = platformdirs.user_cache_path("olm-gc", ensure_exists=True) / "promtool"
    if found := shutil.which("promtool") or shutil.which(cached):
        return found
    assert shutil.which("apt-get"), "put promtool, which comes with Prometheus, on your PATH"
    with tempfile.TemporaryDirectory(dir=cached.parent) as name:
        folder = Path(name)
        (folder / "partial").mkdir()
        apt = ["apt-get", "-qq", f"-oDir::State::lists={folder}", f"-oDir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        # Older distributions have it in the package prometheus.
        if subprocess.run([*apt, "download", "promtool"], cwd=folder).returncode:
            subprocess.run([*apt, "download", "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
        return (folder / "usr/bin/promtool").replace(cached)


class Prometheus:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def _ask(self, path, **query):
        status, body = http_get(f"{self.url}/api/v1/{path}?{urlencode(query)}")
        assert status == 200, f"{query}: {body}"
        return json.loads(body)["data"]

    def values(self, expr):
        return [float(series["value"][1]) for series in self._ask("query", query=expr)["result"]]

    def rules(self):
        return [rule for group in self._ask("rules")["groups"] for rule in group["rules"]]

    def active(self):
        """By name, the alerts that are pending or firing."""
        return {rule["name"]: rule["alerts"] for rule in self.rules() if rule["alerts"]}

    def raised(self, name):
        return wait_for(lambda: self.active().get(name), message=self.active)

    def quiet(self):
        """No fault is raised. A deletion is only news."""
        wait_for(lambda: self.active().keys() <= {"OlmGcObjectsDeleted"}, message=self.active)


@contextmanager
def scraping(folder, *ports):
    targets = [{"targets": [f"127.0.0.1:{port}" for port in ports], "labels": {"namespace": "olm-gc"}}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": [str(DASHBOARDS / "alerts.yaml")],
        "scrape_configs": [{"job_name": "olm-gc", "static_configs": targets}],
    }
    (folder / "prometheus.json").write_text(json.dumps(config))
    port, log = free_port(), folder / "prometheus.log"
    command = [
        programs.find({"prometheus": "prometheus"}) / "prometheus",
        f"--config.file={folder / 'prometheus.json'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            server = Prometheus(port)
            wait_for(lambda: http_get(f"{server.url}/-/ready")[0] == 200, message=log.read_text)
            wait_for(lambda: server.values("up") == [1] * len(ports), message=log.read_text)
            wait_for(lambda: all(rule["health"] == "ok" for rule in server.rules()), message=server.rules)
            yield server
        finally:
            process.kill()
