"""KubeApi over HTTPS. Bodies stay raw JSON.

One background task renews credentials each minute, and sooner before an expiry or after a 401. Leaving `connect` stops
it and closes the pool. Nothing is retried here, because only the caller knows whether a late request is still safe; an
outage is named once, however many requests meet it. A reply with Retry-After is held back for that long, so that no
caller can try again too soon.

Every call has a deadline. A connection that goes silent seldom does so alone, as when a load balancer fails over, so
after a missed deadline no connection that was open is used again.
"""

import asyncio
import contextlib
import http.client
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import orjson
from yarl import URL

from deadreckon.cluster import metrics
from deadreckon.cluster.client.api import JSON, Body, ConnectionLost, Reply
from deadreckon.cluster.client.credentials import Credentials, ServerAccess
from deadreckon.cluster.client.posting import Poster, RawReply
from deadreckon.cluster.client.proxies import SOCKS_SCHEMES
from deadreckon.schemas.base import BadInput, Json
from deadreckon.streams import watchdog

log = logging.getLogger(__name__)

# Enough for every watch and all that an actuator has in flight, which share a pool under `up`.
_CONNECTIONS = 192
_CHECK_SECONDS = 5
_RENEW_SECONDS = 60
_LEAST_RENEW_SECONDS = 2
# Longer than any request or watch, so that a renewed certificate cuts none short.
_OLD_POOL_SECONDS = 150
# A launcher that waits this long still renews its Lease in time.
_LONGEST_RETRY_AFTER = 20
# A TLS handshake gets what client-go gives it: with less, a busy server never finishes any. `connect` includes a proxy.
_timeout = partial(aiohttp.ClientTimeout, connect=15, sock_connect=10)
# An admission webhook may take 30 s, and the API server gives up after 60 s.
_TIMEOUT = _timeout(total=65, sock_read=35)
_CHECK_TIMEOUT = _timeout(total=65, sock_read=10)
# How long after the server should have ended a watch we give up on it.
_WATCH_GRACE_SECONDS = 5
_LONGEST_WATCH_EVENT = 64 * 2**20
_READ_BUFFER = 2**21
_SOCKS_PORT = 1080
_LOST = (aiohttp.ClientError, OSError, TimeoutError)


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: Path | str | None = None, context: str | None = None, *, quiet: bool = False
) -> AsyncIterator["Client"]:
    """Without a file: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config. Raises BadInput."""
    credentials = Credentials(kubeconfig, context)
    access = await credentials.load()
    client = Client(credentials, access)
    if not quiet:
        through = f" through the proxy {access.proxy.with_user(None)}" if access.proxy else ""
        log.info("using the API server at %s%s, with %s", client.address, through, credentials.description)
        for warning in credentials.warnings():
            log.warning("%s", warning)
    renewing = asyncio.create_task(client.keep_credentials_fresh())
    try:
        yield client
    finally:
        renewing.cancel()
        await asyncio.gather(renewing, return_exceptions=True)
        await client.close()


def retry_after(status: int, header: str) -> int:
    """The seconds to wait. As in client-go, only a number counts, and only with a 429 or a 5xx."""
    if (status == 429 or status >= 500) and header.isascii() and header.isdigit():
        return int(min(float(header), _LONGEST_RETRY_AFTER))
    return 0


async def _read(response: aiohttp.ClientResponse) -> RawReply:
    return RawReply(response.status, await response.read(), response.headers.get("Retry-After", ""))


class Client:
    def __init__(self, credentials: Credentials, access: ServerAccess) -> None:
        self._credentials = credentials
        self._refused = asyncio.Event()
        self.reachable = True
        self.address = str(access.server).rstrip("/")
        self.namespace = credentials.namespace
        # Each with the loop's time at which to close it.
        self._old_pools: dict[aiohttp.ClientSession, float] = {}
        self._proxy_errors: tuple[type[Exception], ...] = ()
        self._open_pool(access)

    def _open_pool(self, access: ServerAccess) -> None:
        try:
            settings: dict[str, Any] = {"limit": _CONNECTIONS, "ssl": access.tls.context()}
        except BadInput as error:
            raise BadInput(self._credentials.source, error.problem) from None
        proxy = access.proxy
        if proxy and proxy.scheme in SOCKS_SCHEMES:
            # Here, because few need it and every start would pay for it.
            from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

            self._proxy_errors = (ProxyError, ProxyConnectionError, ProxyTimeoutError, EOFError)
            settings |= {"username": proxy.user, "password": proxy.password}
            connector: aiohttp.TCPConnector = ProxyConnector(
                proxy.host or "", proxy.port or _SOCKS_PORT, rdns=True, **settings
            )
            proxy = None
        else:
            connector = aiohttp.TCPConnector(**settings)
        cookies = aiohttp.DummyCookieJar()
        self._session = aiohttp.ClientSession(connector=connector, cookie_jar=cookies, read_bufsize=_READ_BUFFER)
        self._options: dict[str, Any] = {"proxy": proxy, "allow_redirects": False}
        self._connector = connector
        self._use(access)

    def _use(self, access: ServerAccess) -> None:
        self._access = access
        # The user agent's first word becomes the field manager of what we write.
        self._headers = [("User-Agent", "deadreckon"), ("Accept", JSON), *access.headers]
        self._poster = Poster(self._connector, URL(self.address, encoded=True), self._headers, _TIMEOUT)

    async def close(self) -> None:
        for session in (self._session, *self._old_pools):
            await session.close()

    async def keep_credentials_fresh(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(_RENEW_SECONDS, self._credentials.seconds_left)):
                    await self._refused.wait()
            try:
                await self._renew()
            except BadInput as error:
                log.warning("cannot renew the Kubernetes credentials: %s", error)
            self._refused.clear()
            await asyncio.sleep(_LEAST_RENEW_SECONDS)

    async def _renew(self) -> None:
        access = await self._credentials.load(refused=self._refused.is_set())
        now = asyncio.get_running_loop().time()
        if (access.tls, access.proxy) != (self._access.tls, self._access.proxy):
            self._replace_pool(access, "credentials")
        self._use(access)
        for session in [each for each, until in self._old_pools.items() if until <= now]:
            await session.close()
            del self._old_pools[session]

    def _replace_pool(self, access: ServerAccess, cause: str) -> None:
        outdated = self._session
        self._open_pool(access)
        self._old_pools[outdated] = asyncio.get_running_loop().time() + _OLD_POOL_SECONDS
        metrics.API_POOLS_RENEWED.labels(cause).inc()

    def problem(self) -> str:
        return "" if self.reachable else f"the API server at {self.address} does not answer"

    async def keep_checking(self) -> None:
        """Keeps `reachable` true to life for a role that may have nothing to ask for a long time."""
        with watchdog.waiting(f"the API server at {self.address} does not answer") as wait:
            while True:
                with contextlib.suppress(ConnectionLost):
                    reply = await self.request("GET", "/version", timeout=_CHECK_TIMEOUT)
                    wait.progress(next_in=_CHECK_SECONDS)
                    if reply.status == 401:
                        log.warning("the API server at %s refuses our credentials: %s", self.address, reply.message)
                await asyncio.sleep(_CHECK_SECONDS)

    async def request(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        timeout: aiohttp.ClientTimeout | None = None,
    ) -> Reply:
        session, content = self._session, None if body is None else orjson.dumps(body)
        try:
            with watchdog.waiting(lambda: f"the API server has not answered {method} {path}"):
                if method == "POST" and content is not None and not (timeout or params or self._options["proxy"]):
                    return await self._reply(await self._poster.post(path, content, content_type))
                async with session.request(
                    method,
                    URL(self.address + path, encoded=True),
                    params=params,
                    data=content,
                    headers=[*self._headers, ("Content-Type", content_type)],
                    timeout=timeout or _TIMEOUT,
                    **self._options,
                ) as response:
                    return await self._reply(await _read(response))
        except _LOST + self._proxy_errors as error:
            raise self._lost(error, session) from None

    async def watch(self, path: str, params: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        # A connection that dies silently is noticed once the server should have ended the watch.
        silence = int(params.get("timeoutSeconds", 3600)) + _WATCH_GRACE_SECONDS
        session = self._session
        try:
            async with session.get(
                URL(self.address + path, encoded=True),
                params={**params, "watch": "true"},
                headers=self._headers,
                timeout=_timeout(sock_read=silence),
                **self._options,
            ) as response:
                if response.status != 200:
                    refusal = await self._reply(await _read(response))
                    yield {"type": "ERROR", "object": {**refusal.body, "code": refusal.status}}
                    return
                self._reached(response.status)
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    if len(rest) > _LONGEST_WATCH_EVENT:
                        raise ConnectionLost(f"a watch event of {path} has no end")
                    for line in filter(None, lines):
                        yield orjson.loads(line)
        except orjson.JSONDecodeError:
            raise ConnectionLost(f"the watch of {path} is not JSON") from None
        except _LOST + self._proxy_errors as error:
            raise self._lost(error, session) from None

    async def _reply(self, response: RawReply) -> Reply:
        status, content = response.status, response.content
        self._reached(status)
        if status == 401:
            self._refused.set()
        if seconds := retry_after(status, response.retry_after):
            await asyncio.sleep(seconds)
        try:
            body = orjson.loads(content)
        except orjson.JSONDecodeError:
            body = None
        if isinstance(body, dict):
            return Reply(status, body)
        # A proxy's page. Even with a 200 it says nothing about what the API server did.
        return Reply(502 if status < 300 else status, {"message": content[:200].decode(errors="replace")})

    def _reached(self, status: int) -> None:
        metrics.API_REQUESTS.labels(status).inc()
        if not self.reachable:
            self.reachable = True
            log.info("the API server at %s answers again", self.address)

    def _lost(self, error: Exception, session: aiohttp.ClientSession) -> ConnectionLost:
        metrics.API_REQUESTS.labels("none").inc()
        if isinstance(error, aiohttp.SocketTimeoutError) and session is self._session:
            self._replace_pool(self._access, "silence")
        # Some of aiohttp's errors print the request's headers, so only the kind and the system's words are used.
        root = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
        cause = getattr(root, "verify_message", None) or getattr(root, "strerror", None) or type(root).__name__
        if isinstance(error, self._proxy_errors):
            cause = f"the proxy: {error}"
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            cause = f"the proxy answers {error.status} {http.client.responses.get(error.status, '')}".rstrip()
        if self.reachable:
            self.reachable = False
            log.warning("cannot reach the API server at %s (%s); retrying", self.address, cause)
        return ConnectionLost(f"no reply from {self.address} ({cause})")
