"""The server's side of SPDY/3.1, as far as Kubernetes uses it: named streams of bytes, with no flow control."""

import asyncio
import struct
import zlib
from dataclasses import dataclass

from deadreckon.cluster.launcher.kubelet.exchange import send

_CONTROL_V3 = 0x8003
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING, _GOAWAY = 1, 2, 3, 6, 7
_FIN = 1
_STREAM_ID = 0x7FFFFFFF
# Kubernetes' client sends at most 32 KiB at a time.
_MAX_FRAME_BYTES = 2**20
_MAX_HEADER_BYTES = 2**14

# The protocol's preset dictionary for header blocks.
_WORDS = (
    b"options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,allow,"
    b"authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,"
    b"content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
    b"if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,"
    b"proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,"
    b"user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
    b"keep-alive,origin"
)
_DICTIONARY = b"".join(struct.pack(">I", len(word)) + word for word in _WORDS.split(b",")) + (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized"
    b"403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable"
    b"Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT"
    b"chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,"
    b"text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class SpdyError(ConnectionError):
    """The client broke the protocol, so the connection is of no more use."""


@dataclass(frozen=True)
class StreamData:
    # The stream's `streamtype` header.
    stream: str
    data: bytes = b""
    last: bool = False


class SpdyConnection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, expected: set[str]) -> None:
        self._reader = reader
        self._writer = writer
        self._expected = expected
        self._ids: dict[str, int] = {}
        self._inflate = zlib.decompressobj(zdict=_DICTIONARY)
        self._deflate = zlib.compressobj(zdict=_DICTIONARY)

    async def accept_streams(self) -> None:
        """Returns once the client has opened every expected stream."""
        while self._ids.keys() != self._expected:
            if await self._read_frame():
                raise SpdyError("data came before every stream was open")

    async def receive(self) -> StreamData:
        """Raises EOFError or ConnectionError once the client is gone."""
        while not (received := await self._read_frame()):
            pass
        return received

    async def send(self, stream: str, data: bytes) -> None:
        await send(self._writer, _frame(self._ids[stream], 0, data))

    async def ping(self) -> None:
        # A server's pings have even numbers.
        await self._send_control(_PING, struct.pack(">I", 2))

    def finish(self, stream: str, data: bytes) -> None:
        """Send this, and end every stream. It does not wait, so a task that is being cancelled may call it."""
        if not self._writer.is_closing():
            endings = [_frame(number, _FIN, b"") for number in self._ids.values()]
            self._writer.write(b"".join([_frame(self._ids[stream], 0, data), *endings]))

    async def _read_frame(self) -> StreamData | None:
        kind, flags_and_length = struct.unpack(">II", await self._reader.readexactly(8))
        flags, length = divmod(flags_and_length, 2**24)
        if length > _MAX_FRAME_BYTES:
            raise SpdyError(f"a frame is longer than {_MAX_FRAME_BYTES:,} bytes")
        body = await self._reader.readexactly(length)
        if kind <= _STREAM_ID:
            return self._data(kind, body, bool(flags & _FIN))
        version, kind = divmod(kind, 2**16)
        if version != _CONTROL_V3 or length < 4:
            raise SpdyError("a control frame is not of SPDY/3")
        number = int.from_bytes(body[:4])
        if kind == _SYN_STREAM:
            await self._open(number & _STREAM_ID, body[10:])
        elif kind == _PING and number % 2:
            await self._send_control(_PING, body)
        elif kind in (_RST_STREAM, _GOAWAY):
            raise ConnectionResetError
        return None

    def _data(self, number: int, data: bytes, last: bool) -> StreamData | None:
        stream = next((name for name, known in self._ids.items() if known == number), None)
        if stream is None:
            raise SpdyError(f"stream {number} is not open")
        # The client half-closes the streams that it only reads.
        return StreamData(stream, data, last) if data or (last and stream == "stdin") else None

    async def _open(self, number: int, compressed: bytes) -> None:
        stream = self._headers(compressed).get(b"streamtype", b"").decode(errors="replace")
        if stream not in self._expected or stream in self._ids:
            raise SpdyError(f"a stream of type {stream[:20]!r} was not expected")
        self._ids[stream] = number
        no_headers = self._deflate.compress(bytes(4)) + self._deflate.flush(zlib.Z_SYNC_FLUSH)
        await self._send_control(_SYN_REPLY, struct.pack(">I", number) + no_headers)

    def _headers(self, compressed: bytes) -> dict[bytes, bytes]:
        try:
            block = self._inflate.decompress(compressed, _MAX_HEADER_BYTES)
        except zlib.error as error:
            raise SpdyError(f"a stream's headers cannot be read: {error}") from None
        if self._inflate.unconsumed_tail:
            raise SpdyError(f"a stream's headers are longer than {_MAX_HEADER_BYTES:,} bytes")
        # A count, then names and values in turn, each after its length.
        fields, position = [], 4
        while position < len(block):
            start = position + 4
            position = start + int.from_bytes(block[position:start])
            fields.append(block[start:position])
        return dict(zip(fields[::2], fields[1::2], strict=False))

    async def _send_control(self, kind: int, body: bytes) -> None:
        await send(self._writer, _frame(_CONTROL_V3 << 16 | kind, 0, body))


def _frame(first_word: int, flags: int, body: bytes) -> bytes:
    return struct.pack(">II", first_word, flags << 24 | len(body)) + body
