"""The HTTP server itself: its socket, its guard, its errors and its probes. It knows nothing of Kafka."""

import asyncio
import contextlib
import ipaddress
import logging
import os
import re
import socket
from collections.abc import Callable, Iterable
from functools import partial

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from deadreckon.console.http import agones_allocation as agones, health
from deadreckon.console.http.access import Access
from deadreckon.console.http.bodies import MAX_BODY_BYTES, HttpError
from deadreckon.console.http.endpoint import bind
from deadreckon.console.http.idle import TimedConnection, stop_clock_while_handling
from deadreckon.console.http.tls import server_context
from deadreckon.console.settings import Settings, read_settings
from deadreckon.schemas.base import BadInput, quoted

log = logging.getLogger(__name__)
# aiohttp quotes a request that it cannot parse, and a room's address holds its credential.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

_LISTEN = re.compile(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):)?([0-9]{1,5})")


async def serve_routes(
    listen: str,
    routes: Iterable[web.AbstractRouteDef],
    *,
    ready: Callable[[], bool] = lambda: True,
    on_listening: Callable[[str], object] | None = None,
) -> None:
    """Serve until cancelled. A handler may raise an HttpError, or BadInput for a 400."""
    settings = read_settings()
    tls, idle_seconds = server_context(settings.http_cert_file, settings.http_key_file), settings.http_idle_seconds
    with _listen_on(listen) as listener:
        host, port = listener.getsockname()[:2]
        access = _access(settings, ipaddress.ip_address(host).is_loopback)
        app = web.Application(middlewares=[stop_clock_while_handling, _guard(access)], client_max_size=MAX_BODY_BYTES)
        app.add_routes([*bind(health.ENDPOINTS, health.Health(ready)), *routes])
        runner = web.AppRunner(app, shutdown_timeout=1)
        await runner.setup()
        assert runner.server
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(runner.cleanup)
            accepting = await asyncio.get_running_loop().create_server(
                partial(TimedConnection, runner.server, idle_seconds, log),
                sock=listener,
                backlog=2048,
                ssl=tls,
                ssl_handshake_timeout=idle_seconds if tls else None,
            )
            stack.callback(accepting.close)
            url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
            log.info("serving HTTP at %s", url)
            if access.writes_are_off:
                where = "" if access.loopback else " beyond loopback"
                log.warning("writes over HTTP are off: set DEADRECKON_TOKEN to allow them%s", where)
            if on_listening:
                on_listening(url)
            await asyncio.Future()


def parse_listen(listen: str) -> tuple[str, int]:
    """With no host, it is loopback."""
    match = _LISTEN.fullmatch(listen.strip())
    if not match or int(match[3]) > 65535:
        raise BadInput("--listen", f"{quoted(listen)} is not HOST:PORT")
    host = match[1] or match[2]
    return "127.0.0.1" if host in (None, "", "localhost") else host, int(match[3])


def _listen_on(listen: str) -> socket.socket:
    host, port = parse_listen(listen)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise BadInput("--listen", f"cannot listen on {host}:{port}: {cause}") from None


def _access(settings: Settings, loopback: bool) -> Access:
    read_token = settings.secret("read_token")
    # An empty file must not leave reads open, and a browser can send nothing else in a header.
    if (settings.read_token or settings.read_token_file) and not re.fullmatch(r"[!-~]+", read_token or ""):
        raise BadInput("DEADRECKON_READ_TOKEN", "should be printable ASCII without spaces, and not empty")
    hosts = frozenset(filter(None, (host.strip().lower() for host in settings.allowed_hosts.split(","))))
    return Access(loopback, settings.secret("token"), settings.secret_for_rooms(), hosts, read_token)


def _guard(access: Access) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.check(request)
            response = await handler(request)
        except HttpError as refusal:
            route = request.match_info.route.resource
            is_agones = route is not None and route.canonical.endswith(agones.AGONES_ALLOCATE)
            response = agones.failure(refusal.status, str(refusal)) if is_agones else refusal.response()
        except BadInput as error:
            response = HttpError(400, str(error)).response()
        except web.HTTPClientError as error:
            response = HttpError(error.status, error.reason).response()
            if "Allow" in error.headers:
                response.headers["Allow"] = error.headers["Allow"]
        if not response.prepared:
            response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    return guard
