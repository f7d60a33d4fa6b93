"""An event loop in which sleeping takes no real time."""

import asyncio
import functools
import selectors
from datetime import UTC, datetime

START = datetime(2027, 1, 1, tzinfo=UTC).timestamp()


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout
        return super().select(0)


def _loop():
    selector = _SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    return loop


def elapsed():
    return asyncio.get_running_loop().time()


def clock():
    """The wall clock that goes with the loop's."""
    return START + elapsed()


def virtual(test):
    """Runs an async test in virtual time."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=_loop) as runner:
            runner.run(test(*args, **kwargs))

    return run
