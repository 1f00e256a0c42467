"""The server's end of the replay process: started by the first question, stopped when idle, and never waited on.

One task owns each process from start to exit. Answers are passed on as bytes, so the server parses none of them.
"""

import asyncio
import contextlib
import itertools
import sys
import time
from dataclasses import asdict
from pathlib import Path

import orjson
import psutil

from deadreckon.console.http.bodies import HttpError
from deadreckon.console.page import replayer
from deadreckon.schemas.base import Json
from deadreckon.streams.connection import Connection

IDLE_SECONDS = 300
_ANSWER_SECONDS = 180
_KAFKA_PATIENCE = 10
_REST_SECONDS = 60
_MOST_WAITING = 32
_MOST_MEMORY = 4 * 2**30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_allowed() -> int:
    """Two fifths of the container's or the machine's, so that the worker keeps the larger part."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(min(limits) * 2 // 5, _MOST_MEMORY)


class RemoteQueries:
    def __init__(
        self, connection: Connection, cluster: str, memory: int | None = None, idle_seconds: float = IDLE_SECONDS
    ) -> None:
        self._memory = memory or memory_allowed()
        reach = {**asdict(connection), "patience": _KAFKA_PATIENCE}
        # By pipe, because it may hold a password.
        self._settings = orjson.dumps({"connection": reach, "cluster": cluster, "memory": self._memory}, default=str)
        self._idle_seconds = idle_seconds
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[tuple[int, bytes]]] = {}
        self._questions = asyncio.Queue[bytes]()
        self._owner: asyncio.Task[None] | None = None
        self._resting_until = 0.0
        self.pid: int | None = None

    async def aclose(self) -> None:
        if self._owner:
            self._owner.cancel()
            await asyncio.wait([self._owner])

    async def ask(self, question: str, query: Json) -> tuple[int, bytes]:
        if time.monotonic() < self._resting_until:
            raise self._too_large()
        if len(self._waiting) >= _MOST_WAITING:
            raise HttpError(429, "too many questions are waiting for the replay")
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.Future[tuple[int, bytes]]()
        self._questions.put_nowait(orjson.dumps([number, question, query]) + b"\n")
        owner = self._owner = self._owner or asyncio.create_task(self._own())
        done, _ = await asyncio.wait([answer], timeout=_ANSWER_SECONDS)
        if not done:
            # Nothing else would stop the work.
            del self._waiting[number]
            owner.cancel()
            raise HttpError(504, f"the replay took more than {_ANSWER_SECONDS} s; try the command line")
        return answer.result()

    def _too_large(self) -> HttpError:
        limit = f"{self._memory // 2**20} MiB"
        return HttpError(503, f"the replay needs more than {limit}; raise DEADRECKON_PAGE_MEMORY_MIB, or use `view`")

    async def _own(self) -> None:
        process, refusal = None, HttpError(503, "the replay process stopped; the next question starts another")
        try:
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", replayer.__name__, stdin=pipe, stdout=pipe
            )
            self.pid = process.pid
            if await self._converse(process) == replayer.OUT_OF_MEMORY:
                refusal, self._resting_until = self._too_large(), time.monotonic() + _REST_SECONDS
        except OSError as error:
            refusal = HttpError(503, f"the replay process cannot start: {error.strerror}")
        finally:
            self._owner, self.pid, self._questions = None, None, asyncio.Queue()
            while self._waiting:
                self._waiting.popitem()[1].set_exception(refusal)
            if process and process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    async def _converse(self, process: asyncio.subprocess.Process) -> int | None:
        """Returns its exit status, or None once it is idle."""
        assert process.stdin
        reading = asyncio.create_task(self._read(process))
        line: bytes | None = self._settings + b"\n"
        try:
            while line or self._waiting:
                if line and not process.stdin.is_closing():
                    process.stdin.write(line)
                asking = asyncio.create_task(self._questions.get())
                try:
                    await asyncio.wait([asking, reading], timeout=self._idle_seconds, return_when="FIRST_COMPLETED")
                    line = asking.result() if asking.done() else None
                finally:
                    asking.cancel()
                if reading.done():
                    return reading.result()
            return None
        finally:
            reading.cancel()

    async def _read(self, process: asyncio.subprocess.Process) -> int:
        assert process.stdout
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                number, status, length = map(int, (await process.stdout.readuntil()).split())
                body = await process.stdout.readexactly(length)
                if answer := self._waiting.pop(number, None):
                    answer.set_result((status, body))
        return await process.wait()
