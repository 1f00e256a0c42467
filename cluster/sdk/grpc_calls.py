"""The SDK over gRPC."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from grpclib.const import Cardinality, Handler
from grpclib.server import Stream

from deadreckon.cluster.sdk.protocol import HEALTH, MESSAGE_CLASSES, REFUSED_CALLS, UNARY_CALLS, WATCH, SdkCall
from deadreckon.cluster.sdk.service import SdkService


class GrpcCalls:
    def __init__(self, service: SdkService) -> None:
        self._service = service

    def __mapping__(self) -> dict[str, Handler]:
        handlers = {
            call.grpc_path: _handler(call, partial(self._unary, call), Cardinality.UNARY_UNARY)
            for call in (*UNARY_CALLS, *REFUSED_CALLS)
        }
        handlers[HEALTH.grpc_path] = _handler(HEALTH, self._health, Cardinality.STREAM_UNARY)
        handlers[WATCH.grpc_path] = _handler(WATCH, self._watch, Cardinality.UNARY_STREAM)
        return handlers

    async def _unary(self, call: SdkCall, stream: Stream[Any, Any]) -> None:
        request = await stream.recv_message() or MESSAGE_CLASSES[call.request]()
        await stream.send_message(await self._service.call(call, request))

    async def _health(self, stream: Stream[Any, Any]) -> None:
        async with self._service.health_stream():
            async for _ in stream:
                self._service.ping()
        await stream.send_message(MESSAGE_CLASSES[HEALTH.reply]())

    async def _watch(self, stream: Stream[Any, Any]) -> None:
        await stream.recv_message()
        async with self._service.watch() as versions:
            while True:
                await stream.send_message(await versions.get())


def _handler(call: SdkCall, answer: Callable[[Stream[Any, Any]], Awaitable[None]], kind: Cardinality) -> Handler:
    return Handler(answer, kind, MESSAGE_CLASSES[call.request], MESSAGE_CLASSES[call.reply])
