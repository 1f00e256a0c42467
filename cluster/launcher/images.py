"""The images that this host has, for the Node's `status.images`."""

import asyncio
import logging
import subprocess
from collections.abc import Callable, Sequence

from deadreckon.cluster.launcher.commands import how_it_ended, name_of, with_end_of
from deadreckon.cluster.launcher.machines import Machines, without_credentials

log = logging.getLogger(__name__)

MOST_IMAGES = 100
_LONGEST_NAME = 512
_LIST_SECONDS = 30


async def keep_listing(command: Sequence[str], machines: Machines, tell: Callable[[list[str]], None]) -> None:
    """A listing that fails leaves the last one standing."""
    last_problem = ""
    while True:
        vms = machines.unreported()
        listed, problem = await _list(command)
        if not problem:
            # A hypervisor lists the pods' own VMs too.
            clones = tuple(f"-{vm.plan.uid[:8]}" for vm in (*vms, *machines.unreported()))
            tell(sorted({name for name in listed if not name.endswith(clones)})[:MOST_IMAGES])
        elif problem != last_problem:
            log.warning("cannot list this host's images: %s %s", name_of(command), problem)
        last_problem = problem
        await asyncio.sleep(_LIST_SECONDS)


async def _list(command: Sequence[str]) -> tuple[list[str], str]:
    try:
        done = await asyncio.to_thread(
            subprocess.run, command, input=b"", capture_output=True, timeout=10, env=without_credentials()
        )
    except OSError as error:
        return [], f"could not be run: {error.strerror}"
    except subprocess.TimeoutExpired as error:
        return [], f"took more than {error.timeout:g} seconds"
    if done.returncode:
        return [], with_end_of(how_it_ended(done.returncode), done.stderr)
    lines = map(str.strip, done.stdout.decode(errors="replace").splitlines())
    return [line for line in lines if 0 < len(line) <= _LONGEST_NAME and line.isprintable()], ""
