"""The ways in which an answer can go wrong. Each takes the proxy's exchange."""

import json
import random

import pytest

from tests.support.proxy import Exchange, status_of


def _gone(exchange):
    if exchange.call.verb == "watch":
        exchange.begin_stream()
        exchange.expire()
    else:
        exchange.status(410)


def _cut_short(exchange):
    if exchange.call.verb == "watch":
        exchange.begin_stream()
        exchange.chunk(b'{"type":"DELETED","object":{"metadata":{"na')
        exchange.chunk(b"")
        return
    if exchange.call.verb in ("get", "list"):
        with exchange.upstream() as response:
            body = response.read()
    else:
        body = json.dumps(status_of(200) | {"status": "Success"}).encode()
    exchange.answer(200, body[: len(body) // 2], length=len(body))
    exchange.close_connection = True


FAULTS = {
    "401": lambda exchange: exchange.status(401),
    "403": lambda exchange: exchange.status(403),
    "plain-404": lambda exchange: exchange.answer(404, b"404 page not found\n", "text/plain"),
    "410": _gone,
    "429": lambda exchange: exchange.status(429, Retry_After=1),
    "500": lambda exchange: exchange.status(500),
    "503": lambda exchange: exchange.status(503),
    "html-200": lambda exchange: exchange.answer(200, b"<html><body>Sign in</body></html>", "text/html"),
    "cut-short": _cut_short,
    "reset": Exchange.reset,
    "silence": Exchange.silence,
}


def once_carried_out(fault):
    """The server acts on the request, and only its answer goes wrong."""

    def act(exchange):
        with exchange.upstream() as response:
            response.read()
        fault(exchange)

    return act


def matrix(targets, seed, quick):
    """Every fault on each target for the soak, and a seeded `quick` of those pairs for every run."""
    dice = random.Random(seed)
    share = zip(dice.sample(list(targets), quick), dice.sample(list(FAULTS), quick), strict=True)
    return [
        *(pytest.param(targets[name], [fault], id=f"{name}-{fault}") for name, fault in share),
        *(
            pytest.param(target, list(FAULTS), id=name, marks=[pytest.mark.soak, pytest.mark.timeout(900)])
            for name, target in targets.items()
        ),
    ]
