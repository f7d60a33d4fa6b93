"""olm-gc as a real process."""

import json
import os
import select
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from olm_gc.demo.control_plane import free_port
from tests.support.cluster import wait_for
from tests.support.forking import Forker

OLM_GC = str(Path(sys.executable).parent / "olm-gc")
_ROOT = Path(__file__).parents[2]
_INSTALLED_FROM = json.loads(distribution("olm-gc").read_text("direct_url.json") or "{}").get("url")
_LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(home, kubeconfig=None, **variables):
    """Nothing inherited can point it at a cluster other than the test's."""
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("OLM_GC_", "KUBERNETES_", "COLUMNS", "NO_COLOR"))
    }
    own = {"KUBECONFIG": str(kubeconfig or home / "no-kubeconfig"), "XDG_STATE_HOME": str(home / "state")}
    if _ROOT.as_uri() != _INSTALLED_FROM:
        # The virtual environment was made for another checkout.
        own["PYTHONPATH"] = str(_ROOT / "gc")
    return inherited | own | {"OLM_GC_GRACE": "0s", "TERM": "xterm"} | variables


@cache
def forker():
    return Forker(environment(Path(os.devnull)))


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def text(self):
        """Both streams, unwrapped."""
        return " ".join(f"{self.stdout} {self.stderr}".split())

    def refusal(self, status):
        """The one line with which it failed."""
        assert self.returncode == status, self.text
        assert self.stderr.startswith("olm-gc: ")
        assert self.stderr.count("\n") == 1, self.stderr
        return self.stderr


class Cli:
    """Runs commands with `--grace 0s` unless told otherwise.

    Clear `forks` where the point is how a process starts, what it imports or how much memory it takes.
    """

    def __init__(self, home, kubeconfig=None, forks=False):
        self.forks = forks
        self.home = home
        self.kubeconfig = kubeconfig
        self.backups = home / "state/olm-gc/backups"
        self.started = []

    def start(self, *args, kubeconfig=None, env=None, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        env = environment(self.home, kubeconfig or self.kubeconfig, **(env or {}))
        start = forker().start if self.forks else subprocess.Popen
        process = start([OLM_GC, *map(str, args)], env=env, cwd=self.home, **options)
        self.started.append(process)
        return process

    def finish(self, process, stdin=None):
        out, err = (stream.decode() for stream in process.communicate(stdin, timeout=180))
        assert "Traceback" not in err, err
        return Result(process.args, process.returncode, out, err)

    def __call__(self, *args, stdin=None, **options):
        piped = {} if stdin is None else {"stdin": subprocess.PIPE}
        return self.finish(self.start(*args, **options, **piped), stdin)

    def report(self, *args, **options):
        return self("sweep", "--dry-run", "-o", "json", *args, **options).json

    def sweep(self, *args, **options):
        return self("sweep", "--yes", "-o", "json", *args, **options)

    def on_terminal(self, *args, **options):
        return Terminal(self, args, options)

    def worker(self, *args, **options):
        return Worker(self, args, options)

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


class Terminal:
    def __init__(self, cli, args, options):
        self._master, slave = os.openpty()
        self.process = cli.start(*args, stdin=slave, stdout=slave, stderr=slave, **options)
        os.close(slave)
        self.screen, self._read_to = "", 0

    def _read(self):
        with suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and (data := os.read(self._master, 65536)):
                self.screen += data.decode(errors="replace")

    def expect(self, text):
        wait_for(lambda: self._read() or text in self.screen[self._read_to :], message=lambda: self.screen)
        self._read_to = self.screen.index(text, self._read_to) + len(text)

    def answer(self, question, reply):
        self.expect(question)
        os.write(self._master, f"{reply}\n".encode())

    def finish(self):
        wait_for(lambda: self._read() or self.process.poll() is not None, message=lambda: self.screen)
        self._read()
        os.close(self._master)
        assert "Traceback" not in self.screen, self.screen
        return self.process.returncode


def http_get(url):
    """The status and the body, or (0, "") where nothing listens."""
    try:
        with _LOOPBACK.open(url, timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Worker:
    def __init__(self, cli, args, options):
        self.port = free_port()
        self._log = cli.home / f"worker-{self.port}.log"
        usual = {"OLM_GC_LEASE_DURATION": "6s", "OLM_GC_UNSEEN_TOKEN_GRACE": "0s"}
        options["env"] = usual | options.get("env", {})
        with self._log.open("wb") as log:
            self.process = cli.start(
                "run", *args, f"--listen=127.0.0.1:{self.port}", stdout=log, stderr=log, **options
            )

    @property
    def log(self):
        return self._log.read_text()

    def events(self, event):
        lines = [json.loads(line) for line in self.log.splitlines(keepends=True) if line.endswith("}\n")]
        return [line for line in lines if line["event"] == event]

    def get(self, path):
        assert self.process.poll() is None, self.log
        return http_get(f"http://127.0.0.1:{self.port}{path}")

    def samples(self, prefix=""):
        text = "".join(line for line in self.get("/metrics")[1].splitlines(True) if line.startswith(prefix))
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of olm_gc_<name> over the series with these labels."""
        return sum(
            s.value
            for s in self.samples(f"olm_gc_{name}")
            if s.name == f"olm_gc_{name}" and labels.items() <= s.labels.items()
        )

    def until(self, condition, seconds=60):
        return wait_for(condition, seconds, lambda: f"{self.get('/readyz')}\n{self.log[-6000:]}")

    def passes(self, count=2):
        """Wait for more full passes, so give it a short --resync. The second has surely begun after now."""

        def done():
            return sum(event["full"] for event in self.events("pass done"))

        wanted = done() + count
        self.until(lambda: done() >= wanted)

    def ready(self):
        self.until(lambda: self.get("/readyz")[0] == 200)
        return self

    def leading(self):
        self.until(lambda: self.get("/readyz")[0] == 200 and self.metric("leader"))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(30)
        assert "Traceback" not in self.log, self.log
        return status
