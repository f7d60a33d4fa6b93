"""Starts olm-gc by forking a process that has already imported it, which takes most of a command's time.

The result is a child of the test's process like any other, with its own streams, environment, folder, signals
and exit status. Run as a program, this file is the process that is forked.
"""

import atexit
import ctypes
import gc
import importlib
import itertools
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

_SET_CHILD_SUBREAPER = 36
# The interpreter or a library reads these only as it starts.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "SSL_", "LD_", "COVERAGE_")


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


@contextmanager
def _adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class _Template:
    def __init__(self, environment):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # -P keeps this folder, whose site.py is not Python's, off the path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self.close)

    def fork(self, request, streams):
        with _adopting_orphans():
            socket.send_fds(self._channel, [json.dumps(request).encode()], streams)
            answer = self._channel.recv(32)
        assert answer, "olm-gc cannot be imported; see the captured stderr"
        return int(answer)

    def close(self):
        self._channel.close()
        self._process.kill()
        self._process.wait()


class Forker:
    """Starts commands as `subprocess.Popen` does. Where a fork could differ from that, it calls that."""

    def __init__(self, environment):
        self._environment = environment
        self._lock = threading.Lock()
        # Each has its own hash seed, so output that depends on a set's order still differs between two runs.
        self._templates = itertools.cycle(_Template(environment) for _ in range(2))

    def start(self, args, env, cwd, **options):
        alike = (
            sys.platform == "linux"
            and options.keys() == {"stdin", "stdout", "stderr"}
            and None not in options.values()
            and _read_at_start(env) == _read_at_start(self._environment)
        )
        if not alike:
            return subprocess.Popen(args, env=env, cwd=cwd, **options)
        with self._lock:
            return _Forked(next(self._templates), args, env=env, cwd=cwd, **options)


class _Forked(subprocess.Popen):
    def __init__(self, template, args, **options):
        self._template = template
        self._request = {
            "args": args,
            "env": {name: os.fspath(value) for name, value in options["env"].items()},
            "cwd": os.fspath(options["cwd"]),
        }
        super().__init__(args, **options)

    def _execute_child(self, *arguments):
        pipes = arguments[10:16]
        stdin, _, _, stdout, _, stderr = pipes
        self.pid = self._template.fork(self._request, [stdin, stdout, stderr])
        self._child_created = True
        self._close_pipe_fds(*pipes)


def _serve(channel):
    """Returns only in a new process, with what that is to run."""
    while True:
        request, streams, *_ = socket.recv_fds(channel, 1 << 20, 3)
        if not request:
            os._exit(0)
        # The process in between ends at once, which leaves its child for the test's process to adopt.
        reader, writer = os.pipe()
        if not (between := os.fork()):
            if pid := os.fork():
                os.write(writer, b"%d" % pid)
                os._exit(0)
            os.close(reader)
            os.close(writer)
            return json.loads(request), streams
        for descriptor in (*streams, writer):
            os.close(descriptor)
        os.waitpid(between, 0)
        channel.send(os.read(reader, 32))
        os.close(reader)


def _become(request, streams):
    for number, (name, descriptor) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(descriptor, number)
        os.close(descriptor)
        # The old one remembers whether the template's stream was a terminal, and whether it could seek.
        old, by_line = getattr(sys, name), name == "stderr" or os.isatty(number)
        new = os.fdopen(number, old.mode, 1 if by_line else -1, old.encoding, old.errors, "\n", closefd=False)
        new.buffer.raw.name = old.name
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["args"]


def _run(main):
    """Exits as Python does, but without freeing every module, which would copy the pages that they share."""
    try:
        main()
    except SystemExit as ending:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ending.code)


if __name__ == "__main__":
    gc.disable()
    entry = importlib.import_module("olm_gc.cli.main")
    for command in ("default", *(name for name in entry.COMMANDS if name != "demo")):
        importlib.import_module(f"olm_gc.cli.{command}")
    importlib.import_module("anyio._backends._asyncio")
    # A collection would touch, and so copy, every page that the forks share.
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as requests:
        wanted = _serve(requests)
    _become(*wanted)
    _run(entry.main)
