"""Telling whether a process group lives and is ours, on Linux and macOS, although pids are reused."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# In the environment of every command, with the pod's UID as its value.
UID_VARIABLE = "DEADRECKON_POD_UID"


def birth_of(pid: int) -> str:
    """Differs between any two processes that have had this pid. Empty when there is no such process."""
    try:
        if psutil.LINUX:
            # psutil's creation time moves with the wall clock on Linux; ticks since boot do not.
            ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
            return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{int(ticks)}"
        return repr(psutil.Process(pid).create_time())
    except (OSError, psutil.Error):
        return ""


def is_ours(group: int, birth: str, uid: str) -> bool:
    """For a group that nobody has been watching: its leader is the one we started, or a member says so."""
    if birth and birth_of(group) == birth:
        return True
    for process in _members(group):
        with suppress(OSError, psutil.Error):
            if process.environ().get(UID_VARIABLE) == uid:
                return True
    return False


def is_alive(group: int) -> bool:
    return _runs_in(group, group) or next(_members(group), None) is not None


def send(group: int, signal: int) -> None:
    # macOS answers EPERM for a group that has only zombies left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal)


def _members(group: int) -> Iterator[psutil.Process]:
    for pid in psutil.pids():
        if _runs_in(pid, group):
            with suppress(psutil.Error):
                yield psutil.Process(pid)


def _runs_in(pid: int, group: int) -> bool:
    try:
        if os.getpgid(pid) != group:
            return False
        process = psutil.Process(pid)
        # Linux shows a process as a zombie once its first thread is gone, while others may still hold the VM.
        return process.status() != psutil.STATUS_ZOMBIE or (psutil.LINUX and process.num_threads() > 1)
    except (OSError, psutil.Error):
        return False
