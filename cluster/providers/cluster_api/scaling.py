"""One MachineDeployment as it was read, and what is to change. It makes no request.

Cluster API has no launch ids, so an annotation on the MachineDeployment records which Machine each launch has. It is
written together with `spec.replicas`, guarded by `resourceVersion`. So a launch raises and lowers the replicas once,
whoever repeats it. Every Machine has an entry, which is how a new one is recognised.
"""

from typing import Literal

from pydantic import BaseModel, ValidationError

from deadreckon.cluster.actuator.calls import CallRefused, Unsettled
from deadreckon.cluster.client.api import Reply
from deadreckon.cluster.providers.cluster_api import objects
from deadreckon.cluster.providers.cluster_api.objects import annotations_of, name_of
from deadreckon.cluster.providers.provider import NO_CAPACITY, LaunchRefused
from deadreckon.schemas import names
from deadreckon.schemas.base import Json

LAUNCHES = "deadreckon.io/launches"
# An object's annotations may take 256 KiB together.
MOST_ENTRIES = 1000
_MOST_ENDED = 100
_LONGEST_MESSAGE = 300
# An ended launch is kept for this long, so that a late create starts nothing and hears why.
_ENDED_SECONDS = 600
# A MachineSet that has made no Machine in this time is not about to.
CREATION_SECONDS = 60


class MachineAwaited(Unsettled):
    """Lowering the replicas just as the Machine appears would let the MachineSet choose which one goes."""


class LaunchEntry(BaseModel):
    # `started`: its Machine has a providerID. `found`: no launch asked for the Machine.
    stage: Literal["requested", "started", "found", "ended"]
    # When it reached that stage, in seconds.
    at: int
    machine: str = ""
    # Why it ended.
    code: str = ""
    message: str = ""


class LaunchAnnotation(BaseModel):
    # Its own name, since a manifest can be copied with its annotations.
    deployment: str
    pool: str
    launches: dict[str, LaunchEntry]


def stored_launches(deployment: Json) -> LaunchAnnotation | None:
    """Raises ValidationError."""
    text = annotations_of(deployment).get(LAUNCHES)
    stored = LaunchAnnotation.model_validate_json(text) if text else None
    return stored if stored and stored.deployment == name_of(deployment) else None


def pool_of(deployment: Json) -> str | None:
    """It stays with its pool while it has Machines, whatever becomes of its label."""
    try:
        stored = stored_launches(deployment)
    except ValidationError:
        stored = None
    if stored and any(each.stage != "ended" for each in stored.launches.values()):
        return stored.pool
    return objects.labels_of(deployment).get(names.POOL)


class DeploymentScaling:
    def __init__(self, pool: str, deployment: Json, machines: list[Json], now: int) -> None:
        """`machines` must have been read after `deployment`."""
        self.deployment = deployment
        self.title = f"MachineDeployment {deployment['metadata']['namespace']}/{name_of(deployment)}"
        self.offer = objects.offer_labels(deployment)
        self.least = objects.size_bound(deployment, objects.MIN_SIZE) or 0
        self.replicas: int = deployment["spec"].get("replicas", 0)
        self._pool, self._now = pool, now
        live = [each for each in machines if not objects.is_deleting(each)]
        live.sort(key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each)))
        self.machines = {name_of(each): each for each in live}
        self._is_rolling_out = objects.is_rolling_out(deployment, live)
        # To be annotated before the replicas are lowered.
        self.to_mark: dict[str, Json] = {}
        try:
            stored = stored_launches(deployment)
        except ValidationError:
            raise CallRefused(f"the annotation {LAUNCHES} of {self.title} is damaged; remove it") from None
        self.entries = stored.launches if stored else {}
        # Without them it has not opted in, and its Machines are not the pool's.
        if self.entries or {objects.MIN_SIZE, objects.MAX_SIZE} <= annotations_of(deployment).keys():
            self._follow_machines()

    def current(self) -> dict[str, LaunchEntry]:
        return {launch: entry for launch, entry in self.entries.items() if entry.stage != "ended"}

    def add(self, launch: str) -> None:
        problem = objects.why_not_scalable(self.deployment)
        most = min(objects.size_bound(self.deployment, objects.MAX_SIZE) or 0, MOST_ENTRIES)
        if not problem and self.replicas >= most:
            problem = f"is at its maximum size of {most}"
        if problem:
            raise LaunchRefused(NO_CAPACITY, f"{self.title} {problem}")
        self.replicas += 1
        self.entries[launch] = LaunchEntry(stage="requested", at=self._now)

    def remove(self, launch: str, code: str = "Abandoned", message: str = "its Machine was removed") -> None:
        entry = self.entries[launch]
        if entry.stage == "ended":
            return
        if problem := self._why_not_removable(entry):
            raise CallRefused(f"{entry.machine or launch} is not removed: {self.title} {problem}")
        if not entry.machine and self._now < entry.at + CREATION_SECONDS:
            raise MachineAwaited(f"{self.title} has not made the Machine of {launch} yet", Reply(409, {}))
        if self._has_replica_for_each():
            self.replicas -= 1
        if entry.machine and not self._is_marked(entry.machine):
            self.to_mark[entry.machine] = self.machines[entry.machine]
        self._end(entry, code, message)

    def to_delete(self) -> list[Json]:
        """A MachineSet counts a Machine that is being remediated as its surplus, and would leave these running."""
        ended = [each.machine for each in self.entries.values() if each.stage == "ended" and each.machine]
        return [self.machines[name] for name in ended]

    def patch(self) -> Json | None:
        ended = [launch for launch, each in self.entries.items() if each.stage == "ended" and not each.machine]
        recent = [launch for launch in ended if self._now < self.entries[launch].at + _ENDED_SECONDS]
        dropped = set(ended) - set(sorted(recent, key=lambda launch: self.entries[launch].at)[-_MOST_ENDED:])
        kept = {launch: entry for launch, entry in self.entries.items() if launch not in dropped}
        stored = LaunchAnnotation(deployment=name_of(self.deployment), pool=self._pool, launches=kept)
        text = stored.model_dump_json(exclude_defaults=True) if kept else None
        if text == annotations_of(self.deployment).get(LAUNCHES):
            return None
        is_scaled = self.replicas != self.deployment["spec"].get("replicas", 0)
        scale = {"spec": {"replicas": self.replicas}} if is_scaled else {}
        return {"metadata": {"annotations": {LAUNCHES: text}}, **scale}

    def _follow_machines(self) -> None:
        self._release_departed()
        self._assign_arrived()
        if not self._is_rolling_out:
            self._end_reverted()
        for launch, entry in self.current().items():
            if entry.machine:
                self._follow(launch, entry, self.machines[entry.machine])

    def _release_departed(self) -> None:
        for entry in self.entries.values():
            if entry.stage == "ended":
                # Whoever takes our mark off a Machine wants to keep it.
                if entry.machine not in self.machines or not self._is_marked(entry.machine):
                    entry.machine = ""
            elif entry.machine and entry.machine not in self.machines:
                name, entry.machine, entry.at = entry.machine, "", self._now
                # One that had not started goes on with the MachineSet's replacement.
                if entry.stage != "requested":
                    self._end(entry, "MachineDeleted", f"its Machine {name} was deleted")

    def _assign_arrived(self) -> None:
        known = {each.machine for each in self.entries.values()}
        waiting = [each for each in self.current().values() if not each.machine]
        for name, machine in self.machines.items():
            if name in known:
                continue
            if waiting and objects.DELETE_MACHINE not in annotations_of(machine):
                waiting.pop(0).machine = name
            else:
                found = LaunchEntry(stage="found", at=self._now, machine=name)
                self.entries[f"machine-{machine['metadata']['uid']}"] = found

    def _end_reverted(self) -> None:
        current = self.current().values()
        spare = max(self.replicas - sum(bool(each.machine) for each in current), 0)
        for entry in [each for each in current if not each.machine][spare:]:
            self._end(entry, "ReplicasReverted", f"something else lowered the replicas of {self.title}")

    def _follow(self, launch: str, entry: LaunchEntry, machine: Json) -> None:
        is_booting = entry.stage != "found" and not objects.node_name_of(machine)
        failure = objects.failure_of(machine) if is_booting else None
        # With a mark, an actuator stopped before it lowered the replicas.
        if (failure or self._is_marked(entry.machine)) and not self._why_not_removable(entry):
            if failure:
                self.remove(launch, failure[0], f"Machine {entry.machine} failed: {failure[1]}")
            else:
                self.remove(launch)
        elif entry.stage == "requested" and objects.provider_id_of(machine):
            entry.stage, entry.at = "started", self._now

    def _why_not_removable(self, entry: LaunchEntry) -> str:
        if problem := objects.why_not_scalable(self.deployment):
            return problem
        if self._is_rolling_out:
            return "is rolling out, and fewer replicas could cost another Machine"
        if self.replicas <= self.least:
            return f"is at its minimum size of {self.least}"
        for name, machine in self.machines.items():
            if (
                name != entry.machine
                and objects.DELETE_MACHINE in annotations_of(machine)
                and not self._is_marked(name)
            ):
                return f"could delete {name} instead, which has the annotation {objects.DELETE_MACHINE}"
        return ""

    def _has_replica_for_each(self) -> bool:
        """Not while somebody else is scaling it down."""
        return self.replicas >= len(self.current())

    def _is_marked(self, name: str) -> bool:
        return (
            name in self.to_mark or annotations_of(self.machines[name]).get(objects.DELETE_MACHINE) == objects.OUR_MARK
        )

    def _end(self, entry: LaunchEntry, code: str, message: str) -> None:
        entry.stage, entry.at, entry.code, entry.message = "ended", self._now, code, message[:_LONGEST_MESSAGE]
