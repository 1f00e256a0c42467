"""A supervisor's work while the VM runs: waiting for it to answer, running the pod's job, and judging its end."""

import ipaddress
import os
import signal
import subprocess
import time
from contextlib import suppress

from deadreckon.cluster.launcher import guest, output, process_groups
from deadreckon.cluster.launcher.commands import STREAMS, Commands, HostProcess, end_of, how_it_ended, name_of
from deadreckon.cluster.launcher.records import Ending, Progress, VmFolder, VmPlan

_ATTEMPT_SECONDS = 20
_LONGEST_RETRY_SECONDS = 2
# For the last output to arrive. A host that shuts down also ends its supervisors within this, so that the loss of
# their VMs is recorded as a disruption, by the next ones.
_LINGER_SECONDS = 2
_SIGNALLED = 128
_KILLED = _SIGNALLED + signal.SIGKILL
_SHORTEST_MASKED_LINE = 4


class JobRun:
    def __init__(
        self, folder: VmFolder, plan: VmPlan, progress: Progress, commands: Commands, job: guest.GuestJob | None
    ) -> None:
        self._folder = folder
        self._plan = plan
        self._progress = progress
        self._commands = commands
        self._job = job
        self._token = folder.path.name
        self._reports = {stream: guest.Reports(self._token) for stream in STREAMS}
        self._stderr = b""
        self._pipes = commands.open_pipes("job", self._copy)
        # The `--exec` command that carries the job.
        self._connection: HostProcess | None = None
        if progress.job_group is not None:
            self._connection = commands.find(progress.job_group, progress.job_birth)

    def run(self, vm: HostProcess) -> Ending | None:
        """None if the VM ended before its job did."""
        if self._progress.job_group is None:
            if self._job is None:
                return Ending.lost("the job's environment was lost with its supervisor before the job started")
            settled = time.monotonic() + self._plan.settle_seconds
            if not (problem := self._wait_for_answer(vm)):
                # The host answers at once, also for a main command that is about to fail.
                self._commands.wait(settled - time.monotonic(), lambda: self._is_pointless(vm))
            if self._is_stopping():
                return Ending(None, "stopped before the job was run")
            if not vm.is_running():
                return None
            if problem:
                return Ending(None, f"the VM did not answer within {self._plan.boot_seconds:g} seconds: {problem}")
            try:
                self._start(self._job, vm)
            except OSError as error:
                return Ending(None, f"{name_of(self._plan.exec)} could not be run: {error.strerror}")
        while not self._is_over(vm) and not self._is_stopping():
            self._commands.pause()
        if not self._is_over(vm) and not self._terminate(vm):
            return Ending(_KILLED, "the job was killed at the end of its grace period", hosts_fault=False)
        self._commands.wait(_LINGER_SECONDS, lambda: all(each.exit_code is not None for each in self._reports.values()))
        return self._judge(vm)

    def disconnect(self) -> None:
        if self._connection:
            self._commands.end(self._connection, signal.SIGKILL, lambda: 0)

    def look_up_ip(self, vm: HostProcess) -> str:
        """Returns what went wrong, if anything."""
        if self._progress.ip or not self._plan.ip:
            return ""
        answer = self._commands.ask(self._plan.ip, b"", _ATTEMPT_SECONDS, lambda: self._is_pointless(vm))
        if answer.problem:
            return answer.problem
        try:
            self._progress.ip = str(ipaddress.ip_address(answer.stdout.decode().strip().partition("%")[0]))
        except ValueError:
            return f"{name_of(self._plan.ip)} printed no IP address"
        self._folder.save_progress(self._progress)
        return ""

    def _wait_for_answer(self, vm: HostProcess) -> str:
        deadline, delay = time.monotonic() + self._plan.boot_seconds, 0.1
        while (problem := self.look_up_ip(vm) or self._probe(vm, deadline)) and time.monotonic() + delay < deadline:
            self._commands.wait(delay, lambda: self._is_pointless(vm))
            if self._is_pointless(vm):
                break
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        return problem

    def _probe(self, vm: HostProcess, deadline: float) -> str:
        call = guest.call(self._plan.exec, self._progress.ip, f"echo {self._token}")
        seconds = min(_ATTEMPT_SECONDS, max(deadline - time.monotonic(), _LONGEST_RETRY_SECONDS))
        answer = self._commands.ask(call.arguments, call.preamble, seconds, lambda: self._is_pointless(vm))
        if self._token.encode() in answer.stdout:
            return ""
        return answer.problem or f"{name_of(self._plan.exec)} ran nothing; does it pass on its stdin?"

    def _start(self, job: guest.GuestJob, vm: HostProcess) -> None:
        ip = self._progress.ip
        call = guest.call(self._plan.exec, ip, guest.reporting_script(job, ip, self._token))
        self._connection = self._commands.start(call.arguments, self._pipes, self._record_group, subprocess.PIPE)
        assert self._connection.child
        assert self._connection.child.stdin
        stdin, unsent = self._connection.child.stdin.fileno(), call.preamble
        os.set_blocking(stdin, False)
        deadline = time.monotonic() + self._plan.boot_seconds
        with suppress(BrokenPipeError):
            while unsent and not self._is_pointless(vm):
                if time.monotonic() > deadline:
                    raise OSError(0, "it does not read its stdin")
                self._commands.pause(writable=[stdin])
                with suppress(BlockingIOError):
                    unsent = unsent[os.write(stdin, unsent) :]

    def _record_group(self, group: int) -> None:
        self._progress.job_group, self._progress.job_birth = group, process_groups.birth_of(group)
        self._folder.save_progress(self._progress)

    def _copy(self, stream: output.Stream, data: bytes) -> None:
        reports, progress = self._reports[stream], self._progress
        data = reports.without_reports(data)
        output.append_entries(self._folder.pod_log, stream, data)
        if stream == "stderr":
            self._stderr = (self._stderr + data)[-(2**16) :]
        if reports.pid and progress.job_pid is None:
            progress.job_pid, progress.started = reports.pid, time.time()
            self._folder.save_progress(progress)
        if reports.exit_code is not None and progress.job_exit_code is None:
            progress.job_exit_code = reports.exit_code
            self._folder.save_progress(progress)

    def _terminate(self, vm: HostProcess) -> bool:
        """True if the job ended within its grace period. A signal to the connection would not reach the guest."""
        began = time.monotonic()

        def is_late() -> bool:
            return time.monotonic() - began >= (self._folder.stop_grace(self._plan) or 0)

        told = False
        while not self._is_over(vm) and not is_late():
            if not told and self._progress.job_pid:
                call = guest.call(self._plan.exec, self._progress.ip, f"kill -TERM {self._progress.job_pid}")
                told = not self._commands.ask(call.arguments, call.preamble, _ATTEMPT_SECONDS, is_late).problem
            self._commands.wait(1, lambda: self._is_over(vm) or is_late())
        return self._is_over(vm)

    def _judge(self, vm: HostProcess) -> Ending | None:
        code = self._progress.job_exit_code
        if code == 0:
            return Ending(0, "the job exited with code 0", hosts_fault=False)
        # A guest that goes down may still report the signal that ended its job.
        if (code is None or code > _SIGNALLED) and not vm.is_running():
            return None
        self._progress.job_stderr = self._masked_stderr()
        if code is not None:
            what = f"exited with code {code}" if self._progress.job_pid else "could not be started"
            return Ending(code, f"the job {what}", hosts_fault=False)
        if self._connection is None or self._connection.child is None:
            return Ending.lost("the job's exit code was lost with its supervisor")
        lost = f"{name_of(self._plan.exec)} {how_it_ended(self._connection.child.wait())} before the job had ended"
        if problem := self._probe(vm, time.monotonic() + _ATTEMPT_SECONDS):
            return Ending(None, f"{lost}, and the VM no longer answers: {problem}", reason="VMDied")
        return Ending(None, f"{lost}, though the VM still answers", hosts_fault=False, reason="ConnectionLost")

    def _masked_stderr(self) -> str:
        if self._job is None:
            # A later supervisor does not know what to mask.
            return ""
        # Until the job has a pid, only the shell that sets it up has written.
        if self._progress.job_pid and not self._job.quotes_stderr:
            return ""
        secrets = {value.encode(errors="surrogateescape").strip() for value in self._job.secrets}
        lines = {line.strip() for value in secrets for line in value.splitlines()}
        secrets |= {line for line in lines if len(line) >= _SHORTEST_MASKED_LINE}
        text = self._stderr
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, b"***")
        return end_of(text)

    def _is_over(self, vm: HostProcess) -> bool:
        connected = self._connection is not None and self._connection.is_running()
        return self._progress.job_exit_code is not None or not connected or not vm.is_running()

    def _is_stopping(self) -> bool:
        return self._folder.stop_grace(self._plan) is not None

    def _is_pointless(self, vm: HostProcess) -> bool:
        return self._is_stopping() or not vm.is_running()
