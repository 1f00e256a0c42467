"""The faults of one run. Each seed turns on a few kinds, so that no kind is always drowned out by the others."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import orjson

from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.simulation.cluster.api import FaultRates
from deadreckon.simulation.cluster.games import matches_on
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.cloud_faults import CLOUD_FAULTS, CloudFaults
from deadreckon.simulation.faults.kafka import CLUSTER, KafkaFaultRates, entry_in
from deadreckon.simulation.faults.loop import Process, current_process
from deadreckon.simulation.faults.roles import Role, SimulatedRoles, Wiring
from deadreckon.simulation.kafka.tables import MemoryDisk
from deadreckon.streams.log import Message, Record
from deadreckon.streams.snapshots import Snapshot

# docs/simulation.md says what each does.
FAULTS = (
    *("repeats", "delays", "watches", "replies", "crashes", "zombies"),
    *("disks", "clocks", "outages", "upgrades", "amnesia", "pauses", "mishaps", "blindness", "shadow", "races"),
    *CLOUD_FAULTS,
)
_CLAIM_KINDS = ("PersistentVolume", "PersistentVolumeClaim", "ResourceClaim")


@dataclass
class Clock:
    """Microseconds added to every wall clock."""

    offset: int = 0


class Faults:
    def __init__(
        self,
        kinds: Collection[str],
        policy: Json,
        wiring: Wiring,
        plane: SimulatedRoles,
        clock: Clock,
        note: Callable[[str], None],
    ) -> None:
        self._kinds, self._wiring, self._plane, self._clock, self._note = kinds, wiring, plane, clock, note
        self._world, self._loop, self._kafka = wiring.world, wiring.loop, wiring.kafka
        self._random, self._policy = wiring.world.random, policy
        # How many more writes each role makes before it is killed.
        self._doomed: dict[Role, int] = {}
        # When the last fault under way is over, by the loop's clock.
        self.over_at = 0.0
        self._cloud_faults = CloudFaults(wiring.world, wiring.provider, self._incident, self._after)
        wiring.world.cloud.start_observers.append(self._on_actuators_write)
        wiring.world.cloud.delete_observers.append(self._on_actuators_write)
        for kind in ("Pod", "Node", *_CLAIM_KINDS):
            wiring.world.store.observe(kind, self._on_api_write)
        wiring.kafka.observe("journal", self._repeat_requests)

    def begin(self, seconds: float) -> None:
        """Set the fault rates, and schedule the incidents of the next `seconds`."""
        kinds, api, kafka = self._kinds, self._wiring.api.fault_rates, self._kafka.fault_rates
        rate = self._random.choice((0.03, 0.1, 0.25))
        if "repeats" in kinds:
            kafka.repeated_writes, kafka.late_copies = rate / 4, rate * 2
        if "delays" in kinds:
            kafka.slow_writes, api.slow_requests, api.stalled_watches = rate / 8, rate, rate
            self._plane.dropped_records, api.slow_claim_writes = rate / 2, 0.5
        if "watches" in kinds:
            api.broken_watches, self._world.server.page_size = rate, self._random.randint(2, 6)
        if "replies" in kinds:
            api.lost_replies, api.refusals = rate, rate / 2
        if "mishaps" in kinds:
            self._world.mishaps = rate
        incidents = {
            "delays": (self._silence_watch, 2),
            "replies": (self._lose_every_reply, 2),
            "crashes": (self._doom, 5),
            "amnesia": (self._lose_history, 1),
            "pauses": (self._pause, 2),
            "zombies": (lambda: self._make_zombie(self._pick_role()), 3),
            "disks": (self._damage_disk, 2),
            "clocks": (self._jump, 2),
            "outages": (self._go_away, 1),
            "blindness": (self._blind, 1),
            "shadow": (self._go_into_shadow, 2),
        }
        for kind, (incident, most) in incidents.items():
            for _ in range(self._random.randint(1, most) if kind in kinds else 0):
                self._world.later(self._random.uniform(0, seconds), incident)
        if "upgrades" in kinds:
            self._plan_upgrade(seconds)
        self._cloud_faults.begin(kinds, rate, seconds)

    def end(self) -> None:
        self._wiring.api.fault_rates = FaultRates(down=self._wiring.api.fault_rates.down)
        self._kafka.fault_rates = KafkaFaultRates()
        self._world.mishaps = self._plane.dropped_records = 0
        self._doomed.clear()
        self._cloud_faults.end()

    def before_write(self, pieces: int) -> int:
        process = current_process()
        for role in self._doomed:
            if role.process is process:
                return self._random.randint(0, pieces) if self._count_write(role) else pieces
        return pieces

    def _on_api_write(self, change: Change) -> None:
        if change.request:
            self._on_actuators_write()

    def _on_actuators_write(self, *_: object) -> None:
        if self._plane.actuator in self._doomed:
            self._count_write(self._plane.actuator)

    def _count_write(self, role: Role) -> bool:
        self._doomed[role] -= 1
        if self._doomed[role] > 0:
            return False
        del self._doomed[role]
        self._kill(role, self._random.uniform(0.1, 6))
        return True

    def _pick_role(self) -> Role:
        return self._random.choice((self._plane.worker, *self._plane.roles))

    def _after(self, seconds: float, action: Callable[[], object]) -> None:
        self.over_at = max(self.over_at, self._loop.time() + seconds)
        self._world.later(seconds, action)

    def _incident(self, kind: str, story: str) -> None:
        self._world.tally[kind] += 1
        self._note(story)

    def _silence_watch(self) -> None:
        fault_rates, seconds = self._wiring.api.fault_rates, self._random.uniform(3, 20)
        store = self._world.store
        has_claims = store.all("StorageClass") or store.all("DeviceClass")
        kind = self._random.choice(("Pod", "Pod", "Pod", "Node", *(2 * _CLAIM_KINDS if has_claims else ())))
        self._incident("silent watches", f"watches of {kind} fall silent for {seconds:.1f} s")
        fault_rates.silent = frozenset([kind])
        self._after(seconds, lambda: setattr(fault_rates, "silent", frozenset()))
        if self._world.chance(0.3):
            self._after(seconds, self._expire_watches)

    def _blind(self) -> None:
        seconds = self._random.uniform(90, 240)
        if self._world.chance(0.6):
            self._incident("dead watchers", f"the watcher is dead for {seconds:.0f} s")
            self._kill(self._plane.watcher, seconds)
            return
        api, kind = self._wiring.api, self._random.choice(("Pod", "Node"))
        self._incident("hung watches", f"watches of {kind} hang for {seconds:.0f} s")
        api.hung.add(kind)
        self._after(seconds, lambda: api.hung.discard(kind))

    def _expire_watches(self) -> None:
        self._world.store.compact()
        self._kill(self._plane.watcher, 0.1)

    def _lose_every_reply(self) -> None:
        fault_rates, seconds = self._wiring.api.fault_rates, self._random.uniform(2, 10)
        self._note(f"the API server's replies are all lost for {seconds:.1f} s")
        usual, fault_rates.lost_replies = min(fault_rates.lost_replies, 0.25), 1
        self._after(seconds, lambda: setattr(fault_rates, "lost_replies", usual))

    def _plan_upgrade(self, seconds: float) -> None:
        """Go to the newest logic at once, or by way of each one between. Resets come on either side of a raise."""
        first = self._plane.logic
        logics = self._random.choice(((first, LOGIC), range(first, LOGIC + 1)))
        steps = [step for older, newer in pairwise(logics) for step in self._upgrade_steps(older, newer)]
        span = seconds * self._random.choice((0.3, 1))
        for at, step in zip(sorted(self._random.uniform(0, span) for _ in steps), steps, strict=True):
            self._after(at, step)
        for _ in range(self._random.choice((0, 1, 1, 2))):
            self._world.later(self._random.uniform(seconds / 3, seconds), self._reset_by_operator)

    def _upgrade_steps(self, older: int, newer: int) -> list[Callable[[], None]]:
        """Replace the worker, perhaps with a rollback, and raise the logic."""
        old, new = partial(self._install, older), partial(self._install, newer)
        # A rollback that comes too late must lose nothing either.
        in_time, too_late = self._random.choice(((), (old, new))), self._random.choice(((), (), (old, new)))
        return [new, *in_time, partial(self._raise_logic, newer), *too_late]

    def _install(self, logic: int) -> None:
        self._incident("upgrades" if logic > self._plane.logic else "rollbacks", f"the next worker knows logic {logic}")
        self._plane.logic = logic
        if self._world.chance(0.4):
            self._make_zombie(self._plane.worker)
        else:
            self._kill(self._plane.worker, self._random.uniform(0.1, 4))

    def _raise_logic(self, logic: int) -> None:
        """Zombies are not in the group, so `deadreckon upgrade` would not wait for them."""
        self._incident("raises", f"an operator raises the logic to {logic}")
        self._world.tally[f"raises to logic {logic}"] += 1
        self._tell("logic.raised", logic=logic)

    def _reset_by_operator(self) -> None:
        """A frozen worker that wakes, or the successor of a killed one, journals the event a second time."""
        self._incident("resets", "an operator sends history.lost")
        self._world.launchers.be_wary()
        self._tell("history.lost", reason="an operator says so", policy=self._policy)
        if self._world.chance(0.5):
            self._make_zombie(self._plane.worker)
        else:
            self._doomed[self._plane.worker] = 2

    def _repeat_requests(self, record: Record) -> None:
        """A matchmaker asks again for the allocations that outlive lost history, while and after pods are listed."""
        for fact in entry_in(record)["events"]:
            for allocation in fact["data"]["allocations"] if fact["type"] == "barrier.reached" else ():
                asked = {field: allocation[field] for field in ("namespace", "fleet", "request")}
                if allocation.get("backfill"):
                    asked |= matches_on(self._world.games.wanted_maps.get(asked["request"]))
                    asked |= allocation.get("changes", {})
                self._world.tally["repeated requests"] += 1
                for delay in (0, self._random.uniform(0, 10)):
                    self._world.later(delay, partial(self._world.report, "room.requested", **asked))

    def _tell(self, event_type: str, **data: object) -> None:
        """Straight into the topic: an operator's events have no sequence, so a late copy of one would be obeyed."""
        self._kafka.store("control", 0, Message(CLUSTER.encode(), orjson.dumps({"type": event_type, "data": data})))

    def _lose_history(self) -> None:
        plane, kafka = self._plane, self._kafka
        if not plane.worker.process.frozen and plane.changelog:
            self._incident("lost histories", "a row is lost, and so is all that it could be rebuilt from")
            self._kill(plane.worker, self._random.uniform(0.1, 4))
            self._world.launchers.be_wary()
            plane.changelog.append((CLUSTER, ("revision", "cluster/"), None))
            for topic in ("journal", "snapshots"):
                kafka.expire(topic)

    def _pause(self) -> None:
        seconds = self._random.choice((self._random.uniform(1, 10), self._random.uniform(10, 70)))
        self._incident("pauses", f"an operator pauses all acting for {seconds:.1f} s")
        self._tell("acting.paused")
        self._after(seconds, lambda: self._tell("acting.resumed"))

    def _go_into_shadow(self) -> None:
        seconds = self._random.uniform(1, 15)
        self._incident("spells of shadow", f"an operator switches to shadow mode for {seconds:.1f} s")
        self._tell("mode.changed", mode="shadow")
        self._after(seconds, lambda: self._tell("mode.changed", mode="live"))

    def _doom(self) -> None:
        self._doomed[self._pick_role()] = self._random.randint(1, 12)

    def _kill(self, role: Role, downtime: float) -> None:
        if not role.process.frozen:
            self._incident("crashes", f"{role.process.name} is killed, for {downtime:.1f} s")
            self._loop.kill(role.process)
            self._after(downtime, role.start)

    def _make_zombie(self, role: Role) -> None:
        zombie = role.process
        if zombie.frozen:
            return
        frozen_for = self._random.choice((0, self._random.uniform(1, 5), self._random.uniform(5, 25)))
        self._incident("zombies", f"{zombie.name} freezes for {frozen_for:.1f} s, and is replaced")
        self._loop.freeze(zombie)
        self._after(frozen_for, lambda: self._loop.thaw(zombie))
        self._after(min(frozen_for, 3) * self._random.random(), lambda: self._replace(role, zombie))
        self._after(frozen_for + self._random.uniform(0.5, 10), lambda: self._loop.kill(zombie))

    def _replace(self, role: Role, zombie: Process) -> None:
        if role.process is zombie and not zombie.killed:
            if role is self._plane.worker:
                self._plane.disk = MemoryDisk()
            role.start()

    def _damage_disk(self) -> None:
        plane = self._plane
        if plane.worker.process.frozen:
            return
        self._kill(plane.worker, self._random.uniform(0.1, 3))
        rows = plane.disk.rows
        plane.standby_first = self._world.chance(0.3)
        if not rows or self._world.chance(0.3):
            self._incident("lost disks", "the worker's disk is lost")
            plane.disk = MemoryDisk()
        else:
            place = self._random.choice(list(rows))
            self._incident("damaged disks", f"the row {place[1]} is damaged")
            if self._world.chance(0.5):
                del rows[place]
            else:
                rows[place] = self._random.choice(list(rows.values()))[:-1]
        self._expire_journal()

    def _expire_journal(self) -> None:
        kafka = self._kafka
        snapshots = [each for each in map(Snapshot.decode, kafka.records["snapshots", 0]) if each and each.chunks]
        if snapshots and self._world.chance(0.5):
            # Retention is far longer than the time between snapshots, so the oldest one bounds what it removes.
            first = max(snapshots[0].checkpoint.position, kafka.first["journal", 0])
            kafka.expire("journal", first)
            self._note(f"retention removes the journal before offset {first}")

    def _jump(self) -> None:
        if self._world.chance(0.6):
            seconds = self._random.choice((self._random.uniform(-15, 30), self._random.uniform(60, 7200)))
            self._incident("clock jumps", f"every clock jumps by {seconds:.1f} s")
            self._clock.offset += int(seconds * SECOND)
        else:
            seconds = self._random.uniform(2, 30)
            self._incident("clock jumps", f"the worker's clock runs {seconds:.1f} s ahead")
            self._plane.skew = int(seconds * SECOND)
            self._after(self._random.uniform(2, 20), lambda: setattr(self._plane, "skew", 0))

    def _go_away(self) -> None:
        seconds = self._random.uniform(65, 130)
        match self._random.choice(("Kafka", "the API server", "a role", "every role")):
            case "Kafka":
                self._incident("outages", f"Kafka is away for {seconds:.0f} s")
                self._kafka.up.clear()
                self._after(seconds, self._kafka.up.set)
            case "the API server":
                self._incident("outages", f"the API server is away for {seconds:.0f} s")
                self._wiring.api.fault_rates.down = True
                self._after(seconds, lambda: setattr(self._wiring.api.fault_rates, "down", False))
            case whom:
                self._incident("outages", f"{whom} is away for {seconds:.0f} s")
                for role in self._plane.roles if whom == "every role" else (self._pick_role(),):
                    self._kill(role, seconds + self._random.uniform(0, 5))
