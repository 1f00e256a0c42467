"""The routes that every server has: its probes and its metrics."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

from deadreckon.console.http.endpoint import Endpoint
from deadreckon.streams import watchdog

# Of the time that makes a stall. /readyz names the waits that have lasted so long.
_NOTABLE_SHARE = 0.1

STALLED = Gauge("deadreckon_stalled", "1 while the process has waited 30 s for something without progress.")
STALLED.set_function(lambda: bool(watchdog.stalls()))


@dataclass(frozen=True)
class Health:
    ready: Callable[[], bool]

    async def healthz(self, _: web.Request) -> web.Response:
        stall = watchdog.report()
        return web.Response(text=f"{stall}\n", status=503) if stall else web.Response(text="ok\n")

    async def readyz(self, _: web.Request) -> web.Response:
        if self.ready():
            return web.Response(text="ok\n")
        return web.Response(text="\n".join(["not ready", *watchdog.stalls(at_least=_NOTABLE_SHARE), ""]), status=503)

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


ENDPOINTS = [
    Endpoint("GET", path, Health, handler, summary, success=summary)
    for path, handler, summary in (
        ("/healthz", Health.healthz, "The process runs; 503, with the reason, if it has stalled."),
        ("/readyz", Health.readyz, "The process is ready; 503 if it is not."),
        ("/metrics", Health.metrics, "Prometheus metrics."),
    )
]
