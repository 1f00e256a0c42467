"""The process that runs one VM's commands and records how they ended: `python -m ...supervisor FOLDER`.

    preparing --> running --> cleaning --> ended
        \\____________________^  on a failure or a stop

It has its own session, so it outlives the launcher, and it inherits the folder's lock, so the launcher can see that
it lives without knowing its pid. It is single-threaded, and gets the pod's job on its stdin. Each command gets its own
process group, and records that group itself, between fork and exec. So if a supervisor is killed, the next one finds
what is running and starts nothing twice; only a host command's exit code is lost. For a VM that has ended and was left
behind, it repeats the last clean-up command.
"""

import json
import os
import re
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from deadreckon.cluster.launcher import output, process_groups
from deadreckon.cluster.launcher.commands import STREAMS, Commands, HostProcess, how_it_ended, name_of, with_end_of
from deadreckon.cluster.launcher.guest import GuestJob
from deadreckon.cluster.launcher.job_run import JobRun
from deadreckon.cluster.launcher.records import (
    DEADLINE_EXCEEDED,
    UNSUPPORTED,
    Ending,
    Phase,
    Progress,
    VmFolder,
    VmPlan,
)

_NOT_FOUND = 127
_IP_RETRY_SECONDS = 2
# Lets a job's VM stop in order even when the pod has no grace period.
_VM_STOP_SECONDS = 2


class Supervisor:
    def __init__(self, folder: VmFolder, plan: VmPlan, job: GuestJob | None) -> None:
        self._folder = folder
        self._plan = plan
        self._progress: Progress = folder.progress()
        self._commands = Commands(folder, plan.uid)
        self._pipes = self._commands.open_pipes("host", self._copy)
        self._job_run = JobRun(folder, plan, self._progress, self._commands, job)

    def run(self) -> None:
        progress, plan = self._progress, self._plan
        if progress.phase == "ended" and progress.left_behind:
            self._clean_up(len(plan.cleanup) - 1)
            self._advance("ended")
        while progress.phase == "preparing":
            if progress.step == len(plan.prepare):
                self._advance("running")
            elif (ending := self._run_step(plan.prepare[progress.step])).exit_code == 0 and not ending.hosts_fault:
                self._advance("preparing", progress.step + 1)
            else:
                self._show_output()
                self._record(replace(ending, message=f"prepare step {progress.step + 1}: {ending.message}"))
                self._advance("cleaning")
        if progress.phase == "running":
            self._run_vm()
            self._advance("cleaning")
        while progress.phase == "cleaning":
            if progress.step == len(plan.cleanup):
                self._advance("ended")
            else:
                if problem := self._clean_up(progress.step):
                    progress.message += f"; clean-up step {progress.step + 1}: {problem}"
                self._advance("cleaning", progress.step + 1)

    def _clean_up(self, step: int) -> str:
        """Returns what went wrong, if anything."""
        plan = self._plan
        ending = self._run_step(plan.cleanup[step])
        failed = ending.hosts_fault
        if step == len(plan.cleanup) - 1:
            is_gone = plan.gone_pattern and re.search(plan.gone_pattern, ending.message)
            failed = self._progress.left_behind = failed and not is_gone
        return ending.message if failed else ""

    def _advance(self, phase: Phase, step: int = 0) -> None:
        progress = self._progress
        progress.phase, progress.step, progress.group, progress.birth = phase, step, None, ""
        self._folder.save_progress(progress)

    def _record(self, ending: Ending) -> None:
        progress, stopped = self._progress, self._stop_grace() is not None
        progress.finished, progress.exit_code, progress.message = time.time(), ending.exit_code, ending.message
        progress.failed, progress.disrupted = ending.hosts_fault and not stopped, ending.disrupted and not stopped
        progress.reason = ending.reason
        if self._folder.is_past_deadline():
            if ending.disrupted:
                progress.disrupted = self._folder.requested_grace() is None
            else:
                progress.reason = DEADLINE_EXCEEDED
                progress.message = f"the pod ran past its activeDeadlineSeconds; {ending.message}"
        if ending.exit_code == 0 and not ending.hosts_fault and progress.started is None:
            progress.started = progress.finished
        self._folder.save_progress(progress)

    def _stop_grace(self) -> float | None:
        # A stop is what a clean-up follows, so it does not cut one short.
        return None if self._progress.phase in ("cleaning", "ended") else self._folder.stop_grace(self._plan)

    def _grace(self) -> float:
        asked = self._stop_grace()
        return self._plan.grace_seconds if asked is None else asked

    def _run_step(self, arguments: list[str]) -> Ending:
        command, limit = self._start_or_find(arguments), self._plan.step_seconds
        if isinstance(command, Ending):
            return command
        self._commands.wait(limit, lambda: not command.is_running() or self._stop_grace() is not None)
        timed_out = command.is_running() and self._stop_grace() is None
        self._commands.end(command, signal.SIGTERM, self._grace)
        ending = self._ending_of(command, arguments)
        if timed_out:
            message = f"{name_of(arguments)} took more than {limit:g} seconds"
            return Ending(ending.exit_code, with_end_of(message, self._pipes.tails["stderr"]))
        return ending

    def _run_vm(self) -> None:
        progress, plan = self._progress, self._plan
        # Another VM may have put a link in a shared folder's place while this one was prepared.
        if progress.group is None and (moved := [path for path in plan.shared if os.path.realpath(path) != path]):
            self._record(Ending(None, f"the host folder {moved[0]} has become a link", False, UNSUPPORTED))
            return
        vm = self._start_or_find([*plan.main, *plan.share_arguments])
        if progress.finished is None:
            if isinstance(vm, Ending):
                self._record(vm)
            else:
                self._record(self._see_job_out(vm) if plan.has_job else self._see_vm_out(vm))
        self._job_run.disconnect()
        if isinstance(vm, HostProcess):
            self._commands.end(vm, plan.stop_signal, lambda: max(self._grace(), _VM_STOP_SECONDS))

    def _see_job_out(self, vm: HostProcess) -> Ending:
        if ending := self._job_run.run(vm):
            if ending.hosts_fault and self._progress.started is None:
                output.append_entries(self._folder.pod_log, "stderr", f"{ending.message}\n".encode())
            return ending
        self._commands.drain()
        self._show_output()
        main = self._ending_of_vm(vm)
        when = "under its job" if self._progress.job_group else "before its job started"
        message = f"the VM ended {when}: {main.message}"
        return Ending.lost(message) if main.disrupted else Ending(None, message, reason="VMDied")

    def _see_vm_out(self, vm: HostProcess) -> Ending:
        progress, plan = self._progress, self._plan
        began = next_look_up = time.monotonic()
        while vm.is_running() and self._stop_grace() is None:
            age = time.monotonic() - began
            if progress.started is None and age >= plan.settle_seconds:
                progress.started = time.time() - age
                self._folder.save_progress(progress)
            if age < plan.boot_seconds and time.monotonic() >= next_look_up:
                self._job_run.look_up_ip(vm)
                next_look_up = time.monotonic() + _IP_RETRY_SECONDS
            self._commands.pause()
        self._commands.end(vm, plan.stop_signal, self._grace)
        return self._ending_of_vm(vm)

    def _start_or_find(self, arguments: list[str]) -> HostProcess | Ending:
        name = name_of(arguments)
        if (group := self._progress.group) is not None:
            found = self._commands.find(group, self._progress.birth)
            return found or Ending.lost(f"{name} was lost with its supervisor, or in a restart of the host")
        if self._stop_grace() is not None:
            return Ending(None, f"stopped before {name} was run")
        try:
            return self._commands.start(arguments, self._pipes, self._record_group)
        except OSError as error:
            return Ending(_NOT_FOUND, f"{name} could not be run: {error.strerror}")

    def _record_group(self, group: int) -> None:
        self._progress.group, self._progress.birth = group, process_groups.birth_of(group)
        self._folder.save_progress(self._progress)

    def _ending_of(self, command: HostProcess, arguments: list[str]) -> Ending:
        name = name_of(arguments)
        if command.child is None:
            return Ending.lost(f"{name} ended, and its exit code was lost with its supervisor")
        code = command.child.wait()
        message = with_end_of(f"{name} {how_it_ended(code)}", self._pipes.tails["stderr"] if code else b"")
        return Ending(128 - code if code < 0 else code, message, hosts_fault=code != 0)

    def _ending_of_vm(self, vm: HostProcess) -> Ending:
        ending, pattern = self._ending_of(vm, self._plan.main), self._plan.error_pattern
        if pattern and ending.exit_code == 0 and (said := re.search(pattern.encode(), self._pipes.tails["stdout"])):
            return Ending(None, with_end_of(ending.message, said[0]), reason="VMDied")
        return ending

    def _copy(self, stream: output.Stream, data: bytes) -> None:
        output.append(self._folder.log, data)
        if self._progress.phase == "running" and not self._plan.has_job:
            output.append_entries(self._folder.pod_log, stream, data)

    def _show_output(self) -> None:
        """Of the host command that failed, in the pod's own log."""
        for stream in STREAMS:
            output.append_entries(self._folder.pod_log, stream, self._pipes.tails[stream])


def main() -> None:
    # A launcher that a shell put in the background ignores INT, and the VM would inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    job = None
    with suppress(ValueError):
        job = GuestJob(**json.load(sys.stdin))
    folder = VmFolder(Path(sys.argv[1]))
    if plan := folder.plan():
        Supervisor(folder, plan, job).run()


if __name__ == "__main__":
    main()
