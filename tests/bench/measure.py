"""Timing a command, and the table of results."""

import os
import statistics
import subprocess
import sys
from typing import NamedTuple

# A process inherits its parent's peak memory, so a small one stands between the benchmark and the command.
_TIMER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
cpu = usage.ru_utime + usage.ru_stime
os.write(int(sys.argv[1]), f"{time.perf_counter() - began} {usage.ru_maxrss / 1024} {cpu}".encode())
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    # The peak of the largest process.
    mebibytes: float
    cpu_seconds: float
    output: str = ""

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:.0f} MiB"


def run(command, env):
    read, write = os.pipe()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _TIMER, str(write), *map(str, command)],
        env=env,
        pass_fds=[write],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    os.close(write)
    with os.fdopen(read) as figures:
        assert done.returncode == 0, done.stderr[-2000:]
        return Run(*map(float, figures.read().split()), done.stdout)


def median(runs):
    times, mebibytes, cpu_seconds, _ = zip(*runs, strict=True)
    return Run(statistics.median(times), max(mebibytes), statistics.median(cpu_seconds))


def seconds(runs):
    return [run.seconds for run in runs]


def spread(times):
    return f"{statistics.median(times):.3g} s ({min(times):.3g} to {max(times):.3g})"


class Results:
    def __init__(self):
        self.missed = []

    def show(self, work, value, most, unit, detail=""):
        verdict = "ok" if value <= most else "MISSED"
        print(
            f"{verdict:7}{work}: {value:.4g}{unit} (at most {most}{unit}){detail and f'; {detail}'}",
            flush=True,
        )
        if value > most:
            self.missed.append(work)

    def compare(self, work, ours, theirs, most):
        """The ratio of two medians, from the seconds of runs that were made in turns."""
        turns = sorted(mine / other for mine, other in zip(ours, theirs, strict=True))
        ratios = f"{len(turns)} turns gave {turns[0]:.2f}x to {turns[-1]:.2f}x"
        detail = f"{ratios}; {spread(ours)} against {spread(theirs)}"
        self.show(work, statistics.median(ours) / statistics.median(theirs), most, "x", detail)
