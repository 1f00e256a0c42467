"""A matchmaker on loopback that speaks Maestro's forwarder protocol."""

import asyncio
import contextlib
from functools import partial

from grpclib.const import Cardinality, Handler
from grpclib.server import Server

from deadreckon.cluster.actuator.forwarder_protocol import FORWARDER_MESSAGES
from tests.support.programs import free_port

METHODS = {
    "SendRoomStatus": "RoomStatus",
    "SendRoomResync": "RoomStatus",
    "SendRoomEvent": "RoomEvent",
    "SendPlayerEvent": "PlayerEvent",
}


class Matchmaker:
    def __init__(self):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        # (method, message)
        self.calls = []
        self.code = 200
        self.answering = asyncio.Event()
        self.answering.set()

    def __mapping__(self):
        return {
            f"/eventforwarder.GRPCForwarder/{method}": Handler(
                partial(self._answer, method),
                Cardinality.UNARY_UNARY,
                FORWARDER_MESSAGES[message],
                FORWARDER_MESSAGES["Response"],
            )
            for method, message in METHODS.items()
        }

    async def _answer(self, method, stream):
        self.calls.append((method, await stream.recv_message()))
        await self.answering.wait()
        await stream.send_message(FORWARDER_MESSAGES["Response"](code=self.code))

    @contextlib.asynccontextmanager
    async def listening(self):
        server = Server([self])
        await server.start("127.0.0.1", self.port)
        try:
            yield self
        finally:
            server.close()
