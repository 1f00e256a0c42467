"""A stand-in for Tart, written from its source, whose guests are processes on this machine.

As with Tart, `run` stops its VM on INT and has no handler for TERM, and it exits with 0 when the VM stops with an
error. `exec` fails until the VM has booted, passes stdin on only with -i, and passes on no signal and no environment.
"""

import contextlib
import os
import signal
from pathlib import Path

import psutil

IP = "192.0.2.7"
# A VM of this image never answers `tart exec`.
MUTE = "mute"

_TART = r"""#!/bin/sh
home=$(dirname "$(dirname "$0")")
echo "$*" >> "$home/calls"
verb=$1; shift
fail() { echo "$2" >&2; exit "$1"; }
open() { vm=$home/vms/$1; [ -d "$vm" ] || fail 2 "the specified VM \"$1\" does not exist"; }
power_off() {
  rm -f "$vm/running"
  for guest in "$vm"/guests/*; do [ -e "$guest" ] && kill -KILL "-${guest##*/}" 2>/dev/null; done
  echo "$1"; exit 0
}
case $verb in
  clone)
    grep -qxF "$1" "$home/images" || fail 2 "the specified VM \"$1\" does not exist"
    mkdir -p "$home/vms/$2/guests" && echo "$1" > "$home/vms/$2/image" ;;
  set) open "$1" ;;
  list) cat "$home/images"; ls "$home/vms" ;;
  delete) open "$1"; rm -r "$vm" ;;
  ip) open "$1"; [ -e "$vm/running" ] || fail 1 "no IP address found"; echo @IP@ ;;
  run)
    for word; do
      case $word in
        --dir=*) share=${word#--dir=}; share=${share%:ro}; ln -sfn "${share#*:}" "$home/shared/${share%%:*}" ;;
        -*) ;;
        *) open "$word" ;;
      esac
    done
    trap 'echo "stopped ${vm##*/}" >> "$home/calls"; power_off "Stopping VM..."' INT
    echo $$ > "$vm/pid"; sleep 0.1; touch "$vm/running"
    while [ -d "$vm" ] && [ ! -e "$vm/crash" ] && [ ! -e "$home/over" ]; do sleep 0.1; done
    power_off "guest has stopped the virtual machine due to error: the stand-in crashed" ;;
  exec)
    if [ "$1" = -i ]; then shift; else exec </dev/null; fi
    terminal=; if [ "$1" = -t ]; then terminal=1; shift; fi
    open "$1"; [ -e "$vm/running" ] || fail 2 "VM \"$1\" is not running"; shift
    [ "$(cat "$vm/image")" != @MUTE@ ] || fail 1 "Failed to connect to the VM, is the Tart Guest Agent running?"
    cd "$vm" || exit 1
    # With -t, the caller's terminal stands in for the guest's.
    [ -z "$terminal" ] || exec env -i PATH=/usr/bin:/bin HOME="$vm" "$@"
    env -i PATH=/usr/bin:/bin HOME="$vm" setsid sh -c 'echo $0 > guests/$$; exec "$@"' $$ "$@"
    code=$?
    grep -slx $$ guests/* | xargs rm -f
    [ -e running ] || fail 1 "unavailable (14): Transport became inactive"
    exit $code ;;
  *) fail 64 "Unexpected argument '$verb'" ;;
esac
"""


class Tart:
    """One host's Tart. Give a launcher `environment()`, and call `close` at the end."""

    def __init__(self, home: Path, images=("macos",)):
        self.home = home
        # For --share-root. Every VM of this host sees its shares here.
        self.shared = home / "shared"
        for folder in ("bin", "vms", "shared"):
            (home / folder).mkdir(parents=True)
        (home / "calls").touch()
        (home / "images").write_text("".join(f"{image}\n" for image in images))
        self.program = home / "bin" / "tart"
        self.program.write_text(_TART.replace("@IP@", IP).replace("@MUTE@", MUTE))
        self.program.chmod(0o755)

    def environment(self):
        return {"PATH": f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"}

    def calls(self):
        """The arguments of each call, and `stopped NAME` for each VM that stopped in order."""
        return (self.home / "calls").read_text().splitlines()

    def vms(self):
        return sorted(path.name for path in (self.home / "vms").iterdir())

    def crash(self, pod):
        (folder,) = (self.home / "vms").glob(f"{pod}-*")
        (folder / "crash").touch()

    def supervisors(self):
        running = (path.with_name("pid") for path in self.home.glob("vms/*/running"))
        found = [psutil.Process(int(path.read_text())).parent() for path in running]
        assert all("deadreckon.cluster.launcher.supervisor" in each.cmdline() for each in found)
        return found

    def reboot(self):
        """Kill every running VM with its supervisor and its guests. Kill the launcher first."""
        for supervisor in self.supervisors():
            supervisor.suspend()
            for process in [supervisor, *supervisor.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
        for path in [*self.home.glob("vms/*/running"), *self.home.glob("vms/*/guests/*")]:
            path.unlink(missing_ok=True)

    def close(self):
        (self.home / "over").touch()
