"""The VMs of this host: their records in the data folder, and their supervisors.

Nothing here waits for a VM. Closing leaves every VM running, for the next launcher to find.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

from filelock import lock_descriptor

from deadreckon.cluster.launcher.guest import GuestJob
from deadreckon.cluster.launcher.records import Progress, VmFolder, VmPlan, write_durably
from deadreckon.schemas.base import BadInput, quoted

# After this, what keeps an old `vm.launch` harmless is that its pod is gone or finished.
KEEP_ENDED_SECONDS = 7 * 86400
_RESPAWN_SECONDS = 1
_FIRST_REMOVAL_SECONDS = 30
_LONGEST_REMOVAL_SECONDS = 3600
_FORMAT = 1


@dataclass(frozen=True)
class Vm:
    plan: VmPlan
    progress: Progress


@dataclass
class _Removal:
    """When to try again to remove a VM that was left behind."""

    due: float = 0
    pause: float = 0

    def postpone(self, now: float) -> None:
        self.pause = min(max(2 * self.pause, _FIRST_REMOVAL_SECONDS), _LONGEST_REMOVAL_SECONDS)
        self.due = now + self.pause


class Machines(Protocol):
    """Every change is durable when its call returns."""

    def get(self, uid: str) -> Vm | None: ...

    def folder_of(self, uid: str) -> VmFolder: ...

    def unreported(self) -> list[Vm]:
        """Those whose end has not been reported, oldest first."""

    def count_left_behind(self) -> int:
        """Of the reported VMs, those whose removal has failed and is being repeated."""

    def add(self, plan: VmPlan) -> None:
        """Record a waiting VM. A UID that already has a record keeps it."""

    def start(self, plan: VmPlan, job: GuestJob | None = None) -> None:
        """Start a VM that is still waiting, by its final plan."""

    def stop(self, uid: str, grace_seconds: float) -> None: ...

    def cancel(self, uid: str, message: str, *, failed: bool, reason: str = "") -> None:
        """End a VM that is still waiting."""

    def mark_reported(self, uid: str) -> None: ...

    def tend(self) -> None:
        """Housekeeping, to be called often."""


class LocalMachines:
    def __init__(self, folder: Path, identity: str) -> None:
        # Tells this data folder from any other that claims the same node.
        self.identity = identity
        self._folder = folder
        self._supervisors: dict[str, tuple[subprocess.Popen[bytes], float]] = {}
        self._unreported: dict[str, VmPlan] = {}
        self._jobs: dict[str, GuestJob] = {}
        self._removals: dict[str, _Removal] = {}
        self._next_pruning = 0.0
        for path in folder.glob("*/"):
            try:
                if (plan := VmFolder(path).plan()) and VmFolder(path).reported_at() is None:
                    self._unreported[plan.uid] = plan
                    VmFolder(path).progress()
                elif plan and self._awaits_removal(plan.uid):
                    self._removals[plan.uid] = _Removal()
            except (TypeError, ValueError) as error:
                raise BadInput("", f"{path} is damaged ({error}); end its VM by hand, then remove it") from None

    def folder_of(self, uid: str) -> VmFolder:
        return VmFolder(self._folder / hashlib.sha256(uid.encode()).hexdigest()[:32])

    def get(self, uid: str) -> Vm | None:
        folder = self.folder_of(uid)
        plan = self._unreported.get(uid) or folder.plan()
        return Vm(plan, folder.progress()) if plan else None

    def unreported(self) -> list[Vm]:
        plans = sorted(self._unreported.values(), key=lambda plan: plan.accepted)
        return [Vm(plan, self.folder_of(plan.uid).progress()) for plan in plans]

    def count_left_behind(self) -> int:
        return len(self._removals)

    def add(self, plan: VmPlan) -> None:
        if self.get(plan.uid) is None:
            self.folder_of(plan.uid).save_plan(plan)
            self._unreported[plan.uid] = plan

    def start(self, plan: VmPlan, job: GuestJob | None = None) -> None:
        folder = self.folder_of(plan.uid)
        if folder.progress().phase != "waiting":
            return
        self._unreported[plan.uid] = plan
        if job:
            self._jobs[plan.uid] = job
        folder.save_plan(plan)
        folder.save_progress(Progress("preparing"))
        self._supervise(plan.uid)

    def stop(self, uid: str, grace_seconds: float) -> None:
        self.folder_of(uid).request_stop(grace_seconds)

    def cancel(self, uid: str, message: str, *, failed: bool, reason: str = "") -> None:
        # A waiting VM has never had a supervisor, so nobody else writes its progress.
        if self.folder_of(uid).progress().phase == "waiting":
            ended = Progress("ended", finished=time.time(), failed=failed, message=message, reason=reason)
            self.folder_of(uid).save_progress(ended)

    def mark_reported(self, uid: str) -> None:
        self._jobs.pop(uid, None)
        if self._unreported.pop(uid, None):
            self.folder_of(uid).mark_reported(time.time())
            if self._awaits_removal(uid):
                self._removals.setdefault(uid, _Removal()).postpone(time.monotonic())

    def tend(self) -> None:
        now = time.monotonic()
        for uid, (process, spawned) in list(self._supervisors.items()):
            if process.poll() is not None and now - spawned > _RESPAWN_SECONDS:
                del self._supervisors[uid]
                if uid in self._removals and not self._awaits_removal(uid):
                    del self._removals[uid]
        for uid in self._unreported:
            self._supervise(uid)
        if now >= self._next_pruning:
            self._next_pruning = now + 3600
            self._prune()
        self._repeat_a_removal(now)

    def _awaits_removal(self, uid: str) -> bool:
        vm = self.get(uid)
        return vm is not None and vm.progress.left_behind and vm.plan.can_repeat_removal

    def _repeat_a_removal(self, now: float) -> None:
        """One at a time, since a host that could not delete anything for a day may have hundreds."""
        due = [uid for uid, removal in self._removals.items() if removal.due <= now]
        if not due or any(uid in self._removals for uid in self._supervisors):
            return
        if self._awaits_removal(uid := due[0]):
            self._removals[uid].postpone(now)
            self._supervise(uid)
        else:
            del self._removals[uid]

    def _supervise(self, uid: str) -> None:
        """Give a VM that is under way a supervisor, unless it has one, perhaps from an earlier launcher."""
        folder = self.folder_of(uid)
        if uid in self._supervisors or (lock := _try_lock(folder.path)) is None:
            return
        try:
            if folder.progress().phase in ("waiting", "ended") and uid not in self._removals:
                return
            with (folder.path / "supervisor.log").open("ab") as log:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.supervisor", str(folder.path)],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=without_credentials(),
                    pass_fds=[lock],
                    start_new_session=True,
                )
            self._supervisors[uid] = (process, time.monotonic())
            assert process.stdin
            # A pipe, so that no Secret touches the disk. The supervisor reads it before anything else.
            with suppress(BrokenPipeError), process.stdin:
                if job := self._jobs.get(uid):
                    process.stdin.write(json.dumps(asdict(job)).encode())
        finally:
            os.close(lock)

    def _prune(self) -> None:
        for path in self._folder.glob("*/"):
            reported = VmFolder(path).reported_at()
            is_old = reported is not None and time.time() - reported > KEEP_ENDED_SECONDS
            if is_old and (lock := _try_lock(path)) is not None:
                os.close(lock)
                # The plan goes first: a folder with a plan and nothing else would be a VM to start.
                (path / "plan.json").unlink(missing_ok=True)
                shutil.rmtree(path)


def _try_lock(folder: Path) -> int | None:
    """A descriptor that holds the folder's lock, unless a live process has it. The kernel frees it at any death."""
    # Not a FileLock, whose release would also take the lock from a supervisor that has inherited the descriptor.
    descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    if lock_descriptor(descriptor, blocking=False):
        return descriptor
    os.close(descriptor)
    return None


def without_credentials() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("DEADRECKON_", "KUBECONFIG"))}


@contextmanager
def open_machines(data_dir: Path, cluster: str, node: str) -> Iterator[LocalMachines]:
    """A data folder serves one launcher at a time, and one node for good."""
    data_dir = data_dir.absolute()
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / "vms").mkdir(mode=0o700, exist_ok=True)
        lock = _try_lock(data_dir / "vms")
    except OSError as error:
        raise BadInput("--data-dir", f"{data_dir}: {error.strerror}") from None
    if lock is None:
        raise BadInput("--data-dir", f"another launcher is using {data_dir}")
    try:
        yield LocalMachines(data_dir / "vms", _identity(data_dir / "launcher.json", cluster, node))
    finally:
        os.close(lock)


def _identity(path: Path, cluster: str, node: str) -> str:
    if not path.exists():
        write_durably(path, {"format": _FORMAT, "cluster": cluster, "node": node, "id": uuid.uuid4().hex})
    try:
        stored = json.loads(path.read_bytes())
        found, owner, identity = stored["format"], (stored["cluster"], stored["node"]), str(stored["id"])
    except (KeyError, TypeError, ValueError):
        raise BadInput("--data-dir", f"{path} is damaged") from None
    if found != _FORMAT:
        raise BadInput("--data-dir", f"{path.parent} has format {quoted(found)}; upgrade deadreckon")
    if owner != (cluster, node):
        raise BadInput("--data-dir", f"{path.parent} belongs to node {quoted(owner[1])} of cluster {quoted(owner[0])}")
    return identity
