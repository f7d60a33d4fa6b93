"""/metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
import structlog
from aiohttp import web
from prometheus_client.exposition import choose_encoder

from olm_gc.model.errors import UserError
from olm_gc.model.settings import parse_address
from olm_gc.model.text import printable
from olm_gc.worker.metrics import Metrics

log = structlog.get_logger()

# Whether the worker is ready, and what there is to say about it.
Readiness = Callable[[], tuple[bool, list[str]]]


@asynccontextmanager
async def serving(address: str, metrics: Metrics, readiness: Readiness) -> AsyncIterator[None]:
    async def scrape(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(metrics.registry), headers={"Content-Type": content_type})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        is_ready, notes = readiness()
        lines = ["ok" if is_ready else "not ready", *map(printable, notes)]
        return web.Response(status=200 if is_ready else 503, text="\n".join(lines) + "\n")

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
