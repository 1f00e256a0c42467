"""`kubectl logs`: a pod's output, from its VM's folder."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus

from deadreckon.cluster.launcher.kubelet.exchange import IDLE_SECONDS, Exchange, RequestRefused, response_head, send
from deadreckon.cluster.launcher.machines import Machines
from deadreckon.cluster.launcher.output import LogEntry, LogReader
from deadreckon.schemas.base import SECOND, Json, parse_time, quoted

_POLL_SECONDS = 0.2
_PARAMETERS = ("follow", "tailLines", "sinceSeconds", "sinceTime", "timestamps", "limitBytes")


@dataclass(frozen=True)
class LogRequest:
    follow: bool = False
    tail_lines: int | None = None
    # Written as an entry's time is.
    since: str = ""
    timestamps: bool = False
    limit_bytes: int | None = None

    @classmethod
    def of(cls, exchange: Exchange) -> "LogRequest":
        if exchange.flag("previous"):
            raise RequestRefused("a launcher does not support --previous: it never restarts a pod")
        exchange.accept_only(_PARAMETERS)
        since = ""
        if (seconds := exchange.number("sinceSeconds")) is not None:
            since = _entry_time(time.time() - seconds)
        elif text := exchange.text("sinceTime"):
            try:
                since = _entry_time(parse_time(text) / SECOND)
            except ValueError:
                raise RequestRefused(f"sinceTime should be an RFC 3339 time, not {quoted(text)}") from None
        tail_lines, limit_bytes = exchange.number("tailLines"), exchange.number("limitBytes")
        return cls(exchange.flag("follow"), tail_lines, since, exchange.flag("timestamps"), limit_bytes)


async def send_log(exchange: Exchange, request: LogRequest, machines: Machines, pod: Json) -> None:
    uid, name = pod["metadata"]["uid"], quoted(pod["metadata"]["name"])
    vm, path = machines.get(uid), machines.folder_of(uid).pod_log
    if vm is None and pod["status"].get("phase") != "Pending":
        raise RequestRefused(f"this host no longer has the output of pod {name}")
    if (vm is None or vm.progress.started is None) and not path.exists():
        if vm and vm.progress.phase == "ended":
            raise RequestRefused(f"pod {name} never started: {vm.progress.message}")
        if not request.follow:
            raise RequestRefused(f"pod {name} is waiting to start")

    def has_ended() -> bool:
        if exchange.reader.at_eof() or exchange.writer.is_closing():
            raise ConnectionResetError
        current = machines.get(uid)
        return current is not None and current.progress.phase == "ended"

    await send(exchange.writer, response_head(HTTPStatus.OK, {"Content-Type": "text/plain"}))
    try:
        with closing(LogReader(path)) as reader:
            async with aclosing(read_log(reader, request, has_ended)) as pieces:
                async for piece in pieces:
                    await send(exchange.writer, piece)
    except (asyncio.CancelledError, TimeoutError) as error:
        # The API server ends its own response in order however ours ends, so only the text can say this.
        cause = "it was idle for too long" if isinstance(error, TimeoutError) else "the launcher stopped"
        if not exchange.writer.is_closing():
            exchange.writer.write(f"\ndeadreckon: this log is cut short, because {cause}\n".encode())
        raise


async def read_log(
    reader: LogReader, request: LogRequest, has_ended: Callable[[], bool]
) -> AsyncGenerator[bytes, None]:
    """What was asked for, in pieces that are not empty. Raises TimeoutError if a followed log stays silent."""
    left = request.limit_bytes
    async with aclosing(_unlimited(reader, request, has_ended)) as pieces:
        async for piece in pieces:
            if allowed := piece[:left]:
                yield allowed
            if left is not None and (left := left - len(piece)) <= 0:
                return


async def _unlimited(
    reader: LogReader, request: LogRequest, has_ended: Callable[[], bool]
) -> AsyncGenerator[bytes, None]:
    lines, tail = _LineWriter(request), None if request.tail_lines is None else _Tail(request.tail_lines)
    asked = _entry_time(time.time())
    while entries := await _next_entries(reader):
        if tail:
            tail.add(lines.text_of(entries))
        else:
            yield lines.text_of(entries)
        # A job may write faster than this reads.
        if entries[-1].time > asked:
            break
    for piece in tail.pieces() if tail else ():
        yield piece
    heard = time.monotonic()
    while request.follow:
        # Asked before reading, or the last lines could come in between.
        ended = has_ended()
        if entries := await _next_entries(reader):
            yield lines.text_of(entries)
            heard = time.monotonic()
        elif ended:
            return
        elif time.monotonic() - heard > IDLE_SECONDS:
            raise TimeoutError
        else:
            await asyncio.sleep(_POLL_SECONDS)


async def _next_entries(reader: LogReader) -> list[LogEntry]:
    # A long log must not hold up the Lease.
    await asyncio.sleep(0)
    return reader.read()


class _LineWriter:
    def __init__(self, request: LogRequest) -> None:
        self._request = request
        self._at_line_start = True

    def text_of(self, entries: Iterable[LogEntry]) -> bytes:
        parts = []
        for entry in entries:
            if entry.time >= self._request.since:
                if self._request.timestamps and self._at_line_start:
                    parts.append(f"{entry.time} ".encode())
                parts.append(entry.text)
                self._at_line_start = entry.text.endswith(b"\n")
        return b"".join(parts)


class _Tail:
    """The last lines of a text, of which an unfinished one is one."""

    def __init__(self, lines: int) -> None:
        self._wanted = lines
        self._pieces: deque[bytes] = deque()
        self._newlines = 0

    def add(self, piece: bytes) -> None:
        if piece:
            self._pieces.append(piece)
            self._newlines += piece.count(b"\n")
            surplus = self._newlines + (not piece.endswith(b"\n")) - self._wanted
            while surplus > 0 and self._pieces:
                *dropped, rest = self._pieces.popleft().split(b"\n", surplus)
                surplus, self._newlines = surplus - len(dropped), self._newlines - len(dropped)
                if rest and not surplus:
                    self._pieces.appendleft(rest)

    def pieces(self) -> Iterable[bytes]:
        return self._pieces


def _entry_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(max(0, seconds), UTC):%Y-%m-%dT%H:%M:%S.%f}000Z"
