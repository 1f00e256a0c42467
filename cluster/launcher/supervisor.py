"""The process that runs one VM's commands and records how they ended: `python -m ...supervisor FOLDER`.

    preparing --> running --> cleaning --> ended
        \\____________________^  on a failure or a stop

It has its own session, so it outlives the launcher, and it inherits the folder's lock, so the launcher can see that
it lives without knowing its pid. It is single-threaded. Each command gets its own process group, and records that
group itself, between fork and exec. So if a supervisor is killed, the next one finds what is running and starts
nothing twice; only that command's exit code is lost.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from deadreckon.cluster.launcher import process_groups
from deadreckon.cluster.launcher.records import Phase, VmFolder, VmPlan

MAX_LOG_BYTES = 16 * 2**20
_POLL_SECONDS = 0.1
_NOT_FOUND = 127


@dataclass(frozen=True)
class _Ending:
    exit_code: int | None
    message: str
    ok: bool = False


class Supervisor:
    def __init__(self, folder: VmFolder, plan: VmPlan) -> None:
        self._folder = folder
        self._plan = plan
        self._progress = folder.progress()

    def run(self) -> None:
        progress, plan = self._progress, self._plan
        while progress.phase == "preparing":
            if progress.step == len(plan.prepare):
                self._advance("running")
            elif (ending := self._command(plan.prepare[progress.step], plan.step_seconds)).ok:
                self._advance("preparing", progress.step + 1)
            else:
                self._finish(ending)
        if progress.phase == "running":
            self._finish(self._command(plan.main, None))
        while progress.phase == "cleaning":
            if progress.step == len(plan.cleanup):
                self._advance("ended")
            else:
                if not (ending := self._command(plan.cleanup[progress.step], plan.step_seconds)).ok:
                    progress.message += f"; in the clean-up, {ending.message}"
                self._advance("cleaning", progress.step + 1)

    def _advance(self, phase: Phase, step: int = 0) -> None:
        progress = self._progress
        progress.phase, progress.step, progress.group, progress.birth = phase, step, None, ""
        self._folder.save_progress(progress)

    def _finish(self, ending: _Ending) -> None:
        progress = self._progress
        progress.finished, progress.exit_code, progress.message = time.time(), ending.exit_code, ending.message
        progress.failed = not ending.ok and self._stop_grace() is None
        if ending.ok and progress.started is None:
            progress.started = progress.finished
        self._advance("cleaning")

    def _stop_grace(self) -> float | None:
        # A stop is what a clean-up follows, so it does not cut one short.
        return None if self._progress.phase == "cleaning" else self._folder.stop_grace()

    def _command(self, arguments: list[str], limit: float | None) -> _Ending:
        program = os.path.basename(arguments[0])
        if (group := self._progress.group) is not None:
            if process_groups.is_ours(group, self._progress.birth, self._plan.uid):
                self._see_out(group, lambda: process_groups.is_alive(group), limit)
            return _Ending(None, f"{program} ended, and its exit code was lost with its supervisor or the host")
        if self._stop_grace() is not None:
            return _Ending(None, f"stopped before {program} was run")
        try:
            child = subprocess.Popen(
                arguments,
                env={**os.environ, process_groups.UID_VARIABLE: self._plan.uid},
                start_new_session=True,
                preexec_fn=self._record_own_group,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            return _Ending(_NOT_FOUND, f"{program} could not be run: {getattr(error, 'strerror', None) or error}")
        self._progress.group, self._progress.birth = child.pid, process_groups.birth_of(child.pid)
        timed_out = self._see_out(child.pid, lambda: child.poll() is None, limit)
        code = child.wait()
        if timed_out:
            return _Ending(128 - code if code < 0 else code, f"{program} took more than {limit:g} seconds")
        if code < 0:
            return _Ending(128 - code, f"{program} was ended by signal {-code}")
        return _Ending(code, f"{program} exited with code {code}", ok=code == 0)

    def _record_own_group(self) -> None:
        pid = os.getpid()
        self._folder.save_progress(replace(self._progress, group=pid, birth=process_groups.birth_of(pid)))

    def _see_out(self, group: int, is_running: Callable[[], bool], limit: float | None) -> bool:
        """Return once the whole group is gone. True if it was ended for passing `limit`."""
        began = time.monotonic()
        timed_out = False
        while is_running() and self._stop_grace() is None and not timed_out:
            self._note_started(time.monotonic() - began)
            self._trim_log()
            time.sleep(_POLL_SECONDS)
            timed_out = limit is not None and time.monotonic() - began > limit and is_running()
        # Whatever a finished command left behind in its group is ended in the same way.
        warned = None
        while is_running() or process_groups.is_alive(group):
            grace = self._stop_grace()
            if warned is None:
                warned = time.monotonic()
                process_groups.send(group, signal.SIGTERM)
            elif time.monotonic() - warned >= (self._plan.grace_seconds if grace is None else grace):
                process_groups.send(group, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
        return timed_out

    def _note_started(self, age: float) -> None:
        progress = self._progress
        if progress.phase == "running" and progress.started is None and age >= self._plan.settle_seconds:
            progress.started = time.time() - age
            self._folder.save_progress(progress)

    def _trim_log(self) -> None:
        # The commands append, so after this they go on at the new end.
        if os.fstat(sys.stdout.fileno()).st_size > MAX_LOG_BYTES:
            os.ftruncate(sys.stdout.fileno(), 0)
            print(f"deadreckon: this log passed {MAX_LOG_BYTES:,} bytes and was emptied", flush=True)


def main() -> None:
    folder = VmFolder(Path(sys.argv[1]))
    if plan := folder.plan():
        Supervisor(folder, plan).run()


if __name__ == "__main__":
    main()
