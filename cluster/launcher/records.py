"""What is known of one VM, and its folder on disk.

Each file has one writer at a time and is replaced whole, so a crash leaves the old content or the new. The launcher
writes the plan, the stop request, the deadline and the `reported` mark. Whoever holds the folder's lock writes the
progress. Nothing of a pod's command or environment is here.
"""

import fcntl
import json
import os
import signal
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Phase = Literal["waiting", "preparing", "running", "cleaning", "ended"]

DEADLINE_EXCEEDED = "DeadlineExceeded"
UNSUPPORTED = "Unsupported"


@dataclass(frozen=True)
class VmPlan:
    """What to run for one pod. Its presence on disk is what keeps a UID from ever starting a second VM."""

    uid: str
    pod: str
    accepted: float
    grace_seconds: float = 0
    prepare: list[list[str]] = field(default_factory=list)
    main: list[str] = field(default_factory=list)
    cleanup: list[list[str]] = field(default_factory=list)
    # The limit for each command but the main one.
    step_seconds: float = 0
    # A main command that fails sooner than this never counts as started.
    settle_seconds: float = 0
    # Why nothing may be run, if so.
    refusal: str = ""
    # Runs the program that follows it inside the VM.
    exec: list[str] = field(default_factory=list)
    # The same, on a terminal.
    exec_tty: list[str] = field(default_factory=list)
    # Prints the VM's address.
    ip: list[str] = field(default_factory=list)
    boot_seconds: float = 0
    stop_signal: int = signal.SIGTERM
    # On the main command's stdout, this makes exit code 0 a failure.
    error_pattern: str = ""
    # On the stderr of the last clean-up command, this means that there was nothing to remove.
    gone_pattern: str = ""
    # These three are set at the start, from the pod itself.
    has_job: bool = False
    share_arguments: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)

    @property
    def can_repeat_removal(self) -> bool:
        """Only a command that names this very VM cannot hit a later one."""
        return any(self.uid[:8] in word for command in self.cleanup[-1:] for word in command[1:])


@dataclass
class Progress:
    phase: Phase = "waiting"
    # The next or current command of this phase.
    step: int = 0
    # While a command may be running: its process group, and when that group's leader was born.
    group: int | None = None
    birth: str = ""
    started: float | None = None
    finished: float | None = None
    # As a shell reports it: 128 plus the signal for a command that was killed. None when it is not known.
    exit_code: int | None = None
    # The VM could not be started, or died. Only this may count against the host.
    failed: bool = False
    message: str = ""
    # For the pod's status. A pod that has one has failed, whatever its exit code.
    reason: str = ""
    disrupted: bool = False
    ip: str = ""
    # The process group of the `--exec` command that carries the job, and the job's own pid in the guest.
    job_group: int | None = None
    job_birth: str = ""
    job_pid: int | None = None
    job_exit_code: int | None = None
    # Its end, with Secrets masked. Apart from `message`, which goes to Kafka and the launcher's log.
    job_stderr: str = ""
    # The last clean-up command has failed, so the VM's disk may still be there.
    left_behind: bool = False


@dataclass(frozen=True)
class Ending:
    exit_code: int | None
    message: str
    hosts_fault: bool = True
    reason: str = ""
    disrupted: bool = False

    @classmethod
    def lost(cls, message: str) -> "Ending":
        return cls(None, message, disrupted=True)


class VmFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # What the host's commands printed, as they printed it.
        self.log = path / "output.log"
        # What `kubectl logs` shows; see output.py.
        self.pod_log = path / "pod.log"

    def plan(self) -> VmPlan | None:
        stored = _read(self.path / "plan.json")
        return None if stored is None else VmPlan(**stored)

    def save_plan(self, plan: VmPlan) -> None:
        self.path.mkdir(exist_ok=True)
        write_durably(self.path / "plan.json", asdict(plan))
        _sync_folder(self.path.parent)

    def progress(self) -> Progress:
        return Progress(**_read(self.path / "progress.json") or {})

    def save_progress(self, progress: Progress) -> None:
        write_durably(self.path / "progress.json", asdict(progress))

    def stop_grace(self, plan: VmPlan) -> float | None:
        """Seconds between TERM and KILL, once a stop has been asked for or the deadline has passed."""
        asked = self.requested_grace()
        return plan.grace_seconds if asked is None and self.is_past_deadline() else asked

    def requested_grace(self) -> float | None:
        grace: float | None = _read(self.path / "stop.json")
        return grace

    def request_stop(self, grace_seconds: float) -> None:
        asked = self.requested_grace()
        if asked is None or grace_seconds < asked:
            write_durably(self.path / "stop.json", grace_seconds)

    def set_deadline(self, deadline: float) -> None:
        if _read(self.path / "deadline.json") != deadline:
            write_durably(self.path / "deadline.json", deadline)

    def is_past_deadline(self) -> bool:
        deadline: float | None = _read(self.path / "deadline.json")
        return deadline is not None and time.time() >= deadline

    def reported_at(self) -> float | None:
        reported: float | None = _read(self.path / "reported.json")
        return reported

    def mark_reported(self, now: float) -> None:
        write_durably(self.path / "reported.json", now)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def write_durably(path: Path, value: object) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # On macOS, fsync stops at the drive's cache.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with suppress(OSError):
                fcntl.fcntl(descriptor, full_sync)
    finally:
        os.close(descriptor)
