"""The SDK over REST, in the JSON of Agones' grpc-gateway: protobuf's field names, every field, and int64 as strings."""

import asyncio
import contextlib
from functools import partial

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf import json_format
from grpclib import GRPCError, Status

from deadreckon.cluster.sdk.protocol import HEALTH, MESSAGE_CLASSES, REFUSED_CALLS, UNARY_CALLS, WATCH, Message, SdkCall
from deadreckon.cluster.sdk.service import SdkService
from deadreckon.schemas.base import Json

_HTTP_STATUS = {
    Status.INVALID_ARGUMENT: 400,
    Status.NOT_FOUND: 404,
    Status.RESOURCE_EXHAUSTED: 429,
    Status.UNIMPLEMENTED: 501,
    Status.UNAVAILABLE: 503,
}


def rest_application(service: SdkService) -> web.Application:
    app = web.Application(middlewares=[_errors_as_json])
    for call in (*UNARY_CALLS, *REFUSED_CALLS):
        app.router.add_route(call.http_method, call.http_path, partial(_unary, service, call))
    app.router.add_route(HEALTH.http_method, HEALTH.http_path, partial(_health, service))
    app.router.add_route(WATCH.http_method, WATCH.http_path, partial(_watch, service))
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except GRPCError as error:
        code, message = error.status, error.message
    except web.HTTPClientError as error:
        code = {404: Status.NOT_FOUND, 405: Status.UNIMPLEMENTED}.get(error.status, Status.INVALID_ARGUMENT)
        message = error.reason
    return _response({"code": code.value, "message": message, "details": []}, _HTTP_STATUS.get(code, 500))


def _response(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


def _as_json(message: Message) -> Json:
    fields = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    if "status" in fields:
        # As from an Agones without player tracking.
        fields["status"]["players"] = None
    return fields


async def _unary(service: SdkService, call: SdkCall, request: web.Request) -> web.Response:
    message = MESSAGE_CLASSES[call.request]()
    target = getattr(message, call.body_field) if call.body_field else message
    text = b"" if request.method == "GET" else (await request.read()).strip()
    try:
        body = orjson.loads(text or b"{}")
        if not isinstance(body, dict):
            raise ValueError("the body should be a JSON object")
        # Agones drops unknown fields here, and its clients for Unity and Unreal count on that.
        json_format.ParseDict(body, target, ignore_unknown_fields=True)
        if "name" in request.match_info:
            target.name = request.match_info["name"]
        if call.request == "UpdateList":
            stated = request.query.get("updateMask") or request.query.get("update_mask")
            in_body = [name for name in ("capacity", "values") if name in body]
            message.update_mask.paths.extend(stated.split(",") if stated else ["name", *in_body])
    except (ValueError, json_format.ParseError) as error:
        raise GRPCError(Status.INVALID_ARGUMENT, ascii(str(error)[:300])[1:-1]) from None
    return _response(_as_json(await service.call(call, message)))


async def _health(service: SdkService, request: web.Request) -> web.Response:
    """The body is a stream of `{}`, usually of one."""
    if not request.body_exists:
        raise GRPCError(Status.INVALID_ARGUMENT, "a health ping needs the body {}")
    async for _ in request.content.iter_any():
        service.ping()
    return _response({})


async def _watch(service: SdkService, request: web.Request) -> web.StreamResponse:
    async with service.watch() as versions:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await _watch_by_websocket(request, versions)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while True:
                await response.write(_result(await versions.get()) + b"\n")
        return response


async def _watch_by_websocket(request: web.Request, versions: asyncio.Queue[Message]) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(request)

    async def send() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_str(_result(await versions.get()).decode())

    sending = asyncio.create_task(send())
    try:
        # Reading answers pings, and notices the close.
        async for _ in socket:
            pass
    finally:
        sending.cancel()
    return socket


def _result(game_server: Message) -> bytes:
    return orjson.dumps({"result": _as_json(game_server)})
