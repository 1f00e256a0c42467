"""What must never happen, judged from the simulated cluster and the log as each write lands. No model is consulted."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.heartbeats import HEARTBEATS
from deadreckon.simulation.cluster import fit, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.games import SEATS, Room, map_of
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.kafka import CLUSTER, MemoryKafka, entry_in
from deadreckon.streams.log import Record

# Logic 1 answers without an address when an allocation has outlived lost history.
_ADDRESSES_FROM_LOGIC = 2
_POOLS_FROM_LOGIC = 6
CLAIMS_FROM_LOGIC = 6
_PASSED_OVER = {
    *HEARTBEATS,
    *(name for name, each in EVENTS.items() if each.kind and each.since_logic == CLAIMS_FROM_LOGIC),
}


@dataclass(frozen=True)
class Violation:
    # Its name in docs/simulation.md.
    invariant: str
    detail: str

    def __str__(self) -> str:
        return f"{self.invariant}: {self.detail}"


class InvariantChecker:
    def __init__(self, cluster: SimulatedCluster, kafka: MemoryKafka, report: Callable[[Violation], None]) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._report = report
        self.commands: dict[str, Json] = {}
        # The journal offset that first showed each pod on a node, and that first sent each pod to a node.
        self._shown_bound: dict[str, int] = {}
        self._decided: dict[tuple[str, str], int] = {}
        self._bound_by_us: set[str] = set()
        self._had_vm: set[str] = set()
        self._revisions: dict[int, int] = {}
        self._journaled: set[tuple[str, int]] = set()
        self._rightly_refused: set[bytes | None] = set()
        # The logic in force at each journal offset, and the input records that have reset the cluster.
        self._logics: dict[int, int] = {}
        self._resets: set[tuple[object, ...]] = set()
        # Where logic 1 reset the cluster again for the same record, and so went back to that record's revision.
        self._second_resets: list[int] = []
        # First, while the game servers still know of the match that a deletion ends.
        cluster.store.observe("Pod", self._on_pod, first=True)
        cluster.store.observe("Node", self._on_node)
        cluster.machines.observers.append(self._on_vm)
        cluster.games.observers.append(self._on_players)
        cluster.games.seat_observers.append(self._on_backfill)
        kafka.observe("journal", self._on_entry)
        kafka.observe("commands", self._on_command)
        kafka.observe("bindings", self._on_outcomes)
        kafka.observe("dead-letters", self._on_dead_letter)

    def note_revision(self, offset: int, revision: int) -> None:
        """A decider's revision after the entry at `offset`."""
        if self._revisions.setdefault(offset, revision) != revision:
            self._fail("revision", f"it was {self._revisions[offset]} at offset {offset}, and later {revision}")

    def check_revisions(self) -> None:
        for (before, earlier), (offset, later) in pairwise(sorted(self._revisions.items())):
            if later < earlier and not any(before < each <= offset for each in self._second_resets):
                self._fail("revision", f"it fell from {earlier} to {later} by offset {offset}")

    def check_commands(self, offset: int, expected: list[Command], all_due: bool) -> None:
        """`expected` is what one decider that never failed gives for the entry at `offset`."""
        for command in expected:
            published = self.commands.get(command.id)
            if (published or all_due) and published != orjson.loads(orjson.dumps(command.to_json())):
                found = f"is {published['type']} {published['data']}" if published else "was never published"
                self._fail("commands", f"{command.id} should be {command.type} {command.data}, and {found}")
        if surplus := self.commands.get(f"{CLUSTER}/{offset}/{len(expected)}"):
            self._fail("commands", f"the journal does not lead to {surplus['id']}: {surplus['type']} {surplus['data']}")

    def logic_at(self, offset: int) -> int:
        return self._logics[offset]

    def is_accounted_for(self, record: Record) -> bool:
        if (record.topic, record.offset) in self._journaled or record.value in self._rightly_refused:
            return True
        # An older logic passes these over. A raise has the objects listed again.
        events = orjson.loads(record.value or b"")
        return isinstance(events, list) and all(event["type"] in _PASSED_OVER for event in events)

    def _fail(self, invariant: str, detail: str) -> None:
        self._report(Violation(invariant, detail))

    def _on_dead_letter(self, record: Record) -> None:
        # An older worker, which may be a zombie, rightly refuses a logic that it lacks. A cluster whose first entry
        # a newer worker wrote is past the logic already.
        is_right = any(reason in repr(record.headers) for reason in ("upgrade deadreckon", "never lowered"))
        # Pools' events are refused until the logic is raised, which has the pools listed again.
        is_early = f"needs logic {_POOLS_FROM_LOGIC}" in repr(record.headers)
        if (b"logic.raised" in (record.value or b"") and is_right) or is_early:
            self._rightly_refused.add(record.value)
        else:
            self._fail("events", f"a valid event was refused: {record.value!r}")

    def _on_entry(self, record: Record) -> None:
        entry = entry_in(record)
        self._note_logic(record.offset, entry)
        for fact in entry["events"]:
            if source := fact.get("source"):
                self._journaled.add((source[0], source[2]))
            if fact["type"] == "pod.observed" and "node" in fact["data"]:
                self._shown_bound.setdefault(fact["data"]["uid"], record.offset)

    def _note_logic(self, offset: int, entry: Json) -> None:
        logic = max(entry["logic"], self._logics.get(offset - 1, 0))
        for reset in (fact for fact in entry["events"][:1] if fact["type"] == "history.lost"):
            if (source := tuple(reset.get("source", (offset,)))) in self._resets:
                self._cluster.tally[f"repeated resets under logic {logic}"] += 1
                self._second_resets += [offset] if logic == 1 else []
            self._resets.add(source)
            # A reset by an older worker forgets that the logic was raised.
            logic = entry["logic"]
        self._logics[offset] = logic

    def _on_command(self, record: Record) -> None:
        command = orjson.loads(record.value or b"")
        if (first := self.commands.setdefault(command["id"], command)) != command:
            self._fail("commands", f"{command['id']} was {first['type']} {first['data']}, then {command['data']}")
        offset, data = int(command["id"].split("/")[-2]), command["data"]
        if command["type"] == "room.allocate" and not data["host"] and self._logics[offset] >= _ADDRESSES_FROM_LOGIC:
            self._fail("addresses", f"{data['request']} was given {data['room']} without a host")
        if command["type"] == "room.allocate" and (wanted := self._cluster.games.wanted_maps.get(data["request"])):
            self._cluster.tally["selected rooms"] += 1
            if wanted != map_of(data["room"]):
                self._fail("selectors", f"{data['request']} selects the map {wanted}, and was given {data['room']}")
        if command["type"] == "pod.bind":
            pod = self._store.get("Pod", (data["namespace"], data["name"]))
            home = (
                reading.node_of(pod)
                if data["uid"] in self._bound_by_us and pod and reading.uid(pod) == data["uid"]
                else ""
            )
            if (data["uid"], data["node"]) not in self._decided and home:
                self._fail("outcomes", f"{data['name']} is sent to {data['node']}, though we bound it to {home}")
            self._decided.setdefault((data["uid"], data["node"]), offset)

    def _on_outcomes(self, record: Record) -> None:
        for outcome in orjson.loads(record.value or b""):
            if outcome["type"] == "binding.rejected":
                uid, node = outcome["data"]["uid"], outcome["data"]["node"]
                for pod in (pod for pod in self._store.all("Pod") if reading.uid(pod) == uid):
                    if reading.node_of(pod) == node or not (reading.node_of(pod) or reading.terminating(pod)):
                        self._fail("outcomes", f"the bind of {reading.name(pod)} to {node} was called rejected")

    def _on_pod(self, change: Change) -> None:
        pod = change.new
        if not change.request or change.old is None:
            return
        ungated = names.CHECKS in reading.gates(change.old) and names.CHECKS not in reading.gates(pod)
        if (change.request == "bind" or ungated) and (outstanding := self._cluster.checks.outstanding(pod)):
            self._fail("permits", f"{reading.name(pod)} was released before {', '.join(outstanding)} succeeded")
        if change.request == "bind":
            self._on_bind(pod)
        room = self._cluster.games.rooms.get(reading.uid(pod))
        is_doomed = self._cluster.cloud.is_interrupted(reading.node_of(pod))
        if room and room.match and change.request in ("delete", "evict") and not is_doomed:
            self._fail("matches", f"{reading.name(pod)} got our {change.request} during {room.match}")

    def _on_bind(self, pod: Json) -> None:
        host = reading.node_of(pod)
        decided = self._decided.get((reading.uid(pod), host))
        if decided is None:
            self._fail("commands", f"{reading.name(pod)} was bound to {host} without a command")
            return
        # A pod that someone else put there counts only if word of it came before we decided.
        neighbours = [
            other
            for other in fit.pods_on(self._store, host)
            if reading.uid(other) in self._bound_by_us
            or (other is not pod and self._shown_bound.get(reading.uid(other), decided + 1) <= decided)
        ]
        self._bound_by_us.add(reading.uid(pod))
        node = self._store.get("Node", ("", host))
        if node and (obstacle := fit.obstacle(pod, node, neighbours)):
            self._fail("overcommit", f"{reading.name(pod)} was bound to {host}, where {obstacle}")
        if node and not fit.reaches_volumes(self._store, pod, node):
            self._fail("overcommit", f"{reading.name(pod)} was bound to {host}, away from its volume")

    def _on_node(self, change: Change) -> None:
        # For a pool's node, the spending checker judges the deletion of its machine.
        if change.deleted and change.request and reading.name(change.new) not in self._cluster.cloud.started:
            for pod in fit.pods_on(self._store, reading.name(change.new)):
                if reading.uid(pod) in self._bound_by_us and reading.active(pod):
                    self._fail("drain", f"{reading.name(change.new)} was deleted under {reading.name(pod)}")

    def _on_vm(self, host: str, uid: str) -> None:
        running, node = self._cluster.machines.running[host], self._store.get("Node", ("", host))
        if uid in self._had_vm:
            self._fail("slots", f"{host} started a second VM for {uid}")
        self._had_vm.add(uid)
        if node and len(running) > fit.vm_slots(node):
            self._fail("slots", f"{host} has {fit.vm_slots(node)} slots and runs {', '.join(sorted(running))}")

    def _on_players(self, room: Room, request: str) -> None:
        if room.match:
            self._fail("allocation", f"{reading.name(room.pod)} was given to {request} during {room.match}")

    def _on_backfill(self, room: Room, request: str) -> None:
        if room.players > SEATS:
            self._fail("seats", f"{request} brought {reading.name(room.pod)} to {room.players} players of {SEATS}")
