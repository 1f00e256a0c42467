"""A supervisor's child processes: starting them, finding them again, copying their output and ending them."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from deadreckon.cluster.launcher import process_groups
from deadreckon.cluster.launcher.output import Stream
from deadreckon.cluster.launcher.records import VmFolder

STREAMS: tuple[Stream, ...] = get_args(Stream)

_POLL_SECONDS = 0.1
_TAIL_BYTES = 2**16
_QUOTED_CHARACTERS = 400
_MOST_READS_TO_DRAIN = 32


class Pipes:
    """A command's stdout and stderr.

    They are named pipes that the command holds open for reading too. So it gets no SIGPIPE when its supervisor is
    killed, and the next supervisor reads on.
    """

    def __init__(self, folder: VmFolder, name: str, copy: Callable[[Stream, bytes], None]) -> None:
        self.paths = {stream: folder.path / f"{name}.{stream}" for stream in STREAMS}
        self.tails = dict.fromkeys(STREAMS, b"")
        self.readers: dict[int, Stream] = {}
        self._copy = copy
        for stream, path in self.paths.items():
            with suppress(FileExistsError):
                os.mkfifo(path, 0o600)
            self.readers[os.open(path, os.O_RDWR | os.O_NONBLOCK)] = stream

    def read(self, descriptor: int) -> None:
        stream, data = self.readers[descriptor], os.read(descriptor, 2**16)
        self.tails[stream] = (self.tails[stream] + data)[-_TAIL_BYTES:]
        self._copy(stream, data)


@dataclass(frozen=True)
class HostProcess:
    group: int
    # None for one that an earlier supervisor started.
    child: subprocess.Popen[bytes] | None = None

    def is_running(self) -> bool:
        return self.child.poll() is None if self.child else process_groups.is_alive(self.group)


@dataclass(frozen=True)
class CommandResult:
    stdout: bytes = b""
    # Empty if the command exited with 0.
    problem: str = ""


class Commands:
    def __init__(self, folder: VmFolder, uid: str) -> None:
        self._folder = folder
        self._uid = uid
        self._environment = {**os.environ, process_groups.UID_VARIABLE: uid}
        self._pipes: dict[int, Pipes] = {}

    def open_pipes(self, name: str, copy: Callable[[Stream, bytes], None]) -> Pipes:
        pipes = Pipes(self._folder, name, copy)
        self._pipes |= dict.fromkeys(pipes.readers, pipes)
        return pipes

    def start(
        self, arguments: Sequence[str], pipes: Pipes, record: Callable[[int], None], stdin: int = subprocess.DEVNULL
    ) -> HostProcess:
        """`record` gets the new process group twice: in the child before it execs, and here. Raises OSError."""
        pipes.tails = dict.fromkeys(STREAMS, b"")
        with pipes.paths["stdout"].open("r+b", 0) as stdout, pipes.paths["stderr"].open("r+b", 0) as stderr:
            try:
                child = subprocess.Popen(
                    arguments,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    env=self._environment,
                    start_new_session=True,
                    preexec_fn=lambda: record(os.getpid()),
                )
            except (ValueError, subprocess.SubprocessError) as error:
                raise OSError(0, str(error)) from None
        record(child.pid)
        return HostProcess(child.pid, child)

    def find(self, group: int, birth: str) -> HostProcess | None:
        return HostProcess(group) if process_groups.is_ours(group, birth, self._uid) else None

    def pause(self, seconds: float = _POLL_SECONDS, writable: Sequence[int] = ()) -> bool:
        """Wait a moment, or copy some output. True if there was some."""
        ready = select.select(self._pipes, writable, [], seconds)[0]
        for descriptor in ready:
            self._pipes[descriptor].read(descriptor)
        return bool(ready)

    def wait(self, seconds: float, until: Callable[[], bool]) -> None:
        deadline = time.monotonic() + seconds
        while not until() and time.monotonic() < deadline:
            self.pause()

    def end(self, command: HostProcess, first_signal: int, grace_seconds: Callable[[], float]) -> None:
        """Return once the whole group is gone, with whatever a finished command left behind in it."""
        warned = None
        while command.is_running() or process_groups.is_alive(command.group):
            if warned is None:
                warned = time.monotonic()
                process_groups.send(command.group, first_signal)
            elif time.monotonic() - warned >= grace_seconds():
                process_groups.send(command.group, signal.SIGKILL)
            self.pause()
        self.drain()

    def drain(self) -> None:
        for _ in range(_MOST_READS_TO_DRAIN):
            if not self.pause(0):
                return

    def ask(self, arguments: Sequence[str], stdin: bytes, seconds: float, give_up: Callable[[], bool]) -> CommandResult:
        """Run a short command that is safe to repeat, and so needs no record."""
        name, pipe = name_of(arguments), subprocess.PIPE
        try:
            child = subprocess.Popen(
                arguments, stdin=pipe, stdout=pipe, stderr=pipe, env=self._environment, start_new_session=True
            )
        except OSError as error:
            return CommandResult(problem=f"{name} could not be run: {error.strerror}")
        deadline = time.monotonic() + seconds
        unsent: bytes | None = stdin
        with child:
            while True:
                try:
                    stdout, stderr = child.communicate(unsent, _POLL_SECONDS)
                    break
                except subprocess.TimeoutExpired as waiting:
                    unsent, stdout, stderr = None, waiting.stdout or b"", waiting.stderr or b""
                # ssh's connection master keeps the pipes open after ssh has ended.
                if child.poll() is not None and stdout:
                    break
                self.drain()
                if time.monotonic() > deadline or give_up():
                    process_groups.send(child.pid, signal.SIGKILL)
                    return CommandResult(stdout, with_end_of(f"{name} did not finish", stderr))
        problem = with_end_of(f"{name} {how_it_ended(child.returncode)}", stderr) if child.returncode else ""
        return CommandResult(stdout, problem)


def name_of(arguments: Sequence[str]) -> str:
    """The program and its subcommand. Other arguments may hold the operator's passwords."""
    subcommand = [word for word in arguments[1:2] if re.fullmatch("[a-z]+", word)]
    return " ".join([os.path.basename(arguments[0]), *subcommand])


def how_it_ended(returncode: int) -> str:
    return f"was ended by signal {-returncode}" if returncode < 0 else f"exited with code {returncode}"


def end_of(output: bytes) -> str:
    text = " ".join(output.decode(errors="replace").split())
    return text if len(text) <= _QUOTED_CHARACTERS else f"...{text[-_QUOTED_CHARACTERS:]}"


def with_end_of(message: str, output: bytes) -> str:
    return f"{message}: {end}" if (end := end_of(output)) else message
