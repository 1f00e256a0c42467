"""Real child processes that stand in for VMs, and note in a folder what happens to them."""

import contextlib
import os
import signal
from pathlib import Path

import psutil

from deadreckon.cluster.launcher.output import LogReader

# Arguments: the folder, the VM's name, its image. It runs until the file NAME.exit gives it an exit code.
SCRIPT = """#!/bin/sh
cd "$1" || exit 99
case "$3" in
  broken) echo "refused $2" >> notes; exit 7 ;;
  stubborn) trap 'echo "ignored $2" >> notes' TERM ;;
  forking) (trap '' TERM; while [ -d "$1" ] && [ ! -e over ]; do sleep 0.1; done) & echo $! > "$2.child" ;;
esac
echo $$ > "$2.draft" && mv "$2.draft" "$2.pid"
echo "started $2" >> notes
while [ ! -s "$2.exit" ] && [ ! -e over ] && [ -d "$1" ]; do sleep 0.05; done
exit "$(cat "$2.exit" 2>/dev/null || echo 0)"
"""


class Yard:
    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir()
        (folder / "notes").touch()
        self.script = folder / "vm"
        self.script.write_text(SCRIPT)
        self.script.chmod(0o755)
        self.main = [str(self.script), str(folder), "{pod}", "{image}"]

    def noting(self, word):
        return ["sh", "-c", 'echo "$1 $2" >> "$0"', str(self.folder / "notes"), word, "{pod}"]

    def notes(self):
        return (self.folder / "notes").read_text().splitlines()

    def pid(self, name, kind="pid"):
        path = self.folder / f"{name}.{kind}"
        return int(path.read_text()) if path.exists() else None

    def alive(self):
        return {path.stem for path in self.folder.glob("*.pid") if is_alive(self.pid(path.stem))}

    def finish(self, name, code=0):
        (self.folder / f"{name}.exit").write_text(str(code))

    def kill_supervisor_of(self, name):
        supervisor = psutil.Process(self.pid(name)).parent()
        assert "deadreckon.cluster.launcher.supervisor" in supervisor.cmdline()
        os.kill(supervisor.pid, signal.SIGKILL)

    def close(self):
        (self.folder / "over").touch()


def logged(path):
    streams = {"stdout": b"", "stderr": b""}
    with contextlib.closing(LogReader(path)) as reader:
        while entries := reader.read():
            for entry in entries:
                streams[entry.stream] += entry.text
    return streams


def is_alive(pid):
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
