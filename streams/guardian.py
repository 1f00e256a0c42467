"""Run a program for as long as our standard input stays open: `python guardian.py PROGRAM ARGUMENT...`.

The kernel closes the pipe however its owner dies, SIGKILL included, so the program never outlives it. The program's
pid goes to standard output, and its own output to our standard error. This file imports nothing of deadreckon.
"""

import os
import signal
import subprocess
import sys
import threading

GRACE_SECONDS = 10


def main() -> int:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    threading.Thread(target=_stop_when_orphaned, args=(child,), daemon=True).start()
    try:
        os.write(1, b"%d\n" % child.pid)
    except BrokenPipeError:
        child.kill()
    return 1 if child.wait() else 0


def _stop_when_orphaned(child: "subprocess.Popen[bytes]") -> None:
    os.read(0, 1)
    child.terminate()
    deadline = threading.Timer(GRACE_SECONDS, child.kill)
    deadline.daemon = True
    deadline.start()


if __name__ == "__main__":
    sys.exit(main())
