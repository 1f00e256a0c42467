"""The host's process for one `kubectl exec`, on pipes or on a terminal."""

import asyncio
import errno
import os
import signal
import subprocess
import termios
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import FileIO

from deadreckon.cluster.launcher import process_groups

_CHUNK_BYTES = 2**15
_POLL_SECONDS = 0.02
_END_OF_TEXT = b"\x04"


class ExecChild:
    def __init__(self, process: subprocess.Popen[bytes], files: Mapping[str, FileIO], terminal: bool) -> None:
        self._process = process
        # Our ends, by stream name.
        self._files = files
        self._terminal = terminal
        self.outputs = [name for name in files if name != "stdin"]

    async def read(self, stream: str) -> bytes:
        """Empty at the end."""
        loop, file = asyncio.get_running_loop(), self._files[stream]
        # A process that always has more to say must not keep the loop to itself.
        await asyncio.sleep(0)
        try:
            while (data := file.read(_CHUNK_BYTES)) is None:
                await _until_ready(file, loop.add_reader, loop.remove_reader)
        except OSError as error:
            # Linux's word for a terminal that every process has closed.
            if error.errno != errno.EIO:
                raise
            return b""
        return data

    async def write(self, data: bytes) -> None:
        """What the process no longer reads is dropped."""
        loop, file = asyncio.get_running_loop(), self._files["stdin"]
        with suppress(OSError):
            while data and not file.closed:
                if (written := file.write(data)) is None:
                    await _until_ready(file, loop.add_writer, loop.remove_writer)
                data = data[written or 0 :]

    async def end_input(self) -> None:
        if self._terminal:
            await self.write(_END_OF_TEXT)
        self._files["stdin"].close()

    def resize(self, rows: int, columns: int) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self._files["stdout"], (rows, columns))

    async def exit_code(self) -> int:
        while (code := self._process.poll()) is None:
            await asyncio.sleep(_POLL_SECONDS)
        return 128 - code if code < 0 else code


@contextmanager
def start_child(arguments: Sequence[str], environment: Mapping[str, str], *, terminal: bool) -> Iterator[ExecChild]:
    """Leaving kills its process group. Raises OSError if it cannot be run."""
    with ExitStack() as cleanup:
        with ExitStack() as inherited:
            if terminal:
                master, slave = os.openpty()
                # The loop watches a descriptor for one task at a time.
                ends = {"stdin": (os.dup(master), slave), "stdout": (master, os.dup(slave))}
            else:
                ends = {"stdin": os.pipe()[::-1], "stdout": os.pipe(), "stderr": os.pipe()}
            files = {}
            for name, (ours, theirs) in ends.items():
                os.set_blocking(ours, False)
                files[name] = cleanup.enter_context(FileIO(ours, "w" if name == "stdin" else "r"))
                inherited.callback(os.close, theirs)
            process = subprocess.Popen(
                arguments,
                stdin=ends["stdin"][1],
                stdout=ends["stdout"][1],
                stderr=ends.get("stderr", ends["stdout"])[1],
                env=environment,
                start_new_session=not terminal,
                # A new session too, whose terminal this is: Ctrl-C and a new size then reach it as signals.
                preexec_fn=partial(os.login_tty, 0) if terminal else None,
            )
        try:
            yield ExecChild(process, files, terminal)
        finally:
            process_groups.send(process.pid, signal.SIGKILL)
            # On macOS a process cannot exit while its terminal has unread output.
            cleanup.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)


async def _until_ready(file: FileIO, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
    ready, descriptor = asyncio.Event(), file.fileno()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(descriptor)
