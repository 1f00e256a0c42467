"""The operator's command that takes a drained node's machine away.

It runs in a process group of its own, which is killed when it overruns or the actuator stops. Its output goes to our
standard error. It can run more than once for a node, so it must succeed when the machine is gone already.
"""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess

from deadreckon.cluster.actuator.calls import Unsettled
from deadreckon.cluster.client.api import Reply
from deadreckon.schemas.base import BadInput, Json, quoted

_PLACEHOLDER = re.compile(r"\{(node|provider_id)\}")
_AT_ONCE = 8
_STDERR = 2


class CommandHook:
    def __init__(self, command: str, seconds: float = 600) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise BadInput("--remove-hook", str(error).lower()) from None
        if not self._words or not shutil.which(self._words[0]):
            raise BadInput("--remove-hook", f"{quoted(''.join(self._words[:1]))} is not a program that can be run")
        if not _PLACEHOLDER.search(command):
            self._words.append("{node}")
        self._seconds = seconds
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def __call__(self, node: Json) -> None:
        values = {"node": node["metadata"]["name"], "provider_id": node.get("spec", {}).get("providerID", "")}
        arguments = [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words[1:]]
        async with self._turns:
            problem = await self._run(arguments)
        if problem:
            raise Unsettled(f"the remove hook {problem}", Reply(500, {}))

    async def _run(self, arguments: list[str]) -> str:
        # Our settings hold Kafka's password and the room secret.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DEADRECKON_")}
        try:
            process = await asyncio.create_subprocess_exec(
                self._words[0],
                *arguments,
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            return f"did not start: {error.strerror}"
        try:
            async with asyncio.timeout(self._seconds):
                status = await process.wait()
        except TimeoutError:
            return f"did not finish in {self._seconds:g} s"
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        return f"exited with status {status}" if status else ""
