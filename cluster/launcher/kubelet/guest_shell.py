"""Starting an exec's script in a VM. The script holds the pod's Secrets, so no argument or terminal may carry it."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from deadreckon.cluster.launcher import guest
from deadreckon.cluster.launcher.commands import name_of, with_end_of
from deadreckon.cluster.launcher.kubelet.child import ExecChild, start_child
from deadreckon.cluster.launcher.machines import Vm, without_credentials

_HANDOVER_SECONDS = 30


@asynccontextmanager
async def on_pipes(vm: Vm, script: str) -> AsyncIterator[ExecChild]:
    call = guest.call(vm.plan.exec, vm.progress.ip, script)
    with start_child(call.arguments, without_credentials(), terminal=False) as child:
        async with asyncio.timeout(_HANDOVER_SECONDS):
            await child.write(call.preamble)
        yield child


@asynccontextmanager
async def on_terminal(vm: Vm, script: str) -> AsyncIterator[ExecChild]:
    """A terminal would echo the script, so a second connection feeds it to a named pipe in the guest."""
    pipe = f"/tmp/deadreckon-{secrets.token_hex(16)}"
    async with on_pipes(vm, f"mkfifo -m 600 {pipe} && echo {pipe} && exec cat > {pipe}") as feeder:
        async with asyncio.timeout(_HANDOVER_SECONDS):
            said = b""
            while pipe.encode() not in said:
                if not (more := await feeder.read("stdout")):
                    raise OSError(with_end_of(f"{name_of(vm.plan.exec)} failed", await feeder.read("stderr")))
                said = said[-len(pipe) :] + more
        arguments = [word.replace(guest.IP_PLACEHOLDER, vm.progress.ip) for word in vm.plan.exec_tty]
        with start_child([*arguments, "/bin/sh", pipe], without_credentials(), terminal=True) as child:
            async with asyncio.timeout(_HANDOVER_SECONDS):
                await feeder.write(f'rm {pipe}; export TERM="${{TERM:-xterm}}"; {script}\n'.encode())
            await feeder.end_input()
            yield child
