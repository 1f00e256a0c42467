"""Running an operator's hook: with no shell, without our settings, and in a process group of its own.

The group is killed when the hook overruns or the actuator stops.
"""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO

from deadreckon.schemas.base import BadInput, quoted

_STDERR = 2


def hook_words(flag: str, command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BadInput(flag, str(error).lower()) from None
    if not words or not shutil.which(words[0]):
        raise BadInput(flag, f"{quoted(''.join(words[:1]))} is not a program that can be run")
    return words


def inherited_environment() -> dict[str, str]:
    # Our settings hold Kafka's password and the room secret.
    return {name: value for name, value in os.environ.items() if not name.startswith("DEADRECKON_")}


async def run_hook(
    words: Sequence[str],
    seconds: float,
    variables: Mapping[str, str] | None = None,
    *,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = _STDERR,
    stderr: IO[bytes] | int = _STDERR,
) -> str:
    """What went wrong, to follow the hook's name in a sentence. Empty if nothing did."""
    environment = inherited_environment() | dict(variables or {})
    if any("\0" in text for text in (*words, *environment.values())):
        return "did not start: a value for it has a NUL character"
    try:
        process = await asyncio.create_subprocess_exec(
            *words, stdin=stdin, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
        )
    except OSError as error:
        return f"did not start: {error.strerror}"
    try:
        async with asyncio.timeout(seconds):
            status = await process.wait()
    except TimeoutError:
        return f"did not finish in {seconds:g} s"
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if status < 0:
        return f"was ended by signal {-status}"
    return f"exited with status {status}" if status else ""
