"""/healthz and /readyz for a role that has no HTTP API of its own. `serve` runs until it is cancelled."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from deadreckon.schemas.base import BadInput, quoted


class Probes:
    def __init__(self, listen: str | None) -> None:
        self.ready: Callable[[], bool] = lambda: False
        self._listen = listen
        host, _, self._port = (listen or "").rpartition(":")
        self._host = host.strip("[]") or "127.0.0.1"
        if listen and not (self._port.isascii() and self._port.isdigit() and int(self._port) < 2**16):
            raise BadInput("--listen", f"{quoted(listen)} is not HOST:PORT")

    async def serve(self) -> None:
        app = web.Application()
        app.add_routes([web.get("/healthz", self._health), web.get("/readyz", self._readiness)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            if self._listen:
                await self._start(runner)
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    async def _start(self, runner: web.AppRunner) -> None:
        try:
            await web.TCPSite(runner, self._host, int(self._port)).start()
        except OSError as error:
            raise BadInput("--listen", f"cannot listen on {self._listen}: {error.strerror}") from None

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readiness(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n") if self.ready() else web.Response(status=503, text="not ready\n")
