"""/healthz, /readyz and /metrics for a role that has no HTTP API of its own. `serve` runs until it is cancelled."""

import asyncio
from collections.abc import Callable

from deadreckon.console.http.listening import parse_listen, serve_routes


class Probes:
    def __init__(self, listen: str | None) -> None:
        # The role replaces this once it has connected.
        self.ready: Callable[[], bool] = lambda: False
        self._listen = listen
        if listen:
            parse_listen(listen)

    async def serve(self) -> None:
        if self._listen:
            await serve_routes(self._listen, (), ready=lambda: self.ready())
        else:
            await asyncio.Event().wait()
