"""KubeApi over HTTPS. kubernetes-asyncio supplies credentials and the connection pool; bodies stay raw JSON.

One background task renews credentials each minute, and sooner after a 401. Leaving `connect` stops it and closes the
pool. Nothing is retried here, because only the caller knows whether a late request is still safe; an outage is named
once, however many requests meet it.
"""

import asyncio
import contextlib
import ipaddress
import logging
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import aiohttp
import orjson
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from deadreckon.cluster.client.api import JSON, Body, ConnectionLost, Reply
from deadreckon.cluster.client.credentials import Credentials
from deadreckon.schemas.base import BadInput, Json

log = logging.getLogger(__name__)

_CONNECTIONS = 128
_CHECK_SECONDS = 5
_RENEW_SECONDS = 60
_LEAST_RENEW_SECONDS = 2
# The API server gives up on a request after 60 s, so a reply that takes longer is not coming.
_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=5)
_LONGEST_WATCH_EVENT = 64 * 2**20
_LOST = (aiohttp.ClientError, OSError, TimeoutError)


@contextlib.asynccontextmanager
async def connect(kubeconfig: Path | str | None = None, context: str | None = None) -> AsyncIterator["Client"]:
    """Without a file: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config. Raises BadInput."""
    credentials = Credentials(kubeconfig, context)
    await credentials.load()
    client = Client(credentials)
    renewing = asyncio.create_task(client.keep_credentials_fresh())
    try:
        yield client
    finally:
        renewing.cancel()
        await asyncio.gather(renewing, return_exceptions=True)
        await client.close()


def proxy_from_environment(server: URL) -> str | None:
    """As kubectl reads HTTPS_PROXY and NO_PROXY: the latter may list networks, and loopback is never proxied."""
    host = server.host or ""
    proxies = urllib.request.getproxies_environment()
    if host == "localhost" or urllib.request.proxy_bypass(f"{host}:{server.port}"):
        return None
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxies.get(server.scheme)


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._refused = asyncio.Event()
        self.reachable = True
        self._server = str(credentials.configuration.host).rstrip("/")
        try:
            # For messages: without any user and password that the address has.
            self.address = str(URL(self._server).with_user(None))
        except ValueError:
            raise BadInput(credentials.source, "the cluster's `server` is not a valid address") from None
        self._open_pool()

    def _open_pool(self) -> None:
        configuration = self._credentials.configuration
        # Otherwise aiohttp looks for proxies and a .netrc on every request, in a thread, at twice the request's cost.
        configuration.trust_env = False
        try:
            transport = RESTClientObject(configuration, maxsize=_CONNECTIONS)
        except (ssl.SSLError, OSError) as error:
            raise BadInput(self._credentials.source, f"a certificate or key cannot be read: {error}") from None
        self._session: aiohttp.ClientSession = transport.pool_manager
        self._certificate = configuration.cert_file
        self._options: dict[str, Any] = {
            "proxy": configuration.proxy or proxy_from_environment(URL(self._server)),
            "server_hostname": configuration.tls_server_name,
            "allow_redirects": False,
        }
        self._set_headers()

    def _set_headers(self) -> None:
        # The user agent's first word becomes the field manager of what we write.
        self._headers = {"User-Agent": "deadreckon", "Accept": JSON, "Accept-Encoding": "gzip"}
        if authorization := self._credentials.authorization:
            self._headers["Authorization"] = authorization

    async def close(self) -> None:
        await self._session.close()

    async def keep_credentials_fresh(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RENEW_SECONDS):
                    await self._refused.wait()
            try:
                await self._credentials.load(afresh=self._refused.is_set())
                self._set_headers()
                if self._credentials.configuration.cert_file != self._certificate:
                    outdated = self._session
                    self._open_pool()
                    await outdated.close()
            except BadInput as error:
                log.warning("cannot renew the Kubernetes credentials: %s", error)
            self._refused.clear()
            await asyncio.sleep(_LEAST_RENEW_SECONDS)

    async def keep_checking(self) -> None:
        """Keeps `reachable` true to life for a role that may have nothing to ask for a long time."""
        while True:
            with contextlib.suppress(ConnectionLost):
                if (reply := await self.request("GET", "/version")).status == 401:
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
    ) -> Reply:
        try:
            async with self._session.request(
                method,
                URL(self._server + path, encoded=True),
                params=params,
                data=None if body is None else orjson.dumps(body),
                headers={**self._headers, "Content-Type": content_type},
                timeout=_TIMEOUT,
                **self._options,
            ) as response:
                return self._reply(response.status, await response.read())
        except _LOST as error:
            raise self._lost(error) from None

    async def watch(self, path: str, params: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        # A connection that dies silently is noticed once the server should have ended the watch.
        silence = int(params.get("timeoutSeconds", 3600)) + 15
        try:
            async with self._session.get(
                URL(self._server + path, encoded=True),
                params={**params, "watch": "true"},
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=silence),
                **self._options,
            ) as response:
                if response.status != 200:
                    refusal = self._reply(response.status, await response.read())
                    yield {"type": "ERROR", "object": {**refusal.body, "code": refusal.status}}
                    return
                self._reached()
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    if len(rest) > _LONGEST_WATCH_EVENT:
                        raise ConnectionLost(f"a watch event of {path} has no end")
                    for line in filter(None, lines):
                        yield orjson.loads(line)
        except orjson.JSONDecodeError:
            raise ConnectionLost(f"the watch of {path} is not JSON") from None
        except _LOST as error:
            raise self._lost(error) from None

    def _reply(self, status: int, content: bytes) -> Reply:
        self._reached()
        if status == 401:
            self._refused.set()
        try:
            body = orjson.loads(content)
        except orjson.JSONDecodeError:
            body = None
        if isinstance(body, dict):
            return Reply(status, body)
        # A proxy's page. Even with a 200 it says nothing about what the API server did.
        return Reply(502 if status < 300 else status, {"message": content[:200].decode(errors="replace")})

    def _reached(self) -> None:
        if not self.reachable:
            self.reachable = True
            log.info("the API server at %s answers again", self.address)

    def _lost(self, error: Exception) -> ConnectionLost:
        # Some of aiohttp's errors print the request's headers, so only the kind and the system's words are used.
        root = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
        cause = getattr(root, "verify_message", None) or getattr(root, "strerror", None) or type(root).__name__
        if self.reachable:
            self.reachable = False
            log.warning("cannot reach the API server at %s (%s); retrying", self.address, cause)
        return ConnectionLost(f"no reply from {self.address} ({cause})")
