"""The sidecar put together: its two listeners, its link to the control plane, and how it ends."""

import asyncio
import contextlib
import logging
import os
import socket
import ssl
import time

import aiohttp
from aiohttp import web
from grpclib.server import Server

from deadreckon.cluster.sdk.environment import API_CA, SidecarEnvironment
from deadreckon.cluster.sdk.grpc_calls import GrpcCalls
from deadreckon.cluster.sdk.link import ControlPlaneLink
from deadreckon.cluster.sdk.rest_calls import rest_application
from deadreckon.cluster.sdk.room import LocalRoom
from deadreckon.cluster.sdk.service import SdkService
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.names import SDK_GRPC_PORT, SDK_HTTP_PORT

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 5
_POLL_SECONDS = 0.1


async def run_sidecar(environment: SidecarEnvironment, stop: asyncio.Event) -> None:
    """Once `stop` is set, it serves on for as long as the game server needs it."""
    room = LocalRoom(environment.setup)
    service = SdkService(environment, room)
    async with contextlib.AsyncExitStack() as stack:
        connector = aiohttp.TCPConnector(ssl=_trust(environment.api_ca))
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
        link = ControlPlaneLink(session, environment, room)
        await _listen(stack, environment, service)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in (link.follow(), link.keep_reporting(), service.health.run())]
            await stop.wait()
            await _finish(service, link)
            for task in tasks:
                task.cancel()


async def _listen(stack: contextlib.AsyncExitStack, environment: SidecarEnvironment, service: SdkService) -> None:
    grpc_socket = stack.enter_context(_loopback_socket(SDK_GRPC_PORT, environment.grpc_port))
    http_socket = stack.enter_context(_loopback_socket(SDK_HTTP_PORT, environment.http_port))
    grpc = Server([GrpcCalls(service)])
    await grpc.start(sock=grpc_socket)
    stack.callback(grpc.close)
    rest = web.AppRunner(rest_application(service), access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await rest.setup()
    stack.push_async_callback(rest.cleanup)
    await web.SockSite(rest, http_socket).start()
    log.info("serving Agones' SDK on 127.0.0.1: gRPC at %d, REST at %d", environment.grpc_port, environment.http_port)


async def _finish(service: SdkService, link: ControlPlaneLink) -> None:
    """The kubelet's KILL is the deadline of the first wait."""
    log.info("told to stop; serving on until the server has finished")
    told_at = time.monotonic()
    while service.is_needed(told_at):
        await asyncio.sleep(_POLL_SECONDS)
    flush_by = time.monotonic() + _FLUSH_SECONDS
    # Always once, so that the answer to a Shutdown gets out.
    await asyncio.sleep(_POLL_SECONDS)
    while not link.is_flushed and time.monotonic() < flush_by:
        await asyncio.sleep(_POLL_SECONDS)


def _loopback_socket(variable: str, port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(variable, f"cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno or 0)}") from None


def _trust(authority: str | None) -> ssl.SSLContext | bool:
    if not authority:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(cadata=authority)
    except (ssl.SSLError, TypeError):
        raise BadInput(API_CA, "is not a certificate in PEM") from None
    return context
