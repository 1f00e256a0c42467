"""What is known of one VM, and its folder on disk.

Each file has one writer at a time and is replaced whole, so a crash leaves the old content or the new. The launcher
writes the plan, the stop request and the `reported` mark. Whoever holds the folder's lock writes the progress.
"""

import fcntl
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Phase = Literal["waiting", "preparing", "running", "cleaning", "ended"]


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
    failed: bool = False
    message: str = ""


class VmFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "output.log"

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

    def stop_grace(self) -> float | None:
        """Seconds between TERM and KILL, once a stop has been asked for."""
        grace: float | None = _read(self.path / "stop.json")
        return grace

    def request_stop(self, grace_seconds: float) -> None:
        asked = self.stop_grace()
        if asked is None or grace_seconds < asked:
            write_durably(self.path / "stop.json", grace_seconds)

    def reported_at(self) -> float | None:
        time: float | None = _read(self.path / "reported.json")
        return time

    def mark_reported(self, time: float) -> None:
        write_durably(self.path / "reported.json", time)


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
