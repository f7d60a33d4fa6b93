"""/metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

import anyio
import structlog
from aiohttp import web
from prometheus_client.exposition import choose_encoder

from olm_gc.model.errors import UserError
from olm_gc.model.settings import Settings, format_duration, parse_address
from olm_gc.model.text import printable
from olm_gc.worker.metrics import Metrics

log = structlog.get_logger()

# Whether the worker is ready, and what there is to say about it.
Readiness = Callable[[], tuple[bool, list[str]]]

_SLACK = 60
_in_pass = ContextVar("in_pass", default=False)


class Watchdog:
    """Tells a stuck worker from a slow server: a pass that waits on the server still sees requests end."""

    def __init__(self, settings: Settings) -> None:
        # Longer than the slowest request, and than the pause between two deletions.
        self._limit = round(_SLACK + 6 * settings.request_timeout + (1 / settings.qps if settings.qps else 0))
        self._beats: dict[str, float] = {}

    def beat(self, what: str = "the event loop") -> None:
        self._beats[what] = anyio.current_time()

    def request_ended(self) -> None:
        if _in_pass.get():
            self.beat("the pass")

    @contextmanager
    def watching_pass(self) -> Iterator[None]:
        token = _in_pass.set(True)
        self.beat("the pass")
        try:
            yield
        finally:
            _in_pass.reset(token)
            del self._beats["the pass"]

    def stuck(self) -> list[str]:
        late = (what for what, at in self._beats.copy().items() if anyio.current_time() - at > self._limit)
        return [f"{what} has made no progress for over {format_duration(self._limit)}" for what in late]


def _answer(good: bool, otherwise: str, notes: list[str]) -> web.Response:
    lines = ["ok" if good else otherwise, *map(printable, notes)]
    return web.Response(status=200 if good else 503, text="\n".join(lines) + "\n")


@asynccontextmanager
async def serving(
    address: str, metrics: Metrics, watchdog: Watchdog, readiness: Readiness
) -> AsyncIterator[None]:
    async def scrape(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(metrics.registry), headers={"Content-Type": content_type})

    async def alive(_: web.Request) -> web.Response:
        stuck = watchdog.stuck()
        return _answer(not stuck, "stuck", stuck)

    async def ready(_: web.Request) -> web.Response:
        is_ready, notes = readiness()
        return _answer(is_ready, "not ready", notes)

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        host, port = parse_address(address)
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise UserError(
                f"cannot listen on {address}: {error.strerror}; choose another --listen"
            ) from None
        log.info("listening", address=f"{host}:{runner.addresses[0][1]}")
        yield
    finally:
        with anyio.move_on_after(0.5, shield=True):
            await runner.cleanup()
