"""`kubectl exec`: version 4 of Kubernetes' remote command protocol, over SPDY.

kubectl speaks either this, which the API server passes through, or version 5 over WebSocket, which it translates.
"""

import asyncio
import json
import re
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from http import HTTPStatus

from deadreckon.cluster.launcher.kubelet.child import ExecChild
from deadreckon.cluster.launcher.kubelet.exchange import IDLE_SECONDS, Exchange, RequestRefused, response_head, send
from deadreckon.cluster.launcher.kubelet.spdy import SpdyConnection
from deadreckon.schemas.base import Json

_PROTOCOL = "v4.channel.k8s.io"
_STREAMS = {"input": "stdin", "output": "stdout", "error": "stderr"}
_OPENING_SECONDS = 30
_CLOSING_SECONDS = 30
_CHECK_SECONDS = 1
# After the exit, how long a process left in the background may keep the output open in silence.
_LINGER_SECONDS = 1
_SIZE = re.compile(rb'"Width":(\d{1,4}),"Height":(\d{1,4})\}')


@dataclass(frozen=True)
class ExecRequest:
    command: list[str]
    streams: set[str]
    terminal: bool

    @classmethod
    def of(cls, exchange: Exchange) -> "ExecRequest":
        exchange.accept_only(("command", "tty", *_STREAMS))
        offered = re.split(r"[, ]+", ",".join(exchange.headers.get_all("X-Stream-Protocol-Version", [])))
        if exchange.headers.get("Upgrade", "").upper() != "SPDY/3.1" or _PROTOCOL not in offered:
            raise RequestRefused(
                f"exec on a launcher needs {_PROTOCOL} over SPDY/3.1, or v5.channel.k8s.io over WebSocket"
            )
        if not exchange.text("command"):
            raise RequestRefused("exec needs a command")
        streams = {stream for name, stream in _STREAMS.items() if exchange.flag(name)}
        if exchange.flag("tty"):
            streams = streams - {"stderr"} | {"resize"}
        return cls(exchange.query["command"], streams, exchange.flag("tty"))


class _Interrupted(Exception):
    """The session ends without the command's exit code, for this reason."""


async def run_remote_command(
    exchange: Exchange,
    request: ExecRequest,
    start: AbstractAsyncContextManager[ExecChild],
    vm_is_running: Callable[[], bool],
) -> None:
    upgrade = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": _PROTOCOL}
    await send(exchange.writer, response_head(HTTPStatus.SWITCHING_PROTOCOLS, upgrade))
    connection = SpdyConnection(exchange.reader, exchange.writer, {"error", *request.streams})
    async with asyncio.timeout(_OPENING_SECONDS):
        await connection.accept_streams()
    # Clients take an empty error stream for success. After this space, a cut connection is an error to them.
    await connection.send("error", b" ")
    status = _failure("the launcher stopped")
    try:
        async with start as child:
            status = _exited(await _Session(connection, request, child).run(vm_is_running))
    except TimeoutError:
        status = _failure("the VM did not answer in time")
    except (_Interrupted, OSError) as error:
        status = _failure(str(error))
    finally:
        connection.finish("error", json.dumps(status).encode())
    # Closing with input unread would reset the connection, and the client could lose the end of the output.
    async with asyncio.timeout(_CLOSING_SECONDS):
        while await exchange.reader.read(2**16):
            pass


class _Session:
    def __init__(self, connection: SpdyConnection, request: ExecRequest, child: ExecChild) -> None:
        self._connection = connection
        self._request = request
        self._child = child
        self._active = time.monotonic()

    async def run(self, vm_is_running: Callable[[], bool]) -> int:
        try:
            async with asyncio.TaskGroup() as tasks:
                endless = [tasks.create_task(job) for job in (self._take_input(), self._check(vm_is_running))]
                exited = tasks.create_task(self._child.exit_code())
                await asyncio.wait([tasks.create_task(self._pass_on(name, exited)) for name in self._child.outputs])
                await exited
                for task in endless:
                    task.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return exited.result()

    async def _take_input(self) -> None:
        if "stdin" not in self._request.streams and not self._request.terminal:
            await self._child.end_input()
        while True:
            received = await self._connection.receive()
            self._active = time.monotonic()
            if received.stream == "stdin":
                await self._child.write(received.data)
                if received.last:
                    await self._child.end_input()
            elif received.stream == "resize":
                for columns, rows in _SIZE.findall(received.data)[-1:]:
                    self._child.resize(int(rows), int(columns))

    async def _pass_on(self, stream: str, exited: asyncio.Task[int]) -> None:
        while True:
            data, lingering = None, exited.done()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    data = await self._child.read(stream)
            if data == b"" or (data is None and lingering):
                return
            if data and stream in self._request.streams:
                await self._connection.send(stream, data)
                self._active = time.monotonic()

    async def _check(self, vm_is_running: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if not vm_is_running():
                raise _Interrupted("the pod's VM has stopped")
            if time.monotonic() - self._active > IDLE_SECONDS:
                raise _Interrupted(f"nothing was sent or received for {IDLE_SECONDS // 3600} hours")
            # While the command is not reading its input, only a write can show that the client is gone.
            await self._connection.ping()


def _exited(code: int) -> Json:
    if code == 0:
        return {"status": "Success"}
    details = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
    return {**_failure(f"command terminated with exit code {code}"), "reason": "NonZeroExitCode", "details": details}


def _failure(message: str) -> Json:
    return {"status": "Failure", "message": message}
