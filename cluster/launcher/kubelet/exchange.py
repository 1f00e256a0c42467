"""One HTTP/1.1 request and its response. aiohttp's server cannot hand a connection over to SPDY."""

import asyncio
import http.client
import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import parse_qs, unquote

from deadreckon.schemas.base import quoted

# The head holds an exec's whole command.
MAX_HEAD_BYTES = 2**20
_HEAD_SECONDS = 30
# For a reader that has stopped reading, such as a pager. The kubelet's limit for an idle stream is the same.
IDLE_SECONDS = 4 * 3600


class RequestRefused(Exception):
    """The API server shows the text of a 400 to the user, and replaces that of most other statuses."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Exchange:
    method: str
    path: list[str]
    query: Mapping[str, list[str]]
    headers: http.client.HTTPMessage
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def read(cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> "Exchange":
        try:
            async with asyncio.timeout(_HEAD_SECONDS):
                first, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
            method, target, _version = first.decode("ascii").split(" ")
            path, _, query = target.partition("?")
            headers = http.client.parse_headers(io.BytesIO(rest))
        except asyncio.LimitOverrunError:
            raise RequestRefused(f"the request is longer than {MAX_HEAD_BYTES:,} bytes") from None
        except (ValueError, http.client.HTTPException):
            raise RequestRefused("this is not an HTTP/1.1 request") from None
        parameters = parse_qs(query, keep_blank_values=True, errors="surrogateescape")
        return cls(method, [*map(unquote, path.strip("/").split("/"))], parameters, headers, reader, writer)

    def accept_only(self, names: Collection[str]) -> None:
        for name in self.query:
            if name not in names:
                raise RequestRefused(f"a launcher does not support the parameter {quoted(name)}")

    def text(self, name: str) -> str:
        return self.query.get(name, [""])[0]

    def flag(self, name: str) -> bool:
        return self.text(name) in ("1", "true")

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text and not (text.isascii() and text.isdigit() and len(text) < 20):
            raise RequestRefused(f"{name} should be a whole number, not {quoted(text)}")
        return int(text) if text else None


def response_head(status: HTTPStatus, headers: Mapping[str, str]) -> bytes:
    fields = {"Connection": "close", **headers}
    lines = [f"HTTP/1.1 {status.value} {status.phrase}", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def text_response(status: HTTPStatus, text: str) -> bytes:
    body = text.encode(errors="replace")
    return response_head(status, {"Content-Type": "text/plain; charset=utf-8", "Content-Length": str(len(body))}) + body


async def send(writer: asyncio.StreamWriter, data: bytes) -> None:
    """Returns once there is space for more, so a slow reader holds up the source and nothing piles up."""
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(data)
    async with asyncio.timeout(IDLE_SECONDS):
        await writer.drain()
