"""Hanging up on a client that is idle or slow.

The clock runs whenever no handler does. In that time the client must read the last answer and send the whole head of
its next request, so trickling gains it nothing. A body has a deadline of its own, in `bodies.py`.
"""

import asyncio
import logging
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler


class TimedConnection(web.RequestHandler):
    def __init__(self, server: web.Server, idle_seconds: float, logger: logging.Logger) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, access_log=None, logger=logger)  # type: ignore[arg-type]
        self._idle_seconds = idle_seconds
        # aiohttp forgets its own on closing, and closing waits for the client to read what is left.
        self._open_transport: asyncio.Transport | None = None
        self._hang_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._open_transport = cast(asyncio.Transport, transport)
        self.start_clock()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._open_transport = None
        self.stop_clock()
        super().connection_lost(exc)

    def start_clock(self) -> None:
        if self._open_transport:
            self._hang_up = asyncio.get_running_loop().call_later(self._idle_seconds, self._open_transport.abort)

    def stop_clock(self) -> None:
        if self._hang_up:
            self._hang_up.cancel()


@web.middleware
async def stop_clock_while_handling(request: web.Request, handler: Handler) -> web.StreamResponse:
    connection = cast(TimedConnection, request.protocol)
    connection.stop_clock()
    try:
        return await handler(request)
    finally:
        connection.start_clock()
