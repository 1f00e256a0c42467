"""POSTs on aiohttp's pool, writer and parser, without its request and response objects.

Binds, evictions and Events are nearly all that we send, and building those objects took a third of each one's CPU.
"""

import asyncio
from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError, StreamWriter
from yarl import URL


class RawReply(NamedTuple):
    status: int
    content: bytes
    retry_after: str


class Poster:
    def __init__(
        self,
        connector: aiohttp.BaseConnector,
        server: URL,
        headers: Iterable[tuple[str, str]],
        timeout: aiohttp.ClientTimeout,
    ) -> None:
        self._connector, self._timeout = connector, timeout
        self._loop = asyncio.get_running_loop()
        # Never sent. It names the pool's connections, and has the headers that aiohttp would add.
        self._pattern = aiohttp.ClientRequest("POST", server, headers=list(headers), loop=self._loop)
        self._prefix = server.raw_path.rstrip("/")

    async def post(self, path: str, content: bytes, content_type: str) -> RawReply:
        """Raises what a session would. Like one, it never sends a POST twice."""
        headers = self._pattern.headers.copy()
        headers["Content-Type"], headers["Content-Length"] = content_type, str(len(content))
        connection = await self._connector.connect(self._pattern, [], self._timeout)
        try:
            protocol = connection.protocol
            assert protocol is not None
            # A reply is short, so one deadline serves for all of it.
            async with asyncio.timeout(self._timeout.sock_read):
                protocol.set_response_params(read_until_eof=True)
                writer = StreamWriter(protocol, self._loop)
                await writer.write_headers(f"POST {self._prefix}{path} HTTP/1.1", headers)
                await writer.write_eof(content)
                message, payload = await protocol.read()
                while message.code < HTTPStatus.OK:
                    message, payload = await protocol.read()
                reply = RawReply(message.code, await payload.read(), message.headers.get("Retry-After", ""))
            connection.release()
            return reply
        except TimeoutError:
            raise aiohttp.SocketTimeoutError from None
        except (HttpProcessingError, aiohttp.EofStream) as error:
            raise aiohttp.ClientPayloadError from error
        finally:
            # Does nothing after a release. Otherwise a late reply would be taken for the next request's.
            connection.close()
