"""Finding the real programs that integration tests need, and running them."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
DEADRECKON = str(Path(sys.executable).parent / "deadreckon")


def program(name, how_to_get_it="run `make tools`, which needs micromamba"):
    """The program's path. Without it the test skips, except in CI, where it fails."""
    path = shutil.which(name, path=os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing: {how_to_get_it}")
    return path


def deadreckon(*args, stdin=None, env=None, timeout=120):
    command = [DEADRECKON, *map(str, args)]
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=timeout, env={**os.environ, **(env or {})}
    )


def output(*args, **kwargs):
    done = deadreckon(*args, **kwargs)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_alive(process):
    """A zombie has ended, and only waits for init to collect it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(probe, what, seconds=90):
    """Poll until `probe` gives something true, and return that. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.1)
    return found
