"""Hanging up on a client that is idle or slow.

The clock runs whenever no handler does. In that time the client must read the last answer and send the whole head of
its next request, so trickling gains it nothing. A body has a deadline of its own, in `bodies.py`.
"""

import asyncio
import logging
import time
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
        # None while a handler runs. Requests only move this, because a timer for each would cost more.
        self._hang_up_at: float | None = None
        self._next_look: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._open_transport = cast(asyncio.Transport, transport)
        self.start_clock()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._open_transport = None
        if self._next_look:
            self._next_look.cancel()
        super().connection_lost(exc)

    def start_clock(self) -> None:
        self._hang_up_at = time.monotonic() + self._idle_seconds
        if self._next_look is None:
            self._hang_up_if_due()

    def stop_clock(self) -> None:
        self._hang_up_at = None

    def _hang_up_if_due(self) -> None:
        self._next_look = None
        if self._open_transport is None or self._hang_up_at is None:
            return
        if (left := self._hang_up_at - time.monotonic()) > 0:
            self._next_look = asyncio.get_running_loop().call_later(left, self._hang_up_if_due)
        else:
            self._open_transport.abort()


@web.middleware
async def stop_clock_while_handling(request: web.Request, handler: Handler) -> web.StreamResponse:
    connection = cast(TimedConnection, request.protocol)
    connection.stop_clock()
    try:
        return await handler(request)
    finally:
        connection.start_clock()
